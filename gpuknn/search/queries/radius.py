"""All rows within a radius of each query, a bounded block of queries at a time.

`Index.nearest` already stops at an upper bound and pads the places that it cannot fill. So a pilot
tells how many places most queries need, and those that fill theirs up are asked again with more. A
neighbourhood is always handed over whole, even one that outgrows the memory budget.
"""

import math
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...backend import (
    Array,
    block_rows,
    memory_share,
    ops,
    progress,
    run_tasks,
    scratch_bytes,
    spans,
)
from ...inputs import RowsOf, row_length
from ..filters import RowFilter
from ..index import Index
from ..matches import NO_ROW, Matches, no_matches

_PILOT_QUERIES = 96
_FIRST_PLACES, _FEWEST_PLACES = 128, 32
# Larger tables come fresh from the system each time, and its page faults are slow.
_HOST_PLACES = 1_500_000
_GROWTH = 4
_MANY_QUERIES = 1024
# A place's reduced distance, row and distance, their copies, and a few arrays of the caller's.
_BYTES_PER_PLACE = 160
# Covers the rounding of a power and of its root.
_SLACK = 1 + 2.0**-32


class Members(NamedTuple):
    """The complete neighbourhoods of some queries, ascending by distance and then by row."""

    queries: Array  # (some,) their numbers
    counts: Array  # (some,) the rows within the radius
    rdist: Array  # (some, places), padded with infinity; there is at least one place
    indices: Array  # (some, places), padded with `NO_ROW`


class _Answer(NamedTuple):
    """What one search found, with its padding."""

    queries: Array
    counts: Array
    found: Matches
    complete: Array  # the positions of the queries that had a place to spare, by their counts

    def members(self, index: Index, part: slice = slice(None)) -> Members:
        """Some of the complete neighbourhoods. Those of like size need little padding."""
        xp, chosen = index.place.xp, self.complete[part]
        counts = ops.take(self.counts, chosen)
        places = max(1, int(counts[-1])) if counts.shape[0] else 1
        rdist, indices = (table[:, :places] for table in self.found)
        if chosen.shape[0] != 1 or rdist.shape[0] != 1:  # A lone one may be too large to copy.
            rdist, indices = ops.take(rdist, chosen), ops.take(indices, chosen)
        # The slack may have let in a row just beyond the radius, which must become padding too.
        following = ops.take_in_rows(rdist, ops.at_most(counts, places - 1)[:, None])[:, 0]
        if xp.any((following < xp.inf) & (counts < places)):
            is_member = index.place.arange(places) < counts[:, None]
            rdist, indices = (
                xp.where(is_member, rdist, xp.inf),
                xp.where(is_member, indices, NO_ROW),
            )
        return Members(ops.take(self.queries, chosen), counts, rdist, indices)


def within(index: Index, queries: Array | None, radii: Array | float) -> Iterator[Members]:
    """Yield each query once, in no particular order, with the rows at a distance <= its radius.

    `queries` is a checked matrix in any place, or None for each training row among the others.
    `radii` is one number, or a float64 for each query in `index.place`. Iterate inside
    `index.place.active()`.
    """
    return (answer.members(index) for answer in _answers(index, queries, radii))


def visit_within(
    index: Index,
    queries: Array | None,
    radii: Array | float,
    visit: Callable[[Members], None],
    *,
    width: int = 0,
    threads: int = 1,
) -> None:
    """Call `visit` on what `within` yields, in parts that stay in cache, on that many `threads`.

    `width` is the number of values that `visit` makes for a query, if that is many.
    """
    n_queries = index.count_queries(queries)

    def visit_parts(answer: _Answer) -> None:
        longest = int(answer.counts[answer.complete[-1]]) if answer.complete.shape[0] else 0
        size = block_rows(index.place, 24 * (longest + 1) + 24 * width, 16 * threads, caches=2)
        parts = spans(answer.complete.shape[0], size)
        run_tasks(lambda part: visit(answer.members(index, part)), parts, threads, blas=False)
        advance(answer.complete.shape[0])

    with index.place.active(), progress("Searching", n_queries, "queries") as advance:
        for answer in _answers(index, queries, radii):
            visit_parts(answer)


def map_within(
    index: Index,
    queries: Array | None,
    radii: Array | float,
    reduce: Callable[[Members], tuple[Array, ...]],
    **options: int,
) -> list[Array]:
    """Join the arrays of `reduce(members)`, each with a row for each of their queries.

    The `options` are those of `visit_within`.
    """
    place, n_queries = index.place, index.count_queries(queries)
    outputs: list[Array] = []
    lock = threading.Lock()

    def store(members: Members) -> None:
        parts = reduce(members)
        with lock:
            if not outputs:
                outputs.extend(place.empty((n_queries, *p.shape[1:]), p.dtype) for p in parts)
        for output, part in zip(outputs, parts, strict=True):
            ops.put(output, members.queries, part)

    visit_within(index, queries, radii, store, **options)
    return outputs


