"""What every reducer shares."""

from dataclasses import dataclass
from typing import Any, Self

from ....backend import place_of
from ...common.features import Features
from ...common.state import FittedAttribute, State
from ..choosing import RowChooser, take_rows


@dataclass(frozen=True, eq=False, kw_only=True)
class ReducerState(State):
    features: Features


class Reducer(RowChooser):
    """Reduces a training set. It holds on to the numbers of the rows kept, but to no row."""

    n_samples_fit_ = FittedAttribute()
    device_ = FittedAttribute()
    engine_ = FittedAttribute()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Choose the rows to keep, as `sample_indices_`."""
        index, _, kept = self._choose_rows(X, y)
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
        """The rows kept and their labels, in their order, library and dtype.

        A data frame keeps its index, columns and dtypes. No class is ever lost.
        """
        with self._write_lock():
            kept = self.fit(X, y).sample_indices_
        return take_rows(X, kept), take_rows(y, kept)
