"""What every estimator shares: building the index, checking queries, and scoring."""

import math
import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin

from ...backend import Array, Place, place_of, to_numpy
from ...inputs import is_sparse
from ...metrics import MIXED_METRICS
from ...search import Index
from .features import Features
from .indexed import IndexedState
from .indexing import index_of
from .labels import Labels, check_labels, check_same_kind, check_sample_weight, encode_labels
from .state import FittedAttribute, StatefulEstimator

PRUNING = {"auto": None, "brute": False, "kd_tree": True, "ball_tree": True}
_NAMED_POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


def check_count(value: object, name: str, minimum: int = 1) -> int:
    """`value` as an integer of at least `minimum`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}; got {value!r}.")
    return int(value)


class Call(NamedTuple):
    """One call to a fitted model."""

    state: IndexedState
    queries: Array | None  # checked, or None for the training rows
    home: Place  # where the answer goes


class SearchingEstimator(StatefulEstimator):
    """An estimator that searches its training rows.

    Subclasses have the parameters `metric`, `p`, `metric_params`, `device` and `n_jobs`.
    """

    metric: Any
    p: float
    metric_params: dict[str, Any] | None
    device: str | None
    n_jobs: int | None

    _fixed_at_fit: ClassVar[tuple[str, ...]] = ("metric", "p", "metric_params", "device")
    #: Set by estimators that reach their rows only through searches, `take` and `subset`.
    _takes_sparse: ClassVar[bool] = False
    _takes_precomputed: ClassVar[bool] = False

    n_features_in_ = FittedAttribute("features.count")
    feature_names_in_ = FittedAttribute("features.names_in")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = True
        name = self.metric if isinstance(self.metric, str) else None
        tags.input_tags.sparse = self._takes_sparse and name not in MIXED_METRICS
        tags.input_tags.pairwise = tags.input_tags.positive_only = name == "precomputed"
        tags.input_tags.allow_nan = name in (*MIXED_METRICS, "nan_euclidean")
        tags.input_tags.string = name in MIXED_METRICS
        return tags

    def _metric_at_fit(self) -> tuple[Any, dict[str, Any]]:
        fitted = self._latest_state().parameters
        metric, params = fitted["metric"], dict(fitted["metric_params"] or {})
        if metric != "minkowski":
            return metric, params
        params = {"p": fitted["p"], "w": None} | params
        is_named = params["p"] in _NAMED_POWERS and params["w"] is None
        return (_NAMED_POWERS[params["p"]], {}) if is_named else (metric, params)

    @property
    def effective_metric_(self) -> Any:
        """`metric`, with Minkowski's by its own name where it has one."""
        return self._metric_at_fit()[0]

    @property
    def effective_metric_params_(self) -> dict[str, Any]:
        """The parameters that go with `effective_metric_`."""
        return self._metric_at_fit()[1]

    def _pruning(self) -> bool | None:
        algorithm = getattr(self, "algorithm", "auto")
        if not isinstance(algorithm, str) or algorithm not in PRUNING:
            raise ValueError(f"algorithm must be one of {list(PRUNING)}; got {algorithm!r}.")
        return PRUNING[algorithm]

    def _build_index(self, X: Any, *, y: Any = None, copy: bool = True) -> Index:
        """Check and index the training rows, leaving the estimator as it is. HVDM reads `y`."""
        prune, name = self._pruning(), type(self).__name__
        check_count(getattr(self, "leaf_size", 1), "leaf_size")
        if is_sparse(X) and not self._takes_sparse:
            raise TypeError(f"X is sparse, which {name} does not support. Pass a dense array.")
        if self.metric == "precomputed" and not self._takes_precomputed:
            raise ValueError(f"{name} needs the rows themselves, not metric='precomputed'.")
        if isinstance(self.metric_params, dict) and "p" in self.metric_params and self.p:
            message = "metric_params has a p, so the parameter p is ignored. Set p=None."
            warnings.warn(message, SyntaxWarning, stacklevel=3)
        return index_of(
            _rows_of(X), self.metric, self.p, self.metric_params, y=y,
            device=self.device, n_jobs=self.n_jobs, prune=prune, copy=copy,
        )  # fmt: skip

    def _index_and_labels(self, X: Any, y: Any, *, copy: bool = True) -> tuple[Index, Labels]:
        index = self._build_index(X, y=y, copy=copy)
        return index, encode_labels(check_labels(y, index.n_rows), index.place)


class IndexedEstimator(SearchingEstimator):
    """An estimator that keeps training rows, in an `IndexedState`."""

    n_samples_fit_ = FittedAttribute("index.n_rows")
    device_ = FittedAttribute("index.place.name")
    engine_ = FittedAttribute("index.engine_name")

    def _new_state(self, X: Any, index: Index, **fields: Any) -> IndexedState:
        """The state of a fit on the user's `X`."""
        features, fixed = Features.of(X, index.n_columns, self), self._fixed_parameters()
        return IndexedState(
            parameters=fixed, index=index, features=features, home=place_of(X), **fields
        )

    def _adopt(self, state: Any) -> None:
        state.index.place.wait()  # The next call may come on another CUDA stream.
        super()._adopt(state)

    def _fitted(self) -> IndexedState:
        state = super()._fitted()
        options, prune = state.index.options, self._pruning()
        if options.n_jobs == self.n_jobs and options.prune == prune:
            return state
        index = state.index.with_options(replace(options, n_jobs=self.n_jobs, prune=prune))
        retuned, lock = replace(state, index=index), self._write_lock()
        # Kept for later calls, unless that would mean waiting for a writer or undoing its work.
        if lock.acquire(blocking=False):
            self._state = retuned if self._state is state else self._state
            lock.release()
        return retuned

    def _extended_index(self, state: IndexedState, X: Any) -> Index:
        """The rows of `state` and then those of `X`."""
        state.features.check(X, self)
        return state.index.extended(X)

    def _call(self, X: Any) -> Call:
        state = self._fitted()
        if X is None:
            state.given.check_none_left_out()
            return Call(state, None, state.home)
        state.features.check(X, self)
        return Call(state, state.index.check_queries(X), place_of(X))


def _rows_of(X: Any) -> Any:
    """As in scikit-learn, a fitted estimator or a tree may stand for its rows."""
    if isinstance(X, IndexedEstimator):
        index = X._latest_state().index
        if getattr(index.metric, "categorical", None):
            raise ValueError("X is an estimator that holds encoded categories. Pass the table.")
        return index.rows
    return np.asarray(X.data) if hasattr(X, "query_radius") else X


class IndexedClassifier(ClassifierMixin, IndexedEstimator):
    """An indexed estimator with a class for each row."""

    classes_ = FittedAttribute("classes")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy of `predict`.

        Parameters
        ----------
        $queries
        $truth
        $score_weights

        Returns
        -------
        $accuracy
        """
        return accuracy(self.predict(X), y, sample_weight)


def is_correct(predicted: Array, y: Any) -> Array:
    """On the host, where `predicted` equals the user's labels `y`, in any libraries."""
    predicted = to_numpy(predicted)
    truth = to_numpy(check_labels(y, predicted.shape[0]))
    check_same_kind(truth, predicted, "y")
    return predicted == truth


def weighted_share(flags: Array, sample_weight: Any) -> float:
    weights = None if sample_weight is None else check_sample_weight(sample_weight, len(flags))
    return float(np.average(flags, weights=weights))


def accuracy(predicted: Array, y: Any, sample_weight: Any = None) -> float:
    """The weighted share of `predicted` that equals the user's labels `y`, in any libraries."""
    return weighted_share(is_correct(predicted, y), sample_weight)
