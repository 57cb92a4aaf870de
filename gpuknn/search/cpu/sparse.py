"""The CPU kernel for sparse rows: an inverted index gives every row's cosine with the query.

Each metric is bounded from below by the squared distance of two embedded rows, which follows from
their lengths and that cosine. Frequent columns are kept dense, where vector instructions apply.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ...backend.place import HOST, Array
from ..bound import accumulated
from ..matches import Matches, no_matches
from ..metrics import LANES, SMALLEST_SUM, Boolean, Cosine, Metric, Minkowski
from .jit import helper, kernel
from .pointers import prefetch
from .scan import ScanPiece, Shortlists, folded, next_within, offer, shortlists

_SQUARES, _ABSOLUTES, _COSINE, _JACCARD = range(4)
_KINDS: dict[Metric, int] = {
    Minkowski(2.0): _SQUARES,
    Minkowski(2.0, take_root=False): _SQUARES,
    Minkowski(1.0): _ABSOLUTES,
    Cosine(): _COSINE,
    Boolean("jaccard"): _JACCARD,
}
_TILE_ROWS = 4096
_TERMS_AHEAD = 4
# A column that this share of the rows has is faster dense, and at most twice as large.
_FREQUENT = 1 / 16


class _Rows(NamedTuple):
    """A CSR matrix with one spare entry, and the length of each embedded row."""

    ends: Array
    columns: Array
    values: Array
    lengths: Array


class _Inverted(NamedTuple):
    """The embedded rows at unit length, in float32, column by column."""

    dense: Array  # (tiles, frequent columns, _TILE_ROWS)
    rows: Array  # the other columns' entries, end to end
    values: Array


class _Terms(NamedTuple):
    """For each entry of the queries: its float32 weight, and where its column is."""

    weights: Array
    dense_slots: Array  # -1 if the column is not dense
    cursors: Array
    stops: Array


@helper
def _exact_sum(kind: int, a: _Rows, i: int, b: _Rows, j: int, totals: Array) -> float:
    """The metric's `sums`, to the bit: the columns that neither row has would add zeros."""
    at_a, at_b, end_a, end_b = a.ends[i], b.ends[j], a.ends[i + 1], b.ends[j + 1]
    for at in range(at_b, min(end_b, at_b + 256), 8):
        prefetch(b.columns.ctypes.data + 8 * at)
        prefetch(b.values.ctypes.data + 8 * at)
    if kind == _COSINE:
        for at in range(at_a, end_a):
            totals[1, a.columns[at] & (LANES - 1)] += a.values[at] * a.values[at]
        for at in range(at_b, end_b):
            totals[2, b.columns[at] & (LANES - 1)] += b.values[at] * b.values[at]
    while at_a < end_a or at_b < end_b:
        # Which row comes next cannot be predicted, so no branch depends on it.
        column_a = a.columns[np.uint64(at_a)] | (at_a == end_a) << 62
        column_b = b.columns[np.uint64(at_b)] | (at_b == end_b) << 62
        in_a, in_b = column_a <= column_b, column_b <= column_a
        x, y = a.values[np.uint64(at_a)] * in_a, b.values[np.uint64(at_b)] * in_b
        at_a, at_b, lane = at_a + in_a, at_b + in_b, min(column_a, column_b) & (LANES - 1)
        if kind == _COSINE:
            totals[0, lane] += x * y
        elif kind == _JACCARD:
            totals[0, lane] += (x != 0) != (y != 0)
            totals[1, lane] += (x != 0) | (y != 0)
        else:
            totals[0, lane] += (x - y) * (x - y) if kind == _SQUARES else abs(x - y)
    total = folded(totals[0])
    if kind == _COSINE:
        lengths = math.sqrt(folded(totals[1]) * folded(totals[2]))
        return min(max(1.0 - total / max(lengths, SMALLEST_SUM), 0.0), 2.0)
    return total / max(folded(totals[1]), 1.0) if kind == _JACCARD else total


