"""The engine for distances that the user has computed. It only has to rank them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...backend import HOST, Array, block_rows, fill_blocks, spans
from ...inputs import is_sparse, row_length
from ...metrics import Metric
from ..matches import Matches, merge_pairs, no_matches
from .base import QueryBatch
from .brute import BruteForceSegment


@dataclass(frozen=True)
class PrecomputedEngine:
    """For it, a training row is one number: the column of a query that holds the distance to it."""

    metric: Metric
    name = "portable"

    def prepare(self, rows: Array, plan: None, threads: int) -> "_PrecomputedSegment":
        return _PrecomputedSegment(rows[:, 0].astype(np.int64), self.metric, threads)


class _PrecomputedSegment(BruteForceSegment):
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
            if groups is not None:
                wanted &= some.may_see(groups, graph.row, graph.col)
            advance(graph.shape[0])
            pairs = graph.row[wanted], graph.data[wanted], graph.col[wanted]
            return merge_pairs(no_matches(HOST, graph.shape[0], k), *pairs)

        size = block_rows(HOST, 128 * (k + row_length(batch.rows)), self.threads)
        blocks = spans(batch.rows.shape[0], size)
        return Matches(*fill_blocks(select, blocks, self.threads, blas=False))
