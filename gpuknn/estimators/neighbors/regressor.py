"""The k-nearest-neighbour regressor, and what regressors share."""

from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import RegressorMixin

from ...backend import Array, Place, appended, to_numpy
from ...inputs import as_csr, is_sparse
from ...voting import VoteRule, Weighting, check_tie_break, decide
from ..common.base import Call, check_count
from ..common.deciding import warn_of_missing_means
from ..common.declaring import TreeParameters, estimator
from ..common.indexed import IndexedState, Targets
from ..common.labels import as_array, as_vector, check_sample_weight
from ..common.outputs import check_output_count
from ..common.served_neighbors import ServedNeighbors
from ..common.serving import ServedEstimator, named, with_more_names


def read_targets(y: Any, n_rows: int) -> Array:
    """A finite float64 copy of `y` on the host: (rows,) or (rows, outputs), sparse if it is."""
    if is_sparse(y) and y.ndim == 2 and y.shape[1] > 1 and y.dtype.kind in "biuf":
        matrix = as_csr(y, copy=True)
        # A row's largest size is NaN or infinite if any of its values is.
        read_targets(abs(matrix).max(axis=1).toarray().ravel(), n_rows)
        return matrix
    array = None if y is None else to_numpy(as_array(y))
    if array is not None and array.ndim == 2 and array.shape[1]:
        as_vector(array[:, 0], n_rows, "y")
    else:
        array = as_vector(array, n_rows, "y")
    try:
        if array.dtype.kind not in "biufO":
            raise ValueError(f"its dtype is {array.dtype}")
        values = np.array(array, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"A regressor's y must hold real numbers: {error}") from error
    if not np.isfinite(values).all():
        row = np.nonzero(~np.isfinite(values))[0][0]
        raise ValueError(f"y contains NaN or infinity at row {row}. Fill it in or drop the row.")
    return values


class IndexedRegressor(RegressorMixin, ServedEstimator):
    """An indexed estimator with one or more numbers for each row."""

    _takes_sparse = _takes_precomputed = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _check_parameters(self) -> None:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, *, ids: Any = None, groups: Any = None) -> Self:
        """Keep a copy of the training rows and their targets. A read-only memory map is not copied.

        Parameters
        ----------
        $rows
        $targets
        $ids
        $groups

        Returns
        -------
        $self
        """
        self._check_parameters()
        index = self._build_index(X)
        values = read_targets(y, index.n_rows)
        held = values if is_sparse(values) else index.place.put(_as_columns(values))
        state = self._new_state(X, index, targets=Targets(held, values.ndim == 1))
        self._adopt(named(state, ids, groups))
        return self

    def partial_fit(self, X: Any, y: Any, *, ids: Any = None, groups: Any = None) -> Self:
        """Add rows. Answers are those of one `fit` on all the rows so far.

        Parameters
        ----------
        $rows
        $targets
        $ids
        $groups

        Returns
        -------
        $self

        Examples
        --------
        >>> from gpuknn import KNeighborsRegressor
        >>> model = KNeighborsRegressor(2).fit([[0], [5]], [10, 20])
        >>> model.partial_fit([[9]], [40]).predict([[8]])
        array([30.])
        """
        with self._write_lock():
            if not self.__sklearn_is_fitted__():
                return self.fit(X, y, ids=ids, groups=groups)
            state = self._fitted()
            index, known = self._extended_index(state, X).learnt(), state.targets
            more = _as_columns(read_targets(y, index.n_rows - state.index.n_rows))
            check_output_count(more.shape[1], known.values.shape[1])
            targets = replace(known, values=_joined(known.values, more, index.place))
            grown = replace(state, index=index, targets=targets)
            self._adopt(with_more_names(state, grown, ids, groups))
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the coefficient of determination, R squared, of `predict`.

        Parameters
        ----------
        $queries
        y : array of shape (queries,) or (queries, outputs)
            The true targets.
        $score_weights

        Returns
        -------
        score : float
            The mean over the outputs. 1 is perfect, and 0 is no better than the mean of y.
        """
        from sklearn.metrics import r2_score

        predicted = to_numpy(self.predict(X))
        if sample_weight is not None:
            sample_weight = check_sample_weight(sample_weight, len(predicted))
        truth = as_array(read_targets(y, len(predicted)))
        return float(r2_score(truth, predicted, sample_weight=sample_weight))


def _joined(earlier: Array, later: Array, place: Place) -> Array:
    """Both sets of targets, sparse if the earlier are."""
    if is_sparse(earlier):
        return sparse.vstack([earlier, sparse.csr_array(later)], format="csr")
    with place.active():
        return appended(earlier, place.put(as_array(later)))


def _as_columns(values: Array) -> Array:
    return values[:, None] if values.ndim == 1 else values


@estimator
class KNeighborsRegressor(TreeParameters, ServedNeighbors, IndexedRegressor):
    """Predict the weighted mean target of each query's k nearest training rows.

    It takes the parameters of scikit-learn's class of this name. Its rows can also be added,
    removed and filtered after `fit`, and `explain` lists those that were averaged.

    Parameters
    ----------
    n_neighbors : int, default=5
        The k: how many rows are averaged.
    $weights
    tie_break : {"nearest", "label"}, default="nearest"
        Under "nearest", rows that tie at the k-th distance share the places left, so their order
        does not matter. Under "label", just the first k rows count.
    $tree_parameters
    $search_or_precomputed_parameters

    Attributes
    ----------
    $served_attributes

    See Also
    --------
    RadiusNeighborsRegressor : Averages all the rows within a radius.
    KNeighborsClassifier : Predicts classes.

    Examples
    --------
    >>> from gpuknn import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [2], [9]], [3, 4, 50]).predict([[1]])
    array([3.5])
    """

    n_neighbors: int = 5
    _: KW_ONLY
    weights: Any = "uniform"
    tie_break: str = "nearest"
    temperature: float | None = None

    def _check_parameters(self) -> None:
        check_count(self.n_neighbors, "n_neighbors")
        check_tie_break(self.tie_break)
        Weighting(self.weights, self.temperature)

    def _vote_rule(self, state: IndexedState) -> VoteRule:
        weighting = Weighting(self.weights, self.temperature)
        return VoteRule(state.index.metric, weighting, self.tie_break)

    def _means(self, call: Call) -> tuple[Array, ...]:
        state, rule = call.state, self._vote_rule(call.state)
        with state.index.place.active():
            averager = state.averager(rule.shares_ties)
        return decide(
            state.electorate(rule.shares_ties), call.queries, self._checked_k(call),
            lambda voters: (averager.means(voters, rule.weights(voters)),),
            width=state.targets.values.shape[1], is_thread_safe=rule.is_thread_safe,
        )  # fmt: skip

    def predict(self, X: Any, *, among: Any = None, within: Any = None) -> Array:
        """Predict the targets of each query.

        If a filter allows fewer than k rows, those count. If it allows none, that is an error.

        Parameters
        ----------
        $queries
        $filters

        Returns
        -------
        y : float64 array of shape (queries,) or (queries, outputs)
            The weighted means.
        """
        state, _, home = call = self._call(X)
        (means,) = self._filter(among, within).required(call, self._means)
        if self._vote_rule(state).may_lack_voters:
            has_voters = ~np.isnan(to_numpy(means[:, 0]))
            warn_of_missing_means(has_voters, "no value in any column that a training row has")
        return state.targets.shaped(means, home)
