"""Metrics that count agreements: Hamming's, and those for rows of true and false."""

from collections.abc import Callable
from dataclasses import dataclass

from ..backend import Array, namespace, ops
from .base import Metric, widened


def ratio(top: Array, bottom: Array, otherwise: float = 0.0) -> Array:
    """top / bottom, and `otherwise` where `bottom` is 0."""
    xp, is_defined = namespace(top), bottom > 0
    return xp.where(is_defined, top / xp.where(is_defined, bottom, 1.0), otherwise)


@dataclass(frozen=True)
class Hamming(Metric):
    """The share of columns in which two rows differ."""

    has_means = suits_scaled_columns = False
    takes_sparse = ties_often = True

    def rdist(self, a: Array, b: Array) -> Array:
        return ops.divide(widened(namespace(a).count_nonzero(a != b, axis=-1)), a.shape[-1])


#: Distances from the counts of columns true in both rows, in a only, in b only; and of all columns.
FORMULAS: dict[str, Callable[[Array, Array, Array, int], Array]] = {
    "jaccard": lambda both, a, b, _n: ratio(a + b, both + a + b),
    "dice": lambda both, a, b, _n: ratio(a + b, 2 * both + a + b),
    "rogerstanimoto": lambda _both, a, b, n: 2 * (a + b) / (n + a + b),
    "russellrao": lambda both, _a, _b, n: ops.divide(n - both, n),
    "sokalsneath": lambda both, a, b, _n: ratio(2 * (a + b), both + 2 * (a + b)),
    "yule": lambda both, a, b, n: ratio(2 * a * b, both * (n - both - a - b) + a * b),
}


@dataclass(frozen=True)
class Boolean(Metric):
    """One of `FORMULAS`. Every value but 0 counts as true."""

    has_means = suits_scaled_columns = False
    takes_sparse = ties_often = True

    name: str

    def _from_flags(self, a: Array, b: Array, both: Array) -> Array:
        xp = namespace(a)
        only_a, only_b = xp.sum(a, axis=-1) - both, xp.sum(b, axis=-1) - both
        return FORMULAS[self.name](both, only_a, only_b, a.shape[-1])

    def rdist(self, a: Array, b: Array) -> Array:
        a, b = widened(a != 0), widened(b != 0)
        return self._from_flags(a, b, namespace(a).sum(a * b, axis=-1))

    def table(self, a: Array, b: Array) -> Array:
        # Counts are exact in any order, so a matrix product may add them.
        a, b = (widened(ops.unflushed(rows) != 0) for rows in (a, b))
        return self._from_flags(a[:, None, :], b[None, :, :], a @ b.T)

    def pair_bytes(self, n_columns: int) -> float:
        return 64