@helper
def _add_up_cosines(
    inverted: _Inverted, tile: int, terms: _Terms, start: int, stop: int, cosines: Array
) -> None:
    # Only a row that shares no column with the query keeps the sign of this zero.
    for slot in range(_TILE_ROWS):
        cosines[slot] = -0.0
    first = tile * _TILE_ROWS
    for term in range(start, stop):
        weight, ahead = terms.weights[term], 4 * terms.cursors[min(term + _TERMS_AHEAD, stop - 1)]
        for byte in (ahead, ahead + 64):
            prefetch(inverted.rows.ctypes.data + byte)
            prefetch(inverted.values.ctypes.data + byte)
        if terms.dense_slots[term] >= 0:
            values = inverted.dense[tile, terms.dense_slots[term]]
            for slot in range(_TILE_ROWS):
                cosines[slot] += weight * values[slot]
            continue
        # Unsigned positions spare Numba its test for negative ones.
        at, end = np.uint64(terms.cursors[term]), np.uint64(terms.stops[term])
        while at < end and inverted.rows[at] < first + _TILE_ROWS:
            cosines[inverted.rows[at] & (_TILE_ROWS - 1)] += weight * inverted.values[at]
            at += np.uint64(1)
        terms.cursors[term] = at


@helper
def _bound_sums(
    kind: int, length: float, lengths: Array, cosines: Array, error: float, bounds: Array
) -> None:
    for slot in range(len(lengths)):
        squares = length * length + lengths[slot] * lengths[slot]
        gap = squares * (1 - error) - 2 * length * lengths[slot] * cosines[slot]
        bounds[slot] = gap - 16 * SMALLEST_SUM
    if kind == _JACCARD:
        for slot in range(len(lengths)):
            squares = length * length + lengths[slot] * lengths[slot]
            bounds[slot] = 2 * bounds[slot] / max(squares + bounds[slot], 1.0)


@kernel
def _search(
    kind: int,
    stored: tuple[_Rows, _Inverted],
    asked: tuple[_Rows, _Terms, float],
    limits: tuple[Array, Array, Array],
    lists: Shortlists,
    put_off: Array,
    scratch: tuple[Array, Array, Array],
) -> None:
    """Unless `put_off` is empty, rows with no shared column that about tie with the ceiling are
    skipped, and the least of their bounds goes there.
    """
    (rows, inverted), (queries, terms, error) = stored, asked
    (ceilings, query_groups, groups), (cosines, bounds, totals) = limits, scratch
    for tile in range(len(inverted.dense)):
        first = tile * _TILE_ROWS
        lengths = rows.lengths[first : first + _TILE_ROWS]
        for q in range(len(ceilings)):
            _add_up_cosines(inverted, tile, terms, queries.ends[q], queries.ends[q + 1], cosines)
            _bound_sums(kind, queries.lengths[q], lengths, cosines, error, bounds)
            ceiling, slot = ceilings[q], -1
            while True:
                slot = next_within(bounds, ceiling, slot + 1, len(lengths))
                if slot == len(lengths):
                    break
                row, bound = first + slot, bounds[slot]
                if len(groups) and groups[row] == query_groups[q]:
                    continue
                is_apart = cosines[slot] == 0 and math.copysign(1.0, cosines[slot]) < 0
                if is_apart and (kind == _COSINE or (kind == _JACCARD and lengths[slot] > 0)):
                    value = 1.0
                elif len(put_off) and cosines[slot] == 0 and bound * (1 + 4 * error) >= ceiling:
                    put_off[q] = min(put_off[q], bound)
                    continue
                else:
                    value = _exact_sum(kind, queries, q, rows, row, totals)
                ceiling = offer(lists, q, ceiling, value, row)
            ceilings[q] = ceiling


