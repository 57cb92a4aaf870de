"""The k-nearest-neighbour classifier."""

from typing import Any, Self

from ...voting import VoteRule, Weighting, vote
from ..common.base import check_count
from ..common.indexed import IndexedState
from ..common.serving import named, with_more_names
from ..common.weighted import WeightedVoter


class KNeighborsClassifier(WeightedVoter):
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
        Under "nearest", rows that tie at the k-th distance share the places left, and a tie of
        classes goes to the one with the nearest member, then to the larger, then to the first in
        `classes_`. Under "label", as in scikit-learn, the first k rows vote and the first in
        `classes_` wins a tie.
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
    ids_ : array of shape (rows,)
    device_, engine_ : str
    """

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

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, ids: Any = None, groups: Any = None
    ) -> Self:
        """Keep a copy of the rows `X` and their labels `y`, which may have a column per output.

        A row's `sample_weight` scales its vote. Rows of weight zero are left out; the others keep
        their numbers. `ids` and `groups` name the rows, for `remove`, `among` and `within`.
        """
        return self._start(X, y, None, sample_weight, ids, groups)

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        ids: Any = None,
        groups: Any = None,
    ) -> Self:
        """Add rows, and any new classes. Answers are those of one `fit` on all the rows so far.

        `classes` is optional. It gives `predict_proba` columns for classes that are yet to come.
        """
        with self._write_lock():
            if not self.__sklearn_is_fitted__():
                return self._start(X, y, classes, sample_weight, ids, groups)
            state = self._grown_state(X, y, classes, sample_weight)
            self._adopt(with_more_names(self._state, state, ids, groups))
        return self

    def _start(
        self, X: Any, y: Any, classes: Any, sample_weight: Any, ids: Any, groups: Any
    ) -> Self:
        check_count(self.n_neighbors, "n_neighbors")
        vote.check_tie_break(self.tie_break)
        Weighting(self.weights, self.temperature)
        self._adopt(named(self._first_state(X, y, classes, sample_weight), ids, groups))
        return self
