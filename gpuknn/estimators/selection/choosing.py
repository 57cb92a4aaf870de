"""What reducers share with the classifiers that reduce their own training rows."""

from typing import Any, Self

import numpy as np

from ...backend import Array, is_foreign_array, ops, place_of, to_numpy
from ...inputs import is_sparse
from ...reduction import Classes, kept_rows
from ...search import Index
from ..common.base import SearchingEstimator, check_count
from ..common.declaring import SearchParameters
from ..common.indexed import IndexedState
from ..common.labels import Labels
from ..common.state import FittedAttribute
from ..common.voter import NeighborVoter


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
        codes = ops.numbered_as_met(labels.codes, labels.n_classes)
    return Classes(codes, labels.n_classes, labels.codes)


class RowChooser(SearchParameters, SearchingEstimator):
    """An estimator that keeps some of its training rows. Subclasses write `_keep`."""

    _takes_sparse = True

    sample_indices_ = FittedAttribute()

    def _check_parameters(self) -> None:
        """Refuse bad parameters, before any work."""

    def _keep(self, index: Index, classes: Classes) -> Array:
        """The algorithm alone: a (rows,) mask, in `index.place`, of the rows to keep."""
        raise NotImplementedError

    def _choose_rows(self, X: Any, y: Any) -> tuple[Index, Labels, Array]:
        """All the rows (not copied), their labels, and the ascending rows to keep."""
        self._check_parameters()
        index, labels = self._index_and_labels(X, y, copy=False)
        classes = classes_of(labels)
        with index.place.active():
            return index, labels, kept_rows(index, classes, self._keep(index, classes))


class ReducingClassifier(RowChooser, NeighborVoter):
    """Votes among the rows that `_keep` chooses, with k capped at their number.

    `kneighbors` and `X=None` speak of those rows, which `sample_indices_` finds in the user's X.
    """

    _caps_k = True

    def _check_parameters(self) -> None:
        check_count(self.n_neighbors, "n_neighbors")

    def fit(self, X: Any, y: Any) -> Self:
        """Keep a copy of the chosen rows of `X`, and their labels."""
        self._adopt(self._state_of_kept(X, *self._choose_rows(X, y)))
        return self

    def _state_of_kept(
        self, X: Any, index: Index, labels: Labels, kept: Array, **learned: Any
    ) -> IndexedState:
        learned["sample_indices_"] = place_of(X).put(kept)
        with index.place.active():
            index, labels = index.subset(kept), labels.subset(kept)
        return self._new_state(X, index, outputs=(labels,), learned=learned)
