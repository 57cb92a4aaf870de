"""Distances that the user supplies: as a function, or as a finished table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..backend import Array
from .base import Metric


@dataclass(frozen=True, eq=False)
class Function(Metric):
    """`function(a, b, **keywords)` for two rows, or one of scikit-learn's `DistanceMetric`s."""

    has_means = False
    needs_host = takes_sparse = True
    is_thread_safe = False

    function: Any
    keywords: dict[str, Any]

    def rdist(self, a: Array, b: Array) -> Array:
        a, b = np.broadcast_arrays(a, b)
        pairs = np.ndindex(a.shape[:-1])
        rdist = [self.table(a[pair][None], b[pair][None]).item() for pair in pairs]
        return np.array(rdist, np.float64).reshape(a.shape[:-1])

    def table(self, a: Array, b: Array) -> Array:
        # These are copies, so a function that writes to its arguments cannot harm the model.
        a, b = a.astype(np.float64), b.astype(np.float64)
        if callable(self.function):
            lefts, rights = _each_row(a), _each_row(b)
            table: Any = [[self.function(x, y, **self.keywords) for y in rights] for x in lefts]
        else:
            table = self.function.pairwise(a, b)
        table = np.array(table, np.float64).reshape(a.shape[0], b.shape[0])
        if not np.isfinite(table).all():
            raise ValueError("The metric function returned NaN or infinity; it must be finite.")
        return table

    def pair_bytes(self, n_columns: int) -> float:
        return 64


def _each_row(rows: Array) -> list[Array]:
    """As in scikit-learn, dense rows are vectors and sparse rows are one-row matrices."""
    if isinstance(rows, np.ndarray):
        return list(rows)
    return [rows[row : row + 1] for row in range(rows.shape[0])]


@dataclass(frozen=True)
class Precomputed(Metric):
    """A query is its own table of distances to the training rows."""

    has_means = False
    needs_host = takes_sparse = is_precomputed = True

    def rdist(self, a: Array, b: Array) -> Array:
        raise ValueError("This needs the rows themselves; metric='precomputed' cannot serve it.")

    def check_rows(self, rows: Array, name: str, first_row: int) -> None:
        if rows.shape[0] and rows.min() < 0:
            row = first_row + int((rows < 0).nonzero()[0][0])
            raise ValueError(
                f"Negative values in data passed to precomputed distance matrix. See row {row} of "
                f"{name}; pass distances, not similarities."
            )
