"""The nearest rows of a given class, for any number of (query, class) pairs at once.

A class with enough work is searched as an index of its own, so a pair of rows is compared once at
most. The pairs that ask for the other classes are measured together, with no call for each class.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...backend import Array, map_blocks, ops, place_of, to_numpy
from ...inputs import RowsOf, stored
from ...metrics import widened
from ..filters import RowFilter
from ..index import Index
from ..matches import NO_ROW, Matches, no_matches

# Setting up a search takes as long as this many terms of exact reduced distances.
_TERMS_PER_SEARCH = 200_000
# On a GPU, terms are far cheaper and a search's many launches are not.
_CUDA_FACTOR = 64
# Gathering and ranking a pair takes as long as this many terms.
_TERMS_PER_PAIR = 16


@dataclass(frozen=True)
class RowsByClass:
    """Positions listed class by class, ascending within each."""

    order: Array  # (positions,)
    starts: Array  # (classes,): where each class begins in `order`
    sizes: Array  # (classes,)

    @classmethod
    def of(cls, codes: Array, n_classes: int, among: Array | None = None) -> "RowsByClass":
        """Of every position, or of those `among`, which ascend."""
        codes = codes if among is None else ops.take(codes, among)
        xp, sizes = place_of(codes).xp, ops.bincount(codes, n_classes)
        order = ops.argsort_codes(codes, n_classes)
        order = order if among is None else ops.take(among, order)
        return cls(order, xp.cumulative_sum(sizes) - sizes, sizes)

    def members(self, code: int) -> Array:
        start = int(self.starts[code])
        return self.order[start : start + int(self.sizes[code])]


class Requests(NamedTuple):
    """Pairs of a query and a class."""

    queries: Array  # (requests,) row numbers in a matrix of queries
    classes: Array  # (requests,)

    def take(self, chosen: Array) -> "Requests":
        return Requests(ops.take(self.queries, chosen), ops.take(self.classes, chosen))


def nearest_of_each(
    index: Index, class_rows: RowsByClass, queries: Array, requests: Requests
) -> Matches:
    """For each request, the row of its class that is nearest to its query: (requests, 1).

    `queries` is a checked matrix in any place, such as `index.rows`.
    """
    best = no_matches(index.place, requests.queries.shape[0], 1)
    for chosen, found in _answers(index, class_rows, queries, requests, 1):
        for whole, part in zip(best, found, strict=True):
            ops.put(whole, chosen, part)
    return best


def nearest_in_classes(
    index: Index,
    class_rows: RowsByClass,
    queries: Array,
    requests: Requests,
    k: int,
    *,
    ranks: Array | None = None,
    own_rows: Array | None = None,
) -> Matches:
    """For each query that has requests, in ascending order, the best k rows of those classes.

    Rows are ordered by the `ranks` of their requests, if given, and then as usual. The classes must
    hold k rows besides the one in `own_rows`, if given, that each query leaves out.
    """
    place, parts = index.place, []
    xp = place.xp
    for chosen, found in _answers(index, class_rows, queries, requests, k + (own_rows is not None)):
        is_wanted = found.indices != NO_ROW
        if own_rows is not None:
            is_wanted &= found.indices != ops.take(own_rows, requests.take(chosen).queries)[:, None]
        sources = ops.take(chosen, ops.flatnonzero(is_wanted) // is_wanted.shape[1])
        parts.append((sources, found.rdist[is_wanted], found.indices[is_wanted]))
    sources, rdist, rows = (xp.concat(each) for each in zip(*parts, strict=True))
    askers = ops.take(requests.queries, sources)
    order = ops.lexsort(
        [askers, *([] if ranks is None else [ops.take(ranks, sources)]), rdist, rows]
    )
    starts = xp.searchsorted(ops.take(askers, order), xp.sort(xp.unique_values(requests.queries)))
    best = ops.take(order, starts[:, None] + place.arange(k))
    return Matches(ops.take(rdist, best), ops.take(rows, best))


def _answers(
    index: Index, class_rows: RowsByClass, queries: Array, requests: Requests, k: int
) -> Iterator[tuple[Array, Matches]]:
    """Yield the positions of some requests, and for each up to k nearest rows of its class."""
    xp, by_class = index.place.xp, RowsByClass.of(requests.classes, class_rows.sizes.shape[0])
    n_pairs = by_class.sizes * class_rows.sizes
    overhead = _TERMS_PER_SEARCH * (_CUDA_FACTOR if index.place.is_cuda else 1)
    is_large = to_numpy(n_pairs) > overhead // (index.n_columns + _TERMS_PER_PAIR)
    for code in ops.flatnonzero(is_large).tolist():
        chosen, members = by_class.members(code), class_rows.members(code)
        ids = ops.take(requests.queries, chosen)
        n_places = min(k, members.shape[0])
        yield chosen, index.nearest(RowsOf(queries, ids), n_places, RowFilter(among=members))
    # The other classes go in batches of similar size, since each is padded to the widest.
    sizes = ops.take(xp.where(index.place.put(is_large), 0, class_rows.sizes), requests.classes)
    while sizes.shape[0] and (width := int(xp.max(sizes))):
        is_chosen = 2 * sizes > width
        chosen, sizes = ops.flatnonzero(is_chosen), xp.where(is_chosen, 0, sizes)
        yield (
            chosen,
            _measure(index, class_rows, width, queries, requests.take(chosen), min(k, width)),
        )


def _measure(
    index: Index, class_rows: RowsByClass, width: int, queries: Array, requests: Requests, k: int
) -> Matches:
    """Compute every rdist between each query and its class, which has at most `width` rows."""
    place = index.place
    xp, ranks = place.xp, place.arange(width)

    def measure(ids: Array, codes: Array) -> Matches:
        is_member = ranks < ops.take(class_rows.sizes, codes)[:, None]  # (queries, width)
        slots = ops.take(class_rows.starts, codes)[:, None] + xp.where(is_member, ranks, 0)
        rows = ops.take(class_rows.order, slots)
        asked = widened(stored(RowsOf(queries, ids)[:, :], place))[:, None, :]
        members = widened(index.take(xp.reshape(rows, (-1,))))
        rdist = index.metric.rdist(asked, xp.reshape(members, (-1, width, index.n_columns)))
        rdist, rows = xp.where(is_member, rdist, xp.inf), xp.where(is_member, rows, NO_ROW)
        if k == 1:
            best = xp.argmin(rdist, axis=1, keepdims=True)
        else:
            best = xp.argsort(rdist, axis=1, stable=True)[:, :k]
        return Matches(ops.take_in_rows(rdist, best), ops.take_in_rows(rows, best))

    # The metric's scratch space and three copies of the gathered row, at 64 bytes a unit of width.
    pair_width = (
        math.ceil((index.metric.pair_bytes(index.n_columns) + 24 * index.n_columns) / 64) + 1
    )
    return map_blocks(measure, *requests, width=width * pair_width, threads=index.threads)
