"""The k-nearest searches of a model in service, which take filters."""

from collections.abc import Iterator
from typing import Any

from ...backend import Array, to_numpy
from ...search import STEADY_QUERIES, check_result_size
from ...voting import Electorate, Poll, VoteRule
from .base import Call
from .explaining import ExplainedEstimator
from .indexed import IndexedState
from .indexing import Neighbors
from .searches import KNeighborsMixin


class ServedNeighbors(KNeighborsMixin, ExplainedEstimator):
    """A served estimator with `n_neighbors`."""

    def _vote_rule(self, state: IndexedState) -> VoteRule:
        """An estimator that only searches lists just its k rows."""
        return VoteRule(state.index.metric, tie_break="label")

    def _polls(self, call: Call) -> Iterator[Poll]:
        state, shares_ties = call.state, self._vote_rule(call.state).shares_ties
        electorate = Electorate(
            state.index, weights=state.weights, shares_ties=shares_ties, lists_duplicates=True
        )
        k = self._checked_k(call)
        check_result_size(state.index.count_queries(call.queries), k)
        return electorate.polls(call.queries, k)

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
