"""One wide search that serves every pass of an editing method."""

from dataclasses import replace
from functools import partial

from ..backend import Array, map_blocks, namespace, ops, scratch_bytes, spans
from ..search import NO_ROW, Index, RowFilter
from ..voting import Voters

# Most lists hold a row of a given group within this many entries, so no more are read at a time.
_STRETCH = 6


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

    def usable(self, rows: Array) -> tuple[Array, Array]:
        """The lists of `rows`, and which entries are other live rows: each (rows, width)."""
        entries = ops.take(self.entries, rows)
        return entries, ops.take(self.is_live, entries) & (entries != rows[:, None])

    def refill(self, rows: Array, least: int) -> None:
        """Search again for those of `rows` whose lists hold fewer than `least` live rows."""
        xp = self.index.place.xp
        counts = map_blocks(
            lambda some: xp.count_nonzero(self.usable(some)[1], axis=1), rows, width=self.width
        )
        short = rows[counts < least]
        if short.shape[0]:
            live_others = RowFilter(own_rows=short, among=ops.flatnonzero(self.is_live))
            rdist, others = self.index.nearest(self.index.own(short), self.width, live_others)
            ops.put(self.rdist, short, rdist)
            ops.put(self.entries, short, xp.where(others == NO_ROW, short[:, None], others))

    def voters(self, rows: Array, k: int, may_vote: Array) -> tuple[Voters, Array]:
        """The listed rows that `may_vote` on each of `rows`, and whether unlisted ones may too."""
        xp, entries, listed = (
            namespace(rows),
            ops.take(self.entries, rows),
            ops.take(self.rdist, rows),
        )
        rdist = xp.where(ops.take(may_vote, entries) & (entries != rows[:, None]), listed, xp.inf)
        voters = Voters(rdist, k, entries).reordered(xp.argsort(rdist, axis=1, stable=True))
        kth, last = voters.kth_rdist(), listed[:, -1]
        needed = xp.count_nonzero((rdist <= kth) & (rdist < xp.inf), axis=1)
        voters = replace(voters.first(max(k, int(xp.max(needed)))), k=k)
        return voters, (kth[:, 0] >= last) & (last < self.index.metric.undefined_rdist)

    def nearest_in_group(self, rows: Array, groups: Array, wanted: Array) -> Array:
        """For each of `rows`, its nearest row in the group `wanted`. Dropped rows are in none.

        It is `NO_ROW` if another row may be as near, or if the list has none at a defined distance.
        """
        place = self.index.place
        nearest = place.full(rows.shape[0], NO_ROW, place.xp.int64)
        pending = place.arange(rows.shape[0])
        for stretch in spans(self.width, _STRETCH):
            asked = ops.take(rows, pending), ops.take(wanted, pending)
            found, is_hit = map_blocks(
                partial(self._first_in_group, stretch, groups), *asked, width=_STRETCH
            )
            ops.put(nearest, pending, found)
            pending = pending[~is_hit]
            if not pending.shape[0]:
                return nearest
        self.refill(ops.take(rows, pending), self.width // 2)
        return nearest

    def _first_in_group(
        self, stretch: slice, groups: Array, rows: Array, wanted: Array
    ) -> tuple[Array, Array]:
        """`nearest_in_group` within a stretch of the lists, and whether the group is in it."""
        xp, entries = namespace(rows), ops.take(self.entries[:, stretch], rows)
        is_hit = ops.take(groups, entries) == wanted[:, None]
        ranks = xp.argmax(xp.astype(is_hit, xp.int8), axis=1)[:, None]
        is_found, first = (ops.take_in_rows(each, ranks)[:, 0] for each in (is_hit, entries))
        ranks = ranks[:, 0] + stretch.start
        rdist, following = (
            ops.take(xp.reshape(self.rdist, (-1,)), rows * self.width + each)
            for each in (ranks, ops.at_most(ranks + 1, self.width - 1))
        )
        return xp.where(is_found & (rdist < following), first, NO_ROW), is_found
