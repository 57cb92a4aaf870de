"""One wide search that serves every pass of an editing method."""

import numpy as np

from ..backend import Array, map_blocks, namespace, ops, scratch_bytes, spans, to_numpy
from ..search import NO_ROW, Index, Matches, RowFilter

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

    def nearest(self, rows: Array, k: int) -> Matches:
        """The k nearest live rows of each of `rows`, whose lists have been refilled to hold k."""
        xp, (entries, is_usable) = self.index.place.xp, self.usable(rows)
        is_near = is_usable & (xp.cumulative_sum(xp.astype(is_usable, xp.int32), axis=1) <= k)
        parts = ops.take(self.rdist, rows), entries
        return Matches(*(xp.reshape(part[is_near], (-1, k)) for part in parts))

    def nearest_in_group(self, rows: Array, groups: Array, wanted: Array) -> Array:
        """For each of `rows`, its nearest row in the group `wanted`. Dropped rows are in none."""
        index, place = self.index, self.index.place
        nearest = place.full(rows.shape[0], NO_ROW, place.xp.int64)
        pending = place.arange(rows.shape[0])
        for stretch in spans(self.width, _STRETCH):
            asked = ops.take(rows, pending), ops.take(wanted, pending)
            found = _first_in_group(self.entries[:, stretch], groups, *asked)
            ops.put(nearest, pending, found)
            pending = pending[found == NO_ROW]
            if not pending.shape[0]:
                return nearest
        self.refill(ops.take(rows, pending), self.width // 2)
        missed = ops.take(wanted, pending)
        for group in np.unique(to_numpy(missed)).tolist():
            asking = pending[missed == group]
            in_group = RowFilter(among=ops.flatnonzero(groups == group))
            searched = index.nearest(index.own(ops.take(rows, asking)), 1, in_group)
            ops.put(nearest, asking, searched.indices[:, 0])
        return nearest


def _first_in_group(lists: Array, groups: Array, rows: Array, wanted: Array) -> Array:
    """The first entry of each row's list that lies in its `wanted` group, or `NO_ROW`."""
    xp = namespace(rows)

    def first(rows: Array, wanted: Array) -> Array:
        entries = ops.take(lists, rows)  # (rows, stretch)
        is_hit = ops.take(groups, entries) == wanted[:, None]
        ranks = xp.argmax(xp.astype(is_hit, xp.int8), axis=1)[:, None]
        is_found = ops.take_in_rows(is_hit, ranks)
        return xp.where(is_found, ops.take_in_rows(entries, ranks), NO_ROW)[:, 0]

    return map_blocks(first, rows, wanted, width=lists.shape[1])
