"""Reducers and a classifier as one estimator."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from ...backend import Array
from ..common.base import accuracy
from ..common.docstrings import documented
from ..common.state import ClassifierAttribute, FittedAttribute, State, StatefulEstimator
from .choosing import take_rows


def _classifier_has(name: str) -> Callable[["ReducedClassifier"], bool]:
    return lambda self: hasattr(getattr(self, "classifier_", self.classifier), name)


class ReducedClassifier(ClassifierMixin, MetaEstimatorMixin, StatefulEstimator):
    """Reduce the training rows with each reducer in turn, then fit a classifier to the rest.

    Parameters
    ----------
    reducers : reducer or list of reducers
        Estimators with `fit_resample`. A grid search reaches a lone one's parameters as
        `reducers__n_neighbors`. In a list, `reducers__0` is the first, and `reducers__0__repeat`
        one of its parameters.
    classifier : classifier
        It is fitted to the rows left. Any `n_neighbors` that it has is capped at their number.

    Attributes
    ----------
    reducers_ : list of reducers
        The fitted copies of `reducers`.
    classifier_ : classifier
        The fitted copy of `classifier`.
    sample_indices_ : array of shape (kept,) or None
        The rows left, numbered as given to `fit`. None if a reducer does not say which it keeps.
    n_samples_fit_ : int
        The number of rows left.
    $classes_
    $column_attributes
    $equipment_attributes

    See Also
    --------
    shrink : Tries such recipes for you, within a budget of rows or of accuracy.

    Examples
    --------
    Drop the noise, then the rows that 1-NN does not need:

    >>> from gpuknn import EditedNearestNeighbors, FastCondensedNearestNeighbor
    >>> from gpuknn import KNeighborsClassifier, ReducedClassifier
    >>> X, y = [[0], [1], [2], [3], [7], [8], [9]], ["a", "b", "a", "a", "b", "b", "b"]
    >>> reducers = [EditedNearestNeighbors(), FastCondensedNearestNeighbor()]
    >>> model = ReducedClassifier(reducers, KNeighborsClassifier(1)).fit(X, y)
    >>> model.sample_indices_.tolist(), model.predict([[1]]).tolist()
    ([2, 5], ['a'])
    """

    reducers_ = FittedAttribute()
    classifier_ = FittedAttribute()
    sample_indices_ = FittedAttribute()
    n_samples_fit_ = FittedAttribute()
    classes_ = ClassifierAttribute()
    n_features_in_ = ClassifierAttribute()
    feature_names_in_ = ClassifierAttribute()
    device_ = ClassifierAttribute()
    engine_ = ClassifierAttribute()

    def __init__(self, reducers: Any, classifier: Any) -> None:
        self.reducers = reducers
        self.classifier = classifier

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        parts = [get_tags(part) for part in (*self._listed_reducers(), self.classifier)]
        tags.array_api_support = all(part.array_api_support for part in parts)
        tags.input_tags.sparse = all(part.input_tags.sparse for part in parts)
        tags.input_tags.allow_nan = all(part.input_tags.allow_nan for part in parts)
        return tags

    def _listed_reducers(self) -> list[Any]:
        return list(self.reducers) if isinstance(self.reducers, list | tuple) else [self.reducers]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give the parameters.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include those of the classifier and of each reducer.

        Returns
        -------
        params : dict
            The values, by name.
        """
        params = super().get_params(deep)
        if deep and isinstance(self.reducers, list | tuple):
            for at, reducer in enumerate(self.reducers):
                own = reducer.get_params() if hasattr(reducer, "get_params") else {}
                params[f"reducers__{at}"] = reducer
                params |= {f"reducers__{at}__{name}": value for name, value in own.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A reducer is replaced before its own are set.

        Parameters
        ----------
        **params : dict
            Any that `get_params` lists.

        Returns
        -------
        $self
        """
        self.reducers = params.pop("reducers", self.reducers)
        if isinstance(self.reducers, list | tuple):
            for name in sorted((name for name in params if name.startswith("reducers__")), key=len):
                at, _, own = name.removeprefix("reducers__").partition("__")
                if not (at.isdecimal() and int(at) < len(self.reducers)):
                    raise ValueError(
                        f"Invalid parameter {name!r}: reducers is a list of {len(self.reducers)}, "
                        "so name one by its position, as in 'reducers__0__metric'."
                    )
                if own:
                    self.reducers[int(at)].set_params(**{own: params.pop(name)})
                else:
                    self.reducers = list(self.reducers)  # The caller's list stays as it is.
                    self.reducers[int(at)] = params.pop(name)
        return super().set_params(**params)

    def fit(self, X: Any, y: Any) -> Self:
        """Fit copies of the reducers, and then a copy of the classifier.

        Parameters
        ----------
        $rows
        $labels

        Returns
        -------
        $self
        """
        for reducer in self._listed_reducers():
            if not hasattr(reducer, "fit_resample"):
                raise TypeError(
                    f"reducers must be estimators with fit_resample, such as TomekLinks(); got "
                    f"{reducer!r}."
                )
        reducers, classifier = clone(self._listed_reducers()), clone(self.classifier)
        for reducer in reducers:
            X, y = reducer.fit_resample(X, y)
        k = getattr(classifier, "n_neighbors", None)
        if reducers and isinstance(k, Integral):
            classifier.set_params(n_neighbors=min(int(k), _n_rows(y)))
        learned = {
            "classifier_": classifier.fit(X, y),
            "reducers_": reducers,
            "sample_indices_": _rows_left(reducers),
            "n_samples_fit_": _n_rows(y),
        }
        self._adopt(State(parameters=self._fixed_parameters(), learned=learned))
        return self

    def _fixed_parameters(self) -> dict[str, Any]:
        """All those of its parts, since `fit` works on copies of them."""
        parts = {f"reducers[{at}]": each for at, each in enumerate(self._listed_reducers())}
        fixed: dict[str, Any] = {"len(reducers)": len(parts)}
        for name, part in (parts | {"classifier": self.classifier}).items():
            fixed[name] = type(part)
            fixed |= {f"{name}.{key}": value for key, value in part.get_params().items()}
        return fixed

    def predict(self, X: Any) -> Array:
        """Predict the class of each query.

        Parameters
        ----------
        $new_queries

        Returns
        -------
        $predictions
        """
        return self._fitted().learned["classifier_"].predict(X)

    @available_if(_classifier_has("predict_proba"))
    @documented
    def predict_proba(self, X: Any) -> Array:
        """Give the classifier's probabilities, if it has them.

        Parameters
        ----------
        $new_queries

        Returns
        -------
        $probabilities
        """
        return self._fitted().learned["classifier_"].predict_proba(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy of `predict`.

        Parameters
        ----------
        $new_queries
        $truth
        $score_weights

        Returns
        -------
        score : float
            The share of queries predicted right.
        """
        return accuracy(self.predict(X), y, sample_weight)


def _n_rows(y: Any) -> int:
    return y.shape[0] if hasattr(y, "shape") else len(y)


def _rows_left(reducers: list[Any]) -> Array | None:
    if not reducers or not all(hasattr(reducer, "sample_indices_") for reducer in reducers):
        return None
    rows = reducers[0].sample_indices_
    for reducer in reducers[1:]:
        rows = take_rows(rows, reducer.sample_indices_)
    return rows
