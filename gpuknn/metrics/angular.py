"""Metrics of the angle between two rows."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from ..backend import Array, namespace, ops, place_of
from .base import SMALLEST_RDIST, Distortion, Metric, ordered_sum, widened


@dataclass(frozen=True)
class Cosine(Metric):
    """1 - a.b / sqrt(a.a * b.b), and 1 if either row is all zeros."""

    screen_norm = 2
    suits_scaled_columns = False
    softmax_temperature = 0.07
    takes_sparse = True
    product_form = "cosines"
    # The product of two squared lengths must neither overflow nor underflow.
    _EXTREME = 1e70
    _FLOAT32_COLUMNS = 2**16

    embeds_in_float64: bool = field(default=False, compare=False, repr=False)

    def constant_rdist(self, queries: Array) -> Array:
        xp, units = namespace(queries), self.embed(widened(queries))
        return xp.where(xp.any(units != 0, axis=1), xp.nan, xp.ones_like(units[:, 0]))

    def in_float64(self) -> "Cosine":
        return replace(self, embeds_in_float64=True)

    def rdist(self, a: Array, b: Array) -> Array:
        lengths = ops.sqrt(ordered_sum(a * a) * ordered_sum(b * b))
        cosines = ordered_sum(a * b) / ops.at_least(lengths, SMALLEST_RDIST)
        return ops.at_most(ops.at_least(1.0 - cosines, 0.0), 2.0)

    def largest_value(self, n_columns: int) -> float:
        return self._EXTREME

    def check_rows(self, rows: Array, name: str, first_row: int) -> None:
        xp = namespace(rows)
        if rows.dtype != xp.float64 or not rows.shape[0]:
            return
        peaks = xp.max(xp.abs(rows), axis=1)
        faint = ops.flatnonzero((peaks > 0) & (peaks < 1 / self._EXTREME))
        if faint.shape[0]:
            raise ValueError(
                f"Row {first_row + int(faint[0])} of {name} has no value above "
                f"{1 / self._EXTREME:g}, so its cosine underflows float64. Scale the rows up."
            )

    def factors(self, rows: Array) -> Array | None:
        xp = namespace(rows)
        if self.embeds_in_float64 or not rows.shape[0] or rows.shape[1] > self._FLOAT32_COLUMNS:
            return None
        if not ops.float32_products_are_ieee(place_of(rows)):
            return None  # `vecdot` may be a matrix product.
        with np.errstate(over="ignore"):
            squares = xp.vecdot(rows, rows)
        is_moderate = 1e-25 < float(xp.min(squares)) <= float(xp.max(squares)) < 1e25
        return 1.0 / xp.sqrt(squares) if is_moderate else None

    def embed(self, rows: Array) -> Array:
        xp = namespace(rows)
        if rows.dtype != xp.float64:
            rows = xp.astype(rows, xp.float32, copy=False)
            if (factors := self.factors(rows)) is not None:
                return rows * factors[:, None]
        units = xp.astype(ops.unflushed(rows), xp.float64)
        units *= 1.0 / xp.sqrt(ops.at_least(xp.vecdot(units, units), SMALLEST_RDIST))[:, None]
        return units

    def _rounding(self, n_columns: int) -> tuple[float, float]:
        """How far from sqrt(2 * rdist) two embeddings can lie: a factor, and a floor on the rdist.

        Lengths that are off by a and b give |u - v|^2 (1 + a) (1 + b) + (a - b)^2. Rounding the
        coordinates adds t = 4 roundoffs at most, and (r + t)^2 <= r^2 (1 + 2^-10) + t^2 (1 + 2^10).
        The floor's last term covers the rounding of the rdist itself, and of float64 lengths.
        """
        roundoff = 2.0**-53 if self.embeds_in_float64 else 2.0**-24
        length = (min(n_columns, self._FLOAT32_COLUMNS) + 16) * roundoff
        floor = 2 * length**2 + 2.0**14 * roundoff**2 + (n_columns + 8) * 2.0**-49
        return 1 + 2 * length + 2.0**-10, floor

    def max_distortion(self, n_columns: int) -> Distortion:
        factor, floor = self._rounding(n_columns)
        return Distortion(math.sqrt(2) * factor, floor, 0.5)

    def min_distortion(self, n_columns: int) -> Distortion:
        factor, floor = self._rounding(n_columns)
        return Distortion(math.sqrt(2) / factor, floor, 0.5)


def _centred(rows: Array) -> Array:
    # With its first value taken off, a constant row centres to exact zeros.
    moved = rows - rows[..., :1]
    return moved - ops.divide(ordered_sum(moved)[..., None], rows.shape[-1])


@dataclass(frozen=True)
class Correlation(Cosine):
    """The cosine distance of rows less their means, and 1 if either row is constant."""

    takes_sparse = False

    def rdist(self, a: Array, b: Array) -> Array:
        return super().rdist(_centred(a), _centred(b))

    def check_rows(self, rows: Array, name: str, first_row: int) -> None:
        super().check_rows(rows - rows[:, :1], name, first_row)

    def factors(self, rows: Array) -> None:
        return None

    def embed(self, rows: Array) -> Array:
        return super().embed(_centred(widened(rows)))


@dataclass(frozen=True)
class Haversine(Metric):
    """The angle between two points of a sphere, given as (latitude, longitude) in radians."""

    screen_norm = 2
    has_means = suits_scaled_columns = False
    # A pole in float32 lies just past pi / 2.
    _LIMITS = (math.pi / 2 + 1e-6, 4 * math.pi)

    def rdist(self, a: Array, b: Array) -> Array:
        xp = namespace(a)
        halves = xp.sin((a - b) / 2)
        halves *= halves
        rdist = halves[..., 0] + xp.cos(a[..., 0]) * xp.cos(b[..., 0]) * halves[..., 1]
        return ops.at_most(ops.at_least(rdist, 0.0), 1.0)

    def to_distances(self, rdist: Array) -> Array:
        xp = namespace(rdist)
        return xp.where(rdist > 1, rdist, 2 * xp.asin(ops.sqrt(ops.at_most(rdist, 1.0))))

    def to_rdist(self, distances: Array) -> Array:
        return namespace(distances).sin(ops.at_most(distances, math.pi) / 2) ** 2

    def check_rows(self, rows: Array, name: str, first_row: int) -> None:
        if rows.shape[1] != 2:
            raise ValueError(
                "Haversine distance only valid in 2 dimensions, latitude and longitude; "
                f"{name} has {rows.shape[1]} columns."
            )
        sizes = namespace(rows).abs(widened(rows))
        beyond = ops.flatnonzero((sizes[:, 0] > self._LIMITS[0]) | (sizes[:, 1] > self._LIMITS[1]))
        if beyond.shape[0]:
            raise ValueError(
                f"Row {first_row + int(beyond[0])} of {name} is no (latitude, longitude) in "
                "radians. Put the latitude first, and convert degrees with numpy.radians."
            )

    def embed(self, rows: Array) -> Array:
        xp, angles = namespace(rows), widened(rows)
        sines, cosines = xp.sin(angles), xp.cos(angles)
        ring = cosines[:, 0]
        return xp.stack([ring * cosines[:, 1], ring * sines[:, 1], sines[:, 0]], axis=1)

    def max_distortion(self, n_columns: int) -> Distortion:
        # The chord between two points of the unit sphere is 2 * sqrt(reduced distance).
        return Distortion(2.0, SMALLEST_RDIST, 0.5).loosened(2.0**-44, 1.0)

    def min_distortion(self, n_columns: int) -> Distortion:
        return Distortion(2.0, SMALLEST_RDIST, 0.5).tightened(2.0**-44, 1.0)
