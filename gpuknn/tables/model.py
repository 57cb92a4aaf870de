"""The model that the command line fits and saves."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..backend import Array, to_numpy
from ..estimators import accuracy
from ..inputs import as_matrix, check_width, is_frame
from .dataset import Dataset, codes_among
from .encoder import Encoder
from .schema import Rows, Schema
from .source import Dialect, FrameSource


@dataclass(eq=False)
class TableClassifier:
    """A classifier with all that was learned about its training file. It answers in NumPy.

    Attributes
    ----------
    classifier : fitted classifier
        It takes encoded rows, and answers with positions in `classes_`.
    classes_ : array of shape (classes,)
        The labels as the file had them.
    schema : Schema or None
        The columns that it reads, if they have names.
    encoder : Encoder
    lines : array of shape (n_samples_fit_,) or None
        Where each row that votes lies in the training file; None for computed prototypes.
    unit : "line" or "row"
        What `lines` counts.
    """

    classifier: Any
    classes_: Array
    schema: Schema | None
    encoder: Encoder
    lines: Array | None
    unit: str

    @classmethod
    def around(cls, classifier: Any, encoder: Encoder, data: Dataset) -> Self:
        """For a `classifier` that was fitted on the encoded rows of `data`."""
        kept = origins(classifier)
        lines = None if kept is None else data.lines_of(kept)
        return cls(classifier, data.classes, data.schema, encoder, lines, data.unit)

    @property
    def n_samples_fit_(self) -> int:
        return self.classifier.n_samples_fit_

    @property
    def device_(self) -> str:
        return self.classifier.device_

    @property
    def engine_(self) -> str:
        return self.classifier.engine_

    def _encode(self, X: Any) -> Array:
        if self.schema is None:
            matrix = to_numpy(as_matrix(X, "X"))
            check_width(matrix.shape[1], len(self.encoder.means), "X")
            return self.encoder.encode(Rows(matrix))
        if not is_frame(X):
            raise TypeError(f"X must be a data frame with the columns {self.schema.names}.")
        source = FrameSource(X, Dialect(gaps=self.schema.gaps))
        parts = [self.encoder.encode(rows) for rows, _ in self.schema.read(source)]
        return parts[0] if parts else np.empty((0, self.encoder.width))

    def predict(self, X: Any) -> Array:
        """The label of each row of a data frame; of a matrix, if that is what it was fitted on."""
        return self.classes_[self.classifier.predict(self._encode(X))]

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`: (rows, classes)."""
        return self.classifier.predict_proba(self._encode(X))

    def score(self, X: Any, y: Any) -> float:
        """The share of rows predicted right. `y` may hold numbers where the file had numerals."""
        labels, codes = np.unique(np.asarray(y).astype(str), return_inverse=True)
        truth = codes_among(self.classes_, labels)[codes]
        return accuracy(self.classifier.predict(self._encode(X)), truth)


def searcher_of(model: Any) -> Any:
    """The estimator inside `model` that holds the rows."""
    inner = (
        model.classifier
        if isinstance(model, TableClassifier)
        else getattr(model, "classifier_", None)
    )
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
