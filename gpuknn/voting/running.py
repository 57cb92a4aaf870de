"""The vote at many values of k at once, from cumulative sums along the neighbours."""

from collections.abc import Iterator
from functools import cached_property

from ..backend import Array, block_rows, ops, place_of, spans
from . import vote
from .leaders import LARGEST_K, leading_ranks
from .voters import Voters

# A score, and the copies made while it is summed, shared out and compared.
_BYTES_PER_SCORE = 48
_CLEAR_MAJORITY = 0.5 + 2.0**-30


class RunningVote:
    """What the votes of some voters have in common, under any weights that do not depend on k.

    Each query's classes get *slots*, numbered in their order of precedence in a tie. A table of
    scores then has a column for each class that the query meets, however many classes there are.
    """

    def __init__(self, voters: Voters, ks: list[int], tie_break: str) -> None:
        self.place = place = place_of(voters.rdist)
        self.xp, self.ks, self.is_by_label = place.xp, place.put(ks), tie_break == "label"
        self.has_ties = not self.is_by_label and bool(self.xp.any(voters.has_ties()))
        self.voters = voters.reordered(voters.fair_order()) if self.has_ties else voters

    @cached_property
    def _slots(self) -> Array:
        xp, codes = self.xp, self.voters.codes
        firsts = vote.first_ranks(codes)
        is_first = xp.astype(firsts == self.place.arange(codes.shape[1]), xp.int64)
        return ops.take_in_rows(xp.cumulative_sum(is_first, axis=1) - 1, firsts)

    @cached_property
    def _last_places(self) -> tuple[Array, Array, Array]:
        """At each k, the run that ties for the last places, and the share of each of its rows."""
        xp, runs = self.xp, self.voters.runs()
        kth = xp.take(self.voters.entries_by_rank(), self.ks - 1, axis=1)
        first, stop, n_nearer, n_tied = (ops.take_in_rows(each, kth) for each in runs)
        return first, stop, ops.at_most((xp.astype(self.ks, xp.float64) - n_nearer) / n_tied, 1.0)

    def totals(self, terms: Array, queries: Array | None = None) -> Array:
        """The sum of the entries' `terms` at each k: (queries, entries, n) -> (queries, ks, n)."""
        xp, (n_queries, n_entries, width) = self.xp, terms.shape
        if not self.has_ties:
            return xp.take(xp.cumulative_sum(terms, axis=1), self.ks - 1, axis=1)
        first, stop, shares = (
            each if queries is None else ops.take(each, queries) for each in self._last_places
        )
        so_far = xp.reshape(xp.cumulative_sum(terms, axis=1, include_initial=True), (-1, width))
        offsets = (self.place.arange(n_queries) * (n_entries + 1))[:, None]
        nearer, with_tied = (ops.take(so_far, offsets + each) for each in (first, stop))
        return nearer * (1 - shares[..., None]) + with_tied * shares[..., None]

    def _scores(
        self, weights: Array | None, is_wanted: Array | None = None
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Yield some queries, their (queries, slots) classes, and (queries, ks, slots) scores.

        Queries that meet about as many classes go together, so that little of a table is padding.
        """
        xp, slots, voters = self.xp, self._slots, self.voters
        n_slots, width = xp.max(slots, axis=1) + 1, 0
        n_slots = n_slots if is_wanted is None else xp.where(is_wanted, n_slots, 0)
        most, length = int(xp.max(n_slots)), max(slots.shape[1], self.ks.shape[0])
        while width < most:
            narrower, width = width, min(most, max(width + 1, width * 3 // 2))
            alike = ops.flatnonzero((n_slots > narrower) & (n_slots <= width))
            size = block_rows(self.place, _BYTES_PER_SCORE * length * width, 2, caches=2)
            for queries in (alike[block] for block in spans(alike.shape[0], size) if block.stop):
                is_in = ops.take(slots, queries)[..., None] == self.place.arange(width)
                firsts = xp.argmax(xp.astype(is_in, xp.int8), axis=1)
                terms = xp.astype(is_in, xp.float64)
                if weights is not None:
                    terms *= ops.take(weights, queries)[..., None]
                classes = ops.take_in_rows(ops.take(voters.codes, queries), firsts)
                yield queries, classes, self.totals(terms, queries)

    def _winners_among(self, classes: Array, scores: Array) -> Array:
        if not self.is_by_label:
            return ops.take_in_rows(classes, vote.first_of_top(scores))
        is_top = scores == self.xp.max(scores, axis=2, keepdims=True)
        return self.xp.min(
            self.xp.where(is_top, classes[:, None, :], self.voters.n_classes), axis=2
        )

    def winners(self, weights: Array | None) -> Array:
        """(queries, ks), given the weight of each of `voters`' entries as a whole."""
        codes = self.voters.codes
        is_simple = weights is None and not (self.has_ties or self.is_by_label)
        if is_simple and codes.shape[1] <= LARGEST_K:
            ranks = leading_ranks(codes, self.voters.n_classes)
            return ops.take_in_rows(codes, self.xp.take(ranks, self.ks - 1, axis=1))
        xp, winners = self.xp, self.place.empty((codes.shape[0], self.ks.shape[0]), codes.dtype)
        if not codes.shape[0]:
            return winners
        # Often the first class has a clear majority all along, and then no table is needed.
        winners[...] = codes[:, :1]
        terms = xp.astype(codes == codes[:, :1], xp.float64) - _CLEAR_MAJORITY
        margins = xp.cumulative_sum(terms if weights is None else terms * weights, axis=1)
        for queries, classes, scores in self._scores(weights, xp.any(margins <= 0, axis=1)):
            ops.put(winners, queries, self._winners_among(classes, scores))
        return winners

    def scores(self, weights: Array | None) -> Array:
        """(queries, ks, classes)."""
        xp, shape = self.xp, (self.voters.codes.shape[0], self.ks.shape[0], self.voters.n_classes)
        table = self.place.empty(shape, xp.float64)
        for queries, classes, scores in self._scores(weights) if shape[0] else ():
            cells = xp.reshape(
                xp.broadcast_to(classes[:, None, :], scores.shape), (-1, classes.shape[1])
            )
            totals = ops.tally(cells, xp.reshape(scores, cells.shape), shape[2])
            ops.put(table, queries, xp.reshape(totals, (-1, *shape[1:])))
        return table
