"""The adaptive distance (Wang, Neskovic and Cooper 2007): rank the rows by d(q, x_i) / r_i.

The radius r_i is the distance from row i to its nearest row of another class. Rows whose radius is
0 come after all others, in order of distance.
"""

from collections.abc import Callable
from functools import partial

from ..backend import Array, map_blocks, namespace, ops
from ..inputs import RowsOf
from ..search import Matches, RowFilter, ScaledIndex
from .electorate import Electorate
from .polling import in_cache
from .voters import Voters

_SPARE_PLACES, _GROWTH = 4, 4


class AdaptiveElectorate:
    """An electorate whose rows are ranked by the adaptive distance. Equal rows are one entry."""

    def __init__(self, electorate: Electorate, radii: Array) -> None:
        index, xp = electorate.index, electorate.index.place.xp
        self.rows, self.counts = index.place.arange(index.n_rows), None
        if (entries := electorate.entries) is not None:
            index, self.rows, radii = entries.index, entries.rows, ops.take(radii, entries.rows)
            self.counts = xp.astype(ops.bincount(entries.of_rows, index.n_rows), xp.float64)
        self.index, self.scaled = index, ScaledIndex(index, radii, keeps_copies=True)
        self.last = ops.flatnonzero(radii == 0)
        index.place.wait()  # The next call may come on another stream.

    def decide(
        self, queries: Array, k: int, decision: Callable[[Voters], Array], width: int
    ) -> tuple[Array, Array]:
        """The `width` values of `decision` for each query, and whether it has any voter."""
        index, xp = self.index, self.index.place.xp

        def poll(places: int, numbers: Array) -> tuple[Array, Array, Array]:
            keys, entries = self._ranked(queries, numbers, k, places)
            entries = ops.at_least(entries, 0)
            counts = None if self.counts is None else ops.take(self.counts, entries)
            voters = Voters(keys, k, ops.take(self.rows, entries), counts)
            may_tie_on = (voters.kth_rdist()[:, 0] == keys[:, -1]) & (keys[:, -1] < xp.inf)
            [answers] = in_cache(lambda some: (decision(some),), voters, width, index.threads)
            return answers, keys[:, 0] < xp.inf, may_tie_on

        def poll_all(places: int, numbers: Array) -> tuple[Array, Array, Array]:
            return map_blocks(
                partial(poll, places), numbers,
                width=2 * places + width, searches=True, label="Searching",
            )  # fmt: skip

        # A query is asked again until its list goes beyond the rows that tie with its k-th.
        pending, places = index.place.arange(queries.shape[0]), k + _SPARE_PLACES
        answers, has_voters, may_tie_on = poll_all(places, pending)
        while (pending := pending[may_tie_on]).shape[0]:
            places = min(_GROWTH * places, index.n_rows + k)
            again, _, may_tie_on = poll_all(places, pending)
            ops.put(answers, pending, again)
        return answers, has_voters

    def _ranked(self, queries: Array, numbers: Array, k: int, places: int) -> Matches:
        """The entries of each query up to its k-th, with keys that ascend and tie as they do."""
        xp, first = namespace(numbers), self.scaled.nearest(queries, numbers, k, places - k)
        if not (self.last.shape[0] and xp.any(first.rdist[:, k - 1] == xp.inf)):
            return first
        rest = self.index.nearest(RowsOf(queries, numbers), places, RowFilter(among=self.last))
        rdist = xp.where(rest.rdist < self.index.metric.undefined_rdist, rest.rdist, xp.inf)
        keys = xp.concat([_dense_ranks(first.rdist), places + _dense_ranks(rdist)], axis=1)
        order = xp.argsort(keys, axis=1, stable=True)[:, :places]
        entries = xp.concat([first.indices, rest.indices], axis=1)
        return Matches(ops.take_in_rows(keys, order), ops.take_in_rows(entries, order))


def _dense_ranks(ascending: Array) -> Array:
    """0, 1, 2 and so on for the distinct finite values of each row."""
    xp = namespace(ascending)
    steps = xp.astype(ascending[:, 1:] != ascending[:, :-1], xp.float64)
    ranks = xp.cumulative_sum(steps, axis=1, include_initial=True)
    return xp.where(ascending < xp.inf, ranks, xp.inf)
