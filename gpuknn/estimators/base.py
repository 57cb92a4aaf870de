"""What every estimator shares: building the index, checking queries, and scoring."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from ..backend.place import Array, Place, place_of, to_numpy
from ..search.index import Index
from ..search.metrics import make_metric
from ..search.rows import as_matrix
from .labels import Labels, as_vector, check_labels, check_sample_weight, encode_labels

PRUNING = {"auto": None, "brute": False, "kd_tree": True, "ball_tree": True}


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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = True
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

    def _fitted_index(self) -> Index:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call 'fit' first.")
        return self._index

    def _build_index(self, X: Any, *, copy: bool = True) -> Index:
        """Check and index the training rows, leaving the estimator as it is."""
        algorithm = getattr(self, "algorithm", "auto")
        if algorithm not in PRUNING:
            raise ValueError(f"algorithm must be one of {list(PRUNING)}; got {algorithm!r}.")
        metric = make_metric(self.metric, self.p, self.metric_params)
        return Index.build(
            X, metric, device=self.device, n_jobs=self.n_jobs, prune=PRUNING[algorithm], copy=copy
        )

    def _adopt(self, X: Any, index: Index) -> None:
        """Finish `fit` on the user's `X`. It comes last, so a failed fit changes nothing."""
        if isinstance(X, np.ndarray):
            # scikit-learn takes longer to see that this is no data frame than a small fit takes.
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
        else:
            validate_data(self, X if hasattr(X, "shape") else index.rows, skip_check_array=True)
        self._index, self._home, self.n_samples_fit_ = index, place_of(X), index.n_rows

    def _check_queries(self, X: Any) -> tuple[Array | None, Place]:
        """The checked queries (None for the training rows), and the place that answers go to."""
        index = self._fitted_index()
        if X is None:
            return None, self._home
        if hasattr(self, "feature_names_in_") or hasattr(X, "columns"):
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        matrix = as_matrix(X, "X")
        if matrix.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {matrix.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Pass the columns given to 'fit'."
            )
        return index.check_queries(matrix), place_of(X)


class IndexedClassifier(ClassifierMixin, IndexedEstimator):
    """An indexed estimator with a class for each row."""

    _labels: Labels

    def _index_and_labels(self, X: Any, y: Any, *, copy: bool = True) -> tuple[Index, Labels]:
        index = self._build_index(X, copy=copy)
        return index, encode_labels(check_labels(y, index.n_rows), index.place)

    def _adopt_labels(self, labels: Labels) -> None:
        self._labels, self.classes_ = labels, labels.classes

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows predicted right; with `X=None`, the leave-one-out accuracy."""
        return accuracy(self.predict(X), y, sample_weight)


def accuracy(predicted: Array, y: Any, sample_weight: Any = None) -> float:
    """The weighted share of `predicted` that equals the user's labels `y`, in any libraries."""
    predicted = to_numpy(predicted)
    truth = to_numpy(check_labels(as_vector(y, predicted.shape[0], "y"), predicted.shape[0]))
    if (truth.dtype.kind in "biuf") != (predicted.dtype.kind in "biuf"):
        raise ValueError(
            f"y has dtype {truth.dtype}, but the classes have dtype {predicted.dtype}. Pass "
            "labels of the kind given to 'fit'."
        )
    weights = None if sample_weight is None else check_sample_weight(sample_weight, len(truth))
    return float(np.average(predicted == truth, weights=weights))
