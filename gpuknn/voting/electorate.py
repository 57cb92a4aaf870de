"""`Electorate`: finds each query's `Voters`, with every row that ties for the last place.

It asks the index for a few more rows than k, and asks again for the queries whose tie runs past the
end. Equal rows that vote alike are searched once and counted, so their number costs nothing.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..backend import (
    Array,
    config_context,
    memory_share,
    ops,
    progress,
    scratch_bytes,
    spans,
    to_numpy,
)
from ..inputs import RowsOf
from ..search import Index, Matches, RowFilter, without_rows
from .entries import Entries, find_entries, pays_to_count
from .voters import Voters

# A pilot search tells how many places most queries need. It takes one query in this many.
_QUERIES_PER_PILOT, _LEAST_PILOT, _MOST_PILOT = 128, 16, 64
# Asked for beyond k, where a tie is likely or a second search is costly.
_SPARE_PLACES = 8
# An entry's distance, row, count and weight, and their copies.
_BYTES_PER_ENTRY = 128
_NO_ENTRY = -2

#: Where some queries lie among all those asked, and their voters.
Poll = tuple[Array | slice, Voters]


class Asked(NamedTuple):
    """What is known of some queries. Each array is (queries,)."""

    own_rows: Array | None = None  # the training row that each is, and leaves out
    groups: Array | None = None  # the group that each leaves out
    bounds: Array | None = None  # reduced distances beyond which no row is wanted

    def select(self, some: Array | slice) -> "Asked":
        return Asked._make(None if each is None else ops.select(each, some) for each in self)


NOTHING_KNOWN = Asked()


class Needs(NamedTuple):
    """What the caller needs of a poll."""

    width: int = 0  # the number of values that it makes for a query, if that is many
    most_places: float = math.inf  # queries that need more are passed over
    #: Marks the queries whose answer is the same whichever rows tie for the last places.
    is_decided: Callable[[Voters], Array] | None = None


EVERY_VOTER = Needs()


@dataclass(frozen=True, eq=False)
class Electorate:
    """The training rows that vote."""

    index: Index
    #: Gives a code for each row under each labelling. Rows count together only if all agree.
    labellings: Callable[[], Iterable[Array]] = tuple
    weights: Array | None = None  # (rows,) factors on their votes
    groups: Array | None = None  # (rows,): a training row as a query leaves out its whole group
    shares_ties: bool = True  # if not, just the first k rows vote
    among: Array | None = None  # the ascending rows that vote, if not all
    lists_duplicates: bool = False  # whether equal rows stay entries of their own
    # What has been found out: the entries, whether lone queries meet ties, and each k's places.
    _known: dict[Any, Any] = field(default_factory=dict, repr=False)

    def only(self, rows: Array) -> "Electorate":
        """With just these ascending rows. What has been prepared for all the rows is shared."""
        return replace(self, among=rows)

    @property
    def entries(self) -> Entries | None:
        """None if each row is an entry of its own."""
        if "entries" not in self._known:
            self._known["entries"] = self._find_entries()
            self.index.place.wait()  # The next call may come on another stream.
        return self._known["entries"]

    def _find_entries(self) -> Entries | None:
        if self.lists_duplicates or not self.shares_ties or not pays_to_count(self.index):
            return None
        groups = [] if self.groups is None else [self.groups]
        return find_entries(self.index, chain(self.labellings(), groups))

    @cached_property
    def _totals(self) -> tuple[Array, Array | None]:
        """Each entry's voting rows, and the sum of their weights."""
        assert self.entries is not None
        place, sets, weights = self.index.place, self.entries.of_rows, self.weights
        if self.among is not None:
            sets = ops.take(sets, self.among)
            weights = None if weights is None else ops.take(weights, self.among)
        n_sets = self.entries.rows.shape[0]
        counts = place.xp.astype(ops.bincount(sets, n_sets), place.xp.float64)
        if weights is None:
            return counts, None
        return counts, place.put(np.bincount(to_numpy(sets), to_numpy(weights), n_sets))

    @cached_property
    def _searched(self) -> tuple[Index, RowFilter, int]:
        """The index of the entries, its filter, and how many entries that leaves."""
        index, groups, among = self.index, self.groups, self.among
        if self.entries is not None:
            index = self.entries.index
            groups = None if groups is None else ops.take(groups, self.entries.rows)
            among = None if among is None else ops.flatnonzero(self._totals[0] > 0)
        n_entries = index.n_rows if among is None else among.shape[0]
        return index, RowFilter(groups=groups, among=among), n_entries

    def _search(self, queries: Array, asked: Asked, k: int, places: int) -> Voters:
        """The nearest `places` entries, which may end in the midst of a tie."""
        (index, row_filter, _), entries, xp = self._searched, self.entries, self.index.place.xp
        (own_rows, groups, bounds), own = asked, None
        if groups is not None:
            row_filter = replace(row_filter, query_groups=groups)
        elif own_rows is not None and entries is not None:
            own = ops.take(entries.of_rows, own_rows)
        elif own_rows is not None:
            row_filter = replace(row_filter, own_rows=own_rows)
        if index.metric.is_precomputed and bounds is None:  # A sparse graph need hold only k.
            bounds = index.place.full(queries.shape[0], xp.inf, xp.float64)
        found = index.nearest(queries, places + (own is not None), row_filter, bounds)
        if entries is not None:
            return self._counted(found, k, own_rows, own)
        if not row_filter.is_selective and asked.bounds is None:
            index.check_filled(found, k)
        rows = ops.at_least(found.indices, 0)
        weights = None if self.weights is None else ops.take(self.weights, rows)
        return Voters(found.rdist, k, rows, None, weights, own_rows)

    def _counted(self, found: Matches, k: int, own_rows: Array | None, own: Array | None) -> Voters:
        """The voters in the sets `found`, less each query's own row, which is in the set `own`."""
        assert self.entries is not None
        xp, (all_counts, all_weights) = self.index.place.xp, self._totals
        if own is not None:
            found = without_rows(found, xp.where(ops.take(all_counts, own) == 1, own, _NO_ENTRY))
        sets = ops.at_least(found.indices, 0)
        counts = xp.where(found.indices < 0, 1.0, ops.take(all_counts, sets))
        weights = None if all_weights is None else ops.take(all_weights, sets)
        if own is not None:
            is_own = xp.astype(found.indices == own[:, None], xp.float64)
            counts -= is_own
            if weights is not None:
                weights = ops.at_least(
                    weights - is_own * ops.take(self.weights, own_rows)[:, None], 0.0
                )
        weights = None if weights is None else weights / counts
        return Voters(found.rdist, k, ops.take(self.entries.rows, sets), counts, weights, own_rows)

    def _first_places(self, queries: Array, asked: Asked, k: int, needs: Needs) -> int:
        """Enough entries for nine queries in ten."""
        n_queries, xp = queries.shape[0], self.index.place.xp
        if self.index.streamed:  # A second search would read all the rows again.
            return k + _SPARE_PLACES
        if self.index.metric.ties_often:
            return 3 * k + _SPARE_PLACES
        if needs.is_decided and self.entries is None:  # Few will be asked again, so no pilot pays.
            return k + 1
        n_pilots = min(n_queries // _QUERIES_PER_PILOT, _MOST_PILOT)
        if k not in self._known and n_pilots >= _LEAST_PILOT:
            pilots = ops.scattered_order(self.index.place, n_queries, n_pilots)
            voters = self._search(RowsOf.of(queries, pilots), asked.select(pilots), k, 2 * k + 16)
            is_needed = (voters.rdist <= voters.kth_rdist()) & (voters.rdist < xp.inf)
            needed = xp.count_nonzero(is_needed, axis=1)
            self._known[k] = int(xp.sort(needed)[n_pilots * 9 // 10]) + 1
            if self.entries is None or asked.bounds is not None:
                self._known[k] = max(self._known[k], k + 1)
        return self._known.get(k, k + 1)

    def poll_one(self, query: Array, k: int) -> Voters | None:
        """The voters on a lone query, in far fewer calls than `polls`; None if it needs those."""
        index, row_filter, n_entries = self._searched
        is_plain = index is self.index and row_filter.allows_all and index.place.is_numpy
        if not is_plain or index.metric.is_precomputed:
            return None
        places = k + self.shares_ties * (_SPARE_PLACES if "meets_ties" in self._known else 1)
        if places > n_entries:
            return None
        rdist, rows = index.nearest(query, places)
        n_voters = bisect_right(listed := rdist[0].tolist(), listed[k - 1])
        if self.shares_ties and n_voters == places:  # The tie may go on.
            self._known["meets_ties"] = True
            return None
        rows = rows[:, :n_voters]
        weights = None if self.weights is None else self.weights.take(rows)
        return Voters(rdist[:, :n_voters], k, rows, None, weights)

    def polls(
        self,
        queries: Array | None,
        k: int,
        asked: Asked = NOTHING_KNOWN,
        needs: Needs = EVERY_VOTER,
    ) -> Iterator[Poll]:
        """Yield each query once, in no particular order. Iterate inside `index.place.active()`.

        `queries` is a checked matrix in any place. None stands for the training rows
        `asked.own_rows`, or for all, and each then leaves out itself or its group.
        """
        place, (index, row_filter, n_entries) = self.index.place, self._searched
        if queries is None:
            rows = slice(0, self.index.n_rows) if asked.own_rows is None else asked.own_rows
            queries = self.index.own(rows)
            own_rows = place.arange(self.index.n_rows) if asked.own_rows is None else rows
            groups = None if self.groups is None else ops.take(self.groups, own_rows)
            asked = Asked(own_rows, groups, asked.bounds)
        n_queries, places = queries.shape[0], min(k, n_entries)
        if n_queries >= _QUERIES_PER_PILOT * _LEAST_PILOT and row_filter.among is None:
            index.expect(n_queries, k + 1)
        if self.shares_ties:
            places = min(self._first_places(queries, asked, k, needs), n_entries)
        blocks = spans(n_queries, scratch_bytes() // (_BYTES_PER_ENTRY * places + 24 * needs.width))
        if len(blocks) == 1:
            yield from self._poll(queries, asked, k, blocks[0], places, needs)
            return
        with progress("Searching", n_queries, "queries", hides_others=False) as advance:
            for block in blocks:
                some = asked.select(block)
                yield from self._poll(queries, some, k, block, places, needs, is_quiet=True)
                advance(block.stop - block.start)

    def _poll(
        self,
        queries: Array,
        asked: Asked,
        k: int,
        chosen: Array | slice,
        places: int,
        needs: Needs,
        is_quiet: bool = False,
    ) -> Iterator[Poll]:
        """Ask the `chosen` queries with so many places, and those that need more with more."""
        place, xp, n_entries = self.index.place, self.index.place.xp, self._searched[2]
        with memory_share(0.6), config_context(progress=False) if is_quiet else nullcontext():
            voters = self._search(RowsOf.of(queries, chosen), asked, k, places)
        if asked.own_rows is not None and self.weights is not None:
            voters = replace(voters, own_weights=ops.take(self.weights, asked.own_rows))
        if not self.shares_ties or places >= n_entries:
            yield chosen, voters
            return
        kth, counts = voters.kth_rdist()[:, 0], voters.counts
        is_open = (voters.rdist[:, -1] == kth) & (kth < self.index.metric.undefined_rdist)
        if counts is None and places == k + 1:
            voters = voters.first(k)
        if counts is not None:  # With fewer than k rows so far, the k-th may lie anywhere.
            kth = xp.where(xp.sum(counts, axis=1) < k, xp.inf, kth)
        opened = ops.flatnonzero(is_open)
        if needs.is_decided and opened.shape[0]:
            is_short = ops.take(kth, opened) == xp.inf
            ops.put(is_open, opened, is_short | ~needs.is_decided(voters.select(opened)))
            opened = ops.flatnonzero(is_open)
        if not opened.shape[0]:
            yield chosen, voters
            return
        if isinstance(chosen, slice):
            chosen = place.arange(chosen.start, chosen.stop)
        if (closed := ops.flatnonzero(~is_open)).shape[0]:
            yield ops.take(chosen, closed), voters.select(closed)
        del voters, counts
        waiting, asked = ops.take(chosen, opened), asked._replace(bounds=kth).select(opened)
        if (places := min(_more_places(places, k), n_entries)) > needs.most_places:
            return
        for block in spans(waiting.shape[0], scratch_bytes() // (_BYTES_PER_ENTRY * places)):
            some = asked.select(block)
            yield from self._poll(queries, some, k, waiting[block], places, needs, True)


def _more_places(places: int, k: int) -> int:
    """Most ties end soon. One that has not may be of any length, so growth then quickens."""
    return max(places, k // 2) * (3 if places < 4 * k + 16 else 8) + 4
