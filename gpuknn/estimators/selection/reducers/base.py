"""What every reducer shares."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from ....backend import Array, ops, place_of, to_numpy
from ....reduction import Classes, kept_rows
from ....search import Index
from ...common.declaring import estimator
from ...common.features import Features
from ...common.state import FittedAttribute, State
from ..choosing import RowChooser, classes_of, take_rows
from .strategy import spared_classes, warn_of_rare_classes


@dataclass(frozen=True, eq=False, kw_only=True)
class ReducerState(State):
    features: Features


@estimator
class Reducer(RowChooser):
    """Reduces a training set. It holds on to the numbers of the rows kept, but to no row."""

    _: KW_ONLY
    sampling_strategy: Any = "all"

    n_samples_fit_ = FittedAttribute()
    device_ = FittedAttribute()
    engine_ = FittedAttribute()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _keep(self, index: Index, classes: Classes, is_spared: Array) -> Array:
        """The algorithm alone: a (rows,) mask, in `index.place`, of the rows to keep.

        Spared rows stay whatever it says, so only a method that works in steps needs to know them.
        """
        raise NotImplementedError

    def _keep_by_strategy(self, index: Index, classes: Classes, names: list[Any], y: Any) -> Array:
        spared = spared_classes(self.sampling_strategy, names, to_numpy(classes.sizes()))
        is_spared = ops.take(index.place.put(spared), classes.codes)
        return is_spared | self._keep(index, classes, is_spared) if index.n_rows > 1 else is_spared

    def fit(self, X: Any, y: Any) -> Self:
        """Choose the rows to keep, and set `sample_indices_` to their numbers.

        Parameters
        ----------
        $rows
        $labels

        Returns
        -------
        $self
        """
        self._check_parameters()
        index, labels = self._index_and_labels(X, y, copy=False)
        with index.place.active():
            classes, as_met = (
                classes_of(labels),
                ops.order_of_appearance(labels.codes, labels.n_classes),
            )
            names = to_numpy(labels.classes)[to_numpy(as_met)].tolist()
            kept = kept_rows(index, classes, self._keep_by_strategy(index, classes, names, y))
            if isinstance(self.sampling_strategy, str) and self.sampling_strategy == "all":
                warn_of_rare_classes(type(self).__name__, index, classes, names, kept)
        learned = {
            "sample_indices_": place_of(X).put(kept),
            "n_samples_fit_": index.n_rows,
            "device_": index.place.name,
            "engine_": index.engine_name,
        }
        index.place.wait()  # The caller may use them on another CUDA stream.
        features, fixed = Features.of(X, index.n_columns, self), self._fixed_parameters()
        self._adopt(ReducerState(parameters=fixed, features=features, learned=learned))
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Choose the rows to keep, and return them. Every class keeps at least one.

        Parameters
        ----------
        $rows
        $labels

        Returns
        -------
        X_kept : array, sparse matrix or data frame of shape (kept, columns)
            The rows kept, in their order, library and dtype. A pandas frame keeps its index.
        y_kept : array of shape (kept,)
            Their labels.
        """
        with self._write_lock():
            kept = self.fit(X, y).sample_indices_
        return take_rows(X, kept), take_rows(y, kept)
