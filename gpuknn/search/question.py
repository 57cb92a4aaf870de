"""One call for nearest rows, put to each segment in turn."""

from collections.abc import Callable
from dataclasses import dataclass

from ..backend import Array, Place, memory_share, scratch_bytes, spans
from ..inputs import row_length, stored
from .engines.base import QueryBatch, Segment
from .matches import Matches, merge, no_matches, renumber, without_rows
from .planning.segments import PreparedIndex


@dataclass(frozen=True)
class Question:
    """One call of `Index.nearest`. Segments are the outer loop, so each is loaded once."""

    place: Place
    queries: Array
    k: int
    upper_bounds: Array | None
    groups: Array | None
    query_groups: Array | None
    first_own: int | None  # the training row that the first query is, if rows are left out

    @property
    def width(self) -> int:
        return self.k + (self.first_own is not None)

    def answer(self, prepared: PreparedIndex, advance: Callable[[int], None]) -> Matches:
        n_queries, n_columns = self.queries.shape[0], row_length(self.queries)
        blocks = spans(n_queries, scratch_bytes() // (4 * (32 * n_columns + 64 * self.width + 64)))
        # A GPU's search fills all that it is given, and streamed segments are scratch space too.
        with memory_share(0.5 if self.place.is_cuda and not prepared.keeps_segments else 0.75):
            if len(blocks) == 1 == len(prepared.spans):
                return self._ask(prepared, 0, prepared.segment(0), blocks[0], None, advance)
            best = no_matches(self.place, n_queries, self.k)
            numbers = range(len(prepared.spans))
            segments = (
                map(prepared.segment, numbers) if prepared.keeps_segments else prepared.stream()
            )
            for number in numbers:
                segment = next(segments)
                for block in blocks:
                    known = (
                        Matches(best.rdist[block, :], best.indices[block, :]) if number else None
                    )
                    found = self._ask(prepared, number, segment, block, known, advance)
                    best.rdist[block, :], best.indices[block, :] = found
                del segment
            return best

    def _ask(
        self,
        prepared: PreparedIndex,
        number: int,
        segment: Segment,
        block: slice,
        known: Matches | None,
        advance: Callable[[int], None],
    ) -> Matches:
        """The best rows for a block of queries, from one segment and what is `known` before it."""
        place, span = self.place, prepared.spans[number]
        xp, size = place.xp, block.stop - block.start
        upper_bounds = (
            place.full(size, xp.inf, xp.float64)
            if self.upper_bounds is None
            else self.upper_bounds[block]
        )
        if known is not None:
            upper_bounds = xp.minimum(upper_bounds, known.rdist[:, -1])
        query_groups = None if self.query_groups is None else self.query_groups[block]
        batch = QueryBatch(stored(self.queries[block, :], place), upper_bounds, query_groups)
        groups = None if self.groups is None else self.groups[span]
        found = segment.nearest(batch, self.width, groups, advance)
        if span.start:
            found = renumber(found, span.start)
        if self.first_own is not None:
            found = without_rows(found, place.arange(block.start, block.stop) + self.first_own)
        return found if known is None else merge(known, found, self.k)
