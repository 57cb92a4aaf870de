"""Exact rdist with no screen: for chosen pairs, for whole tiles, and as a search of its own."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ...backend import Array, block_rows, fill_blocks, ops, place_of, raise_if_stopped, spans
from ...inputs import take_rows
from ...metrics import Metric, widened
from ..matches import NO_ROW, Matches, merge, merge_pairs, no_matches
from .base import QueryBatch

# Two rows in float64, and the rows as gathered.
_BYTES_PER_VALUE = 24
# A tile's reduced distances, and their copies while they are sorted.
_BYTES_PER_PAIR = 64
_BLOCK_QUERIES = 32
_FIRST_PAIRS = 4096


def pair_rdist(metric: Metric, a: Array, a_ids: Array, b: Array, b_ids: Array) -> Array:
    """The reduced distance of each pair (a[a_ids[i]], b[b_ids[i]])."""

    def compute(block: slice) -> Array:
        left, right = take_rows(a, a_ids[block]), take_rows(b, b_ids[block])
        return metric.rdist(widened(left), widened(right))

    size = block_rows(place_of(a), _BYTES_PER_VALUE * a.shape[1] + metric.pair_bytes(a.shape[1]))
    return fill_blocks(compute, spans(a_ids.shape[0], size), blas=False)


def tile_rdist(metric: Metric, a: Array, b: Array) -> Array:
    """The reduced distance of every row of `a` with every row of `b`: (len(a), len(b))."""
    place, (n_a, n_columns), n_b = place_of(a), a.shape, b.shape[0]
    n_pairs = block_rows(place, metric.pair_bytes(n_columns))
    longest = block_rows(place, 16 * n_columns)
    height = min(n_a, longest, max(math.isqrt(n_pairs), n_pairs // max(1, n_b)))
    width = min(longest, n_pairs // max(1, height))
    if n_a <= height and n_b <= width:
        return metric.table(a, b)
    rdist = place.empty((n_a, n_b), place.xp.float64)
    for rows in spans(n_a, height):
        for columns in spans(n_b, width):
            raise_if_stopped()
            rdist[rows, columns] = metric.table(a[rows, :], b[columns, :])
    return rdist


@dataclass(frozen=True)
class BruteForceEngine:
    metric: Metric
    name = "portable"

    def prepare(self, rows: Array, plan: None, threads: int) -> "BruteForceSegment":
        return BruteForceSegment(rows, self.metric, threads if self.metric.is_thread_safe else 1)


@dataclass(frozen=True)
class BruteForceSegment:
    """Computes every reduced distance. It serves tiny jobs, and metrics that have no screen."""

    rows: Array
    metric: Metric
    threads: int

    def nearest(
        self, batch: QueryBatch, k: int, groups: Array | None, advance: Callable[[int], None]
    ) -> Matches:
        place, n_rows, n_queries = (
            place_of(batch.upper_bounds),
            self.rows.shape[0],
            batch.rows.shape[0],
        )
        n_pairs = block_rows(place, _BYTES_PER_PAIR, self.threads)
        height = min(n_queries, _BLOCK_QUERIES, n_pairs // (min(n_rows, 4 * k) + k) + 1)
        width = max(4 * k, n_pairs // height)
        height = max(height, n_pairs // (n_rows + k))
        # The first rows are all sorted. They set the upper bounds that few of the later ones meet.
        first = min(n_rows, max(4 * k, _FIRST_PAIRS // height), width)

        def search(block: slice) -> Matches:
            queries = batch.select(block) if height < n_queries else batch
            best = self._improved(None, queries, slice(0, first), groups, k)
            done = first
            while done < n_rows:
                span = slice(done, min(n_rows, done + min(4 * done, width)))
                best, done = self._improved(best, queries, span, groups, k), span.stop
            advance(block.stop - block.start)
            return best

        return Matches(*fill_blocks(search, spans(n_queries, height), self.threads))

    def _rdist(self, queries: Array, span: slice) -> Array:
        return tile_rdist(self.metric, queries, self.rows[span, :])

    def _improved(
        self, best: Matches | None, queries: QueryBatch, span: slice, groups: Array | None, k: int
    ) -> Matches:
        """The best k rows up to the end of `span`, given the `best` before it."""
        place = place_of(queries.upper_bounds)
        xp, rdist = place.xp, self._rdist(queries.rows, span)
        wanted = rdist <= queries.upper_bounds[:, None]
        if groups is not None:
            askers = place.arange(rdist.shape[0])[:, None]
            wanted &= queries.may_see(groups, askers, place.arange(span.start, span.stop))
        if best is None:
            best = no_matches(place, rdist.shape[0], k)
        else:
            wanted &= rdist < best.rdist[:, -1:]
            hits, width = ops.flatnonzero(wanted), rdist.shape[1]
            if 8 * hits.shape[0] < math.prod(rdist.shape):
                found = ops.take(xp.reshape(rdist, (-1,)), hits)
                return merge_pairs(best, hits // width, found, hits % width + span.start)
        rows = xp.where(wanted, place.arange(span.start, span.stop), NO_ROW)
        return merge(best, Matches(xp.where(wanted, rdist, xp.inf), rows), k)
