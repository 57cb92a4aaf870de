"""HEOM, HVDM (Wilson and Martinez 1997) and Gower's distance, for tables of mixed columns.

Rows are encoded column for column: a number as it is, a category as its code, a missing value as
NaN.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..backend import Array, namespace, ops, place_of, to_numpy
from ..inputs import Categories
from .base import Metric, ordered_sum, widened
from .counting import ratio
from .profiles import ValueProfiles
from .scaled import host_blocks

# Within these limits no squared term overflows.
_LARGEST_VALUE, _SMALLEST_SCALE = 1e70, 1e-70


@dataclass(frozen=True, eq=False)
class Mixed(Metric):
    """A column's term is |a - b| / scale or, where the scale is 0, whether a and b differ.

    Under HVDM, a category's term is the distance between the two values' class profiles.
    """

    has_means = suits_scaled_columns = False
    allows_missing = True
    learns = reads_tables = True

    name: str  # "heom", "hvdm" or "gower"
    categories: Categories = ()
    scales: Array | None = None  # (columns,)
    profiles: tuple[ValueProfiles | None, ...] = ()  # HVDM only: for each column of categories

    @property
    def categorical(self) -> list[int]:
        return [column for column, values in enumerate(self.categories) if values is not None]

    @property
    def needs_classes(self) -> bool:  # type: ignore[override]
        return self.name == "hvdm"

    @property
    def knows_classes(self) -> bool:  # type: ignore[override]
        return bool(self.profiles)

    def learn(self, rows: Array, classes: Array | None) -> Metric:
        lows, highs = np.full((2, rows.shape[1]), np.nan)
        for block in host_blocks(rows):
            lows, highs = (
                np.fmin(lows, np.fmin.reduce(block)),
                np.fmax(highs, np.fmax.reduce(block)),
            )
        scales, profiles = highs - lows, ()
        if self.name == "hvdm":
            scales, profiles = 4 * _deviations(rows, lows), self._profiles(rows, classes)
        scales[self.categorical] = 0
        return replace(
            self, scales=np.where(scales > _SMALLEST_SCALE, scales, 0), profiles=profiles
        )

    def _profiles(self, rows: Array, classes: Array | None) -> Any:
        if not self.categorical:
            return ()
        if classes is None:
            raise ValueError(
                "metric='hvdm' compares categories by their classes, so it needs one class label "
                "for each row: y in 'fit' or a classifier's 'partial_fit', or in knn, "
                "metric_params={'y': y}. Without classes, use 'heom' or 'gower'."
            )
        classes, profiles = ops.numbered_as_met(to_numpy(classes)), []
        for column, values in enumerate(self.categories):
            codes = to_numpy(rows[:, column])
            profiles.append(
                None if values is None else ValueProfiles.of(codes, len(values), classes)
            )
        return tuple(profiles)

    def as_queries(self, rows: Array) -> Array:
        return self.marked(rows, 0.0)

    def marked(self, rows: Array, marks: Array | float) -> Array:
        """`rows` whose codes carry the given `class_marks` in place of any that they had."""
        if not self.profiles:
            return rows
        xp = namespace(rows)
        # Rows that were stored in a narrower type have no room for the fraction.
        rows = xp.astype(ops.unflushed(rows[:, :]), xp.float64, copy=True)
        for column in self.categorical:
            rows[:, column] = xp.floor(rows[:, column]) + marks
        return rows

    def rdist(self, a: Array, b: Array) -> Array:
        xp, scales = namespace(a), place_of(a).put(self.scales)
        diffs = xp.abs(a - b)
        terms = xp.where(scales > 0, diffs / xp.where(scales > 0, scales, 1.0), widened(diffs > 0))
        is_missing = xp.isnan(diffs)
        if self.name == "gower":
            n_present = widened(xp.count_nonzero(~is_missing, axis=-1))
            return ratio(ordered_sum(xp.where(is_missing, 0.0, terms)), n_present, 1.0)
        terms *= terms
        for column, profiles in enumerate(self.profiles):
            if profiles is not None:
                terms[..., column] = profiles.terms(a[..., column], b[..., column])
        return ordered_sum(xp.where(is_missing, 1.0, terms))

    def pair_bytes(self, n_columns: int) -> float:
        n_classes = max((each.shares.shape[1] for each in self.profiles if each), default=0)
        return 48 * n_columns + 64 * n_classes

    def to_distances(self, rdist: Array) -> Array:
        return rdist if self.name == "gower" else ops.sqrt(rdist)

    def to_rdist(self, distances: Array) -> Array:
        return distances if self.name == "gower" else distances * distances

    def largest_value(self, n_columns: int) -> float:
        return _LARGEST_VALUE


def _deviations(rows: Array, lows: Array) -> Array:
    """Each column's standard deviation, missing values aside; exactly 0 if it is constant."""
    counts = np.maximum(1, sum((~np.isnan(block)).sum(axis=0) for block in host_blocks(rows)))
    means = lows + sum(np.nansum(block - lows, axis=0) for block in host_blocks(rows)) / counts
    squares = sum(np.nansum((block - means) ** 2, axis=0) for block in host_blocks(rows))
    return np.sqrt(squares / counts)
