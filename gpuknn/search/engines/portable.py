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
from .base import Batch, Encoding, Plan
from .brute import pair_sums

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

    def prepare(self, rows: Array, plan: Plan, threads: int) -> "PortablePiece":
        return PortablePiece(rows, plan, threads)


def combine(total: Array | None, gaps: Array, norm: float | None) -> Array:
    """Add one column's non-negative `gaps` to a running distance (squared, in the 2-norm)."""
    if norm == 2:
        gaps *= gaps
    if total is None:
        return gaps
    if norm == math.inf:
        return namespace(gaps).maximum(total, gaps)
    total += gaps
    return total


class PortablePiece:
    """Rows as (leaves, leaf rows, columns) points. Without pruning, leaves are a random deal."""

    def __init__(self, rows: Array, plan: Plan, threads: int) -> None:
        self.rows, self.frame, self.threads = rows, plan.frame, threads
        self.place = place = place_of(rows)
        self.norm = self.frame.metric.screen_norm
        self.leaf_rows = plan.leaf_rows or _LEAF_ROWS
        xp, n_rows = place.xp, rows.shape[0]
        n_slots = math.ceil(n_rows / self.leaf_rows) * self.leaf_rows
        size = block_rows(place, 24 * rows.shape[1], threads)
        self.splits = None
        if plan.leaf_rows:
            leads = fill_blocks(self._leads, spans(n_rows, size), threads)
            self.splits = tree.split_rows(leads, self.leaf_rows)
            order = self.splits.order
            self.lows, self.highs = tree.leaf_boxes(leads, order, self.leaf_rows)
        else:
            # Early rounds must be a fair sample, even if the rows came sorted.
            order = ops.scattered_order(place, n_rows, n_rows)
        self.order = ops.pad_rows(order, n_slots, 0)
        points = fill_blocks(self._points, spans(n_slots, size), threads)
        points[n_rows:, ...] = 0.0
        points[n_rows:, -1] = _FILLER
        self.leaves = xp.reshape(points, (-1, self.leaf_rows, points.shape[1]))

    def _leads(self, block: slice) -> Array:
        return self.frame.leads(self.frame.centred(self.rows[block, :]))

    def _points(self, block: slice) -> Array:
        xp, frame = self.place.xp, self.frame
        points = frame.points(frame.centred(ops.take(self.rows, self.order[block])))
        if self.norm != 2:
            return points
        # With |x|^2 as one more column, a single product gives |x|^2 - 2 q.x.
        return xp.concat([points, xp.vecdot(points, points)[:, None]], axis=1)

    def nearest(
        self, batch: Batch, k: int, groups: Array | None, advance: Callable[[int], None]
    ) -> Matches:
        place, n_queries = self.place, batch.rows.shape[0]
        order = place.arange(n_queries)
        if self.splits is not None:
            # Queries from the same leaves need the same leaves.
            leads = self.frame.leads(self.frame.centred(batch.rows))
            order = place.xp.argsort(tree.home_leaves(self.splits, leads))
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

    def search_block(self, batch: Batch, k: int, groups: Array | None) -> Matches:
        return BlockSearch(self, batch, k, groups).run()


