"""A block of queries against some rows, for the questions that need a bound from both sides.

`bound` proves that a row within a reduced distance has a low score. The converse, that a low enough
score puts a row within the reduced distance, runs the same steps backwards:

1. Embeddings at most t = `Metric.min_distortion`(s) apart have a reduced distance of at most s.
   Zero-norm rows, whose reduced distance with themselves is not 0, are exempt: as queries they get
   no inner bound, and as training rows `counter` gives them to a `DirectScan`.
2. The transform has no axes, so only clipping brings vectors closer. A clipped vector has a
   coordinate of `LARGEST_COORDINATE`. No query with one of half that has an inner bound, and no
   inner radius exceeds a quarter of it, so no clipped vector is ever inside.
3. If two computed vectors lie R apart, the true ones lie at most T <= R + e * (2 * |q| + T) apart.
4. A point at distance D scores at least D^2 - `product_error`(D). That is convex in D and not
   positive at 0, so it only grows once it is positive.

Pairs between the two bounds get their exact reduced distance.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ...backend import (
    Array,
    block_rows,
    memory_share,
    ops,
    place_of,
    raise_if_stopped,
    scratch_bytes,
    spans,
)
from ...metrics import Metric
from ..engines.base import QueryBatch
from ..engines.brute import pair_rdist
from ..engines.portable import BlockSearch, PortableSegment, combine
from ..screening.bound import product_error
from ..screening.transform import LARGEST_COORDINATE

TileRdist = Callable[[Metric, Array, Array], Array]

# Covers the rounding of a power and of its root.
_SLACK = 1 + 2.0**-32
# From this many columns on, reading a score again is quicker than computing it again.
_COLUMNS_WORTH_KEEPING = 32
# With few classes, a product counts a tile faster than listing its members, if they are this dense.
_FEW_CLASSES, _DENSE = 32, 1 / 24


@dataclass(frozen=True)
class Population:
    """Training rows and their classes. A row may stand for several duplicates of itself."""

    rows: Array
    codes: Array
    n_classes: int
    repeats: Array | None = None

    def take(self, ids: Array) -> "Population":
        repeats = None if self.repeats is None else ops.take(self.repeats, ids)
        rows, codes = ops.take(self.rows, ids), ops.take(self.codes, ids)
        return Population(rows, codes, self.n_classes, repeats)

    def count_pairs(self, queries: Array, rows: Array, n_queries: int) -> Array:
        """Class counts from a list of each query's members: (queries, classes)."""
        cells = queries * self.n_classes + ops.take(self.codes, rows)
        repeats = None if self.repeats is None else ops.take(self.repeats, rows)
        counts = ops.bincount(cells, n_queries * self.n_classes, repeats)
        return place_of(counts).xp.reshape(counts, (n_queries, self.n_classes))

    def count_tile(self, is_member: Array, rows: Array, dtype: object) -> Array:
        """Class counts from a (queries, rows) mask, by a product that is exact in `dtype`."""
        place = place_of(rows)
        xp = place.xp
        ballots = ops.take(self.codes, rows)[:, None] == place.arange(self.n_classes)
        ballots = xp.astype(ballots, xp.int64)
        if self.repeats is not None:
            ballots *= ops.take(self.repeats, rows)[:, None]
        dtype = dtype if int(xp.sum(ballots)) <= 2**24 else xp.float64
        return xp.astype(xp.astype(is_member, dtype) @ xp.astype(ballots, dtype), xp.int64)


def find_zero_norm(metric: Metric, rows: Array) -> Array:
    """A mask of the rows that lie apart from themselves, as zero rows do under the cosine."""
    place, (n_rows, n_columns) = place_of(rows), rows.shape
    origin = place.zeros((1, n_columns), place.xp.float64)
    if not metric.rdist(origin, origin)[0] > 0:
        return place.full(n_rows, False, place.xp.bool)
    ids = place.arange(n_rows)
    return pair_rdist(metric, rows, ids, rows, ids) > metric.max_distortion(n_columns).floor


def queries_to_keep(segment: PortableSegment) -> int:
    """For how many queries `farthest` can keep its scores for `counts`, in half the budget."""
    if segment.splits is not None or segment.transform.width < _COLUMNS_WORTH_KEEPING:
        return 0
    return scratch_bytes() // (2 * (8 if segment.transform.precise else 4) * segment.order.shape[0])


def direct_queries_to_keep(n_rows: int) -> int:
    """`queries_to_keep` for a `DirectScan`."""
    return scratch_bytes() // (2 * 8 * n_rows)


