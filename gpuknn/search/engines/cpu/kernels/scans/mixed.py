"""The inner loops of `scans.mixed`."""

import math

import numpy as np

from ......backend import Array
from ...imported import LANES, SMALLEST_SUM
from ...scans.mixed import PANEL_ROWS, FillTable, Screen, Search, Sums
from ..exact.refine import widen
from ..llvm.jit import helper, kernel
from ..llvm.unpacking import unpacker
from .shortlists import folded, is_closed, next_within, offer

_search_at, _fill_table_at = unpacker(Search), unpacker(FillTable)


@helper
def _profile_term(how: Sums, first: int, code: float, other: float, totals: Array) -> float:
    """`Profiles.terms` for a query's code, which is not unseen, and a row's."""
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
def _exact_sum(how: Sums, query: Array, row: Array, totals: Array) -> float:
    """`Mixed.sums`, with 2 x `LANES` zeros in `totals` to work in."""
    n_present = 0
    for column in range(len(query)):
        gap, first = abs(query[column] - row[column]), how.first_profiles[column]
        if np.isnan(gap):
            term = 0.0 if how.is_gower else 1.0
        elif first >= 0 and query[column] >= 0:
            term = _profile_term(how, first, query[column], row[column], totals[1])
        else:
            term = gap / how.scales[column] if how.scales[column] > 0 else 1.0 * (gap > 0)
            term = term if how.is_gower else term * term
        n_present += not np.isnan(gap)
        totals[0, column % LANES] += term
    total = folded(totals[0])
    if how.is_gower:
        return total / n_present if n_present else 1.0
    return total


@helper
def _score_limit(
    how: Sums, screen: Screen, ceiling: float, margin: float, n_present: int
) -> np.float32:
    """The largest score of a row within the ceiling."""
    if how.is_gower:
        # The mean is over at most the columns that the query has.
        return np.float32((ceiling * max(n_present, 1) + margin) * screen.gain)
    return np.float32((math.sqrt(ceiling + SMALLEST_SUM) + margin) ** 2 * screen.gain)


@helper
def _score(how: Sums, screen: Screen, point: Array, panel: Array, scores: Array) -> None:
    for slot in range(PANEL_ROWS):
        scores[slot] = 0
    for column in range(len(point)):
        value, cap, fill = point[column], screen.caps[column], screen.fills[column]
        values = panel[column]
        if how.is_gower:
            for slot in range(PANEL_ROWS):
                gap = abs(values[slot] - value)
                gap = gap if gap > fill else fill
                scores[slot] += gap if gap < cap else cap
        else:
            for slot in range(PANEL_ROWS):
                gap = abs(values[slot] - value)
                gap = fill if gap != gap else gap if gap < cap else cap
                scores[slot] += gap * gap


@kernel
def search(arguments: int) -> None:
    how, screen, asked, limits, lists, scratch = _search_at(arguments)
    queries, points, margins, excesses, n_present = asked
    ceilings, query_groups, groups = limits
    scores, row_values, totals = scratch
    n_panels, n_columns = len(screen.panels), queries.shape[1]
    for step in range(n_panels):
        panel = step * screen.stride % n_panels
        first = panel * PANEL_ROWS
        for q in range(len(queries)):
            if is_closed(lists, q, first):
                continue
            _score(how, screen, points[q], screen.panels[panel], scores)
            limit = _score_limit(how, screen, ceilings[q] + excesses[q], margins[q], n_present[q])
            slot, n_slots = -1, min(PANEL_ROWS, how.n_rows - first)
            while True:
                slot = next_within(scores, limit, slot + 1, n_slots)
                if slot == n_slots:
                    break
                row = first + slot
                if len(groups) and groups[row] == query_groups[q]:
                    continue
                source = how.rows + row * n_columns * how.row_type
                widen(how.row_type, source, n_columns, np.int64(row_values.ctypes.data))
                value = _exact_sum(how, queries[q], row_values, totals)
                ceilings[q] = offer(lists, q, ceilings[q], value, row)
                limit = _score_limit(
                    how, screen, ceilings[q] + excesses[q], margins[q], n_present[q]
                )


@kernel
def fill_table(arguments: int) -> None:
    how, queries, table, (row, totals) = _fill_table_at(arguments)
    n_columns = queries.shape[1]
    for number in range(how.n_rows):
        source = how.rows + number * n_columns * how.row_type
        widen(how.row_type, source, n_columns, np.int64(row.ctypes.data))
        for q in range(len(queries)):
            table[q, number] = _exact_sum(how, queries[q], row, totals)
