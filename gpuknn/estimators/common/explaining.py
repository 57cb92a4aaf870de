"""The k-nearest searches of a model in service, which take filters and can list their voters."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...backend import Array, to_numpy
from ...search import STEADY_QUERIES
from ...voting import Electorate, VoteRule
from .base import Call
from .filtering import Filter
from .indexed import IndexedState
from .indexing import Neighbors
from .searches import KNeighborsMixin
from .serving import ServedEstimator, outcomes_of


class ServedNeighbors(KNeighborsMixin, ServedEstimator):
    """A served estimator with `n_neighbors`."""

    def _vote_rule(self, state: IndexedState) -> VoteRule:
        """An estimator that only searches lists just its k rows."""
        return VoteRule(state.index.metric, tie_break="label")

    def _narrowed(self, state: IndexedState, rows: Array, n_queries: int) -> IndexedState:
        return state.only(rows, n_queries)

    def _filter(self, among: Any, within: Any) -> Filter:
        return Filter(self._narrowed, among, within)

    def _prepare(self, state: IndexedState) -> None:
        k = min(self._default_k(state) or 1, state.index.n_rows)
        with state.index.place.active():
            entries = state.electorate(self._vote_rule(state).shares_ties).entries
            for index in [state.index, *([] if entries is None else [entries.index])]:
                index.prepare(STEADY_QUERIES, k + 1)
                # Some engines finish preparing, and check themselves, in their first search.
                index.nearest(index.take(index.place.arange(1)), min(k + 1, index.n_rows))

    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        among: Any = None,
        within: Any = None,
    ) -> Any:
        """Find the nearest training rows of each query. Their ids are `ids_[indices]`.

        A filter that allows a query fewer than `n_neighbors` rows is an error.

        Parameters
        ----------
        $optional_queries
        $n_neighbors
        $return_distance
        $filters

        Returns
        -------
        $neighbors

        Examples
        --------
        >>> from gpuknn import NearestNeighbors
        >>> model = NearestNeighbors(2).fit([[0], [3], [10]], groups=["x", "y", "x"])
        >>> model.kneighbors([[4]])
        Neighbors(distances=array([[1., 4.]]), indices=array([[1, 0]]))
        >>> model.kneighbors([[4]], within="x").indices
        array([[0, 2]])
        """
        if (allowed := self._filter(among, within)).allows_all:
            return super().kneighbors(X, n_neighbors, return_distance)
        call = self._call(X)
        k, place = self._checked_k(call, n_neighbors), call.state.index.place

        def search(some: Call) -> tuple[Array, ...]:
            if some.state.index.n_rows < k:  # Marked, so that the error can name the query.
                with place.active():
                    shape, xp = (some.queries.shape[0], k), place.xp  # type: ignore[union-attr]
                    return place.zeros(shape, xp.float64), place.full(shape, -1, xp.int64)
            return self._neighbors(some, k, place)

        distances, indices = allowed.required(call, search)
        if (is_short := to_numpy(indices[:, 0]) < 0).any():
            raise ValueError(
                f"Row {is_short.argmax()} of X may see fewer than n_neighbors = {k} training rows "
                f"({is_short.sum()} such in all). Ask for fewer, or call 'explain' to list them."
            )
        found = Neighbors(call.home.put(distances), call.home.put(indices))
        return found if return_distance else found.indices

    def explain(self, X: Any, *, among: Any = None, within: Any = None) -> Any:
        """List the training rows that vote on each query.

        Rows that share the last place are all listed, so a query may have more than k. One that a
        filter allows no row has none.

        Parameters
        ----------
        $queries
        $filters

        Returns
        -------
        voters : pandas.DataFrame
            A line for each voter, with these columns:

            - `query`: the query's row in X.
            - `rank`: 1 for the nearest voter, and so on.
            - `id`: the voter's id.
            - `label`: its class or target. Several outputs give `label_0`, `label_1` and so on.
            - `distance`: its distance from the query.
            - `weight`: its share of the query's vote.

            A model with no y gives no `label` or `weight`.

        Examples
        --------
        >>> from gpuknn import KNeighborsClassifier
        >>> model = KNeighborsClassifier(2, weights="distance")
        >>> model.fit([[0], [3], [10]], ["low", "high", "high"]).explain([[4]])
           query  rank  id label  distance  weight
        0      0     1   1  high       1.0     0.8
        1      0     2   0   low       4.0     0.2
        """
        import pandas as pd

        state, _, _ = call = self._call(X)
        self._checked_k(call)
        with state.index.place.active():
            no_rows = np.arange(0)
            parts = [_lines(state, no_rows, no_rows, no_rows, np.zeros(0), np.zeros(0))]
            for chosen, some in self._filter(among, within).calls(call):
                parts.extend(self._voters_of(some, chosen))
        table = {name: np.concat([part[name] for part in parts]) for name in parts[0]}
        order = table["query"].argsort(stable=True)
        return pd.DataFrame({name: column[order] for name, column in table.items()})

    def _voters_of(self, call: Call, chosen: Array | None) -> Iterator[dict[str, Array]]:
        """The columns of `explain`, for some queries at a time. Their rows in X are `chosen`."""
        state, rule = call.state, self._vote_rule(call.state)
        electorate = Electorate(
            state.index, weights=state.weights, shares_ties=rule.shares_ties, lists_duplicates=True
        )
        for polled, voters in electorate.polls(call.queries, self._checked_k(call)):
            is_voter = to_numpy(rule.has_vote(voters.rdist) & (voters.rdist <= voters.kth_rdist()))
            weights = rule.weights(state.labels.of_voters(voters) if state.outputs else voters)
            weights = np.where(is_voter, 1.0 if weights is None else to_numpy(weights), 0.0)
            totals = weights.sum(axis=1, keepdims=True)
            weights /= np.where(totals > 0, totals, 1.0)
            lines, ranks = np.nonzero(is_voter)
            queries = lines + polled.start if isinstance(polled, slice) else to_numpy(polled)[lines]
            distances = to_numpy(state.index.metric.to_distances(voters.rdist))
            yield _lines(
                state, queries if chosen is None else chosen[queries], ranks + 1,
                to_numpy(voters.rows)[is_voter], distances[is_voter], weights[is_voter],
            )  # fmt: skip


def _lines(
    state: IndexedState, queries: Array, ranks: Array, rows: Array, distances: Array, weights: Array
) -> dict[str, Array]:
    numbers = rows if state.given.numbers is None else state.given.numbers[rows]
    ids = state.names.ids_of(numbers)
    outcomes = outcomes_of(state, state.index.place.put(rows))
    names = [f"label_{at}" for at in range(len(outcomes))] if len(outcomes) != 1 else ["label"]
    table = {"query": queries, "rank": ranks, "id": ids, **dict(zip(names, outcomes, strict=True))}
    return table | {"distance": distances} | ({"weight": weights} if outcomes else {})
