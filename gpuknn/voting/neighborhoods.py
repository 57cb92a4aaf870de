"""The neighbourhood of a query, as a count for each class, and its majority (Hu, Yu, Xie 2008)."""

from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

from ..backend import Array, ops
from ..inputs import stored
from ..search import (
    Index,
    Matches,
    RangeQueries,
    Requests,
    RowsByClass,
    map_range_queries,
    nearest_in_classes,
    nearest_of_each,
    pair_rdist,
)

RADII = ("relative", "absolute")
# An absolute radius often holds only a few rows, which a search for this many lists.
_SHORT_LIST = 16


@dataclass(frozen=True)
class Radius:
    """d_min + delta * (d_max - d_min) if "relative", and max(delta, d_min) if "absolute"."""

    rule: str
    delta: float

    def __post_init__(self) -> None:
        if self.rule not in RADII:
            raise ValueError(f"radius must be one of {RADII}; got {self.rule!r}.")
        largest = 1 if self.rule == "relative" else float("inf")
        if not isinstance(self.delta, Real) or not 0 <= self.delta <= largest:
            raise ValueError(
                f"delta must be a number in [0, {largest}] with radius={self.rule!r}; "
                f"got {self.delta!r}."
            )


class Neighborhoods(NamedTuple):
    """A block of queries and what lies around them. Training rows leave themselves out."""

    queries: Array  # (queries, columns)
    own_rows: Array | None  # (queries,), if the queries are training rows
    nearest: Matches  # (queries, k or more)
    counts: Array  # (queries, classes) int64


def find_neighborhoods(
    index: Index, codes: Array, n_classes: int, asked: Array | slice, radius: Radius, k: int = 1
) -> Neighborhoods:
    """The neighbourhoods and k nearest rows of a checked matrix, or of a slice of the rows."""
    place, metric, delta = index.place, index.metric, float(radius.delta)
    xp, is_relative = place.xp, radius.rule == "relative"
    own_rows = place.arange(asked.start, asked.stop) if isinstance(asked, slice) else None
    queries = stored(index.rows[asked, :] if isinstance(asked, slice) else asked, place)
    nearest = index.nearest(asked, k if is_relative else max(k, _SHORT_LIST))
    distances = metric.to_distances(nearest.rdist)
    d_min, listed = distances[:, 0], ops.take(codes, ops.at_least(nearest.indices, 0))
    if is_relative:
        counts, unlisted = None, place.arange(queries.shape[0])
    else:
        is_member = distances <= ops.at_least(d_min, delta)[:, None]
        is_member &= nearest.rdist < metric.undefined_rdist
        counts = xp.astype(ops.tally(listed, xp.astype(is_member, xp.float64), n_classes), xp.int64)
        unlisted = ops.flatnonzero(is_member[:, -1])

    def count(block: RangeQueries, positions: Array) -> Array:
        ids = ops.take(unlisted, positions)
        closest = ops.take(d_min, ids)
        if is_relative:
            d_max = block.farthest()
            closest = xp.minimum(closest, d_max)  # A lone training row has no nearest.
            radii = closest + delta * (d_max - closest)
        else:
            radii = ops.at_least(closest, delta)
        if metric.undefined_rdist < xp.inf:
            # A query with no distance to any row has an empty neighbourhood.
            has_nearest = ops.take(nearest.rdist[:, 0], ids) < metric.undefined_rdist
            radii = xp.where(has_nearest, radii, -1.0)
        found = block.counts(radii)
        if own_rows is not None:
            is_counted = (
                metric.to_distances(pair_rdist(metric, queries, ids, queries, ids)) <= radii
            )
            is_own = ops.take(codes, ops.take(own_rows, ids))[:, None] == place.arange(n_classes)
            found -= xp.astype(is_own & is_counted[:, None], xp.int64)
        return found

    if counts is None:
        counts = map_range_queries(index, codes, n_classes, queries, count)
    elif unlisted.shape[0]:
        crowded = ops.take(queries, unlisted)
        ops.put(counts, unlisted, map_range_queries(index, codes, n_classes, crowded, count))
    return Neighborhoods(queries, own_rows, nearest, counts)


def majorities(index: Index, codes: Array, found: Neighborhoods) -> Array:
    """The class with the most members, or the one that the common rule puts first: (queries,)."""
    xp, counts, rdist = index.place.xp, found.counts, found.nearest.rdist
    is_top = (counts == xp.max(counts, axis=1, keepdims=True)) & (counts > 0)
    nearest_class = ops.take(codes, found.nearest.indices[:, 0])
    is_lone = rdist[:, 0] < rdist[:, min(1, rdist.shape[1] - 1)]
    is_settled = is_lone & ops.take_in_rows(is_top, nearest_class[:, None])[:, 0]
    winners = xp.where(is_settled, nearest_class, xp.argmax(counts, axis=1))
    tied = ops.flatnonzero(~is_settled & (xp.count_nonzero(is_top, axis=1) > 1))
    if tied.shape[0]:
        cells, n_classes = ops.flatnonzero(ops.take(is_top, tied)), counts.shape[1]
        rivals = Requests(ops.take(tied, cells // n_classes), cells % n_classes)
        order = _precedence(index, RowsByClass.of(codes, n_classes), codes, found, rivals)
        firsts = ops.take(order, xp.searchsorted(rivals.queries, tied))
        ops.put(winners, tied, ops.take(rivals.classes, firsts))
    return winners


def _precedence(
    index: Index, class_rows: RowsByClass, codes: Array, found: Neighborhoods, rivals: Requests
) -> Array:
    """The order of the `rivals`: by query, nearest member, falling size, and then class."""
    rdist = nearest_of_each(index, class_rows, found.queries, rivals).rdist[:, 0]
    sizes = ops.take(class_rows.sizes, rivals.classes)
    if found.own_rows is not None:
        own_classes = ops.take(codes, ops.take(found.own_rows, rivals.queries))
        if (own := ops.flatnonzero(own_classes == rivals.classes)).shape[0]:
            others = nearest_in_classes(
                index, class_rows, found.queries, rivals.take(own), 1, own_rows=found.own_rows
            )
            ops.put(rdist, own, others.rdist[:, 0])
            ops.put(sizes, own, ops.take(sizes, own) - 1)
    return ops.lexsort([rivals.queries, rdist, -sizes, rivals.classes])