def _answers(index: Index, queries: Array | None, radii: Array | float) -> Iterator[_Answer]:
    place, n_queries = index.place, index.count_queries(queries)
    if isinstance(radii, int | float):
        radii = place.full(n_queries, float(radii), place.xp.float64)
    if n_queries <= 4 * _PILOT_QUERIES:
        yield from _complete(index, queries, radii, place.arange(n_queries), _FIRST_PLACES)
        return
    index.expect(n_queries, _FEWEST_PLACES)
    pilot, counts = ops.scattered_order(place, n_queries, _PILOT_QUERIES), []
    for answer in _complete(index, queries, radii, pilot, _FIRST_PLACES):
        counts.append(ops.take(answer.counts, answer.complete))
        yield answer
    # An empty place costs little beside a second search.
    most = int(place.xp.sort(place.xp.concat(counts))[-_PILOT_QUERIES // 16])
    is_left = place.full(n_queries, True, place.xp.bool)
    ops.put(is_left, pilot, place.zeros(_PILOT_QUERIES, place.xp.bool))
    places = max(_FEWEST_PLACES, most + most // 4 + 2 * math.isqrt(most))
    yield from _complete(index, queries, radii, ops.flatnonzero(is_left), places)


def _row_bytes(index: Index, queries: Array | None) -> int:
    """The scratch space for one row's values. An edited index would copy itself to give `rows`."""
    return 32 * row_length(index.rows if queries is None else queries)


def _complete(
    index: Index, queries: Array | None, radii: Array, waiting: Array, places: int
) -> Iterator[_Answer]:
    """Ask the `waiting` queries with ever more places, until each has one to spare."""
    xp, n_available = index.place.xp, index.n_rows - (queries is None)
    query_bytes = _row_bytes(index, queries)
    while True:
        places = max(1, min(places, n_available))
        size = scratch_bytes() // (_BYTES_PER_PLACE * places + query_bytes)
        if not size and places > _FIRST_PLACES and waiting.shape[0]:
            for one in spans(waiting.shape[0], 1):
                yield _whole_neighborhood(
                    index, queries, waiting[one], ops.take(radii, waiting[one])
                )
            return
        if not (index.place.is_cuda or index.streamed):
            size = min(size, max(_PILOT_QUERIES, _HOST_PLACES // places))
        filled_up = []
        for block in spans(waiting.shape[0], size):
            ids = waiting[block]
            found, counts = _ask(index, queries, ids, ops.take(radii, ids), places)
            is_full = (counts == places) & (places < n_available)
            filled_up.append(ids[is_full])
            order = xp.argsort(counts, stable=False)
            complete = order[~ops.take(is_full, order)]
            if complete.shape[0] or not ids.shape[0]:
                yield _Answer(ids, counts, found, complete)
        waiting, places = xp.concat(filled_up), places * _GROWTH
        if not waiting.shape[0]:
            return


def _whole_neighborhood(index: Index, queries: Array | None, own: Array, radius: Array) -> _Answer:
    """One neighbourhood that is too large to ask for at once, from a span of rows at a time."""
    place, xp = index.place, index.place.xp
    rdist: Array = []
    rows: Array = []
    size = scratch_bytes() // (2 * _BYTES_PER_PLACE + _row_bytes(index, queries))
    for span in spans(index.n_rows, size):
        among = place.arange(span.start, span.stop)
        found, count = _ask(index, queries, own, radius, among.shape[0], among)
        for whole, part in zip((rdist, rows), found, strict=True):
            whole.append(xp.asarray(part[0, : int(count[0])], copy=True))
    padding = no_matches(place, 1, 1)
    rdist = xp.concat([*rdist, padding.rdist[0, :]])
    rows = xp.concat([*rows, padding.indices[0, :]])
    order = xp.argsort(rdist, stable=True)[None, :]
    rdist = ops.take(rdist, order)
    counts = place.full(1, order.shape[1] - 1, xp.int64)
    return _Answer(own, counts, Matches(rdist, ops.take(rows, order)), place.arange(1))


def _ask(
    index: Index,
    queries: Array | None,
    ids: Array,
    radii: Array,
    places: int,
    among: Array | None = None,
) -> tuple[Matches, Array]:
    """The nearest rows of the queries `ids`, and how many of them are within their `radii`."""
    with np.errstate(over="ignore"):
        upper_bounds = index.metric.to_rdist(radii) * _SLACK
    with memory_share(0.5):
        asked = index.own(ids) if queries is None else RowsOf(queries, ids)
        row_filter = RowFilter(own_rows=ids if queries is None else None, among=among)
        found = index.nearest(asked, places, row_filter, upper_bounds)
    return found, _count_within(index, found.rdist, radii)


def _count_within(index: Index, rdist: Array, radii: Array) -> Array:
    """How many of each query's ascending `rdist` give a distance within its radius."""
    place, (n_queries, places) = index.place, rdist.shape
    xp, counts = place.xp, place.zeros(n_queries, place.xp.int64)
    # A search by digits. With few queries the time goes to the rounds, so they try more places.
    bits = 3 if n_queries < _MANY_QUERIES else 1
    for shift in reversed(range(0, places.bit_length(), bits)):
        trials = counts[:, None] + (place.arange(1, 2**bits) << shift)
        tried = ops.take_in_rows(rdist, ops.at_most(trials, places) - 1)
        is_member = (index.metric.to_distances(tried) <= radii[:, None]) & (tried < xp.inf)
        counts += xp.sum(xp.astype(is_member & (trials <= places), xp.int64), axis=1) << shift
    return counts
