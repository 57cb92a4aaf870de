"""What reducers share with the classifiers that reduce their own training rows."""

from typing import Any

import numpy as np

from ...backend import Array, is_foreign_array, ops, place_of, to_numpy
from ...inputs import is_sparse
from ...reduction import Classes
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
    """An estimator that keeps some of its training rows."""

    _takes_sparse = True

    sample_indices_ = FittedAttribute()

    def _check_parameters(self) -> None:
        """Refuse bad parameters, before any work."""


class ReducingClassifier(RowChooser, NeighborVoter):
    """Votes among some of the training rows, with k capped at their number.

    `kneighbors` and `X=None` speak of those rows, which `sample_indices_` finds in the user's X.
    """

    _caps_k = True

    def _check_parameters(self) -> None:
        check_count(self.n_neighbors, "n_neighbors")

    def _state_of_kept(
        self, X: Any, index: Index, labels: Labels, kept: Array, **learned: Any
    ) -> IndexedState:
        learned["sample_indices_"] = place_of(X).put(kept)
        with index.place.active():
            index, labels = index.subset(kept), labels.subset(kept)
        return self._new_state(X, index, outputs=(labels,), learned=learned)
