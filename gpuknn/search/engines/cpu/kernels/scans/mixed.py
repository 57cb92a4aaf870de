"""The inner loops of `scans.mixed`."""

import math

import numpy as np

from ......backend import Array
from ...imported import LANES, SMALLEST_RDIST
from ...scans.mixed import PANEL_ROWS, FillTable, RdistInputs, Screen, Search
from ..exact.refine import widen
from ..filtering import is_left_out_by
from ..llvm.jit import helper, kernel
from ..llvm.unpacking import unpacker
from .best_lists import folded, is_closed, next_within, offer

_search_at, _fill_table_at = unpacker(Search), unpacker(FillTable)


@helper
def _profile_term(how: RdistInputs, first: int, code: float, other: float, totals: Array) -> float:
    """`ValueProfiles.terms` for a query's code, which is not unseen, and a row's."""
    value = int(code)
    a, b, size = (
        how.profiles[first + value],
        how.profiles[first + int(other)],
        how.sizes[first + value],
    )
    own = np.rint((code - value) * (len(a) + 1)) - 1
    if np.isnan(a[0] + b[0]) or (own >= 0 and size <= 1):
        return 1.0
    if value == int(other):
        return 0.0
    for each in range(len(a)):
        share = a[each] if own < 0 else (np.rint(a[each] * size) - (each == own)) / (size - 1)
        totals[each % LANES] += (share - b[each]) * (share - b[each])
    return folded(totals)


@helper
def _exact_rdist(how: RdistInputs, query: Array, row: Array, totals: Array) -> float:
    """`Mixed.rdist`, with 2 x `LANES` zeros in `totals` to work in."""
    n_present = 0
    for column in range(len(query)):
        diff, first = abs(query[column] - row[column]), how.first_profiles[column]
        if np.isnan(diff):
            term = 0.0 if how.is_gower else 1.0
        elif first >= 0 and query[column] >= 0:
            term = _profile_term(how, first, query[column], row[column], totals[1])
        else:
            term = diff / how.scales[column] if how.scales[column] > 0 else 1.0 * (diff > 0)
            term = term if how.is_gower else term * term
        n_present += not np.isnan(diff)
        totals[0, column % LANES] += term
    total = folded(totals[0])
    if how.is_gower:
        return total / n_present if n_present else 1.0
    return total


@helper
def _score_limit(
    how: RdistInputs, screen: Screen, upper_bound: float, margin: float, n_present: int
) -> np.float32:
    """The largest score of a row within the upper bound."""
    if how.is_gower:
        # The mean is over at most the columns that the query has.
        return np.float32((upper_bound * max(n_present, 1) + margin) * screen.gain)
    return np.float32((math.sqrt(upper_bound + SMALLEST_RDIST) + margin) ** 2 * screen.gain)


@helper
def _score(
    how: RdistInputs, screen: Screen, coordinates: Array, panel: Array, scores: Array
) -> None:
    for slot in range(PANEL_ROWS):
        scores[slot] = 0
    for column in range(len(coordinates)):
        value, cap, fill = coordinates[column], screen.caps[column], screen.fills[column]
        values = panel[column]
        if how.is_gower:
            for slot in range(PANEL_ROWS):
                diff = abs(values[slot] - value)
                diff = diff if diff > fill else fill
                scores[slot] += diff if diff < cap else cap
        else:
            for slot in range(PANEL_ROWS):
                diff = abs(values[slot] - value)
                diff = fill if diff != diff else diff if diff < cap else cap
                scores[slot] += diff * diff


@kernel
def search(arguments: int) -> None:
    how, screen, asked, limits, lists, scratch = _search_at(arguments)
    queries, vectors, margins, excesses, n_present = asked
    upper_bounds = limits.upper_bounds
    scores, row_values, totals = scratch
    n_panels, n_columns = len(screen.panels), queries.shape[1]
    for step in range(n_panels):
        panel = step * screen.stride % n_panels
        first = panel * PANEL_ROWS
        for q in range(len(queries)):
            if is_closed(lists, q, first):
                continue
            _score(how, screen, vectors[q], screen.panels[panel], scores)
            limit = _score_limit(
                how, screen, upper_bounds[q] + excesses[q], margins[q], n_present[q]
            )
            slot, n_slots = -1, min(PANEL_ROWS, how.n_rows - first)
            while True:
                slot = next_within(scores, limit, slot + 1, n_slots)
                if slot == n_slots:
                    break
                row = first + slot
                if is_left_out_by(limits, row, q):
                    continue
                source = how.rows + row * n_columns * how.row_type
                widen(how.row_type, source, n_columns, np.int64(row_values.ctypes.data))
                value = _exact_rdist(how, queries[q], row_values, totals)
                upper_bounds[q] = offer(lists, q, upper_bounds[q], value, row)
                limit = _score_limit(
                    how, screen, upper_bounds[q] + excesses[q], margins[q], n_present[q]
                )


@kernel
def fill_table(arguments: int) -> None:
    how, queries, table, (row, totals) = _fill_table_at(arguments)
    n_columns = queries.shape[1]
    for number in range(how.n_rows):
        source = how.rows + number * n_columns * how.row_type
        widen(how.row_type, source, n_columns, np.int64(row.ctypes.data))
        for q in range(len(queries)):
            table[q, number] = _exact_rdist(how, queries[q], row, totals)
