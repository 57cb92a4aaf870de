"""SciPy sparse input: checked, put in one form, and never made dense whole."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..backend import Array


def is_sparse(data: object) -> bool:
    sparse = None if isinstance(data, np.ndarray) else sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(data)


def as_csr(data: Any, *, copy: bool = False) -> Any:
    """A float64 `csr_array` whose columns ascend, without repeats, within each row."""
    from scipy.sparse import csr_array

    # Converting first keeps repeated entries of a narrow dtype from overflowing as they add up.
    matrix = csr_array(data.astype(np.float64, copy=False), copy=copy)
    if not matrix.has_canonical_format:
        matrix = matrix if copy else matrix.copy()
        matrix.sum_duplicates()
    return matrix


@dataclass(frozen=True)
class DenseOnDemand:
    """Sparse queries for dense training rows. Each block turns dense as it is loaded."""

    matrix: Any

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @property
    def ndim(self) -> int:
        return 2

    def __getitem__(self, key: Any) -> "DenseOnDemand":
        return DenseOnDemand(self.matrix[key])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.matrix.toarray(), dtype)
