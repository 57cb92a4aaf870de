"""The one loop that searches the rows a part at a time, and merges the answers."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ..backend import Array, Place, scratch_bytes, spans
from ..inputs import row_length, stored
from .engines.base import QueryBatch, Segment
from .filters import RowFilter
from .matches import Matches, merge, no_matches, renumber, without_rows


class Part(NamedTuple):
    """A prepared segment, and the training rows that it holds."""

    segment: Segment
    rows: Array | slice  # ascending


def query_blocks(queries: Array, k: int) -> list[slice]:
    """Blocks whose values and answers take a quarter of the scratch space."""
    return spans(
        queries.shape[0], scratch_bytes() // (4 * (32 * row_length(queries) + 64 * k + 64))
    )


def search_parts(
    place: Place,
    parts: Iterable[Part],
    queries: Array,
    blocks: list[slice],
    k: int,
    upper_bounds: Array | None,
    row_filter: RowFilter,
    advance: Callable[[int], None],
) -> Matches:
    """The best k rows of `parts`, which come in row order.

    Parts are the outer loop, so each is loaded once. What the earlier ones gave bounds the next.
    """
    xp, n_queries = place.xp, queries.shape[0]
    if upper_bounds is None:
        upper_bounds = place.full(n_queries, xp.inf, xp.float64)

    def search(part: Part, block: slice, known: Matches | None) -> Matches:
        allowed = row_filter if len(blocks) == 1 else row_filter.for_queries(block)
        bounds = upper_bounds[block]
        if known is not None:
            bounds = xp.minimum(bounds, known.rdist[:, -1])
        batch = QueryBatch(stored(queries[block, :], place), bounds, allowed.query_groups)
        n_places = k + allowed.n_spare_places
        found = part.segment.nearest(batch, n_places, allowed.groups_of(part.rows), advance)
        found = renumber(found, part.rows.start if isinstance(part.rows, slice) else part.rows)
        if allowed.own_rows is not None:
            found = without_rows(found, allowed.own_rows)
        return found if known is None else merge(known, found, k)

    best, is_first = None, True
    for part in parts:
        if len(blocks) == 1:
            best = search(part, blocks[0], best)
        else:
            best = best or no_matches(place, n_queries, k)
            for block in blocks:
                found = search(part, block, None if is_first else best.select(block))
                best.rdist[block, :], best.indices[block, :] = found
        is_first = False
        del part  # A streamed one must be freed before the next is prepared.
    return best or no_matches(place, n_queries, k)
