"""The CPU kernel for distances that go column by column: HEOM, HVDM, Gower's and Hamming's.

The screen sees every column as a float32 whose term is min(|q - x|, cap), or `fill` at a gap:
numbers are scaled and uncapped, codes are capped at 1, and a class profile is a few more numbers.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...backend import ops
from ...backend.blocks import block_rows, run_tasks, spans
from ...backend.place import HOST, Array
from ..bound import UNDERFLOW_MARGIN, accumulated
from ..frame import LARGEST_COORDINATE
from ..matches import Matches
from ..metrics import LANES, SMALLEST_SUM, Hamming, Mixed, widened
from ..metrics.profiles import Profiles
from .jit import helper, kernel
from .pointers import address
from .refine import widen
from .scan import ScanPiece, Shortlists, folded, is_closed, next_within, offer, shortlists

_PANEL_ROWS = 256
_SCREENED_CLASSES = 8
_ROUNDOFF = 2.0**-24


class _Screen(NamedTuple):
    panels: Array  # (panels, width, _PANEL_ROWS) float32
    caps: Array  # (width,) float32
    fills: Array  # (width,) float32
    gain: float  # covers the rounding of a score
    stride: int  # from one panel to the next, so that sorted tables are no slower


class _Sums(NamedTuple):
    """What an exact sum needs."""

    is_gower: bool
    rows: int  # an address
    row_type: int
    n_rows: int
    scales: Array  # (columns,)
    first_profiles: Array  # (columns,): each column's first row of `profiles`, or -1
    profiles: Array  # (values, classes)
    sizes: Array  # (values,)


@helper
def _profile_term(how: _Sums, first: int, code: float, other: float, totals: Array) -> float:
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
def _exact_sum(how: _Sums, query: Array, row: Array, totals: Array) -> float:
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
    how: _Sums, screen: _Screen, ceiling: float, margin: float, n_present: int
) -> np.float32:
    """The largest score of a row within the ceiling."""
    if how.is_gower:
        # The mean is over at most the columns that the query has.
        return np.float32((ceiling * max(n_present, 1) + margin) * screen.gain)
    return np.float32((math.sqrt(ceiling + SMALLEST_SUM) + margin) ** 2 * screen.gain)


@helper
def _score(how: _Sums, screen: _Screen, point: Array, panel: Array, scores: Array) -> None:
    for slot in range(_PANEL_ROWS):
        scores[slot] = 0
    for column in range(len(point)):
        value, cap, fill = point[column], screen.caps[column], screen.fills[column]
        values = panel[column]
        if how.is_gower:
            for slot in range(_PANEL_ROWS):
                gap = abs(values[slot] - value)
                gap = gap if gap > fill else fill
                scores[slot] += gap if gap < cap else cap
        else:
            for slot in range(_PANEL_ROWS):
                gap = abs(values[slot] - value)
                gap = fill if gap != gap else gap if gap < cap else cap
                scores[slot] += gap * gap


@kernel
def _search(
    how: _Sums,
    screen: _Screen,
    asked: tuple[Array, Array, Array, Array, Array],
    limits: tuple[Array, Array, Array],
    lists: Shortlists,
    scratch: tuple[Array, Array, Array],
) -> None:
    queries, points, margins, excesses, n_present = asked
    ceilings, query_groups, groups = limits
    scores, row_values, totals = scratch
    n_panels, n_columns = len(screen.panels), queries.shape[1]
    for step in range(n_panels):
        panel = step * screen.stride % n_panels
        first = panel * _PANEL_ROWS
        for q in range(len(queries)):
            if is_closed(lists, q, first):
                continue
            _score(how, screen, points[q], screen.panels[panel], scores)
            limit = _score_limit(how, screen, ceilings[q] + excesses[q], margins[q], n_present[q])
            slot, n_slots = -1, min(_PANEL_ROWS, how.n_rows - first)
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
def _fill_table(how: _Sums, queries: Array, table: Array, row: Array, totals: Array) -> None:
    n_columns = queries.shape[1]
    for number in range(how.n_rows):
        source = how.rows + number * n_columns * how.row_type
        widen(how.row_type, source, n_columns, np.int64(row.ctypes.data))
        for q in range(len(queries)):
            table[q, number] = _exact_sum(how, queries[q], row, totals)


def _as_mixed(metric: Mixed | Hamming, n_columns: int) -> Mixed:
    return Mixed("gower", scales=np.zeros(n_columns)) if isinstance(metric, Hamming) else metric


def _describe_sums(metric: Mixed, rows: Array) -> _Sums:
    profiled = {at: each for at, each in enumerate(metric.profiles) if each is not None}
    tables = list(profiled.values()) or [Profiles(np.empty((0, 0)), np.empty(0))]
    firsts = np.full(rows.shape[1], -1)
    firsts[list(profiled)] = np.cumsum([0, *(len(each.sizes) for each in profiled.values())])[:-1]
    joined = map(np.concat, zip(*tables, strict=True))
    where = address(rows), rows.itemsize, rows.shape[0]
    return _Sums(metric.name == "gower", *where, np.array(metric.scales), firsts, *joined)


def mixed_tile_sums(metric: Any, queries: Array, rows: Array) -> Array:
    """`direct.tile_sums` for a mixed metric or Hamming's, and rows in stored form."""
    n_columns, table = rows.shape[1], np.empty((len(queries), len(rows)))
    how, asked = (
        _describe_sums(_as_mixed(metric, n_columns), rows),
        np.array(queries, np.float64, order="C"),
    )
    _fill_table(how, asked, table, np.empty(n_columns + LANES), np.zeros((2, LANES)))
    return table


