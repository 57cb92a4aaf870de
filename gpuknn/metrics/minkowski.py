"""The Minkowski family."""

import math
from dataclasses import dataclass

from ..backend import Array, namespace, ops
from .base import LARGEST_RDIST, SMALLEST_RDIST, Distortion, Metric, ordered_sum


@dataclass(frozen=True)
class Minkowski(Metric):
    """The sum of |a - b| ** p: Manhattan at p = 1, Euclidean at 2, Chebyshev at infinity."""

    takes_sparse = True

    p: float = 2.0
    take_root: bool = True

    @property
    def screen_norm(self) -> float:  # type: ignore[override]
        return 1 if self.p < 1.5 else 2 if self.p <= 4 else math.inf

    @property
    def product_form(self) -> str | None:
        return "squares" if self.p == 2 else None

    @property
    def power(self) -> float:
        return 1.0 if self.p == math.inf else self.p

    def rdist(self, a: Array, b: Array) -> Array:
        return self.total(self.terms(a - b))

    def terms(self, diffs: Array) -> Array:
        """What each column adds. It may overwrite `diffs`."""
        if self.p == 2:
            diffs *= diffs
            return diffs
        diffs = namespace(diffs).abs(diffs)
        return diffs if self.power == 1 else diffs**self.p

    def total(self, terms: Array) -> Array:
        return namespace(terms).max(terms, axis=-1) if self.p == math.inf else ordered_sum(terms)

    def to_distances(self, rdist: Array) -> Array:
        if self.power == 1 or not self.take_root:
            return rdist
        return ops.sqrt(rdist) if self.p == 2 else rdist ** (1 / self.p)

    def to_rdist(self, distances: Array) -> Array:
        return distances**self.power if self.take_root else distances

    def largest_value(self, n_columns: int) -> float:
        largest_term = LARGEST_RDIST / n_columns ** (1 / min(self.power, 1))
        return largest_term ** (1 / max(self.power, 1)) / 2

    def _rounding(self, n_columns: int) -> float:
        return (1 + (n_columns + 1024) * 2.0**-52) ** max(1.0, 1 / self.power)

    def max_distortion(self, n_columns: int) -> Distortion:
        # Hoelder's inequality relates the two norms.
        between_norms = n_columns ** max(0.0, 1 / self.screen_norm - 1 / self.p)
        return Distortion(between_norms * self._rounding(n_columns), SMALLEST_RDIST, 1 / self.power)

    def min_distortion(self, n_columns: int) -> Distortion:
        between_norms = n_columns ** min(0.0, 1 / self.screen_norm - 1 / self.p)
        return Distortion(between_norms / self._rounding(n_columns), SMALLEST_RDIST, 1 / self.power)
