"""The k-nearest-neighbour classifier."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from ...backend import Array, is_foreign_array, to_numpy
from ...voting import VoteRule, Weighting, vote
from ..common.base import check_count
from ..common.indexed import GivenRows, IndexedState
from ..common.labels import check_sample_weight, row_weights
from ..common.outputs import MultiOutputClassifier, read_outputs
from ..common.voter import NeighborVoter


def check_ks(ks: Iterable[int]) -> list[int]:
    values = to_numpy(ks).tolist() if is_foreign_array(ks) else ks
    if not isinstance(values, Iterable) or not (values := list(values)):
        raise ValueError(f"ks must list one or more values of k, such as [1, 5]; got {ks!r}.")
    return [check_count(k, "Each of ks") for k in values]


class KNeighborsClassifier(NeighborVoter, MultiOutputClassifier):
    """Classify by the vote of the exact k nearest training rows.

    Parameters
    ----------
    n_neighbors : int
    weights : "uniform", "distance", "dudani", "softmax" or callable
        "distance" is 1 / d, where exact matches alone count if there are any; "dudani" is
        (d_k - d) / (d_k - d_1); "softmax" is exp(-(d - d_1) / temperature). A callable maps the
        (queries, k) distances to weights.
    class_weight : None, "balanced" or dict
        Multiplies the votes of each class.
    tie_break : "nearest" or "label"
        A tie goes to the tied class met first or, as in scikit-learn, to the first in `classes_`.
    temperature : float, optional
        None is 0.07 under "cosine" and "correlation", and elsewhere d_k / 8 for each query.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, device
        As for `NearestNeighbors`.

    Attributes
    ----------
    classes_ : array of shape (classes,)
        With several outputs, a list of such arrays.
    n_samples_fit_ : int
        The rows that vote, which excludes those of weight zero.
    device_, engine_ : str
    """

    _fixed_at_fit = (*NeighborVoter._fixed_at_fit, "class_weight")

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        class_weight: Any = None,
        tie_break: str = "nearest",
        temperature: float | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.class_weight = class_weight
        self.tie_break = tie_break
        self.temperature = temperature
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    def _vote_rule(self, state: IndexedState) -> VoteRule:
        weighting = Weighting(self.weights, self.temperature)
        return VoteRule(state.index.metric, weighting, self.tie_break)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Keep a copy of the rows `X` and their labels `y`, which may have a column per output.

        A row's `sample_weight` scales its vote. Rows of weight zero are left out; the others keep
        their numbers.
        """
        return self._start(X, y, None, sample_weight)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, and any new classes. Answers are those of one `fit` on all the rows so far.

        `classes` is optional. It gives `predict_proba` columns for classes that are yet to come.
        """
        with self._write_lock():
            if not self.__sklearn_is_fitted__():
                return self._start(X, y, classes, sample_weight)
            state = self._fitted()
            (index, outputs), n_old = self._with_more_rows(state, X, y, classes), state.index.n_rows
            given = state.given.extended(n_old, index.n_rows - n_old, sample_weight)
            state = replace(state, index=index, outputs=outputs, given=given)
            self._adopt(_relearnt(_weighed(state, self.class_weight)))
        return self

    def _start(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> Self:
        check_count(self.n_neighbors, "n_neighbors")
        vote.check_tie_break(self.tie_break)
        Weighting(self.weights, self.temperature)
        index = self._build_index(X, y=y)
        outputs = read_outputs(y, index.n_rows, index.place, classes)
        if sample_weight is not None:
            sample_weight = check_sample_weight(sample_weight, index.n_rows)
        state = self._new_state(X, index, outputs=outputs, given=GivenRows(sample_weight))
        state = _weighed(state, self.class_weight)
        self._adopt(state if state.index is index else _relearnt(state))
        return self

    def predict_multi_k(self, X: Any, ks: Iterable[int]) -> Array:
        """The prediction at each k of `ks`, from one search: (queries, len(ks))."""
        counts, call = check_ks(ks), self._call(X)
        if len(call.state.outputs) > 1:
            raise ValueError("predict_multi_k needs a model that was fitted on one column of y.")
        by_k = partial(VoteRule.winners_by_k, ks=counts)
        (codes,) = self._vote(call, by_k, len(counts), max(counts))
        return call.state.labels.decode(codes, call.home)


def _weighed(state: IndexedState, class_weight: Any) -> IndexedState:
    """`state` with a weight for each row, and without the rows that have no vote."""
    if class_weight is not None and len(state.outputs) > 1:
        raise ValueError("class_weight needs a y of one column. Use sample_weight instead.")
    weights = row_weights(state.labels, class_weight, state.given.sample_weights)
    if weights is None:
        return state
    place = state.index.place
    if weights.all():
        return replace(state, weights=place.put(weights.copy()))
    with place.active():
        kept = place.put(np.flatnonzero(weights))
        return replace(
            state,
            index=state.index.subset(kept),
            outputs=tuple(labels.subset(kept) for labels in state.outputs),
            weights=place.put(weights[weights > 0]),
            given=state.given.subset(weights > 0),
        )


def _relearnt(state: IndexedState) -> IndexedState:
    return replace(state, index=state.index.learnt(state.labels.codes))
