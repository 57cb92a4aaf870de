"""Every row's nearest kept rows, and the reverse, while rows are dropped one at a time.

Each drop depends on the last, so this runs on the host. The searches stay batched: every row holds
a long list of its nearest kept rows, and when one runs out, all that are low are searched anew.
"""

import numpy as np

from ..backend import Array, map_blocks, memory_share, scratch_bytes, to_numpy
from ..search import NO_ROW, Index, RowFilter

_SPARE_ENTRIES = 60


class Associates:
    """A row's associates are the rows that have it among their k + 1 nearest kept other rows.

    The first k of those vote. The last is the one that would take the place of any of them.
    """

    def __init__(self, index: Index, is_kept: Array, k: int, *, of_kept_only: bool) -> None:
        """`of_kept_only` makes a dropped row stop being an associate."""
        self.index, self.k, self.of_kept_only = index, k, of_kept_only
        n_rows = index.n_rows
        width = k + 1 + min(_SPARE_ENTRIES, scratch_bytes() // (64 * n_rows))
        # `NO_ROW`, which is -1, ends a list that has no more to give. It counts as kept.
        self._flags = np.append(to_numpy(is_kept), True)
        self._lists = np.empty((n_rows, min(width, n_rows)), np.min_scalar_type(-n_rows))
        self._n_read = [0] * n_rows
        self._is_low: set[int] = set()  # the rows whose lists ran out before k + 1 were found
        self.nearest: list[list[int]] = [[] for _ in range(n_rows)]
        self._associates: list[list[int]] = [[] for _ in range(n_rows)]
        # Python reads single values far faster from these views than from the arrays.
        self._is_kept, self._entries = self._flags.data, self._lists.reshape(-1).data
        self._search(np.arange(n_rows))

    @property
    def is_kept(self) -> Array:
        return self._flags[:-1]

    def of(self, row: int) -> list[int]:
        """The associates of a kept row, whose `nearest` are complete."""
        if not self._is_low.isdisjoint(self._associates[row]):
            self._refill()
        if self.of_kept_only:
            return [other for other in self._associates[row] if self._is_kept[other]]
        return self._associates[row]

    def drop(self, row: int) -> None:
        """Its associates take their next nearest kept row."""
        associates = self.of(row)
        self._is_kept[row], self._associates[row] = False, []
        for other in associates:
            self.nearest[other].remove(row)
            self._take_next(other)

    def _take_next(self, row: int) -> bool:
        """Move the next kept row of its list to its `nearest`, and say whether there was one."""
        entries, is_kept, width = self._entries, self._is_kept, self._lists.shape[1]
        start = row * width
        for at in range(start + self._n_read[row], start + width):
            if is_kept[other := entries[at]]:
                if other == NO_ROW:
                    return False
                self._n_read[row] = at + 1 - start
                self.nearest[row].append(other)
                self._associates[other].append(row)
                return True
        self._is_low.add(row)
        return False

    def _refill(self) -> None:
        n_left = map_blocks(lambda lists: self._flags[lists].sum(axis=1), self._lists, width=8)
        is_low = (n_left <= (self._lists.shape[1] + self.k) // 2) & (self._lists[:, -1] != NO_ROW)
        self._search(np.flatnonzero(is_low & self.is_kept if self.of_kept_only else is_low))

    def _search(self, rows: Array) -> None:
        index, width = self.index, self._lists.shape[1]
        kept = index.place.put(np.flatnonzero(self.is_kept))

        def search(some: Array) -> Array:
            others = RowFilter(own_rows=some, among=kept)
            rdist, found = map(to_numpy, index.nearest(index.own(some), width, others))
            self._lists[to_numpy(some)] = np.where(
                rdist < index.metric.undefined_rdist, found, NO_ROW
            )
            return some

        with memory_share(0.5):  # The lists and the associates hold the rest.
            map_blocks(search, index.place.put(rows), width=width, searches=True)
        self._is_low.clear()
        for row in rows.tolist():
            self._n_read[row] = len(self.nearest[row])  # The new list begins with these.
            while len(self.nearest[row]) <= self.k and self._take_next(row):
                pass
