"""Indexes for input that is no dense matrix of numbers: tables, sparse rows and given distances."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..backend import HOST, Array, block_rows, fill_blocks, spans
from ..inputs import (
    as_csr,
    as_table,
    check_shape,
    check_sparse_values,
    check_width,
    encode,
    is_numeric,
    is_sparse,
    read_columns,
    row_length,
)
from ..metrics import Function, Hamming, Metric, Mixed, Precomputed
from .engines.base import QueryBatch, Segment
from .engines.brute import BruteForceSegment
from .engines.cpu.choice import uses_kernels
from .engines.cpu.scans.base import ScanSegment
from .engines.deduplicated import DeduplicatedSegment
from .index import Index
from .matches import NO_ROW, Matches, merge_pairs, no_matches

# One column of one pair, computed directly.
_TERM_NS = 5.0

_Kernel = type[ScanSegment]


@dataclass(frozen=True)
class _OneSegment:
    """The layout of rows that are prepared all together."""

    whole_segment: Segment
    spans: list[slice]
    engine_name: str
    keeps_segments: bool = True

    def segment(self, _number: int) -> Segment:
        return self.whole_segment


class _WholeIndex(Index):
    """An index with no screen of the common kind. It may have a CPU kernel of its own."""

    def _kernel(self) -> _Kernel | None:
        return None

    def _plain_segment(self) -> Segment | None:
        """What serves when no kernel does; None for the ordinary layout."""
        # A user's function need not be safe to call from several threads.
        threads = 1 if isinstance(self.metric, Function) else self.threads
        return BruteForceSegment(self.rows, self.metric, threads)

    def _kernel_for(self, n_queries: int, *, is_dry_run: bool = False) -> _Kernel | None:
        if not self.place.is_numpy or (kernel := self._kernel()) is None:
            return None
        query_ns = _TERM_NS * self.n_rows * self.n_columns
        is_used = uses_kernels(
            kernel.library, self.place, self.options.engine,
            n_queries * query_ns, self._queries_seen * query_ns, is_dry_run=is_dry_run,
        )  # fmt: skip
        return kernel if is_used else None

    @property
    def engine_name(self) -> str:
        if self._prepared is not None:
            return self._prepared.engine_name
        return "tuned" if self._kernel_for(self.n_rows, is_dry_run=True) else "portable"

    def _prepared_for(self, n_queries: int, k: int) -> Any:
        if self._prepared is not None and self._prepared.engine_name == "tuned":
            return self._prepared
        n_seen, whole = self._queries_seen + n_queries, [slice(0, self.n_rows)]
        if (kernel := self._kernel_for(n_queries)) is None:
            if (segment := self._plain_segment()) is None:
                return super()._prepared_for(n_queries, k)
            prepared: Any = _OneSegment(segment, whole, "portable")
        else:
            metric, threads = self.metric, self.threads

            def prepare(rows: Array) -> Segment:
                return kernel(rows, metric, threads)

            deduplicates = (
                not is_sparse(self.rows) and self._workload(n_seen, k).has_many_duplicates()
            )
            segment = (
                DeduplicatedSegment(self.rows, prepare, threads)
                if deduplicates
                else prepare(self.rows)
            )
            prepared = _OneSegment(segment, whole, "tuned")
        self._prepared, self._queries_seen = prepared, n_seen
        return prepared


class FunctionIndex(_WholeIndex):
    """Dense rows under a user's function."""

    def _plain_segment(self) -> Segment | None:
        return None if self.streamed else super()._plain_segment()

    def _workload(self, n_queries: int, k: int) -> Any:
        return replace(super()._workload(n_queries, k), threads=1)