class BlockSearch:
    """One block of queries on its way through one piece."""

    def __init__(self, piece: PortablePiece, batch: Batch, k: int, groups: Array | None) -> None:
        self.piece, self.batch, self.k, self.groups = piece, batch, k, groups
        self.place, frame = piece.place, piece.frame
        self.xp, self.n_queries = self.place.xp, batch.rows.shape[0]
        self.best = no_matches(self.place, self.n_queries, k)
        self.ceilings = batch.ceilings
        self._held: list[tuple[Array, ...]] = []  # hits that are not yet refined
        centred = frame.centred(batch.rows)
        self.points, self.margins = frame.points(centred), frame.margins(centred)
        self.gaps = None if piece.splits is None else self._box_gaps(frame.leads(centred))
        if piece.norm == 2:
            wide = self.xp.astype(self.points, self.xp.float64)
            self.squares = self.xp.vecdot(wide, wide)
            ones = self.place.full((self.n_queries, 1), 1.0, frame.dtype)
            self.points = self.xp.concat([-2.0 * self.points, ones], axis=1)
        self.max_pairs = scratch_bytes() // _BYTES_PER_PAIR
        tile_rows = min(self.max_pairs // self.n_queries, scratch_bytes() // (32 * frame.width))
        if not self.place.is_cuda:
            tile_rows = min(tile_rows, math.prod(_HOST_TILE) // self.n_queries)
        self.tile_leaves = self.scan_leaves = max(1, tile_rows // piece.leaf_rows)
        if self.place.is_cupy and piece.norm == 2:
            # Each tile ends in a wait for the GPU, so most of the space goes to the scores.
            self.max_pairs //= 4
            pair_bytes = _BYTES_BESIDE_SCORE + (8 if frame.precise else 4)
            row_bytes = pair_bytes * self.n_queries + 8 * frame.width + 16
            self.scan_leaves = max(1, 3 * scratch_bytes() // (4 * row_bytes * piece.leaf_rows))

    def run(self) -> Matches:
        xp, piece = self.xp, self.piece
        waiting = self.place.arange(piece.leaves.shape[0])
        if self.gaps is not None:
            waiting = xp.argsort(xp.min(self.gaps, axis=0) + xp.mean(self.gaps, axis=0) / 16)
        count = max(math.ceil(2 * self.k / piece.leaf_rows), min(self.tile_leaves, 8))
        self._seed(waiting[: min(count, waiting.shape[0])])
        while waiting.shape[0]:
            if self.gaps is not None:
                is_near = xp.any(self.gaps <= self.narrow(self.reach())[:, None], axis=0)
                waiting = waiting[ops.take(is_near, waiting)]
            count = min(count * _ROUND_GROWTH, waiting.shape[0])
            self._scan(waiting[:count])
            waiting = waiting[count:] if count < waiting.shape[0] else waiting[:0]
        if self._held:
            self._settle(is_last=True)
        return self.best

    def _box_gaps(self, leads: Array) -> Array:
        """The distance from each query to each leaf's box: (queries, leaves)."""
        piece, total = self.piece, None
        for lead in range(leads.shape[1]):
            values = leads[:, lead : lead + 1]
            inside = self.xp.minimum(
                self.xp.maximum(values, piece.lows[lead, :]), piece.highs[lead, :]
            )
            total = combine(total, self.xp.abs(inside - values), piece.norm)
        return total

    def reach(self) -> Array:
        """The screen's radius for each query, squared in the 2-norm."""
        radii = screen_radius(self.ceilings, self.margins, *self.piece.frame.bound)
        radii = ops.at_most(radii, 2.0**100)
        return radii * radii if self.piece.norm == 2 else radii

    def narrow(self, limits: Array) -> Array:
        # Rounding to nearest keeps order, so a score within the limit stays within it.
        return self.xp.astype(ops.at_most(limits, _LARGEST_LIMIT), self.piece.frame.dtype)

    def score_limits(self) -> Array:
        """The largest score that a row within each query's ceiling can have."""
        frame, limits = self.piece.frame, self.reach()
        if self.piece.norm == 2:
            radii, lengths = self.xp.sqrt(limits), self.xp.sqrt(self.squares)
            limits += product_error(radii, lengths, frame.width, frame.roundoff) - self.squares
        return self.narrow(limits)

    def scores(self, leaves: Array) -> Array:
        """Every query's score for every slot of `leaves`."""
        xp, piece = self.xp, self.piece
        tile = xp.reshape(ops.take(piece.leaves, leaves), (-1, piece.leaves.shape[2]))
        if piece.norm == 2:
            return self.points @ tile.T
        total = None
        for column in range(tile.shape[1]):
            gaps = self.points[:, column : column + 1] - xp.asarray(tile[:, column], copy=True)
            total = combine(total, xp.abs(gaps), piece.norm)
        return total

    def slot_rows(self, leaves: Array) -> Array:
        """The row in each slot of `leaves`."""
        by_leaf = self.xp.reshape(self.piece.order, (-1, self.piece.leaf_rows))
        return self.xp.reshape(ops.take(by_leaf, leaves), (-1,))

    def _is_left_out(self, queries: Array, rows: Array) -> Array:
        return ops.take(self.groups, rows) == ops.take(self.batch.groups, queries)

    def _seed(self, leaves: Array) -> None:
        """Lower the ceilings to the worst sum among the k rows of `leaves` that score best."""
        xp, scores = self.xp, self.scores(leaves)
        queries = self.place.arange(self.n_queries)
        if scores.shape[1] <= self.k:
            return
        rows = self.slot_rows(leaves)
        if self.groups is not None:
            scores = xp.where(self._is_left_out(queries[:, None], rows), _FILLER, scores)
        chosen = ops.argpartition(scores, self.k)[:, : self.k]
        rows = ops.take(rows, xp.reshape(chosen, (-1,)))
        sums = self.sums(self.place.arange(rows.shape[0]) // self.k, rows)
        worst = xp.max(xp.reshape(sums, (-1, self.k)), axis=1)
        are_real = xp.max(ops.take_in_rows(scores, chosen), axis=1) < _LARGEST_LIMIT
        self.ceilings = xp.minimum(self.ceilings, xp.where(are_real, worst, xp.inf))

    def hits(self, leaves: Array, limits: Array) -> Iterator[tuple[Array, Array, Array]]:
        """(queries, rows, scores) of the pairs within `limits`, at most `max_pairs` at a time."""
        parts: list[tuple[Array, ...]] = []
        n_pairs = 0
        for span in spans(leaves.shape[0], self.scan_leaves):
            raise_if_stopped()
            scores = self.scores(leaves[span])
            busy, size = ops.busy_groups(scores <= limits[:, None])
            width, first = scores.shape[1] // size, span.start * self.piece.leaf_rows // size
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
        size, leaf_rows = scores.shape[1], self.piece.leaf_rows
        slots = ops.take(groups, found // size) * size + found % size
        slots = ops.take(leaves, slots // leaf_rows) * leaf_rows + slots % leaf_rows
        scores = ops.take(self.xp.reshape(scores, (-1,)), found)
        return ops.take(queries, found // size), ops.take(self.piece.order, slots), scores

    def sums(self, queries: Array, rows: Array) -> Array:
        piece = self.piece
        return pair_sums(piece.frame.metric, self.batch.rows, queries, piece.rows, rows)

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
        order = ops.lexsort([queries, scores])
        if self.groups is not None:
            order = order[ops.take(~self._is_left_out(queries, rows), order)]
        queries, rows, scores = (ops.take(part, order) for part in (queries, rows, scores))
        starts = xp.searchsorted(queries, self.place.arange(self.n_queries))
        is_early = self.place.arange(order.shape[0]) - ops.take(starts, queries) < self.k
        self._refine(queries[is_early], rows[is_early])
        late = ops.flatnonzero(~is_early & (scores <= ops.take(self.score_limits(), queries)))
        if is_last:
            self._refine(ops.take(queries, late), ops.take(rows, late))
        elif late.shape[0]:
            self._held.append(tuple(ops.take(part, late) for part in (queries, rows, scores)))

    def _refine(self, queries: Array, rows: Array) -> None:
        if not queries.shape[0]:
            return
        sums = self.sums(queries, rows)
        wanted = sums <= ops.take(self.ceilings, queries)
        self.best = merge_pairs(self.best, queries[wanted], sums[wanted], rows[wanted])
        self.ceilings = self.xp.minimum(self.ceilings, self.best.sums[:, -1])
