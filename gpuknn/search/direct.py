"""Exact sums with no screen: for chosen pairs, for whole tiles, and as a search of its own."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ..backend import ops
from ..backend.blocks import block_rows, fill_blocks, raise_if_stopped, spans
from ..backend.place import Array, namespace, place_of
from .engine import Batch
from .matches import NO_ROW, Matches, merge, no_matches
from .metrics import Metric

# Two rows in float64, their terms, and the rows as gathered.
_BYTES_PER_TERM = 48


def _float64(rows: Array) -> Array:
    xp = namespace(rows)
    return xp.astype(rows, xp.float64, copy=False)


def pair_sums(metric: Metric, a: Array, a_ids: Array, b: Array, b_ids: Array) -> Array:
    """The sum of each pair (a[a_ids[i]], b[b_ids[i]])."""

    def compute(block: slice) -> Array:
        left, right = ops.take(a, a_ids[block]), ops.take(b, b_ids[block])
        return metric.sums(_float64(left), _float64(right))

    size = block_rows(place_of(a), _BYTES_PER_TERM * a.shape[1])
    return fill_blocks(compute, spans(a_ids.shape[0], size), blas=False)


def tile_sums(metric: Metric, a: Array, b: Array) -> Array:
    """The sum of every row of `a` with every row of `b`: (len(a), len(b))."""
    place = place_of(a)
    n_pairs = block_rows(place, _BYTES_PER_TERM / 2 * a.shape[1])
    height = min(a.shape[0], max(math.isqrt(n_pairs), n_pairs // max(1, b.shape[0])))
    sums = place.empty((a.shape[0], b.shape[0]), place.xp.float64)
    for rows in spans(a.shape[0], height):
        left = _float64(a[rows, :])[:, None, :]
        for columns in spans(b.shape[0], n_pairs // max(1, height)):
            raise_if_stopped()
            sums[rows, columns] = metric.sums(left, _float64(b[columns, :])[None, :, :])
    return sums


@dataclass(frozen=True)
class DirectPiece:
    """Computes every sum. It serves tiny jobs, and metrics that have no screen."""

    rows: Array
    metric: Metric
    threads: int

    def nearest(
        self, batch: Batch, k: int, groups: Array | None, advance: Callable[[int], None]
    ) -> Matches:
        place = place_of(batch.ceilings)
        n_pairs = block_rows(place, 128, self.threads)
        width = min(self.rows.shape[0], max(4 * k, n_pairs // 8))

        def search(block: slice) -> Matches:
            queries = batch.select(block)
            best = no_matches(place, block.stop - block.start, k)
            for span in spans(self.rows.shape[0], width):
                best = merge(best, self._tile(queries, span, groups), k)
            advance(block.stop - block.start)
            return best

        blocks = spans(batch.rows.shape[0], n_pairs // (width + k))
        return Matches(*fill_blocks(search, blocks, self.threads))

    def _tile(self, queries: Batch, span: slice, groups: Array | None) -> Matches:
        place = place_of(queries.ceilings)
        xp, sums = place.xp, tile_sums(self.metric, queries.rows, self.rows[span, :])
        wanted = sums <= queries.ceilings[:, None]
        if groups is not None and queries.groups is not None:
            wanted &= groups[span] != queries.groups[:, None]
        rows = xp.where(wanted, place.arange(span.start, span.stop), NO_ROW)
        return Matches(xp.where(wanted, sums, xp.inf), rows)