class SparsePiece(ScanPiece):
    """A CSR matrix, and its inverted index."""

    @staticmethod
    def serves(metric: Metric) -> bool:
        return metric in _KINDS

    def __init__(self, matrix: Any, metric: Metric, threads: int) -> None:
        self.kind, self.threads, n_rows = _KINDS[metric], threads, matrix.shape[0]
        self.rows, units = self._embed(matrix)
        self.longest_row = int(np.diff(matrix.indptr).max())
        # Hashed features can have far more columns than entries.
        self.columns, numbers = np.arange(min(matrix.shape[1], matrix.nnz + 1)), matrix.indices
        if matrix.shape[1] > len(self.columns) and matrix.nnz:
            self.columns, numbers = np.unique(matrix.indices, return_inverse=True)
        by_column = csr_array((units, numbers, matrix.indptr), (n_rows, len(self.columns))).tocsc()
        self.ends = by_column.indptr.astype(np.int64)
        frequent = np.flatnonzero(np.diff(self.ends) > _FREQUENT * max(n_rows, _TILE_ROWS))
        self.dense_slots = np.full(len(self.columns), -1)
        self.dense_slots[frequent] = np.arange(len(frequent))
        dense = np.zeros((math.ceil(n_rows / _TILE_ROWS), len(frequent), _TILE_ROWS), np.float32)
        for slot, column in enumerate(frequent):
            entries = slice(*self.ends[column : column + 2])
            tiles, places = np.divmod(by_column.indices[entries], _TILE_ROWS)
            dense[tiles, slot, places] = by_column.data[entries]
        self.inverted = _Inverted(dense, by_column.indices.astype(np.uint32), by_column.data)
        self.steps_per_query = 8 * n_rows + dense.size

    def _embed(self, matrix: Any) -> tuple[_Rows, Array]:
        """The rows as the kernel reads them, and their embedded entries at unit length."""
        values = embedded = matrix.data
        if self.kind == _ABSOLUTES:
            embedded = np.sqrt(np.abs(values))  # |a - b| >= (sqrt|a| - sqrt|b|) ** 2
        elif self.kind == _JACCARD:
            embedded = np.abs(np.sign(values))
        ends, columns = (
            matrix.indptr.astype(np.int64),
            np.concat([matrix.indices, [0]], dtype=np.int64),
        )
        counts, lengths = np.diff(ends), np.zeros(matrix.shape[0])
        lengths[counts > 0] = np.sqrt(np.add.reduceat(embedded * embedded, ends[:-1][counts > 0]))
        units = embedded / np.repeat(np.maximum(lengths, math.sqrt(SMALLEST_SUM)), counts)
        if self.kind == _COSINE:
            lengths[:] = math.sqrt(0.5)  # Then the squared distance is 1 - cosine.
        return _Rows(ends, columns, np.append(values, 0), lengths), units.astype(np.float32)

    def _scan(self, queries: Array, limits: tuple[Array, Array, Array], found: Matches) -> None:
        matrix = csr_array(queries, dtype=np.float64)
        # With unit rows, those that share no column tie but for rounding. Few queries need them.
        put_off = np.full(matrix.shape[0], np.inf)
        self._launch(matrix, limits, found, put_off)
        ceilings, query_groups, groups = limits
        if (unsure := np.flatnonzero(np.isfinite(put_off) & (put_off <= ceilings))).size:
            again = no_matches(HOST, len(unsure), found.sums.shape[1])
            limits = ceilings[unsure], query_groups[unsure if len(groups) else []], groups
            self._launch(matrix[unsure], limits, again, put_off[:0])
            found.sums[unsure], found.indices[unsure] = again

    def _launch(self, matrix: Any, limits: Any, found: Matches, put_off: Array) -> None:
        queries, weights = self._embed(matrix)
        numbers = np.searchsorted(self.columns, queries.columns).clip(max=len(self.columns) - 1)
        is_known = self.columns[numbers] == queries.columns
        slots, starts = np.where(is_known, self.dense_slots[numbers], -1), self.ends[numbers]
        terms = _Terms(weights, slots, starts, self.ends[numbers + is_known])
        longest = int(np.diff(queries.ends).max())
        error = 2 * accumulated(longest, 2.0**-24) + 4 * accumulated(self.longest_row, 2.0**-53)
        scratch = np.empty(_TILE_ROWS, np.float32), np.empty(_TILE_ROWS), np.zeros((3, LANES))
        stored, asked = (self.rows, self.inverted), (queries, terms, error)
        with shortlists(found) as lists:
            _search(self.kind, stored, asked, limits, lists, put_off, scratch)