class MixedPiece(ScanPiece):
    """Rows packed column by column, in panels."""

    def __init__(self, rows: Array, metric: Mixed | Hamming, threads: int) -> None:
        n_rows, n_columns = rows.shape
        metric = _as_mixed(metric, n_columns)
        self.rows, self.threads = rows, threads
        self.profiled = {at: each for at, each in enumerate(metric.profiles) if each is not None}
        self.plain = np.array([at for at in range(n_columns) if at not in self.profiled], np.int64)
        self.scales = np.asarray(metric.scales)[self.plain]
        sample = widened(rows[ops.scattered_order(HOST, n_rows, 64)][:, self.plain])
        # Sorting puts gaps last, so this is a typical value of each column that has any.
        middles = (~np.isnan(sample)).sum(axis=0, keepdims=True) // 2
        self.centre = np.nan_to_num(np.take_along_axis(np.sort(sample, axis=0), middles, axis=0))
        self.how = _describe_sums(metric, rows)
        self.screen = self._pack(gap_term=0 if self.how.is_gower else 1)
        self.steps_per_query = self.screen.panels.size

    def _pack(self, gap_term: int) -> _Screen:
        n_panels, width = math.ceil(len(self.rows) / _PANEL_ROWS), self._points(self.rows[:1]).size
        panels = np.zeros((n_panels, width, _PANEL_ROWS), np.float32)

        def pack(block: slice) -> None:
            points = self._points(self.rows[block.start * _PANEL_ROWS : block.stop * _PANEL_ROWS])
            points = ops.pad_rows(points, (block.stop - block.start) * _PANEL_ROWS, 0)
            panels[block] = points.reshape(-1, _PANEL_ROWS, width).transpose(0, 2, 1)

        size = block_rows(HOST, 32 * width * _PANEL_ROWS, self.threads)
        run_tasks(pack, spans(n_panels, size), self.threads, blas=False)
        caps, fills = np.full(width, np.inf, np.float32), np.zeros(width, np.float32)
        n_plain, n_shares = len(self.plain), min(self.how.profiles.shape[1], _SCREENED_CLASSES)
        caps[:n_plain][self.scales == 0] = 1
        # A gap in a column of categories counts once, in the first share of its profile.
        fills[:n_plain] = fills[n_plain :: max(1, n_shares)] = gap_term
        gain = 1 + 4 * accumulated(width, _ROUNDOFF)
        return _Screen(panels, caps, fills, gain, ops.scattering_stride(n_panels))

    def _points(self, rows: Array, profile_of: Any = Profiles.of_rows) -> Array:
        rows = widened(rows)
        parts = [(rows[:, self.plain] - self.centre) / np.where(self.scales > 0, self.scales, 1)]
        for column, profiles in self.profiled.items():
            parts.append(profile_of(profiles, rows[:, column])[:, :_SCREENED_CLASSES])
        points = np.concat(parts, axis=1).clip(-LARGEST_COORDINATE, LARGEST_COORDINATE)
        return points.astype(np.float32, order="C")

    def _scan(self, queries: Array, limits: tuple[Array, Array, Array], found: Matches) -> None:
        queries = np.array(queries, np.float64, order="C")
        points = self._points(queries, Profiles.of_queries)
        # A training row's profile leaves out its own class, so rows that share its value score
        # this much where their term is 0.
        excesses = np.zeros(len(queries))
        for column, profiles in self.profiled.items():
            shifts = profiles.of_queries(queries[:, column]) - profiles.of_rows(queries[:, column])
            excesses += np.nansum(shifts[:, :_SCREENED_CLASSES] ** 2, axis=1)
        # Rounding moves a term by a share of the query's coordinate, and a share of itself. Equal
        # codes stay equal, so their terms can only fall.
        sizes = np.abs(points[:, np.isinf(self.screen.caps)], dtype=np.float64)
        margins = 4 * _ROUNDOFF * np.nansum(sizes, axis=1) + UNDERFLOW_MARGIN
        asked = queries, points, margins, excesses, (~np.isnan(queries)).sum(axis=1)
        row_values = np.empty(queries.shape[1] + LANES)
        scratch = np.empty(_PANEL_ROWS, np.float32), row_values, np.zeros((2, LANES))
        with shortlists(found) as lists:
            _search(self.how, self.screen, asked, limits, lists, scratch)
