"""Metrics that are Minkowski's after a linear map: weighted, standardised and Mahalanobis.

The map serves the screen only. Reduced distances start from the differences of the original values.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..backend import Array, place_of, single_threaded_blas, spans, to_numpy
from .base import SMALLEST_RDIST, Distortion, Metric, widened
from .minkowski import Minkowski

# Fixed, so that what is learnt does not depend on the memory budget or the device.
_BLOCK_VALUES = 2**14
# Eigenvalues below this share of the largest are rounding noise.
_NEGLIGIBLE = 1e-13
_LARGEST_RELATIVE_ERROR = 2.0**-20


def host_blocks(rows: Array) -> Iterator[Array]:
    """The rows on the host in float64, a few at a time. Their layout sets the order of a rdist."""
    for block in spans(rows.shape[0], _BLOCK_VALUES // rows.shape[1]):
        yield np.ascontiguousarray(to_numpy(rows[block, :]), np.float64)


def _column_means(rows: Array) -> Array:
    # Measured from the first row, the mean of a constant column is exact.
    first = next(host_blocks(rows))[0]
    return first + sum((block - first).sum(axis=0) for block in host_blocks(rows)) / rows.shape[0]


def _reciprocals(values: Array) -> Array:
    return np.divide(1, values, out=np.zeros_like(values), where=values > SMALLEST_RDIST)


def _check_length(array: Array, rows: Array, parameter: str) -> None:
    if len(array) != rows.shape[1]:
        raise ValueError(
            f"metric_params[{parameter!r}] is for {len(array)} columns, but X has {rows.shape[1]}."
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class _Mapped(Metric):
    """Rows are centred before they are mapped, so that the map's rounding stays small."""

    learns = True

    base: Minkowski = Minkowski()  # noqa: RUF009
    parameter: str | None = None  # the entry of metric_params that gave the map, if one did
    centre: Array | None = None
    extent: float = math.inf  # the length of the longest embedded training row

    def _centred_on(self, rows: Array, centre: Array) -> Any:
        metric = replace(self, centre=centre)
        longest = max(np.abs(metric.embed(block)).sum(axis=1).max() for block in host_blocks(rows))
        return replace(metric, extent=float(longest))

    def _gain(self) -> float:
        """The most that the map can stretch one column."""
        raise NotImplementedError

    def _error(self) -> float:
        """How far rounding can move an embedded row, as a share of its length."""
        raise NotImplementedError

    @property
    def screen_norm(self) -> float | None:  # type: ignore[override]
        return None if self.centre is None else self.base.screen_norm

    @property
    def suits_scaled_columns(self) -> bool:  # type: ignore[override]
        # Variances and covariances, given or learnt, are scales already.
        return self.parameter == "w"

    @property
    def learns_distances(self) -> bool:
        return self.parameter is None

    def to_distances(self, rdist: Array) -> Array:
        return self.base.to_distances(rdist)

    def to_rdist(self, distances: Array) -> Array:
        return self.base.to_rdist(distances)

    def largest_value(self, n_columns: int) -> float:
        return self.base.largest_value(n_columns) / max(1.0, self._gain())

    def _floored(self, max_distortion: Distortion) -> Distortion:
        # A term that underflows before it is weighted loses that much more.
        return max_distortion._replace(
            floor=SMALLEST_RDIST * max(1.0, self._gain()) ** self.base.power
        )

    def max_distortion(self, n_columns: int) -> Distortion:
        return self._floored(self.base.max_distortion(n_columns)).loosened(
            self._error(), self.extent
        )

    def min_distortion(self, n_columns: int) -> Distortion | None:
        if self.has_embedding_errors:
            return None
        return self._floored(self.base.min_distortion(n_columns)).tightened(
            self._error(), self.extent
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Weighted(_Mapped):
    """The sum of w * |a - b| ** p. Without weights, it learns 1 / variance for each column."""

    weights: Array | None = None

    def learn(self, rows: Array, classes: Array | None) -> Metric:
        centre, weights = _column_means(rows), self.weights
        if self.parameter is None:
            squares = sum(((block - centre) ** 2).sum(axis=0) for block in host_blocks(rows))
            weights = _reciprocals(squares / max(1, rows.shape[0] - 1))
        else:
            _check_length(weights, rows, self.parameter)
        return replace(self, weights=weights)._centred_on(rows, centre)

    def rdist(self, a: Array, b: Array) -> Array:
        terms = self.base.terms(a - b)
        terms *= place_of(a).put(self.weights)
        return self.base.total(terms)

    def embed(self, rows: Array) -> Array:
        place, scales = place_of(rows), np.power(self.weights, 1 / self.base.power)  # type: ignore[arg-type]
        return (widened(rows) - place.put(self.centre)) * place.put(scales)

    def _gain(self) -> float:
        return 1.0 if self.weights is None else float(self.weights.max()) ** (1 / self.base.power)

    def _error(self) -> float:
        # A power's exponent is rounded too, which counts for more the larger the weight.
        return 2.0**-42


@dataclass(frozen=True, eq=False, kw_only=True)
class Mahalanobis(_Mapped):
    """The sum of ((a - b) @ factor) ** 2. Without a factor, it learns the rows' covariance."""

    factor: Array | None = None  # square, once learnt: factor @ factor.T is the inverse covariance
    condition: float = math.inf  # how much `factor` magnifies rounding

    @single_threaded_blas()  # Its products are small, and BLAS's threads would mostly wait.
    def learn(self, rows: Array, classes: Array | None) -> Metric:
        centre, factor = _column_means(rows), self.factor
        if self.parameter is None or factor is None:
            moved = (block - centre for block in host_blocks(rows))
            scatter = sum(block.T @ block for block in moved)
            factor = square_root(scatter / max(1, rows.shape[0] - 1), "V")
        else:
            _check_length(factor, rows, self.parameter)
        factor = np.pad(factor, ((0, 0), (0, len(factor) - factor.shape[1])))
        # A constant column has a row of zeros, which adds no rounding.
        condition, live = math.inf, factor[factor.any(axis=1)][:, factor.any(axis=0)]
        if live.shape[0] == live.shape[1] > 0:
            condition = float(np.linalg.norm(np.abs(np.linalg.inv(live)) @ np.abs(live)))
        return replace(self, factor=factor, condition=condition)._centred_on(rows, centre)

    def rdist(self, a: Array, b: Array) -> Array:
        diffs, factor = a - b, place_of(a).put(self.factor)
        # A matrix product would add in an order of its own.
        mapped = diffs[..., :1] * factor[0, :]
        for column in range(1, factor.shape[0]):
            mapped += diffs[..., column : column + 1] * factor[column, :]
        return self.base.total(self.base.terms(mapped))

    def embed(self, rows: Array) -> Array:
        place = place_of(rows)
        return (widened(rows) - place.put(self.centre)) @ place.put(self.factor)

    def _gain(self) -> float:
        return 1.0 if self.factor is None else float(np.abs(self.factor).sum(axis=0).max())

    @property
    def _product_error(self) -> float:
        """The error of `v @ factor` for a difference v, as a share of `|v| @ |factor|`."""
        return (len(self.centre) + 8) * 2.0**-52  # type: ignore[arg-type]

    @property
    def has_embedding_errors(self) -> bool:  # type: ignore[override]
        # Under a singular factor, as of one-hot columns, a long row can have a short embedding.
        # Its rounding is then no share of that length.
        is_learnt = self.centre is not None
        return is_learnt and not self._product_error * self.condition < _LARGEST_RELATIVE_ERROR

    def embedding_errors(self, rows: Array) -> Array:
        """Let A(x) be the sum over columns j of |x_j - centre_j| * |factor_j|, and e its error.

        Rounding moves the embedding of x by at most e * A(x), and the mapped difference within
        `rdist` by at most e * (A(a) + A(b)). So each row adds at most 2 * e * A to the distance.
        """
        place, lengths = place_of(rows), np.abs(self.factor).sum(axis=1)  # type: ignore[arg-type]
        sizes = place.xp.abs(widened(rows) - place.put(self.centre))
        return (sizes @ place.put(lengths)) * (2 * self._product_error)

    def _error(self) -> float:
        return 0.0 if self.has_embedding_errors else self._product_error * self.condition


def square_root(matrix: Array, parameter: str) -> Array:
    """A factor of the inverse covariance, from itself ("VI") or from the covariance ("V").

    Directions without variance are left out.
    """
    # With a unit diagonal, columns of unequal scale are not mistaken for a lack of rank.
    scales = np.sqrt(np.abs(matrix.diagonal()))
    inverses = _reciprocals(scales)
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2 * inverses * inverses[:, None])
    if values[0] < -1e-6 * np.abs(values).max():
        raise ValueError(
            f"metric_params[{parameter!r}] must be positive semi-definite, as a covariance matrix "
            "is; it has a negative eigenvalue."
        )
    is_kept = values > _NEGLIGIBLE * len(values) * values[-1]
    if not is_kept.any():
        return np.zeros((len(values), 1))
    roots, vectors = np.sqrt(values[is_kept]), vectors[:, is_kept]
    factor = (
        vectors * roots * scales[:, None]
        if parameter == "VI"
        else vectors / roots * inverses[:, None]
    )
    return np.ascontiguousarray(factor)
