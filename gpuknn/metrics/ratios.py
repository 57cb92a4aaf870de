"""Metrics that divide differences by sizes or by counts."""

from dataclasses import dataclass

from ..backend import Array, namespace
from .base import LARGEST_RDIST, Metric, ordered_sum, widened
from .counting import ratio
from .minkowski import Minkowski


@dataclass(frozen=True)
class Canberra(Metric):
    """The sum of |a - b| / (|a| + |b|), over the columns that are not 0 in both rows."""

    def rdist(self, a: Array, b: Array) -> Array:
        xp = namespace(a)
        return ordered_sum(ratio(xp.abs(a - b), xp.abs(a) + xp.abs(b)))

    def pair_bytes(self, n_columns: int) -> float:
        return 48 * n_columns


@dataclass(frozen=True)
class BrayCurtis(Metric):
    """The sum of |a - b| over the sum of |a| + |b|, and 0 if both rows are all zeros."""

    def rdist(self, a: Array, b: Array) -> Array:
        xp = namespace(a)
        return ratio(ordered_sum(xp.abs(a - b)), ordered_sum(xp.abs(a)) + ordered_sum(xp.abs(b)))


@dataclass(frozen=True)
class NanEuclidean(Metric):
    """Euclidean over the columns that both rows have, scaled up to all columns.

    Rows with no column in common are farther apart than any others.
    """

    has_means = False
    allows_missing = True
    undefined_rdist = LARGEST_RDIST

    def rdist(self, a: Array, b: Array) -> Array:
        xp, diffs = namespace(a), a - b
        is_present = ~xp.isnan(diffs)
        squares = ordered_sum(xp.where(is_present, diffs * diffs, 0.0)) * a.shape[-1]
        return ratio(squares, widened(xp.count_nonzero(is_present, axis=-1)), LARGEST_RDIST)

    def to_distances(self, rdist: Array) -> Array:
        return Minkowski().to_distances(rdist)

    def to_rdist(self, distances: Array) -> Array:
        return Minkowski().to_rdist(distances)

    def largest_value(self, n_columns: int) -> float:
        return Minkowski().largest_value(2 * n_columns**2)
