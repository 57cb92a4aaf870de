"""Classifiers whose y may have several columns, and may grow."""

from typing import Any

import numpy as np

from ..backend.place import Array, Place, namespace, place_of, to_numpy
from .base import IndexedClassifier, is_correct, weighted_share
from .labels import Labels, as_array, check_labels, encode_labels, joined_labels


def label_columns(y: Any) -> list[Any]:
    """The columns of a user's `y` if it has several, and else `y` alone."""
    if getattr(y, "ndim", None) == 1 or y is None:
        return [y]
    y = as_array(y)
    has_several = y.ndim == 2 and y.shape[1] > 1
    return [y[:, column] for column in range(y.shape[1])] if has_several else [y]


def check_output_count(n_given: int, n_fitted: int) -> None:
    if n_given != n_fitted:
        raise ValueError(f"y has {n_given} column(s), but the model was fitted on {n_fitted}.")


class MultiOutputClassifier(IndexedClassifier):
    """Keeps one `Labels` for each column of y. The first is `_labels`."""

    _takes_sparse = _takes_precomputed = True
    _more_labels: tuple[Labels, ...] = ()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = True
        return tags

    @property
    def outputs_2d_(self) -> bool:
        """Whether y had several columns."""
        self._fitted_index()
        return bool(self._more_labels)

    @property
    def _outputs(self) -> list[Labels]:
        return [self._labels, *self._more_labels]

    def _read_outputs(self, y: Any, n_rows: int, place: Place, classes: Any) -> list[Labels]:
        """The encoded columns of `y`, with room for any `classes` that they lack."""
        outputs = [encode_labels(check_labels(each, n_rows), place) for each in label_columns(y)]
        if classes is None:
            return outputs
        declared = [classes] if len(outputs) == 1 else list(classes)
        check_output_count(len(outputs), len(declared))
        for number, names in enumerate(map(as_array, declared)):
            known = encode_labels(check_labels(names, names.shape[0], "classes"), place).classes
            outputs[number] = joined_labels(outputs[number], Labels(known, place.arange(0)))
        return outputs

    def _joined_outputs(self, y: Any, n_rows: int, classes: Any) -> list[Labels]:
        """The fitted labels and then those of `y`."""
        later = self._read_outputs(y, n_rows, self._index.place, classes)
        check_output_count(len(later), len(self._outputs))
        return [joined_labels(*pair) for pair in zip(self._outputs, later, strict=True)]

    def _adopt_outputs(self, outputs: list[Labels]) -> None:
        self._adopt_labels(outputs[0])
        self._more_labels = tuple(outputs[1:])
        if self._more_labels:
            self.classes_ = [labels.classes for labels in outputs]

    @staticmethod
    def _joined_predictions(columns: list[Array]) -> Array:
        with place_of(columns[0]).active():
            return columns[0] if len(columns) == 1 else namespace(columns[0]).stack(columns, axis=1)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows with every output right; with `X=None`, by leave-one-out."""
        predicted, truth = label_columns(to_numpy(self.predict(X))), label_columns(y)
        check_output_count(len(truth), len(predicted))
        right = [is_correct(*pair) for pair in zip(predicted, truth, strict=True)]
        return weighted_share(np.all(right, axis=0), sample_weight)
