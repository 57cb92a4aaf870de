"""Classifiers that decide from the classes within a radius, which each query sets for itself."""

from collections.abc import Callable
from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any, Self

from ...backend import HOST, Array, map_blocks, ops
from ...metrics import make_metric
from ...search import MAX_RESULTS, Index
from ...voting import (
    Neighborhoods,
    Radius,
    find_neighborhoods,
    fused_ballots,
    index_profiles,
    majorities,
    training_profiles,
    vote,
)
from ..common.base import Call, IndexedClassifier, check_count
from ..common.deciding import probabilities_in, require_voters
from ..common.declaring import SearchParameters, estimator
from ..common.indexed import IndexedState
from .scaling import RangeScaling


def _map_neighborhoods(
    state: IndexedState,
    radius: Radius,
    k: int,
    reduce: Callable[[Neighborhoods], Any],
    queries: Array | None = None,
) -> Any:
    """Join `reduce` over blocks of the `queries`, or of the training rows if there are none."""
    index, labels, scaling = state.index, state.labels, state.learned["scaling"]
    n_queries = index.count_queries(queries)

    def answer(rows: Array) -> Array:
        block = slice(int(rows[0]), int(rows[-1]) + 1)
        asked = block if queries is None else queries[block, :]
        if queries is not None and scaling is not None:
            asked = scaling.apply(index, asked, block.start)
        return reduce(find_neighborhoods(index, labels.codes, labels.n_classes, asked, radius, k))

    index.expect(n_queries, k + 1)
    rows, width = HOST.arange(n_queries), index.n_columns // 2 + labels.n_classes + 2 * k + 8
    return map_blocks(answer, rows, width=width, searches=True, label="Counting", place=index.place)


class _NeighborhoodEstimator(SearchParameters, IndexedClassifier):
    """Scales the rows, and decides from the neighbourhoods of queries."""

    delta: float
    radius: str
    scale: bool

    _fixed_at_fit = (*IndexedClassifier._fixed_at_fit, "scale")

    def _scaled_state(self, X: Any, y: Any) -> IndexedState:
        metric = make_metric(self.metric, self.p, self.metric_params)
        scales = self.scale and metric.suits_scaled_columns
        (index, labels), scaling = self._index_and_labels(X, y, copy=not scales), None
        if scales:
            with index.place.active():
                scaling = RangeScaling.of(index)
                scaled = scaling.apply(index, index.rows)
            index = self._build_index(scaled, copy=False)
        return self._new_state(X, index, outputs=(labels,), learned={"scaling": scaling})

    def _n_nearest(self, index: Index, leave_self_out: bool) -> int:
        """How many nearest rows a decision needs."""
        raise NotImplementedError

    def _winners(self, state: IndexedState, found: Neighborhoods) -> Array:
        raise NotImplementedError

    def _probabilities(self, state: IndexedState, found: Neighborhoods) -> Array:
        raise NotImplementedError

    def _decide(self, call: Call, decide: Callable[[IndexedState, Neighborhoods], Array]) -> Array:
        state, index = call.state, call.state.index
        radius, k = Radius(self.radius, self.delta), self._n_nearest(index, call.queries is None)

        def answer(found: Neighborhoods) -> tuple[Array, Array]:
            return decide(state, found), found.nearest.rdist[:, 0] < index.metric.undefined_rdist

        answers, has_voters = _map_neighborhoods(state, radius, k, answer, call.queries)
        require_voters(has_voters)
        return answers

    def predict(self, X: Any) -> Array:
        """Predict the class of each query.

        Parameters
        ----------
        $queries

        Returns
        -------
        $predictions
        """
        call = self._call(X)
        codes = HOST.arange(0) if _is_empty(call) else self._decide(call, self._winners)
        return call.state.labels.decode(codes, call.home)

    def predict_proba(self, X: Any) -> Array:
        """Give each class's share of the vote.

        Parameters
        ----------
        $queries

        Returns
        -------
        $probabilities
        """
        call = self._call(X)
        if _is_empty(call):
            return call.home.put(HOST.empty((0, call.state.labels.n_classes), float))
        return probabilities_in(call.home, self._decide(call, self._probabilities))


def _is_empty(call: Call) -> bool:
    return call.queries is not None and not call.queries.shape[0]


