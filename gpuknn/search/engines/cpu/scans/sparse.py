"""The CPU search for sparse rows: an inverted index gives every row's cosine with the query.

Each metric is bounded from below by the squared distance of two embedded rows, which follows from
their lengths and that cosine. Frequent columns are kept dense, where vector instructions apply.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from .....backend import HOST, Array
from .....inputs import is_sparse
from .....metrics import LANES, SMALLEST_RDIST, Boolean, Cosine, Metric, Minkowski
from ....matches import Matches, no_matches
from ....screening.bound import accumulated
from ..native.arguments import Float32s, Float32Tiles, Float64s, Float64Table, Int64s, UInt32s
from ..native.library import SPARSE
from .base import BestLists, Limits, ScanSegment, best_lists

SQUARES, ABSOLUTES, COSINE, JACCARD = range(4)
_KINDS: dict[Metric, int] = {
    Minkowski(2.0): SQUARES,
    Minkowski(2.0, take_root=False): SQUARES,
    Minkowski(1.0): ABSOLUTES,
    Cosine(): COSINE,
    Boolean("jaccard"): JACCARD,
}
TILE_ROWS = 4096
# A column that this share of the rows has is faster dense, and at most twice as large.
_FREQUENT = 1 / 16


class Rows(NamedTuple):
    """A CSR matrix with one spare entry, and the length of each embedded row."""

    ends: Int64s
    columns: Int64s
    values: Float64s
    lengths: Float64s


class Inverted(NamedTuple):
    """The embedded rows at unit length, in float32, column by column."""

    dense: Float32Tiles  # (tiles, frequent columns, TILE_ROWS)
    rows: UInt32s  # the other columns' entries, end to end
    values: Float32s


class Terms(NamedTuple):
    """For each entry of the queries: its float32 weight, and where its column is."""

    weights: Float32s
    dense_slots: Int64s  # -1 if the column is not dense
    cursors: Int64s
    stops: Int64s


class Search(NamedTuple):
    """The arguments of the kernel `search`."""

    kind: int
    stored: tuple[Rows, Inverted]
    asked: tuple[Rows, Terms, float]  # with the relative error of a cosine
    limits: Limits
    lists: BestLists
    #: Unless this is empty, rows with no shared column that about tie with a query's upper bound
    #: are skipped, and the least of their bounds goes here.
    put_off: Float64s
    scratch: tuple[Float32s, Float64s, Float64Table]


class SparseSegment(ScanSegment):
    """A CSR matrix, and its inverted index."""

    library = SPARSE

    @staticmethod
    def supports(metric: Metric, rows: Array) -> bool:
        return is_sparse(rows) and metric in _KINDS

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
        frequent = np.flatnonzero(np.diff(self.ends) > _FREQUENT * max(n_rows, TILE_ROWS))
        self.dense_slots = np.full(len(self.columns), -1)
        self.dense_slots[frequent] = np.arange(len(frequent))
        dense = np.zeros((math.ceil(n_rows / TILE_ROWS), len(frequent), TILE_ROWS), np.float32)
        for slot, column in enumerate(frequent):
            entries = slice(*self.ends[column : column + 2])
            tiles, places = np.divmod(by_column.indices[entries], TILE_ROWS)
            dense[tiles, slot, places] = by_column.data[entries]
        self.inverted = Inverted(dense, by_column.indices.astype(np.uint32), by_column.data)
        self.steps_per_query = 8 * n_rows + dense.size

    def _embed(self, matrix: Any) -> tuple[Rows, Array]:
        """The rows as the kernel reads them, and their embedded entries at unit length."""
        values = embedded = matrix.data
        if self.kind == ABSOLUTES:
            embedded = np.sqrt(np.abs(values))  # |a - b| >= (sqrt|a| - sqrt|b|) ** 2
        elif self.kind == JACCARD:
            embedded = np.abs(np.sign(values))
        ends, columns = (
            matrix.indptr.astype(np.int64),
            np.concat([matrix.indices, [0]], dtype=np.int64),
        )
        counts, lengths = np.diff(ends), np.zeros(matrix.shape[0])
        lengths[counts > 0] = np.sqrt(np.add.reduceat(embedded * embedded, ends[:-1][counts > 0]))
        units = embedded / np.repeat(np.maximum(lengths, math.sqrt(SMALLEST_RDIST)), counts)
        if self.kind == COSINE:
            lengths[:] = math.sqrt(0.5)  # Then the squared distance is 1 - cosine.
        return Rows(ends, columns, np.append(values, 0), lengths), units.astype(np.float32)

    def _scan(self, queries: Array, limits: Limits, found: Matches) -> None:
        matrix = csr_array(queries, dtype=np.float64)
        # With unit rows, those that share no column tie but for rounding. Few queries need them.
        put_off = np.full(matrix.shape[0], np.inf)
        self._launch(matrix, limits, found, put_off)
        upper_bounds, query_groups, groups = limits
        if (unsure := np.flatnonzero(np.isfinite(put_off) & (put_off <= upper_bounds))).size:
            again = no_matches(HOST, len(unsure), found.rdist.shape[1])
            limits = Limits(
                upper_bounds[unsure], query_groups[unsure if len(groups) else []], groups
            )
            self._launch(matrix[unsure], limits, again, put_off[:0])
            found.rdist[unsure], found.indices[unsure] = again

    def _launch(self, matrix: Any, limits: Limits, found: Matches, put_off: Array) -> None:
        queries, weights = self._embed(matrix)
        numbers = np.searchsorted(self.columns, queries.columns).clip(max=len(self.columns) - 1)
        is_known = self.columns[numbers] == queries.columns
        slots, starts = np.where(is_known, self.dense_slots[numbers], -1), self.ends[numbers]
        terms = Terms(weights, slots, starts, self.ends[numbers + is_known])
        longest = int(np.diff(queries.ends).max())
        error = 2 * accumulated(longest, 2.0**-24) + 4 * accumulated(self.longest_row, 2.0**-53)
        scratch = np.empty(TILE_ROWS, np.float32), np.empty(TILE_ROWS), np.zeros((3, LANES))
        stored, asked = (self.rows, self.inverted), (queries, terms, error)
        with best_lists(SPARSE, found) as lists:
            arguments = Search(self.kind, stored, asked, limits, lists, put_off, scratch)
            SPARSE.call_with("search", arguments)
