"""Classifiers whose y may have several columns, and may grow."""

from collections.abc import Iterator
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from ...backend import HOST, Place, to_numpy
from ...inputs import is_sparse
from ...search import Index
from .base import IndexedClassifier, is_correct, weighted_share
from .indexed import IndexedState
from .labels import Labels, SparseCodes, as_array, check_labels, encode_labels, joined_labels


def _has_sparse_columns(y: Any) -> bool:
    return is_sparse(y) and y.ndim == 2 and y.shape[1] > 1


def _columns(y: Any) -> tuple[int, Iterator[Any]]:
    """How many columns a user's `y` has, and each in turn. A lone one is `y` itself."""
    if _has_sparse_columns(y):
        by_column = y.tocsc()
        return y.shape[1], (by_column[:, [at]].toarray()[:, 0] for at in range(y.shape[1]))
    if getattr(y, "ndim", None) != 1 and y is not None:
        y = as_array(y)
        if y.ndim == 2 and y.shape[1] > 1:
            return y.shape[1], (y[:, at] for at in range(y.shape[1]))
    return 1, iter([y])


def _sparse_outputs(y: Any, n_rows: int, place: Place) -> Iterator[Labels]:
    """The encoded columns of a sparse `y`, in time and memory that follow its entries."""
    y = y.tocsc(copy=True)
    y.sum_duplicates()
    is_label = np.isfinite(y.data) & (y.data == np.floor(np.real(y.data)))
    # The first faulty column, or else the first of all, gets the usual checks and their messages.
    suspect = 0 if is_label.all() else y.indptr.searchsorted(is_label.argmin(), "right") - 1
    check_labels(y[:, [suspect]].toarray()[:, 0], n_rows)
    zero = np.zeros(1, y.dtype)
    for start, stop in pairwise(y.indptr):
        rows, values = y.indices[start:stop].astype(np.int64), y.data[start:stop]
        if not len(rows):
            rows, values = HOST.arange(1), zero
        labels = encode_labels(values if len(rows) == n_rows else np.concat([values, zero]), HOST)
        listed = place.put(rows), place.put(labels.codes[: len(rows)])
        yield Labels(labels.classes, SparseCodes(n_rows, *listed, int(labels.codes[-1])))


def check_output_count(n_given: int, n_fitted: int) -> None:
    if n_given != n_fitted:
        raise ValueError(f"y has {n_given} column(s), but the model was fitted on {n_fitted}.")


def read_outputs(y: Any, n_rows: int, place: Place, classes: Any) -> tuple[Labels, ...]:
    """The encoded columns of `y`, with room for any `classes` that they lack."""
    if _has_sparse_columns(y):
        outputs = list(_sparse_outputs(y, n_rows, place))
    else:
        outputs = [encode_labels(check_labels(each, n_rows), place) for each in _columns(y)[1]]
    if classes is not None:
        declared = [classes] if len(outputs) == 1 else list(classes)
        check_output_count(len(outputs), len(declared))
        for number, names in enumerate(map(as_array, declared)):
            known = encode_labels(check_labels(names, names.shape[0], "classes"), place).classes
            outputs[number] = joined_labels(outputs[number], Labels(known, place.arange(0)), place)
    return tuple(outputs)


class MultiOutputClassifier(IndexedClassifier):
    """Keeps one `Labels` for each column of y."""

    _takes_sparse = _takes_precomputed = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = True
        return tags

    @property
    def outputs_2d_(self) -> bool:
        """Whether y had several columns."""
        return len(self._latest_state().outputs) > 1

    def _with_more_rows(
        self, state: IndexedState, X: Any, y: Any, classes: Any
    ) -> tuple[Index, tuple[Labels, ...]]:
        """The rows and labels of `state`, and then those of `X` and `y`."""
        index = self._extended_index(state, X)
        later = read_outputs(y, index.n_rows - state.index.n_rows, index.place, classes)
        check_output_count(len(later), len(state.outputs))
        pairs = zip(state.outputs, later, strict=True)
        return index, tuple(joined_labels(*pair, index.place) for pair in pairs)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy of `predict`.

        Parameters
        ----------
        $queries
        y : array of shape (queries,) or (queries, outputs)
            The true class of each query. With several outputs, all must be right.
        $score_weights

        Returns
        -------
        $accuracy
        """
        (n_predicted, predicted), (n_given, truth) = (
            _columns(to_numpy(self.predict(X))),
            _columns(y),
        )
        check_output_count(n_given, n_predicted)
        right = reduce(np.logical_and, map(is_correct, predicted, truth))
        return weighted_share(right, sample_weight)
