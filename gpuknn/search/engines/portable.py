"""The portable engine: prune, screen and refine in Array API calls, on any device.

A block of queries meets the rows in rounds of growing size. Within a round the thresholds are
fixed, so a tile costs one product and one comparison; between rounds the few hits are refined.
"""

import math
from collections.abc import Callable, Iterator

from ...backend import (
    Array,
    Place,
    block_rows,
    fill_blocks,
    memory_share,
    namespace,
    ops,
    place_of,
    raise_if_stopped,
    run_tasks,
    scratch_bytes,
    spans,
)
from ...metrics import Metric
from ..matches import Matches, merge_pairs, no_matches
from ..screening import tree
from ..screening.bound import product_error, screen_radius
from .base import Encoding, Plan, QueryBatch
from .brute import pair_rdist

_LEAF_ROWS = 128
_ROUND_GROWTH = 6
_HOST_TILE = (256, 2048)
_DEVICE_QUERIES = 16_384
# A tile's scores, and its hits while they are sorted, if every pair is a hit.
_BYTES_PER_PAIR = 160
# What CuPy needs beside a pair's score: its flag, and its share of a list of the hits.
_BYTES_BESIDE_SCORE = 3
# The score of the rows that fill up the last leaf, and the largest limit: above any real score.
_FILLER, _LARGEST_LIMIT = 2.0**120, 2.0**110


class PortableEngine:
    name = "portable"
    pair_ns = 0.4
    refine_ns = 3.0

    def __init__(self, place: Place) -> None:
        self.place = place

    def encodings(self, metric: Metric) -> tuple[Encoding, ...]:
        if metric.screen_norm != 2:
            return (Encoding("float32", 0.4), Encoding("float64", 0.8))
        float64 = Encoding("float64", 0.045, roundoff=2.0**-53)
        if not ops.float32_products_are_ieee(self.place):
            return (float64,)
        return (Encoding("float32", 0.022, roundoff=2.0**-24), float64)

    def leaf_rows(self, width: int) -> int:
        return _LEAF_ROWS

    def prepare(self, rows: Array, plan: Plan, threads: int) -> "PortableSegment":
        return PortableSegment(rows, plan, threads)


def combine(total: Array | None, diffs: Array, norm: float | None) -> Array:
    """Add one column's non-negative `diffs` to a running distance (squared, in the 2-norm)."""
    if norm == 2:
        diffs *= diffs
    if total is None:
        return diffs
    if norm == math.inf:
        return namespace(diffs).maximum(total, diffs)
    total += diffs
    return total


class PortableSegment:
    """Rows as (leaves, leaf rows, columns) vectors. Without pruning, the rows are shuffled."""

    def __init__(self, rows: Array, plan: Plan, threads: int) -> None:
        self.rows, self.transform, self.threads = rows, plan.transform.covering(rows), threads
        self.place = place = place_of(rows)
        self.norm = self.transform.metric.screen_norm
        self.leaf_rows = plan.leaf_rows or _LEAF_ROWS
        xp, n_rows = place.xp, rows.shape[0]
        n_slots = math.ceil(n_rows / self.leaf_rows) * self.leaf_rows
        size = block_rows(place, 24 * rows.shape[1], threads)
        self.splits = None
        if plan.leaf_rows:
            tree_coords = fill_blocks(self._tree_coords, spans(n_rows, size), threads)
            self.splits = tree.split_rows(tree_coords, self.leaf_rows)
            order = self.splits.order
            self.lows, self.highs = tree.leaf_boxes(tree_coords, order, self.leaf_rows)
        else:
            # Early rounds must be a fair sample, even if the rows came sorted.
            order = ops.scattered_order(place, n_rows, n_rows)
        self.order = ops.pad_rows(order, n_slots, 0)
        vectors = fill_blocks(self._vectors, spans(n_slots, size), threads)
        vectors[n_rows:, ...] = 0.0
        vectors[n_rows:, -1] = _FILLER
        self.leaves = xp.reshape(vectors, (-1, self.leaf_rows, vectors.shape[1]))

    def _tree_coords(self, block: slice) -> Array:
        return self.transform.tree_coords(self.transform.centred(self.rows[block, :]))

    def _vectors(self, block: slice) -> Array:
        xp, transform = self.place.xp, self.transform
        vectors = transform.vectors(transform.centred(ops.take(self.rows, self.order[block])))
        if self.norm != 2:
            return vectors
        # With |x|^2 as one more column, a single product gives |x|^2 - 2 q.x.
        return xp.concat([vectors, xp.vecdot(vectors, vectors)[:, None]], axis=1)

    def nearest(
        self, batch: QueryBatch, k: int, groups: Array | None, advance: Callable[[int], None]
    ) -> Matches:
        place, n_queries = self.place, batch.rows.shape[0]
        order = place.arange(n_queries)
        if self.splits is not None:
            # Queries from the same leaves need the same leaves.
            tree_coords = self.transform.tree_coords(self.transform.centred(batch.rows))
            order = place.xp.argsort(tree.start_leaves(self.splits, tree_coords))
        n_boxes = 0 if self.splits is None else self.leaves.shape[0]
        query_bytes = 24 * n_boxes + _BYTES_PER_PAIR * max(4 * k, self.leaf_rows)
        height = min(
            _DEVICE_QUERIES if place.is_cuda else _HOST_TILE[0],
            scratch_bytes() // (2 * self.threads * query_bytes),
        )
        result = no_matches(place, n_queries, k)

        def search(block: slice) -> None:
            with memory_share(0.5):
                found = self.search_block(batch.select(order[block]), k, groups)
            for whole, part in zip(result, found, strict=True):
                ops.put(whole, order[block], part)
            advance(block.stop - block.start)

        run_tasks(search, spans(n_queries, height), self.threads)
        return result

    def search_block(self, batch: QueryBatch, k: int, groups: Array | None) -> Matches:
        return BlockSearch(self, batch, k, groups).run()


