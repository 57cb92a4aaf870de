"""`TableClassifier`: the model that the command line fits and saves."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ..backend import HOST, Array, ops, to_numpy
from ..estimators import ClassifierAttribute, accuracy, check_labels, check_unchanged, encode_labels
from ..inputs import SCALINGS, as_matrix, check_width, is_frame
from .arrays import refuse_infinity
from .dataset import Choices, Dataset, codes_among
from .encoder import Encoder
from .fitting import fit_methods
from .schema import Rows, Schema
from .source import Dialect, FrameSource
from .training import read_features
from .tuning import Wishes


class TableClassifier(ClassifierMixin, BaseEstimator):
    """Classify the rows of a data frame, as `gpuknn fit` does those of a file.

    It tells numbers, dates, categories and vectors apart, sets identifiers aside, and chooses the
    distance and the vote. Queries are matched by column name, in any letter case, and extra columns
    are ignored. Answers are NumPy arrays. The command line opens its saved models, and
    `gpuknn.load` those of the command line.

    Parameters
    ----------
    method : str, default="auto"
        "auto" takes the learned distance where that wins on held-out rows. The others are those of
        `gpuknn fit --method`, such as "knn".
    n_neighbors : int, default=None
        The rows that vote. None chooses it by leave-one-out. Giving it makes "auto" mean "knn".
    metric : {"euclidean", "manhattan", "chebyshev", "cosine"}, default="euclidean"
        The distance between encoded rows. Any but the default makes "auto" mean "knn".
    scale : {"standard", "range", "none"}, default=None
        Scale numbers to a standard deviation of 1, to a range of 1, or not at all. None chooses
        by leave-one-out. Giving it makes "auto" mean "knn".
    class_weight : "balanced", default=None
        "balanced" makes each class count alike, however rare. Only "auto" and "knn" take it.
    ignore : sequence of str, default=()
        Columns to leave out.
    categorical : sequence of str, default=()
        Columns to use as categories, even if they hold numbers or look like identifiers.
    numeric : sequence of str, default=()
        Columns to use as numbers, even if they look like identifiers.
    match_case : bool, default=False
        Whether "Good" and "good" are different categories.

    Attributes
    ----------
    classes_ : array of shape (classes,)
        The labels, in their own type.
    classifier_ : fitted classifier
        It takes encoded rows, and answers with positions in `classes_`.
    schema_ : Schema or None
        Its `numbers`, `dates` and `categories` name the columns in use. None for a matrix.
    encoder_ : Encoder
        What turns those columns into the rows that `classifier_` takes.
    labels_ : array of shape (classes,)
        `classes_` as the training file spelled them.
    ids_ : array of shape (rows that vote,) or None
        Their ids, if the command line was given a column of them.
    lines_ : array of shape (rows that vote,) or None
        Where each was in the training file or frame. None if they are computed prototypes.
    unit_ : {"line", "row"}
        What `lines_` counts.
    notes_ : list of str
        What `fit` did with the columns. It is not saved.
    n_samples_fit_ : int
        The rows that vote, after any reduction.
    device_ : str
        Where `classifier_` computes.
    engine_ : str
        The engine of its latest search.

    See Also
    --------
    LearnedKNNClassifier : What "auto" fits, on every column that it is given.
    KNeighborsClassifier : What "knn" fits, on the encoded rows.

    Examples
    --------
    >>> import pandas as pd
    >>> from gpuknn import TableClassifier
    >>> X = pd.DataFrame({"id": range(40), "town": ["Oslo", "Rome"] * 20})
    >>> model = TableClassifier().fit(X, ["cold", "warm"] * 20)
    >>> model.schema_.names
    ['town']
    >>> model.predict(pd.DataFrame({"Town": ["rome"]})).tolist()
    ['warm']
    """

    classifier_: Any
    classes_: Array
    schema_: Schema | None
    encoder_: Encoder
    labels_: Array
    lines_: Array | None
    unit_: str
    ids_: Array | None
    n_samples_fit_ = ClassifierAttribute()
    device_ = ClassifierAttribute()
    engine_ = ClassifierAttribute()

    def __init__(
        self,
        method: str = "auto",
        *,
        n_neighbors: int | None = None,
        metric: str = "euclidean",
        scale: str | None = None,
        class_weight: str | None = None,
        ignore: Sequence[str] = (),
        categorical: Sequence[str] = (),
        numeric: Sequence[str] = (),
        match_case: bool = False,
    ) -> None:
        self.method = method
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.scale = scale
        self.class_weight = class_weight
        self.ignore = ignore
        self.categorical = categorical
        self.numeric = numeric
        self.match_case = match_case

    @classmethod
    def asked_for(cls, method: str, wishes: Wishes, choices: Choices) -> Self:
        """The unfitted model that a command's options describe.

        :meta private:
        """
        return cls(
            method, n_neighbors=wishes.k, metric=wishes.metric, scale=wishes.scaling,
            class_weight="balanced" if wishes.balanced else None, ignore=choices.ignore,
            categorical=choices.categorical, numeric=choices.numeric, match_case=choices.match_case,
        )  # fmt: skip

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Decide what each column is, and fit the classifier.

        Parameters
        ----------
        X : data frame or array of shape (rows, columns)
            A pandas or polars frame, or a matrix of numbers. Values may be missing.
        y : array of shape (rows,)
            The label of each row.
        groups : array of shape (rows,), default=None
            A name or number for each row's source. Choices are then judged without the whole
            group. None takes a column such as "patient_id", if there is one.

        Returns
        -------
        self : TableClassifier
            The fitted model.
        """
        if self.class_weight not in (None, "balanced"):
            raise ValueError(f"class_weight must be None or 'balanced'; got {self.class_weight!r}.")
        if self.scale not in (None, *SCALINGS):
            raise ValueError(f"scale must be None or one of {SCALINGS}; got {self.scale!r}.")
        data = self._read(X, y)
        if groups is not None:
            codes = encode_labels(to_numpy(check_labels(groups, len(data), "groups")), HOST).codes
            data = replace(data, groups=ops.numbered_as_met(codes))
        wishes = Wishes(self.metric, self.scale, self.n_neighbors, self.class_weight is not None)
        (fitted,) = fit_methods(data, [self.method], wishes)
        return self.around(fitted.classifier, fitted.choice.encoder, data)

    def _read(self, X: Any, y: Any) -> Dataset:
        ignore, categorical, numeric = (
            (names,) if isinstance(names, str) else tuple(map(str, names))
            for names in (self.ignore, self.categorical, self.numeric)
        )
        table = X if is_frame(X) else to_numpy(as_matrix(X, "X"))
        if 0 in table.shape:
            raise ValueError(f"X needs rows and columns, but has the shape {table.shape}.")
        labels = encode_labels(to_numpy(check_labels(y, len(table))), HOST)
        if is_frame(X):
            choices = Choices(None, ignore, categorical, numeric, self.match_case)
            return read_features(FrameSource(X, Dialect()), choices, labels.codes, labels.classes)
        if ignore or categorical or numeric:
            raise ValueError("X has no column names to pick columns by. Pass a data frame.")
        refuse_infinity(table, "X")
        return Dataset(Rows(table), labels.classes, labels.codes)

    def around(self, classifier: Any, encoder: Encoder, data: Dataset) -> Self:
        """Take on a `classifier` that was fitted on the encoded rows of `data`.

        :meta private:
        """
        kept = origins(classifier)
        self.classifier_, self.encoder_, self.schema_ = classifier, encoder, data.schema
        self.labels_, self.unit_, self.notes_ = data.classes, data.unit, data.notes
        self.classes_ = data.classes if data.values is None else data.values
        self.lines_ = None if kept is None else data.lines_of(kept)
        self.ids_ = None if kept is None or data.ids is None else data.ids[kept]
        self._parameters_at_fit = self.get_params()
        return self

    def _check_fitted(self) -> None:
        """Every parameter goes into the fit, so none can act if it is set later."""
        check_is_fitted(self)
        check_unchanged(self, self.get_params(), self._parameters_at_fit)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _encode(self, X: Any) -> Array:
        self._check_fitted()
        if (schema := self.schema_) is None:
            matrix = to_numpy(as_matrix(X, "X"))
            check_width(matrix.shape[1], len(self.encoder_.means), "X")
            return self.encoder_.encode(Rows(matrix))
        if not is_frame(X):
            raise TypeError(f"X must be a data frame with the columns {schema.names}.")
        if not len(X):
            words = [pd.Categorical([])] * len(schema.categories)
            return self.encoder_.encode(Rows(np.empty((0, len(self.encoder_.means))), words))
        source = FrameSource(X, schema.completing(Dialect()))
        if schema.positions and source.names == [*map(str, range(len(source.names)))]:
            # pandas counts from 0 where a file has no header.
            source.rename([str(int(name) + 1) for name in source.names])
            source.has_header = False
            schema.align(source)
        ((rows, _),) = schema.read(source)
        return self.encoder_.encode(rows)

    def predict(self, X: Any) -> Array:
        """Predict the label of each row.

        Parameters
        ----------
        X : data frame or array of shape (rows, columns)
            A frame with the columns of `schema_`, or a matrix if the model was fitted on one.

        Returns
        -------
        labels : array of shape (rows,)
            Values of `classes_`.
        """
        queries = self._encode(X)
        return self.classes_[self.classifier_.predict(queries)]

    def predict_proba(self, X: Any) -> Array:
        """Give the probability of each of `classes_`.

        Parameters
        ----------
        X : data frame or array of shape (rows, columns)
            A frame with the columns of `schema_`, or a matrix if the model was fitted on one.

        Returns
        -------
        probabilities : array of shape (rows, classes)
            Calibrated under the method "auto", and otherwise shares of the vote.
        """
        queries = self._encode(X)
        return self.classifier_.predict_proba(queries)

    def predict_set(self, X: Any, confidence: float = 0.9) -> Array:
        """Mark the classes that cannot be ruled out. It needs a model of the method "auto".

        Parameters
        ----------
        X : data frame or array of shape (rows, columns)
            A frame with the columns of `schema_`, or a matrix if the model was fitted on one.
        confidence : float, default=0.9
            How often the true class is marked, over rows like the training rows.

        Returns
        -------
        is_possible : bool array of shape (rows, classes)
            In the order of `classes_`. A row may have any number of marks, or none.

        Raises
        ------
        ValueError
            If the model was fitted by another method.

        Examples
        --------
        >>> import pandas as pd
        >>> from gpuknn import TableClassifier
        >>> X = pd.DataFrame({"town": ["Oslo", "Rome"] * 20})
        >>> TableClassifier().fit(X, ["cold", "warm"] * 20).predict_set(X[:1])
        array([[ True, False]])
        """
        queries = self._encode(X)
        check_calibrated(self.classifier_)
        return self.classifier_.predict_set(queries, confidence)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the share of rows that are predicted right.

        Parameters
        ----------
        X : data frame or array of shape (rows, columns)
            A frame with the columns of `schema_`, or a matrix if the model was fitted on one.
        y : array of shape (rows,)
            The true labels. They may be numbers where the training file had numerals.
        sample_weight : array of shape (rows,), default=None
            How much each row counts. None counts them alike.

        Returns
        -------
        accuracy : float
            From 0 to 1.
        """
        queries, y = self._encode(X), to_numpy(y)
        if {y.dtype.kind, self.classes_.dtype.kind} <= set("biuf"):  # True is 1, however spelled.
            return accuracy(self.classes_[self.classifier_.predict(queries)], y, sample_weight)
        labels, codes = np.unique(y.astype(str), return_inverse=True)
        spelled, typed = (codes_among(each, labels) for each in (self.labels_, self.classes_))
        truth = np.where(spelled < 0, typed, spelled)[codes]
        return accuracy(self.classifier_.predict(queries), truth, sample_weight)


def check_calibrated(classifier: Any) -> None:
    if not hasattr(classifier, "predict_set"):
        raise ValueError(
            f"A {type(classifier).__name__} cannot say how confident it is. Fit with the method "
            "auto, on a table or a .npz file, and leave k, the metric and the scale to it."
        )


def searcher_of(model: Any) -> Any:
    """The estimator inside `model` that holds the rows."""
    inner = getattr(model, "classifier_", None)
    return model if inner is None else searcher_of(inner)


def origins(classifier: Any) -> Array | None:
    """The number that each row of `classifier` had in `fit`; None for computed prototypes."""
    rows = np.arange(classifier.n_samples_fit_)
    if hasattr(classifier, "classifier_"):
        inner, kept = origins(classifier.classifier_), classifier.sample_indices_
        return inner if inner is None or kept is None else to_numpy(kept)[inner]
    if (numbers := classifier._state.given.numbers) is not None:
        return numbers
    kept = getattr(classifier, "sample_indices_", rows)
    return None if kept is None else to_numpy(kept)
