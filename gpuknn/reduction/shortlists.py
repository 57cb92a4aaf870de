"""One wide search that serves every pass of an editing method."""

from ..backend import Array, block_rows, fill_blocks, ops, scratch_bytes, spans
from ..search import NO_ROW, Index, RowFilter


class Shortlists:
    """The nearest other rows of each row, in order, while rows are being dropped.

    The first entries of a list that meet a condition are the nearest live rows that meet it. Lists
    are cut to fit the memory budget, though never below `least` entries.
    """

    def __init__(self, index: Index, width: int, least: int = 1) -> None:
        place, affordable = index.place, scratch_bytes() // (4 * 16 * index.n_rows)
        self.index = index
        self.width = min(max(least, min(width, affordable)), index.n_rows - 1)
        self.is_live = place.full(index.n_rows, True, place.xp.bool)
        # (rows, width); where others run out, the row itself fills the list.
        self.rdist, self.entries = index.nearest(None, self.width)

    def drop(self, rows: Array) -> None:
        place = self.index.place
        ops.put(self.is_live, rows, place.zeros(rows.shape[0], place.xp.bool))

    def blocks(self, n_rows: int) -> list[slice]:
        """Spans in which to work on the lists of `n_rows` rows."""
        return spans(n_rows, block_rows(self.index.place, 64 * self.width, 4))

    def usable(self, rows: Array) -> tuple[Array, Array]:
        """The lists of `rows`, and which entries are other live rows: each (rows, width)."""
        entries = ops.take(self.entries, rows)
        return entries, ops.take(self.is_live, entries) & (entries != rows[:, None])

    def top_up(self, rows: Array, least: int) -> None:
        """Search again for those of `rows` whose lists hold fewer than `least` live rows."""
        xp = self.index.place.xp
        counts = fill_blocks(
            lambda block: xp.count_nonzero(self.usable(rows[block])[1], axis=1),
            self.blocks(rows.shape[0]),
            blas=False,
        )
        short = rows[counts < least]
        if short.shape[0]:
            live_others = RowFilter(own_rows=short, among=ops.flatnonzero(self.is_live))
            rdist, others = self.index.nearest(self.index.own(short), self.width, live_others)
            ops.put(self.rdist, short, rdist)
            ops.put(self.entries, short, xp.where(others == NO_ROW, short[:, None], others))