class DirectScan:
    """Computes every rdist, for the metrics and rows that have no bound from both sides."""

    def __init__(
        self, population: Population, metric: Metric, measure: TileRdist, queries: Array
    ) -> None:
        self.population, self.metric, self.measure, self.queries = (
            population,
            metric,
            measure,
            queries,
        )
        self.place = place_of(queries)
        self.kept_tiles: list[tuple[int, Array]] = []

    def _tiles(self) -> Iterator[tuple[int, Array]]:
        rows, n_queries = self.population.rows, self.queries.shape[0]
        width = max(block_rows(self.place, 16 * n_queries), self.population.n_classes)
        for span in spans(rows.shape[0], min(width, scratch_bytes() // (128 * n_queries))):
            raise_if_stopped()
            with memory_share(0.25):
                rdist = self.measure(self.metric, self.queries, rows[span, :])
            yield span.start, rdist

    def farthest(self, known: Array) -> Array:
        """Each query's largest reduced distance, or the one that is `known` if that is larger."""
        keeps_tiles = self.queries.shape[0] <= direct_queries_to_keep(self.population.rows.shape[0])
        xp, undefined = self.place.xp, self.metric.undefined_rdist
        for first, rdist in self._tiles():
            defined = rdist if undefined == xp.inf else xp.where(rdist < undefined, rdist, 0.0)
            known = xp.maximum(known, xp.max(defined, axis=1))
            if keeps_tiles:
                self.kept_tiles.append((first, rdist))
        return known

    def counts(self, radii: Array) -> Array:
        """The rows of each class at a distance of at most each query's radius."""
        total: Array = 0
        for first, rdist in self.kept_tiles or self._tiles():
            found = ops.flatnonzero(self.metric.to_distances(rdist) <= radii[:, None])
            height, width = rdist.shape
            total += self.population.count_pairs(found // width, first + found % width, height)
        return total


class ScreenedScan(BlockSearch):
    """Settles most pairs by their score, and whole leaves by their boxes."""

    def __init__(self, population: Population, segment: PortableSegment, queries: Array) -> None:
        place, transform = segment.place, segment.transform
        xp, unlimited = place.xp, place.full(queries.shape[0], place.xp.inf, place.xp.float64)
        with memory_share(0.5):
            super().__init__(segment, QueryBatch(queries, unlimited), 1, None)
        self.keeps_tiles = self.n_queries <= queries_to_keep(segment)
        self.population, self.metric = population, transform.metric
        self.all_leaves = place.arange(segment.leaves.shape[0])
        self.kept_tiles: list[tuple[Array, Array]] = []
        centred = transform.centred(queries)
        is_in_range = xp.max(xp.abs(centred), axis=1) < LARGEST_COORDINATE / 2
        self.has_inner_bound = is_in_range & ~find_zero_norm(self.metric, queries)
        self.extents = None if segment.splits is None else self._box_extents(centred)

    def farthest(self, known: Array) -> Array:
        """Each query's largest reduced distance, or the one that is `known` if that is larger."""
        xp, best = self.xp, self.xp.asarray(known, copy=True)
        if self.extents is None:
            self._raise(best, self.all_leaves)
            return best
        waiting, count = xp.argsort(-xp.max(self.extents, axis=0)), 4
        while waiting.shape[0]:
            count = min(count, waiting.shape[0])
            self._raise(best, xp.sort(waiting[:count]))
            is_open = ops.take(~self._leaves_inside(best), waiting)
            waiting = waiting[is_open & (self.place.arange(waiting.shape[0]) >= count)]
            count *= 4
        return best

    def counts(self, radii: Array) -> Array:
        """The rows of each class at a distance of at most each query's radius."""
        xp, population, leaves = self.xp, self.population, self.all_leaves
        with np.errstate(over="ignore"):
            rdist = self.metric.to_rdist(radii)
            self.upper_bounds, floors = rdist * _SLACK, rdist / _SLACK
            outer, inner = self.score_limits()[:, None], self._inner_limits(floors)
        total = self.place.zeros((self.n_queries, population.n_classes), xp.int64)
        if self.diffs is not None:
            is_inside = self._leaves_inside(floors)
            is_near = xp.any(self.diffs <= self.narrow(self.screen_radii())[:, None], axis=0)
            rows, leaves = self._rows_in(leaves[is_inside]), leaves[is_near & ~is_inside]
            total += population.count_pairs(xp.zeros_like(rows), rows, 1)
        held: list[tuple[Array, Array, Array]] = []
        for rows, scores in self.kept_tiles or self._tiles(leaves):
            is_open, width = scores <= outer, rows.shape[0]
            has_few_classes = population.n_classes <= min(_FEW_CLASSES, 4 * self.n_queries)
            if has_few_classes and int(xp.count_nonzero(is_open)) > _DENSE * self.n_queries * width:
                is_member = scores < inner[:, None]
                total += population.count_tile(is_member, rows, scores.dtype)
                is_open ^= is_member
            found = ops.flatnonzero(is_open)
            if sum(pairs[0].shape[0] for pairs in held) + found.shape[0] > self.max_pairs // 2:
                self._count_held(total, held, radii)
            is_sure = ops.take(xp.reshape(scores, (-1,)), found) < ops.take(inner, found // width)
            held.append((found // width, ops.take(rows, found % width), is_sure))
            if len(held) == 64:
                self._count_held(total, held, radii)
        self._count_held(total, held, radii)
        return total

    def _count_held(
        self, total: Array, held: list[tuple[Array, Array, Array]], radii: Array
    ) -> None:
        """Add to `total` the members among (queries, rows, is sure) pairs. Empties `held`."""
        if not held:
            return
        queries, rows, is_member = (self.xp.concat(parts) for parts in zip(*held, strict=True))
        held.clear()
        unsure = ops.flatnonzero(~is_member)
        asking = ops.take(queries, unsure)
        distances = self.metric.to_distances(self.rdist(asking, ops.take(rows, unsure)))
        ops.put(is_member, unsure, distances <= ops.take(radii, asking))
        total += self.population.count_pairs(queries[is_member], rows[is_member], self.n_queries)

    def _raise(self, best: Array, leaves: Array) -> None:
        """Raise `best` to each query's largest reduced distance with the rows of `leaves`."""
        xp, limits = self.xp, self._inner_limits(best)
        for rows, scores in self._tiles(leaves):
            if self.keeps_tiles:
                self.kept_tiles.append((rows, scores))
            queries = ops.flatnonzero(xp.max(scores, axis=1) >= limits)
            if not queries.shape[0]:
                continue
            # The row that scores highest sets a limit that few others reach.
            scores, width = ops.take(scores, queries), rows.shape[0]
            tops = xp.argmax(scores, axis=1)
            rdist = self.rdist(queries, ops.take(rows, tops))
            ops.put(best, queries, xp.maximum(ops.take(best, queries), rdist))
            limits = self._inner_limits(best)
            found = ops.flatnonzero(scores >= ops.take(limits, queries)[:, None])
            found = found[found % width != ops.take(tops, found // width)]
            if found.shape[0]:
                asking = ops.take(queries, found // width)
                rdist = self.rdist(asking, ops.take(rows, found % width))
                order = ops.lexsort([asking, rdist])
                rivals = xp.unique_values(asking)
                lasts = xp.searchsorted(asking, rivals, side="right") - 1
                largest = ops.take(rdist, ops.take(order, lasts))
                ops.put(best, rivals, xp.maximum(ops.take(best, rivals), largest))

    def _rows_in(self, leaves: Array) -> Array:
        """The rows of ascending `leaves`, without those that fill up the last leaf."""
        segment, rows = self.segment, self.slot_rows(leaves)
        if leaves.shape[0] and leaves[-1] == segment.leaves.shape[0] - 1:
            return rows[: rows.shape[0] - (segment.order.shape[0] - segment.rows.shape[0])]
        return rows

    def _tiles(self, leaves: Array) -> Iterator[tuple[Array, Array]]:
        """The rows of ascending `leaves` and every query's scores for them, a tile at a time."""
        for span in spans(leaves.shape[0], self.tile_leaves) if leaves.shape[0] else ():
            raise_if_stopped()
            rows = self._rows_in(leaves[span])
            yield rows, self.scores(leaves[span])[:, : rows.shape[0]]

    def _box_extents(self, centred: Array) -> Array:
        """The distance from each query to the far corner of each leaf's box: (queries, leaves)."""
        segment, total = self.segment, None
        for coord in range(centred.shape[1]):
            values = centred[:, coord : coord + 1]
            diffs = self.xp.maximum(
                values - segment.lows[coord, :], segment.highs[coord, :] - values
            )
            total = combine(total, diffs, segment.norm)
        return total

    def _inner_radii(self, rdist: Array) -> Array:
        """A vector strictly within this distance of the query's has at most the given `rdist`."""
        transform, n_columns = self.segment.transform, self.batch.rows.shape[1]
        min_distortion = self.metric.min_distortion(n_columns)
        assert min_distortion is not None
        # The outer bound stretches by at least 1 + e, and 1 / (1 + e) ** 2 is less than 1 - e.
        stretch = transform.distortion.gain / (
            transform.scale * self.metric.max_distortion(n_columns).gain
        )
        with np.errstate(over="ignore"):
            radii = ops.at_least(rdist - min_distortion.floor, 0.0) ** min_distortion.root
            radii = radii * (transform.scale * min_distortion.gain / stretch**2) - self.margins
        radii = ops.at_most(ops.at_least(radii, 0.0), LARGEST_COORDINATE / 4)
        return self.xp.where(self.has_inner_bound, radii, 0.0)

    def _leaves_inside(self, rdist: Array) -> Array:
        """A mask of the leaves whose rows all lie within the given sum of every query."""
        radii = self._inner_radii(rdist)
        limits = self.narrow(radii * radii if self.segment.norm == 2 else radii)
        return self.xp.all(self.extents < limits[:, None], axis=0)

    def _inner_limits(self, rdist: Array) -> Array:
        """A row that scores strictly less than this has at most the given reduced distance."""
        radii, transform = self._inner_radii(rdist), self.segment.transform
        if self.segment.norm != 2:
            return self.narrow(radii)
        lengths = self.xp.sqrt(self.squares)
        squares = radii * radii - product_error(radii, lengths, transform.width, transform.roundoff)
        return self.narrow(self.xp.where(squares > 0, squares - self.squares, -self.xp.inf))
