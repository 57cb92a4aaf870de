"""What every estimator shares: building the index, checking queries, and scoring."""

import math
import warnings
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted, validate_data

from ..backend.place import Array, Place, place_of, to_numpy
from ..search.building import checked_queries, extended
from ..search.columns import check_column_names, column_names, is_frame
from ..search.index import Index
from ..search.metrics import MIXED_METRICS
from ..search.sparse import is_sparse
from .functions import index_of
from .labels import Labels, check_labels, check_same_kind, check_sample_weight, encode_labels

PRUNING = {"auto": None, "brute": False, "kd_tree": True, "ball_tree": True}
_NAMED_POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


def check_count(value: object, name: str, minimum: int = 1) -> int:
    """`value` as an integer of at least `minimum`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}; got {value!r}.")
    return int(value)


class IndexedEstimator(BaseEstimator):
    """An estimator that searches its training rows.

    Subclasses have the parameters `metric`, `p`, `metric_params`, `device` and `n_jobs`.
    """

    metric: Any
    p: float
    metric_params: dict[str, Any] | None
    device: str | None
    n_jobs: int | None
    _index: Index
    _home: Place  # where the training rows came from, which is where answers about them go
    _column_names: list[Any] | None = None  # if they are not text, which scikit-learn keeps
    #: Parameters that are read after `fit` has built on them. A change awaits the next fit.
    _fixed_at_fit: ClassVar[tuple[str, ...]] = ("metric", "p", "metric_params")
    #: Set by estimators that reach their rows only through searches, `take` and `subset`.
    _takes_sparse: ClassVar[bool] = False
    _takes_precomputed: ClassVar[bool] = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = True
        name = self.metric if isinstance(self.metric, str) else None
        tags.input_tags.sparse = self._takes_sparse and name not in MIXED_METRICS
        tags.input_tags.pairwise = tags.input_tags.positive_only = name == "precomputed"
        tags.input_tags.allow_nan = name in (*MIXED_METRICS, "nan_euclidean")
        tags.input_tags.string = name in MIXED_METRICS
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_index")

    @property
    def device_(self) -> str:
        """The device that computes, such as "cpu" or "cuda:0"."""
        return self._fitted_index().place.name

    @property
    def engine_(self) -> str:
        """ "portable" or "tuned"."""
        return self._fitted_index().engine_name

    def _fix_parameters(self) -> None:
        self._params_at_fit = {name: getattr(self, name) for name in self._fixed_at_fit}

    def _as_fitted(self, *names: str) -> list[Any]:
        """The values that the named parameters had at `fit`."""
        values = self.__dict__.get("_params_at_fit", self.__dict__)
        return [values[name] for name in names]

    @property
    def effective_metric_(self) -> Any:
        """`metric`, with Minkowski's by its own name where it has one."""
        metric, p, params = self._as_fitted("metric", "p", "metric_params")
        if self.effective_metric_params_ or metric != "minkowski":
            return metric
        return _NAMED_POWERS[(params or {}).get("p", p)]

    @property
    def effective_metric_params_(self) -> dict[str, Any]:
        """The parameters that go with `effective_metric_`."""
        check_is_fitted(self)
        metric, p, given = self._as_fitted("metric", "p", "metric_params")
        if metric != "minkowski":
            return dict(given or {})
        params = {"p": p, "w": None} | (given or {})
        return {} if params["p"] in _NAMED_POWERS and params["w"] is None else params

    def _fitted_index(self) -> Index:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )
        return self._index

    def _build_index(self, X: Any, *, y: Any = None, copy: bool = True) -> Index:
        """Check and index the training rows, leaving the estimator as it is. HVDM reads `y`."""
        algorithm, name = getattr(self, "algorithm", "auto"), type(self).__name__
        if not isinstance(algorithm, str) or algorithm not in PRUNING:
            raise ValueError(f"algorithm must be one of {list(PRUNING)}; got {algorithm!r}.")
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
            device=self.device, n_jobs=self.n_jobs, prune=PRUNING[algorithm], copy=copy,
        )  # fmt: skip

    def _extend_index(self, X: Any) -> Index:
        """The fitted rows and then those of `X`, leaving the estimator as it is."""
        self._check_features(X)
        return extended(self._index, X)

    def _adopt(self, X: Any, index: Index) -> None:
        """Finish `fit` on the user's `X`, or `partial_fit` on None.

        It comes last, so a failed fit changes nothing.
        """
        if isinstance(X, np.ndarray):
            # scikit-learn takes longer to see that this is no data frame than a small fit takes.
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
        elif X is not None:
            named = _for_names(X) if hasattr(X, "shape") else index.rows
            validate_data(self, named, skip_check_array=True)
        if X is not None:
            self._home = place_of(X)
            self._fix_parameters()
            self.__dict__.pop("_column_names", None)
            if is_frame(X) and not hasattr(self, "feature_names_in_"):
                self._column_names = column_names(X)
        self._index, self.n_samples_fit_ = index, index.n_rows
        index.place.wait()  # The next call may come on another CUDA stream.

    def _check_features(self, X: Any) -> None:
        if hasattr(self, "feature_names_in_") or hasattr(X, "columns"):
            validate_data(self, _for_names(X), reset=False, skip_check_array=True, ensure_2d=False)
            check_column_names(X, self._column_names, "X")
        shape: Any = getattr(X, "shape", ())
        if len(shape) == 2 and shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Pass the columns given to 'fit'."
            )

    def _check_queries(self, X: Any) -> tuple[Array | None, Place]:
        """The checked queries (None for the training rows), and the place that answers go to."""
        index = self._fitted_index()
        if X is None:
            return None, self._home
        self._check_features(X)
        return checked_queries(index, X), place_of(X)


def _for_names(X: Any) -> Any:
    """Earlier releases of scikit-learn find no column names in a frame of polars 2."""
    if not is_frame(X) or hasattr(X, "iloc"):
        return X
    import pandas as pd

    return pd.DataFrame(np.empty((0, len(X.columns))), columns=list(X.columns))


def _rows_of(X: Any) -> Any:
    """As in scikit-learn, a fitted estimator or a tree may stand for its rows."""
    if isinstance(X, IndexedEstimator):
        index = X._fitted_index()
        if getattr(index.metric, "categorical", None):
            raise ValueError("X is an estimator that holds encoded categories. Pass the table.")
        return index.rows
    return np.asarray(X.data) if hasattr(X, "query_radius") else X


class IndexedClassifier(ClassifierMixin, IndexedEstimator):
    """An indexed estimator with a class for each row."""

    _labels: Labels

    def _index_and_labels(self, X: Any, y: Any, *, copy: bool = True) -> tuple[Index, Labels]:
        index = self._build_index(X, y=y, copy=copy)
        return index, encode_labels(check_labels(y, index.n_rows), index.place)

    def _adopt_labels(self, labels: Labels) -> None:
        self._labels, self.classes_ = labels, labels.classes
        place_of(labels.codes).wait()

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows predicted right; with `X=None`, the leave-one-out accuracy."""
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
