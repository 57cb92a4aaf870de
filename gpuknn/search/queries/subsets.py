"""Searching some of an index's rows, without ever holding a copy of them all."""

from ...backend import Array, memory_share, ops, place_of, scratch_bytes, spans
from ...inputs import row_length, stored, take_rows
from ..index import Index
from ..matches import Matches, merge, no_matches, renumber


def gather(index: Index, queries: Array, ids: Array) -> Array:
    """The rows `ids` of a checked matrix in any place, in `index.place`."""
    with place_of(queries).active():
        rows = take_rows(queries, place_of(queries).put(ids))
    return stored(rows, index.place)


def rows_in_copy(index: Index) -> int:
    """How many rows fit a third of the scratch space, both as they are and prepared."""
    is_wide = index.streamed or index.rows.dtype == index.place.xp.float64
    return scratch_bytes() // (3 * ((16 if is_wide else 8) * row_length(index.rows) + 64))


def nearest_in_rows(
    index: Index,
    members: Array,
    queries: Array,
    ids: Array,
    k: int,
    *,
    upper_bounds: Array | None = None,
    groups: Array | None = None,
) -> Matches:
    """The k nearest of the ascending rows `members`, for the rows `ids` of a checked matrix.

    `upper_bounds` has a reduced distance for each of `ids`. With `groups`, the queries must be
    `index.rows`.
    """
    xp, size = index.place.xp, scratch_bytes() // (48 * row_length(queries) + 256 * k)
    best = no_matches(index.place, ids.shape[0], k)
    for span in spans(members.shape[0], rows_in_copy(index)):
        part = index.subset(members[span])
        for block in spans(ids.shape[0], size):
            known, limits = Matches(best.rdist[block, :], best.indices[block, :]), {}
            if upper_bounds is not None:
                limits["upper_bounds"] = xp.minimum(upper_bounds[block], known.rdist[:, -1])
            elif span.start:
                limits["upper_bounds"] = known.rdist[:, -1]
            if groups is not None:
                limits["groups"] = ops.take(groups, members[span])
                limits["query_groups"] = ops.take(groups, ids[block])
            with memory_share(0.5):
                found = part.nearest(gather(index, queries, ids[block]), k, **limits)
            found = renumber(found, members[span])
            best.rdist[block, :], best.indices[block, :] = (
                merge(known, found, k) if span.start else found
            )
        del part
    return best
