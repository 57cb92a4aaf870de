"""The columns that a model was fitted on, which its queries must have too."""

from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from ...inputs import check_column_names, column_names, is_frame


@dataclass(frozen=True, eq=False)
class Features:
    count: int
    names: np.ndarray | None = None  # if they are all text, as scikit-learn wants them
    other_names: list[Any] | None = None  # those of any other frame

    @classmethod
    def of(cls, X: Any, count: int, model: Any) -> "Features":
        """Those of the user's `X`, which has `count` columns."""
        if not hasattr(X, "columns"):
            return cls(count)
        validate_data(blank := _stand_in(model), _for_names(X), skip_check_array=True)
        names = vars(blank).get("feature_names_in_")
        return cls(count, names, column_names(X) if names is None else None)

    @property
    def names_in(self) -> np.ndarray:
        if self.names is None:
            raise AttributeError("The training rows had no column names that are all text.")
        return self.names

    def check(self, X: Any, model: Any) -> None:
        if self.names is not None or hasattr(X, "columns"):
            fitted = _stand_in(model)
            if self.names is not None:
                fitted.feature_names_in_ = self.names
            validate_data(
                fitted, _for_names(X), reset=False, skip_check_array=True, ensure_2d=False
            )
            check_column_names(X, self.other_names, "X")
        shape: Any = getattr(X, "shape", ())
        if len(shape) == 2 and shape[1] != self.count:
            raise ValueError(
                f"X has {shape[1]} features, but {type(model).__name__} is expecting "
                f"{self.count} features as input. Pass the columns given to 'fit'."
            )


def _stand_in(model: Any) -> Any:
    """An unfitted twin: scikit-learn's checks read and write an estimator's attributes."""
    twin = copy(model)
    vars(twin).pop("_state", None)
    return twin


def _for_names(X: Any) -> Any:
    """Earlier releases of scikit-learn find no column names in a frame of polars 2."""
    if not is_frame(X) or hasattr(X, "iloc"):
        return X
    import pandas as pd

    return pd.DataFrame(np.empty((0, len(X.columns))), columns=list(X.columns))