@estimator
class NeighborhoodClassifier(_NeighborhoodEstimator):
    """Classify by the majority of the training rows within a radius of the query.

    This is the neighbourhood classifier, NEC. It sets the radius anew for each query.

    Parameters
    ----------
    $neighborhood_parameters
    $search_parameters

    Attributes
    ----------
    $classifier_attributes

    See Also
    --------
    FK3NClassifier : Compares the neighbourhoods of rows.
    RadiusNeighborsClassifier : Uses one radius for all queries.

    References
    ----------
    Q. Hu, D. Yu and Z. Xie (2008). Neighborhood classifiers. Expert Systems with Applications 34.

    Examples
    --------
    >>> from gpuknn import NeighborhoodClassifier
    >>> X, y = [[0], [1], [2], [6], [7], [8]], ["a", "a", "a", "b", "b", "b"]
    >>> NeighborhoodClassifier(0.3).fit(X, y).predict([[1.5], [9]]).tolist()
    ['a', 'b']
    """

    delta: float = 0.1
    _: KW_ONLY
    radius: str = "relative"
    scale: bool = True

    def fit(self, X: Any, y: Any) -> Self:
        """Keep a copy of the training rows, scaled if `scale` says so, and their labels.

        Parameters
        ----------
        $dense_rows
        $labels

        Returns
        -------
        $self
        """
        Radius(self.radius, self.delta)
        self._adopt(self._scaled_state(X, y))
        return self

    def _n_nearest(self, index: Index, leave_self_out: bool) -> int:
        return index.check_k(1, leave_self_out, "the size of a neighbourhood")

    def _winners(self, state: IndexedState, found: Neighborhoods) -> Array:
        return majorities(state.index, state.labels.codes, found)

    def _probabilities(self, state: IndexedState, found: Neighborhoods) -> Array:
        xp = state.index.place.xp
        return vote.shares(xp.astype(found.counts, xp.float64), self._winners(state, found))


@estimator
class FK3NClassifier(_NeighborhoodEstimator):
    """Classify by a vote of the nearest rows and of the rows in the most similar surroundings.

    This is FK3N, of Lin, Li, Chen and Ma (2014). A row's neighbourhood is the training rows within
    a radius, and its profile is each class's share of them. The ceil(k / 2) nearest rows and the
    floor(k / 2) rows with the nearest profiles vote, each row once.

    Parameters
    ----------
    n_neighbors : int, default=10
        The k: the most rows that vote.
    $neighborhood_parameters
    $search_parameters

    Attributes
    ----------
    $classifier_attributes

    See Also
    --------
    NeighborhoodClassifier : Takes the majority of the neighbourhood.

    Notes
    -----
    `fit` compares all pairs of rows, so its time grows with the square of their number. Profiles
    are compared by the sum of squared differences, which is gpuknn's own choice.

    Examples
    --------
    >>> from gpuknn import FK3NClassifier
    >>> X, y = [[0], [1], [2], [6], [7], [8]], ["a", "a", "a", "b", "b", "b"]
    >>> FK3NClassifier(4).fit(X, y).predict([[1.5], [9]]).tolist()
    ['a', 'b']
    """

    _fixed_at_fit = (*_NeighborhoodEstimator._fixed_at_fit, "radius", "delta")

    n_neighbors: int = 10
    _: KW_ONLY
    delta: float = 0.1
    radius: str = "relative"
    scale: bool = True

    def fit(self, X: Any, y: Any) -> Self:
        """Keep a copy of the training rows, scaled if `scale` says so, and find their profiles.

        Parameters
        ----------
        $dense_rows
        $labels

        Returns
        -------
        $self
        """
        check_count(self.n_neighbors, "n_neighbors")
        radius = Radius(self.radius, self.delta)
        state = self._scaled_state(X, y)
        index, labels = state.index, state.labels
        if index.n_rows * labels.n_classes > MAX_RESULTS:
            raise ValueError(
                f"The profiles of {index.n_rows:,} rows over {labels.n_classes:,} classes exceed "
                f"the limit of {MAX_RESULTS:,} values. NeighborhoodClassifier keeps none."
            )
        with index.place.active():
            order = ops.order_of_appearance(labels.codes, labels.n_classes)
            shares = _map_neighborhoods(
                state, radius, 1, partial(training_profiles, labels.codes, order)
            )
            profiles = index_profiles(index, shares, order)
        self._adopt(replace(state, learned={**state.learned, "profiles": profiles}))
        return self

    def _n_nearest(self, index: Index, leave_self_out: bool) -> int:
        return (index.check_k(self.n_neighbors, leave_self_out) + 1) // 2

    def _ballots(self, state: IndexedState, found: Neighborhoods) -> tuple[Array, Array]:
        k = int(self.n_neighbors)
        return fused_ballots(state.index, state.labels.codes, state.learned["profiles"], found, k)

    def _winners(self, state: IndexedState, found: Neighborhoods) -> Array:
        return vote.winners(*self._ballots(state, found), state.labels.n_classes)

    def _probabilities(self, state: IndexedState, found: Neighborhoods) -> Array:
        return vote.probabilities(*self._ballots(state, found), state.labels.n_classes)
