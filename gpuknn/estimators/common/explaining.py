"""Models in service whose calls take filters, and that can list their voters."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...backend import Array, to_numpy
from ...voting import Poll, VoteRule
from .base import Call
from .filtering import Filter
from .indexed import IndexedState
from .serving import ServedEstimator, outcomes_of


class ExplainedEstimator(ServedEstimator):
    """A served estimator that answers from some of its rows for each query."""

    def _vote_rule(self, state: IndexedState) -> VoteRule:
        raise NotImplementedError

    def _polls(self, call: Call) -> Iterator[Poll]:
        """Each query's voters, with every row an entry of its own."""
        raise NotImplementedError

    def _narrowed(self, state: IndexedState, rows: Array, n_queries: int) -> IndexedState:
        return state.only(rows, n_queries)

    def _filter(self, among: Any, within: Any) -> Filter:
        return Filter(self._narrowed, among, within)

    def explain(self, X: Any, *, among: Any = None, within: Any = None) -> Any:
        """List the training rows that vote on each query.

        Rows that share the last place are all listed, so a query may have more than k. A query
        that may see no row gets no line.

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
        for polled, voters in self._polls(call):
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
