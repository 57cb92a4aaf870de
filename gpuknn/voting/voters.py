"""`Voters`: the neighbours that vote on some queries, and how tied rows share the last places.

If a rows are strictly nearer than the k-th and t rows lie at its distance, each of the t counts
(k - a) / t. That is the mean over all orders of the training rows, so their order cannot matter.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from ..backend import Array, namespace, ops, place_of, to_numpy

_OF_ENTRIES = ("rdist", "rows", "counts", "weights", "codes")
_OF_QUERIES = ("own_rows", "own_weights", "own_codes")


class Runs(NamedTuple):
    """For each entry, its run of entries at the same distance. All are (queries, entries)."""

    first: Array  # the run's first entry
    stop: Array  # the entry after its last
    n_nearer: Array  # float64: the rows before it
    n_tied: Array  # float64: the rows in it


@dataclass(frozen=True, eq=False)
class Voters:
    """A list of entries for each query, ascending by distance, that holds every row up to the k-th.

    An entry is one training row, or several equal ones. Entries beyond the k-th row's distance, and
    padding at an infinite one, have no vote.
    """

    rdist: Array  # (queries, entries)
    k: int
    rows: Array = None  # (queries, entries): a training row of each entry
    counts: Array | None = None  # (queries, entries) float64: its rows, if not always one
    weights: Array | None = None  # (queries, entries): their mean factor on every vote
    own_rows: Array | None = None  # (queries,): the training row that each query is
    own_weights: Array | None = None  # (queries,): its factor
    codes: Array = None  # (queries, entries): their class
    own_codes: Array = None  # (queries,): the class of that training row
    class_sizes: Array = None  # (classes,): the training rows of each

    @property
    def n_classes(self) -> int:
        return self.class_sizes.shape[0]

    @property
    def is_plain(self) -> bool:
        """Whether each entry is a row with a whole place of its own."""
        return self.counts is None and self.rdist.shape[1] <= self.k

    def labelled(self, codes: Array | Callable[[Array], Array], class_sizes: Array) -> "Voters":
        """With their classes, from the `codes` of all training rows or a function of the rows."""
        codes_of = codes if callable(codes) else partial(ops.take, codes)
        own_codes = None if self.own_rows is None else codes_of(self.own_rows)
        # Several times as fast as `replace`, which counts in a call for one row.
        return Voters(
            self.rdist, self.k, self.rows, self.counts, self.weights, self.own_rows,
            self.own_weights, codes_of(self.rows), own_codes, class_sizes,
        )  # fmt: skip

    def select(self, queries: Array | slice) -> "Voters":
        return self._changed(_OF_ENTRIES + _OF_QUERIES, lambda array: ops.select(array, queries))

    def _changed(self, names: tuple[str, ...], change: Callable[[Array], Array]) -> "Voters":
        arrays = {name: getattr(self, name) for name in names}
        return replace(self, **{name: change(a) for name, a in arrays.items() if a is not None})

    def on_host(self) -> "Voters":
        return self._changed((*_OF_ENTRIES, *_OF_QUERIES, "class_sizes"), to_numpy)

    def first(self, k: int) -> "Voters":
        """The first k entries alone, whatever ties with the last of them."""
        return replace(self._changed(_OF_ENTRIES, lambda array: array[:, :k]), k=k)

    def n_rows(self) -> Array:
        """`counts`, or ones."""
        if self.counts is not None:
            return self.counts
        place = place_of(self.rdist)
        return place.full(self.rdist.shape, 1.0, place.xp.float64)

    def kth_rdist(self) -> Array:
        """The reduced distance of the k-th row, or of the last if there are fewer: (queries, 1)."""
        xp, last = namespace(self.rdist), self.rdist.shape[1] - 1
        if self.counts is None:
            return self.rdist[:, min(self.k - 1, last)][:, None]
        is_short = xp.cumulative_sum(self.counts, axis=1) < self.k
        entries = ops.at_most(xp.count_nonzero(is_short, axis=1, keepdims=True), last)
        return ops.take_in_rows(self.rdist, entries)

    def shares(self) -> Array:
        """How many of the k places each entry fills: (queries, entries)."""
        xp, kth = namespace(self.rdist), self.kth_rdist()
        nearer, tied = (
            xp.astype(each, xp.float64) for each in (self.rdist < kth, self.rdist == kth)
        )
        if self.counts is not None:
            nearer, tied = nearer * self.counts, tied * self.counts
        ones = place_of(kth).full((nearer.shape[1], 1), 1.0, xp.float64)  # Sums of whole numbers.
        return nearer + tied * ops.at_most((self.k - nearer @ ones) / (tied @ ones), 1.0)

    def has_ties(self) -> Array:
        """Whether a query has two rows at one distance: (queries,)."""
        xp = namespace(self.rdist)
        is_tied = xp.any(self.rdist[:, 1:] == self.rdist[:, :-1], axis=1)
        return is_tied if self.counts is None else is_tied | xp.any(self.counts > 1, axis=1)

    def runs(self) -> Runs:
        place, shape = place_of(self.rdist), self.rdist.shape
        xp, is_first = place.xp, place.full(shape, True, place.xp.bool)
        is_first[:, 1:] = self.rdist[:, 1:] != self.rdist[:, :-1]
        starts = xp.concat([ops.flatnonzero(is_first), place.arange(1) + shape[0] * shape[1]])
        numbers = xp.reshape(ops.run_numbers(xp.reshape(is_first, (-1,))), shape)
        offsets = (place.arange(shape[0]) * shape[1])[:, None]
        first, stop = (ops.take(starts, numbers + step) - offsets for step in (0, 1))
        so_far = xp.cumulative_sum(self.n_rows(), axis=1, include_initial=True)
        n_nearer = ops.take_in_rows(so_far, first)
        return Runs(first, stop, n_nearer, ops.take_in_rows(so_far, stop) - n_nearer)

    def entries_by_rank(self) -> Array:
        """The entry that holds the nearest row, the second nearest, and so on: (queries, k)."""
        place, (n_queries, n_entries) = place_of(self.rdist), self.rdist.shape
        xp = place.xp
        if self.counts is None:
            entries = xp.broadcast_to(place.arange(self.k), (n_queries, self.k))
        else:
            ends = ops.at_most(xp.cumulative_sum(self.counts, axis=1), self.k)
            n_ended = xp.cumulative_sum(
                ops.tally(xp.astype(ends, xp.int64), None, self.k + 1), axis=1
            )
            entries = xp.astype(n_ended[:, :-1], xp.int64)
        return ops.at_most(entries, n_entries - 1)

    def rdist_by_rank(self) -> Array:
        """The reduced distances of the k nearest rows: (queries, k)."""
        if self.counts is None:
            return self.rdist[:, : self.k]
        return ops.take_in_rows(self.rdist, self.entries_by_rank())

    def spread(self, by_rank: Array) -> Array:
        """Weights for the ranks 1 to k, as weights of the entries: tied rows get their mean."""
        xp = namespace(by_rank)
        by_rank = xp.broadcast_to(by_rank, (self.rdist.shape[0], by_rank.shape[1]))
        if self.is_plain and not xp.any(self.has_ties()):
            return by_rank
        runs, k = self.runs(), by_rank.shape[1]
        start, stop = (
            xp.astype(ops.at_most(each, k), xp.int64)
            for each in (runs.n_nearer, runs.n_nearer + runs.n_tied)
        )
        so_far = xp.cumulative_sum(by_rank, axis=1, include_initial=True)
        totals = ops.take_in_rows(so_far, stop) - ops.take_in_rows(so_far, start)
        # A lone rank keeps its weight to the last bit, however small that is.
        lone = ops.take_in_rows(by_rank, ops.at_most(start, k - 1))
        return xp.where(stop - start == 1, lone, totals) * (self.n_rows() / runs.n_tied)

    def fair_order(self) -> Array:
        """An order of the entries in which, at one distance, larger classes come first.

        Then come those that are first in `classes_`. A query's own row does not count in a size.
        """
        xp, sizes = namespace(self.rdist), ops.take(self.class_sizes, self.codes)
        if self.own_codes is not None:
            sizes = sizes - xp.astype(self.codes == self.own_codes[:, None], sizes.dtype)
        by_class = xp.argsort(self.codes - sizes * self.n_classes, axis=1, stable=False)
        by_distance = xp.argsort(ops.take_in_rows(self.rdist, by_class), axis=1, stable=True)
        return ops.take_in_rows(by_class, by_distance)

    def reordered(self, order: Array) -> "Voters":
        return self._changed(_OF_ENTRIES, lambda array: ops.take_in_rows(array, order))
