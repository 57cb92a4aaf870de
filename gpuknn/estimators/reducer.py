"""What reducers share, and the classifiers that reduce their own training rows."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..backend import ops
from ..backend.place import Array, is_foreign_array, place_of, to_numpy
from ..reduction.classes import Classes, kept_rows
from ..search.index import Index
from ..search.sparse import is_sparse
from .base import IndexedEstimator, check_count
from .labels import Labels, check_labels, encode_labels
from .voter import NeighborVoter


def take_rows(data: Any, rows: Array) -> Any:
    """The given rows of a user's array, frame, series or list, as the same kind of object."""
    if is_foreign_array(data):
        home = place_of(data)
        with home.active():
            return ops.take(data, home.put(rows))
    rows = to_numpy(rows)
    if isinstance(data, list | tuple):
        return [data[row] for row in rows.tolist()]
    if is_sparse(data):
        return data.tocsr()[rows].asformat(data.format)
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    if hasattr(data, "take") and not isinstance(data, np.ndarray):
        return data.take(rows)
    return (data if hasattr(data, "__getitem__") else np.asarray(data))[rows]


def classes_of(labels: Labels) -> Classes:
    with place_of(labels.codes).active():
        return Classes(labels.codes_by_appearance(), labels.n_classes)


class RowChooser(IndexedEstimator):
    """An estimator that keeps some of its training rows. Subclasses write `_keep`."""

    sample_indices_: Array

    def _check_parameters(self) -> None:
        """Refuse bad parameters, before any work."""

    def _keep(self, index: Index, classes: Classes) -> Array:
        """The algorithm alone: a (rows,) mask, in `index.place`, of the rows to keep."""
        raise NotImplementedError

    def _choose_rows(self, X: Any, y: Any) -> tuple[Index, Labels, Array]:
        """All the rows (not copied), their labels, and the ascending rows to keep."""
        self._check_parameters()
        index = self._build_index(X, y=y, copy=False)
        labels = encode_labels(check_labels(y, index.n_rows), index.place)
        classes = classes_of(labels)
        with index.place.active():
            return index, labels, kept_rows(index, classes, self._keep(index, classes))


class Reducer(RowChooser):
    """Reduces a training set. It holds on to the numbers of the rows kept, but to no row."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "sample_indices_")

    @property
    def device_(self) -> str:
        """The device that computed, such as "cpu" or "cuda:0"."""
        check_is_fitted(self)
        return self._device_name

    @property
    def engine_(self) -> str:
        """ "portable" or "tuned"."""
        check_is_fitted(self)
        return self._engine_name

    def fit(self, X: Any, y: Any) -> Self:
        """Choose the rows to keep, as `sample_indices_`."""
        index, _, kept = self._choose_rows(X, y)
        self._adopt(X, index)
        del self._index
        self._device_name, self._engine_name = index.place.name, index.engine_name
        self.sample_indices_ = self._home.put(kept)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """The rows kept and their labels, in their order, library and dtype.

        A data frame keeps its index, columns and dtypes. No class is ever lost.
        """
        kept = self.fit(X, y).sample_indices_
        return take_rows(X, kept), take_rows(y, kept)


class ReducingClassifier(RowChooser, NeighborVoter):
    """Votes among the rows that `_keep` chooses, with k capped at their number.

    `kneighbors` and `X=None` speak of those rows, which `sample_indices_` finds in the user's X.
    """

    _caps_k = True

    def _check_parameters(self) -> None:
        check_count(self.n_neighbors, "n_neighbors")

    def fit(self, X: Any, y: Any) -> Self:
        """Keep a copy of the chosen rows of `X`, and their labels."""
        index, labels, kept = self._choose_rows(X, y)
        with index.place.active():
            self._adopt(X, index.subset(kept))
            self._adopt_labels(replace(labels, codes=ops.take(labels.codes, kept)))
        self.sample_indices_ = self._home.put(kept)
        return self
