"""All rows within a radius of each query, a bounded block of queries at a time.

`Index.nearest` already stops at a ceiling and pads the places that it cannot fill. So a pilot tells
how many places most queries need, and those that fill theirs up are asked again with more.
"""

import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..backend import ops
from ..backend.blocks import block_rows, memory_share, run_tasks, scratch_bytes, spans
from ..backend.place import Array, place_of
from ..backend.progress import progress
from .index import Index
from .matches import NO_ROW, Matches, without_rows
from .rows import row_length, take_rows

_PILOT_QUERIES = 96
_FEWEST_PLACES = 32
_GROWTH = 4
# A place's sum, row and distance, their copies, and a few arrays of the caller's.
_BYTES_PER_PLACE = 160
# Covers the rounding of a power and of its root.
_SLACK = 1 + 2.0**-32


class Members(NamedTuple):
    """The complete neighbourhoods of some queries, ascending by distance and then by row."""

    queries: Array  # (some,) their numbers
    counts: Array  # (some,) the rows within the radius
    distances: Array  # (some, places), padded with infinity; there is at least one place
    indices: Array  # (some, places), padded with `NO_ROW`

    def select(self, rows: slice) -> "Members":
        return Members(*(field[rows, ...] for field in self))


def within(index: Index, queries: Array | None, radii: Array | float) -> Iterator[Members]:
    """Yield each query once, in no particular order, with the rows at a distance <= its radius.

    `queries` is a checked matrix in any place, or None for each training row among the others.
    `radii` is one number, or a float64 for each query in `index.place`. Iterate inside
    `index.place.active()`.
    """
    place, n_queries = index.place, index.n_rows if queries is None else queries.shape[0]
    if isinstance(radii, int | float):
        radii = place.full(n_queries, float(radii), place.xp.float64)
    if n_queries <= 4 * _PILOT_QUERIES:
        yield from _complete(index, queries, radii, place.arange(n_queries), 2 * _FEWEST_PLACES)
        return
    index.expect(n_queries, _FEWEST_PLACES)
    pilot, counts = ops.scattered_order(place, n_queries, _PILOT_QUERIES), []
    for members in _complete(index, queries, radii, pilot, 2 * _FEWEST_PLACES):
        counts.append(members.counts)
        yield members
    # An empty place costs little beside a second search.
    most = int(place.xp.sort(place.xp.concat(counts))[-_PILOT_QUERIES // 16])
    is_left = place.full(n_queries, True, place.xp.bool)
    ops.put(is_left, pilot, place.zeros(_PILOT_QUERIES, place.xp.bool))
    places = max(_FEWEST_PLACES, most + most // 2)
    yield from _complete(index, queries, radii, ops.flatnonzero(is_left), places)


def map_within(
    index: Index,
    queries: Array | None,
    radii: Array | float,
    reduce: Callable[[Members], Any],
    *,
    width: int = 0,
    threads: int = 1,
) -> Any:
    """Join `reduce(members)`, an array or a tuple of arrays with a row for each of their queries.

    `width` is the length of that row, if it is long. `reduce` may run on that many `threads`.
    """
    place, n_queries = index.place, index.n_rows if queries is None else queries.shape[0]
    outputs: list[Array] = []
    lock = threading.Lock()

    def store(members: Members) -> bool:
        result = reduce(members)
        parts = result if isinstance(result, tuple) else (result,)
        with lock:
            if not outputs:
                outputs.extend(place.empty((n_queries, *p.shape[1:]), p.dtype) for p in parts)
        for output, part in zip(outputs, parts, strict=True):
            ops.put(output, members.queries, part)
        return isinstance(result, tuple)

    with place.active(), progress("Searching", n_queries, "queries") as advance:
        for members in within(index, queries, radii):
            n_some, places = members.indices.shape
            blocks = spans(n_some, block_rows(place, 48 * places + 40 * width, 4 * threads))
            is_tuple = run_tasks(store, [members.select(rows) for rows in blocks], threads)[0]
            advance(n_some)
    return tuple(outputs) if is_tuple else outputs[0]


def _complete(
    index: Index, queries: Array | None, radii: Array, waiting: Array, places: int
) -> Iterator[Members]:
    """Ask the `waiting` queries with ever more places, until each has one to spare."""
    xp, n_available = index.place.xp, index.n_rows - (queries is None)
    query_bytes = 32 * row_length(index.rows if queries is None else queries)
    while True:
        places = max(1, min(places, n_available))
        size = scratch_bytes() // (_BYTES_PER_PLACE * places + query_bytes)
        filled_up = []
        for block in spans(waiting.shape[0], size):
            ids = waiting[block]
            members = _ask(index, queries, ids, ops.take(radii, ids), places)
            is_full = (members.counts == places) & (places < n_available)
            filled_up.append(ids[is_full])
            if filled_up[-1].shape[0]:
                done = ops.flatnonzero(~is_full)
                members = Members(*(ops.take(field, done) for field in members))
            if members.queries.shape[0] or not ids.shape[0]:
                yield members
        waiting, places = xp.concat(filled_up), places * _GROWTH
        if not waiting.shape[0]:
            return


def _ask(index: Index, queries: Array | None, ids: Array, radii: Array, places: int) -> Members:
    xp = index.place.xp
    with np.errstate(over="ignore"):
        ceilings = index.metric.to_sums(radii) * _SLACK
    with memory_share(0.5):
        if queries is None:
            found = index.nearest(index.take(ids), places + 1, ceilings=ceilings)
            found = without_rows(found, ids)
        else:
            with place_of(queries).active():
                asked = take_rows(queries, place_of(queries).put(ids))
            found = index.nearest(asked, places, ceilings=ceilings)
    sums, indices = _without_empty_places(found)
    # Membership is decided on the distance that the caller sees.
    distances = index.metric.to_distances(sums)
    is_member = (distances <= radii[:, None]) & (indices != NO_ROW)
    counts = xp.astype(xp.count_nonzero(is_member, axis=1), xp.int64)
    return Members(
        ids, counts, xp.where(is_member, distances, xp.inf), xp.where(is_member, indices, NO_ROW)
    )


def _without_empty_places(found: Matches) -> Matches:
    xp = place_of(found.indices).xp
    used = max(1, int(xp.count_nonzero(xp.any(found.indices != NO_ROW, axis=0))))
    return Matches(found.sums[:, :used], found.indices[:, :used])
