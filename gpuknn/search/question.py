"""One call for nearest rows, put to each piece in turn."""

from collections.abc import Callable
from dataclasses import dataclass

from ..backend import Array, Place, memory_share, scratch_bytes, spans
from ..inputs import row_length, stored
from .engines.base import Batch, Piece
from .matches import Matches, merge, no_matches, renumber, without_rows
from .planning.segments import Layout


@dataclass(frozen=True)
class Question:
    """One call of `Index.nearest`. Pieces are the outer loop, so each is loaded once."""

    place: Place
    queries: Array
    k: int
    ceilings: Array | None
    groups: Array | None
    query_groups: Array | None
    first_own: int | None  # the training row that the first query is, if rows are left out

    @property
    def width(self) -> int:
        return self.k + (self.first_own is not None)

    def answer(self, layout: Layout, advance: Callable[[int], None]) -> Matches:
        n_queries, n_columns = self.queries.shape[0], row_length(self.queries)
        blocks = spans(n_queries, scratch_bytes() // (4 * (32 * n_columns + 64 * self.width + 64)))
        # A GPU's search fills all that it is given, and streamed pieces are scratch space too.
        with memory_share(0.5 if self.place.is_cuda and not layout.keeps_pieces else 0.75):
            if len(blocks) == 1 == len(layout.spans):
                return self._ask(layout, 0, layout.piece(0), blocks[0], None, advance)
            best = no_matches(self.place, n_queries, self.k)
            numbers = range(len(layout.spans))
            pieces = map(layout.piece, numbers) if layout.keeps_pieces else layout.stream()
            for number in numbers:
                piece = next(pieces)
                for block in blocks:
                    known = Matches(best.sums[block, :], best.indices[block, :]) if number else None
                    found = self._ask(layout, number, piece, block, known, advance)
                    best.sums[block, :], best.indices[block, :] = found
                del piece
            return best

    def _ask(
        self,
        layout: Layout,
        number: int,
        piece: Piece,
        block: slice,
        known: Matches | None,
        advance: Callable[[int], None],
    ) -> Matches:
        """The best rows for a block of queries, from one piece and what is `known` before it."""
        place, span = self.place, layout.spans[number]
        xp, size = place.xp, block.stop - block.start
        ceilings = (
            place.full(size, xp.inf, xp.float64) if self.ceilings is None else self.ceilings[block]
        )
        if known is not None:
            ceilings = xp.minimum(ceilings, known.sums[:, -1])
        query_groups = None if self.query_groups is None else self.query_groups[block]
        batch = Batch(stored(self.queries[block, :], place), ceilings, query_groups)
        groups = None if self.groups is None else self.groups[span]
        found = piece.nearest(batch, self.width, groups, advance)
        if span.start:
            found = renumber(found, span.start)
        if self.first_own is not None:
            found = without_rows(found, place.arange(block.start, block.stop) + self.first_own)
        return found if known is None else merge(known, found, self.k)