class BlockSearch:
    """One block of queries on its way through one segment."""

    def __init__(
        self, segment: PortableSegment, batch: QueryBatch, k: int, groups: Array | None
    ) -> None:
        self.segment, self.batch, self.k, self.groups = segment, batch, k, groups
        self.place, transform = segment.place, segment.transform
        self.xp, self.n_queries = self.place.xp, batch.rows.shape[0]
        self.best = no_matches(self.place, self.n_queries, k)
        self.upper_bounds = batch.upper_bounds
        # The pairs that `_seed` has refined, as ascending `query << 32 | row`, after a dummy.
        self._seed_keys = self.place.full(1, -1, self.xp.int64)
        self._held: list[tuple[Array, ...]] = []  # hits that are not yet refined
        centred = transform.centred(batch.rows)
        self.vectors, self.margins = (
            transform.vectors(centred),
            transform.margins(centred, batch.rows),
        )
        self.diffs = (
            None if segment.splits is None else self._box_distances(transform.tree_coords(centred))
        )
        if segment.norm == 2:
            wide = self.xp.astype(self.vectors, self.xp.float64)
            self.squares = self.xp.vecdot(wide, wide)
            ones = self.place.full((self.n_queries, 1), 1.0, transform.dtype)
            self.vectors = self.xp.concat([-2.0 * self.vectors, ones], axis=1)
        self.max_pairs = scratch_bytes() // _BYTES_PER_PAIR
        tile_rows = min(self.max_pairs // self.n_queries, scratch_bytes() // (32 * transform.width))
        if not self.place.is_cuda:
            tile_rows = min(tile_rows, math.prod(_HOST_TILE) // self.n_queries)
        self.tile_leaves = self.scan_leaves = max(1, tile_rows // segment.leaf_rows)
        if self.place.is_cupy and segment.norm == 2:
            # Each tile ends in a wait for the GPU, so most of the space goes to the scores.
            self.max_pairs //= 4
            pair_bytes = _BYTES_BESIDE_SCORE + (8 if transform.precise else 4)
            row_bytes = pair_bytes * self.n_queries + 8 * transform.width + 16
            self.scan_leaves = max(1, 3 * scratch_bytes() // (4 * row_bytes * segment.leaf_rows))

    def run(self) -> Matches:
        xp, segment = self.xp, self.segment
        waiting = self.place.arange(segment.leaves.shape[0])
        if self.diffs is not None:
            waiting = xp.argsort(xp.min(self.diffs, axis=0) + xp.mean(self.diffs, axis=0) / 16)
        count = max(math.ceil(2 * self.k / segment.leaf_rows), min(self.tile_leaves, 8))
        self._seed(waiting[: min(count, waiting.shape[0])])
        while waiting.shape[0]:
            if self.diffs is not None:
                is_near = xp.any(self.diffs <= self.narrow(self.screen_radii())[:, None], axis=0)
                waiting = waiting[ops.take(is_near, waiting)]
            count = min(count * _ROUND_GROWTH, waiting.shape[0])
            self._scan(waiting[:count])
            waiting = waiting[count:] if count < waiting.shape[0] else waiting[:0]
        if self._held:
            self._settle(is_last=True)
        return self.best

    def _box_distances(self, tree_coords: Array) -> Array:
        """The distance from each query to each leaf's box: (queries, leaves)."""
        segment, total = self.segment, None
        for coord in range(tree_coords.shape[1]):
            values = tree_coords[:, coord : coord + 1]
            inside = self.xp.minimum(
                self.xp.maximum(values, segment.lows[coord, :]), segment.highs[coord, :]
            )
            total = combine(total, self.xp.abs(inside - values), segment.norm)
        return total

    def screen_radii(self) -> Array:
        """The screen's radius for each query, squared in the 2-norm."""
        radii = screen_radius(self.upper_bounds, self.margins, *self.segment.transform.distortion)
        radii = ops.at_most(radii, 2.0**100)
        return radii * radii if self.segment.norm == 2 else radii

    def narrow(self, limits: Array) -> Array:
        # Rounding to nearest keeps order, so a score within the limit stays within it.
        return self.xp.astype(ops.at_most(limits, _LARGEST_LIMIT), self.segment.transform.dtype)

    def score_limits(self) -> Array:
        """The largest score that a row within each query's upper bound can have."""
        transform, limits = self.segment.transform, self.screen_radii()
        if self.segment.norm == 2:
            radii, lengths = self.xp.sqrt(limits), self.xp.sqrt(self.squares)
            limits += (
                product_error(radii, lengths, transform.width, transform.roundoff) - self.squares
            )
        return self.narrow(limits)

    def scores(self, leaves: Array) -> Array:
        """Every query's score for every slot of `leaves`."""
        xp, segment = self.xp, self.segment
        tile = xp.reshape(ops.take(segment.leaves, leaves), (-1, segment.leaves.shape[2]))
        if segment.norm == 2:
            return self.vectors @ tile.T
        total = None
        for column in range(tile.shape[1]):
            diffs = self.vectors[:, column : column + 1] - xp.asarray(tile[:, column], copy=True)
            total = combine(total, xp.abs(diffs), segment.norm)
        return total

    def slot_rows(self, leaves: Array) -> Array:
        """The row in each slot of `leaves`."""
        by_leaf = self.xp.reshape(self.segment.order, (-1, self.segment.leaf_rows))
        return self.xp.reshape(ops.take(by_leaf, leaves), (-1,))

    def _seed(self, leaves: Array) -> None:
        """Refine the k rows of `leaves` that score best, which gives the first limits."""
        xp, scores = self.xp, self.scores(leaves)
        queries = self.place.arange(self.n_queries)
        if scores.shape[1] <= self.k:
            return
        rows = self.slot_rows(leaves)
        if self.groups is not None:
            scores = xp.where(
                self.batch.may_see(self.groups, queries[:, None], rows), scores, _FILLER
            )
        chosen = ops.smallest_columns(scores, self.k, self.segment.leaf_rows)
        places = ops.flatnonzero(ops.take_in_rows(scores, chosen) < _LARGEST_LIMIT)
        queries, rows = (
            places // self.k,
            ops.take(rows, ops.take(xp.reshape(chosen, (-1,)), places)),
        )
        self._seed_keys = xp.concat([self._seed_keys, xp.sort(queries << 32 | rows, stable=False)])
        self._refine(queries, rows)

    def hits(self, leaves: Array, limits: Array) -> Iterator[tuple[Array, Array, Array]]:
        """(queries, rows, scores) of the pairs within `limits`, at most `max_pairs` at a time."""
        parts: list[tuple[Array, ...]] = []
        n_pairs = 0
        for span in spans(leaves.shape[0], self.scan_leaves):
            raise_if_stopped()
            scores = self.scores(leaves[span])
            busy, size = ops.busy_groups(scores <= limits[:, None])
            width, first = scores.shape[1] // size, span.start * self.segment.leaf_rows // size
            scores = self.xp.reshape(scores, (-1, size))
            # A GPU stands idle after each tile, so the rest is done for many tiles at once.
            for some in (busy[part] for part in spans(busy.shape[0], self.max_pairs // (2 * size))):
                parts.append((some // width, some % width + first, ops.take(scores, some)))
                if (n_pairs := n_pairs + size * some.shape[0]) > self.max_pairs // 2:
                    yield self._listed(parts, leaves, limits)
                    n_pairs = 0
            del scores, busy
        if parts:
            yield self._listed(parts, leaves, limits)

    def _listed(
        self, parts: list[tuple[Array, ...]], leaves: Array, limits: Array
    ) -> tuple[Array, Array, Array]:
        """The hits in `parts` of (queries, groups of slots, their scores), which it empties."""
        queries, groups, scores = (self.xp.concat(part) for part in zip(*parts, strict=True))
        parts.clear()
        found = ops.flatnonzero(scores <= ops.take(limits, queries)[:, None])
        size, leaf_rows = scores.shape[1], self.segment.leaf_rows
        slots = ops.take(groups, found // size) * size + found % size
        slots = ops.take(leaves, slots // leaf_rows) * leaf_rows + slots % leaf_rows
        scores = ops.take(self.xp.reshape(scores, (-1,)), found)
        return ops.take(queries, found // size), ops.take(self.segment.order, slots), scores

    def rdist(self, queries: Array, rows: Array) -> Array:
        segment = self.segment
        return pair_rdist(segment.transform.metric, self.batch.rows, queries, segment.rows, rows)

    def _scan(self, leaves: Array) -> None:
        if not leaves.shape[0]:
            return
        n_held, limits = sum(part[0].shape[0] for part in self._held), self.score_limits()
        for found in self.hits(leaves, limits):
            if n_held + found[0].shape[0] > self.max_pairs // 2 and self._held:
                self._settle(is_last=True)
                n_held, limits[...] = 0, self.score_limits()
            self._held.append(found)
            n_held += found[0].shape[0]
        self._settle(is_last=False)

    def _settle(self, *, is_last: bool) -> None:
        """Refine each query's k most promising hits. The rest wait for a lower limit, or follow."""
        xp = self.xp
        queries, rows, scores = (xp.concat(parts) for parts in zip(*self._held, strict=True))
        self._held.clear()
        # By query, then by score. A block's queries fit 16 bits, which NumPy sorts by radix.
        order = xp.argsort(scores, stable=False)
        by_query = xp.argsort(ops.take(xp.astype(queries, xp.int16), order), stable=True)
        order = ops.take(order, by_query)
        if self.groups is not None:
            order = order[ops.take(self.batch.may_see(self.groups, queries, rows), order)]
        queries, rows, scores = (ops.take(part, order) for part in (queries, rows, scores))
        starts = xp.searchsorted(queries, self.place.arange(self.n_queries))
        is_early = self.place.arange(order.shape[0]) - ops.take(starts, queries) < self.k
        self._refine_unless_seeds(queries[is_early], rows[is_early])
        late = ops.flatnonzero(~is_early & (scores <= ops.take(self.score_limits(), queries)))
        if is_last:
            self._refine_unless_seeds(ops.take(queries, late), ops.take(rows, late))
        elif late.shape[0]:
            self._held.append(tuple(ops.take(part, late) for part in (queries, rows, scores)))

    def _refine_unless_seeds(self, queries: Array, rows: Array) -> None:
        seeds, keys = self._seed_keys, queries << 32 | rows
        places = ops.at_most(self.xp.searchsorted(seeds, keys), seeds.shape[0] - 1)
        is_new = ops.take(seeds, places) != keys
        self._refine(queries[is_new], rows[is_new])

    def _refine(self, queries: Array, rows: Array) -> None:
        if not queries.shape[0]:
            return
        rdist = self.rdist(queries, rows)
        wanted = rdist <= ops.take(self.upper_bounds, queries)
        self.best = merge_pairs(self.best, queries[wanted], rdist[wanted], rows[wanted])
        self.upper_bounds = self.xp.minimum(self.upper_bounds, self.best.rdist[:, -1])
