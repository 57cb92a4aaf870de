"""What each metric's exact sum is, and how far apart that lets two screened points be."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from ..backend import ops
from ..backend.place import Array, namespace, place_of

LANES = 16
LARGEST_SUM = 1e300
# What a sum can lose to underflow, with room to spare.
SMALLEST_SUM = 1e-300


def ordered_sum(terms: Array) -> Array:
    """Add along the last axis in the one order that every engine follows.

    Column j joins running total j mod 16. The totals then fold in halves: 16, 8, 4, 2, 1.
    """
    xp, n_terms = namespace(terms), terms.shape[-1]
    width = min(LANES, 1 << (n_terms - 1).bit_length())
    totals = terms
    if n_terms != width:
        totals = place_of(terms).zeros((*terms.shape[:-1], width), xp.float64)
        for start in range(0, n_terms, width):
            stop = min(start + width, n_terms)
            totals[..., : stop - start] += terms[..., start:stop]
    while width > 1:
        width //= 2
        totals = totals[..., :width] + totals[..., width:]
    return totals[..., 0]


@dataclass(frozen=True)
class Reach:
    """Rows with a computed sum s have embeddings at most gain * (s + floor) ** root apart."""

    gain: float
    floor: float
    root: float


class Metric:
    """A distance. `sums` alone makes it searchable; the rest lets engines skip most pairs."""

    #: The norm (1, 2 or inf) in which `reach` holds, or None if the metric has no screen.
    screen_norm: float | None = None
    #: Whether the mean of some rows is a row that the metric can measure.
    has_means = True
    #: Whether NaN stands for a missing value, rather than for a fault.
    allows_gaps = False

    def sums(self, a: Array, b: Array) -> Array:
        """Exact sums of float64 rows, which broadcast against each other: (..., d) -> (...)."""
        raise NotImplementedError

    def to_distances(self, sums: Array) -> Array:
        return sums

    def to_sums(self, distances: Array) -> Array:
        """The inverse of `to_distances`, up to rounding."""
        return distances

    def largest_value(self, n_columns: int) -> float:
        """The largest magnitude for which no sum overflows."""
        return LARGEST_SUM / n_columns

    def check_rows(self, rows: Array, name: str, first_row: int) -> None:
        """Refuse finite rows that the metric cannot measure."""

    def embed(self, rows: Array) -> Array:
        """The rows in the space where the screen measures; float64, unless they are unchanged."""
        return rows

    def reach(self, n_columns: int) -> Reach:
        raise NotImplementedError


@dataclass(frozen=True)
class Minkowski(Metric):
    """The sum of |a - b| ** p: Manhattan at p = 1, Euclidean at 2, Chebyshev at infinity."""

    p: float = 2.0
    take_root: bool = True

    @property
    def screen_norm(self) -> float:  # type: ignore[override]
        return 1 if self.p < 1.5 else 2 if self.p <= 4 else math.inf

    @property
    def _power(self) -> float:
        return 1.0 if self.p == math.inf else self.p

    def sums(self, a: Array, b: Array) -> Array:
        xp, gaps = namespace(a), a - b
        if self.p == 2:
            gaps *= gaps
            return ordered_sum(gaps)
        gaps = xp.abs(gaps)
        if self.p == math.inf:
            return xp.max(gaps, axis=-1)
        return ordered_sum(gaps if self.p == 1 else gaps**self.p)

    def to_distances(self, sums: Array) -> Array:
        if self._power == 1 or not self.take_root:
            return sums
        return ops.sqrt(sums) if self.p == 2 else sums ** (1 / self.p)

    def to_sums(self, distances: Array) -> Array:
        return distances**self._power if self.take_root else distances

    def largest_value(self, n_columns: int) -> float:
        return (LARGEST_SUM / n_columns ** (1 / min(self._power, 1))) ** (
            1 / max(self._power, 1)
        ) / 2

    def reach(self, n_columns: int) -> Reach:
        # Hoelder's inequality relates the two norms; the rest covers the sum's own rounding.
        between_norms = n_columns ** max(0.0, 1 / self.screen_norm - 1 / self.p)
        rounding = (1 + (n_columns + 1024) * 2.0**-52) ** max(1.0, 1 / self._power)
        return Reach(between_norms * rounding, SMALLEST_SUM, 1 / self._power)


@dataclass(frozen=True)
class Cosine(Metric):
    """1 - a.b / sqrt(a.a * b.b), and 1 if either row is all zeros."""

    screen_norm = 2
    # The product of two squared lengths must neither overflow nor underflow.
    _EXTREME = 1e70

    def sums(self, a: Array, b: Array) -> Array:
        lengths = ops.sqrt(ordered_sum(a * a) * ordered_sum(b * b))
        cosines = ordered_sum(a * b) / ops.at_least(lengths, SMALLEST_SUM)
        return ops.at_most(ops.at_least(1.0 - cosines, 0.0), 2.0)

    def largest_value(self, n_columns: int) -> float:
        return self._EXTREME

    def check_rows(self, rows: Array, name: str, first_row: int) -> None:
        xp = namespace(rows)
        if rows.dtype != xp.float64:
            return
        peaks = xp.max(xp.abs(rows), axis=1)
        faint = ops.flatnonzero((peaks > 0) & (peaks < 1 / self._EXTREME))
        if faint.shape[0]:
            raise ValueError(
                f"Row {first_row + int(faint[0])} of {name} has no value above "
                f"{1 / self._EXTREME:g}, so its cosine underflows float64. Scale the rows up."
            )

    def embed(self, rows: Array) -> Array:
        xp = namespace(rows)
        units = xp.astype(rows, xp.float64)
        units *= 1.0 / xp.sqrt(ops.at_least(xp.vecdot(units, units), SMALLEST_SUM))[:, None]
        return units

    def reach(self, n_columns: int) -> Reach:
        # Unit vectors lie sqrt(2 * sum) apart. The floor covers the rounding of both sides.
        return Reach(math.sqrt(2), (n_columns + 8) * 2.0**-49, 0.5)


def _minkowski(p: object) -> Metric:
    if not isinstance(p, Real) or not float(p) > 0:
        raise ValueError(f"p must be a number above 0 (1 is Manhattan, 2 is Euclidean); got {p!r}.")
    return Minkowski(float(p))


METRICS: dict[str, Callable[[Any], Metric]] = {
    "minkowski": _minkowski,
    "euclidean": lambda _p: Minkowski(2.0),
    "sqeuclidean": lambda _p: Minkowski(2.0, take_root=False),
    "manhattan": lambda _p: Minkowski(1.0),
    "chebyshev": lambda _p: Minkowski(math.inf),
    "cosine": lambda _p: Cosine(),
}
_ALIASES = {
    "p": "minkowski",
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
}


def make_metric(metric: object, p: object = 2, params: dict[str, Any] | None = None) -> Metric:
    """The metric that a user's `metric`, `p` and `metric_params` name."""
    if isinstance(metric, Metric):
        return metric
    name = _ALIASES.get(metric, metric) if isinstance(metric, str) else None
    if name not in METRICS:
        raise ValueError(f"metric must be one of {sorted(METRICS)}; got {metric!r}.")
    params = dict(params or {})
    p = params.pop("p", p)
    if params:
        raise ValueError(f"metric={metric!r} takes no metric_params named {sorted(params)}.")
    return METRICS[name](p)