class ColumnIndex(_WholeIndex):
    """Dense rows under a metric that goes column by column, but has no embedding."""

    def _kernel(self) -> _Kernel | None:
        from .engines.cpu.scans.mixed import MixedSegment
        from .engines.cpu.scans.ratios import RatioSegment

        kernel = MixedSegment if isinstance(self.metric, Mixed | Hamming) else RatioSegment
        return None if self.streamed else kernel

    def _plain_segment(self) -> None:
        return None

    def check_queries(self, data: Any, name: str = "X") -> Array:
        if isinstance(self.metric, Mixed) and (self.metric.categorical or not is_numeric(data)):
            columns = read_columns(check_shape(as_table(data), name))
            check_width(len(columns), self.n_columns, name)
            data, _ = encode(columns, self.metric.categories, name, extend=False)
        return super().check_queries(data, name)


class SparseIndex(_WholeIndex):
    """Rows in a `csr_array`. Queries may be sparse or dense."""

    def _kernel(self) -> _Kernel | None:
        if self.metric.needs_host:
            return None
        from .engines.cpu.scans.sparse import SparseSegment

        return SparseSegment if SparseSegment.serves(self.metric) else None

    def check_queries(self, data: Any, name: str = "X") -> Array:
        if not is_sparse(data):
            return super().check_queries(data, name)
        check_width(check_shape(data, name).shape[1], self.n_columns, name)
        return checked_sparse(data, self.metric, name, copy=False)


def checked_sparse(data: Any, metric: Metric, name: str, *, copy: bool) -> Any:
    if isinstance(metric, Precomputed) and data.format not in ("csr", "csc", "coo", "lil"):
        raise TypeError(
            f"Sparse matrix in {data.format!r} format is not supported due to its handling of "
            "explicit zeros, which stand for a distance of 0. Use CSR."
        )
    matrix = as_csr(check_shape(data, name), copy=copy)
    check_sparse_values(matrix, metric, name)
    return matrix


@dataclass(eq=False)
class PrecomputedIndex(SparseIndex):
    """Each row holds its distances to the rows given to `fit`. A sparse one lacks the far ones."""

    kept: Array | None = None  # which of those rows this index holds, if not all

    def subset(self, ids: Array) -> Index:
        return replace(super().subset(ids), kept=self._columns()[ids])  # type: ignore[call-arg]

    def over(self, rows: Array) -> Index:
        raise ValueError("This needs the rows themselves; metric='precomputed' cannot serve it.")

    def _columns(self) -> Array:
        return np.arange(self.n_rows) if self.kept is None else self.kept

    def _plain_segment(self) -> Segment:
        return _PrecomputedSegment(self._columns(), self.metric, self.threads)

    def nearest(self, queries: Array | slice | None, k: int, **limits: Any) -> Matches:
        found = super().nearest(queries, k, **limits)
        if all(limit is None for limit in limits.values()):
            counts = (found.indices != NO_ROW).sum(axis=1)
            n_available = self.n_rows - isinstance(queries, slice | None)
            if counts.size and counts.min() < min(k, n_available):
                raise ValueError(
                    f"{k} neighbours are required, but some samples have only {counts.min()} in "
                    "the precomputed graph. Ask for fewer, or make the graph with more."
                )
        return found


class _PrecomputedSegment(BruteForceSegment):
    """Its `rows` are the columns of a query that hold the distances to them."""

    def _rdist(self, queries: Array, span: slice) -> Array:
        return queries.take(self.rows[span], axis=1).astype(np.float64, copy=False)

    def nearest(
        self, batch: QueryBatch, k: int, groups: Array | None, advance: Callable[[int], None]
    ) -> Matches:
        if not is_sparse(batch.rows):
            return super().nearest(batch, k, groups, advance)

        def select(block: slice) -> Matches:
            some = batch.select(block)
            graph = some.rows[:, self.rows].tocoo()
            wanted = graph.data <= some.upper_bounds[graph.row]
            if groups is not None and some.groups is not None:
                wanted &= groups[graph.col] != some.groups[graph.row]
            advance(graph.shape[0])
            pairs = graph.row[wanted], graph.data[wanted], graph.col[wanted]
            return merge_pairs(no_matches(HOST, graph.shape[0], k), *pairs)

        size = block_rows(HOST, 128 * (k + row_length(batch.rows)), self.threads)
        blocks = spans(batch.rows.shape[0], size)
        return Matches(*fill_blocks(select, blocks, self.threads, blas=False))
