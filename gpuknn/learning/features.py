"""What the network sees of a row. It is made a batch at a time, and never for all rows at once.

Rows come as a coded matrix: numbers, category codes, and NaN for missing values. Their features:

1. The table encoder's point, softly clipped. Unclipped, it gives the plain distance.
2. For a number, a piecewise-linear encoding over quantile bins (Gorishniy et al. 2022).
3. For a column with too many categories for one-hot coding, the category's target encoding.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ..backend import Array, ops, place_of, to_numpy
from ..inputs import MOST_CATEGORIES, TableEncoder, commonest
from .sampling import LabeledRows

#: A row's target encoding in training comes from the rows of the other folds.
TARGET_FOLDS = 8
#: Added to a category's code, so that an unseen category is 1, and a missing value can be 0.
CODE_SHIFT = 2
_MOST_BINS = 16
_ROWS_PER_BIN = 100
_BINS_IN_ALL = 320
_CLIP = 3.0
#: A z-score whose soft clip is as good as `_CLIP`, and whose square cannot overflow.
_FAR = 1e6
_TARGET_COLUMNS = 16
_PRIOR_ROWS = 2.0
_MANY_COLUMNS = 128
_ALIKE_SPREADS = 4.0


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """All its arrays are on the host."""

    is_category: Array  # (columns,)
    encoder: TableEncoder
    bin_columns: Array  # (bins,) the column that each bin divides
    bin_edges: Array  # (2, bins) where each starts and ends
    target_columns: Array  # the columns that have a target encoding
    #: For each of those, (folds, codes, values): from the other folds' rows, or else from all.
    target_tables: Sequence[Array]

    @cached_property
    def _by_kind(self) -> tuple[Array, Array]:
        return np.flatnonzero(~self.is_category), np.flatnonzero(self.is_category)

    @cached_property
    def sources(self) -> Array:
        """The column that each feature comes from."""
        encoded = np.concat(self._by_kind)[self.encoder.sources]
        sizes = [table.shape[2] for table in self.target_tables]
        return np.concat([encoded, self.bin_columns, np.repeat(self.target_columns, sizes)])

    @property
    def width(self) -> int:
        return len(self.sources)

    def plain(self, rows: Array, dtype: Any) -> Array:
        """The points between which the Euclidean distance is the plain one."""
        place = place_of(rows)
        xp, rows = place.xp, _as_floats(rows, dtype)
        numbers, codes = rows, rows[:, :0]
        if self.is_category.any():
            numbers, codes = (xp.take(rows, place.put(each), axis=1) for each in self._by_kind)
        with np.errstate(over="ignore"):
            points = self.encoder.points(numbers, _shifted(codes), dtype)
        ops.clip_in_place(points, _FAR)
        return points

    def __call__(self, rows: Array, dtype: Any, folds: Array | int = -1) -> Array:
        """(rows, width) features. Rows that are trained on must name their `folds`."""
        place = place_of(rows)
        xp, rows = place.xp, _as_floats(rows, dtype)
        points = self.plain(rows, dtype)
        parts = [points / xp.sqrt(1 + points * points * _CLIP**-2)]
        if len(self.bin_columns):
            starts, ends = self.bin_edges
            values = xp.take(rows, place.put(self.bin_columns), axis=1)
            with np.errstate(over="ignore"):
                values -= xp.astype(place.put((starts + ends) / 2), rows.dtype)
                values /= xp.astype(place.put(ends - starts), rows.dtype)
            ops.clip_in_place(values, 0.5)
            values = xp.astype(values, dtype, copy=False)
            parts.append(xp.where(xp.isnan(values), 0.0, values))
        for column, table in zip(self.target_columns.tolist(), self.target_tables, strict=True):
            codes = to_numpy(_shifted(rows[:, column]))
            parts.append(xp.astype(place.put(table[folds, codes]), dtype))
        return xp.concat(parts, axis=1) if len(parts) > 1 else parts[0]

    def without_folds(self) -> "FeatureMap":
        """All that is needed once training is over."""
        return replace(self, target_tables=[table[-1:].copy() for table in self.target_tables])


def _as_floats(rows: Array, dtype: Any) -> Array:
    """`rows` in `dtype`, or in float64 if that might round them."""
    xp = place_of(rows).xp
    is_narrow = rows.dtype in (xp.uint8, xp.float32)
    return xp.astype(rows, dtype if is_narrow else xp.float64, copy=False)


def _shifted(codes: Array) -> Array:
    xp = place_of(codes).xp
    return xp.astype(xp.where(xp.isnan(codes), 0.0, codes + CODE_SHIFT), xp.int32)


def learn_features(
    data: LabeledRows, sample: Array, n_categories: Array, rng: np.random.Generator
) -> FeatureMap:
    """From the rows numbered `sample`. `n_categories` is -1 for a column of numbers."""
    is_category, rows = n_categories >= 0, to_numpy(data.take(sample))
    numbers = rows[:, ~is_category]
    categories = [commonest(_shifted(column)).tolist() for column in rows[:, is_category].T]
    encoder = TableEncoder.of(numbers, categories, "standard")
    columns, edges = _quantile_bins(numbers, len(data))
    spreads = encoder.spreads * (np.fmax.reduce(numbers) > np.fmin.reduce(numbers))
    if _share_a_unit(spreads[spreads > 0]):
        # Scaling each pixel by its own spread would amplify those that are hardly ever lit.
        encoder = replace(encoder, spreads=np.maximum(spreads, _high(spreads[spreads > 0])))
    many = np.flatnonzero(n_categories > MOST_CATEGORIES)
    tables = [_target_table(data, column, n_categories[column], rng) for column in many.tolist()]
    return FeatureMap(
        is_category, encoder, np.flatnonzero(~is_category)[columns], edges, many, tables
    )


def _high(spreads: Array) -> float:
    return float(np.quantile(spreads, 0.9))


def _share_a_unit(spreads: Array) -> bool:
    """Whether the columns are many and of like spread, as those of images and embeddings are."""
    return len(spreads) >= _MANY_COLUMNS and _high(spreads) <= _ALIKE_SPREADS * np.median(spreads)


def _quantile_bins(numbers: Array, n_rows: int) -> tuple[Array, Array]:
    """Each bin's column, and its edges. The more columns need bins, the fewer each gets."""
    least, most = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    binned = np.flatnonzero(((numbers > least) & (numbers < most)).any(axis=0))
    n_bins = min(_MOST_BINS, 4 + n_rows // _ROWS_PER_BIN, _BINS_IN_ALL // max(len(binned), 1))
    columns: list[int] = []
    edges: list[tuple[float, float]] = []
    for column in binned.tolist() if n_bins > 2 else ():
        values, counts = np.unique(numbers[:, column], return_counts=True)
        is_present = values == values
        # The root keeps one frequent value, such as 0, from taking most of the quantiles.
        values, mass = values[is_present], np.cumsum(np.sqrt(counts[is_present]))
        cuts = np.unique(values[np.searchsorted(mass, np.linspace(0, mass[-1], n_bins + 1))])
        columns += [column] * (len(cuts) - 1)
        edges += pairwise(cuts)
    return np.array(columns, np.int64), np.array(edges, np.float64).reshape(-1, 2).T


def _target_table(
    data: LabeledRows, column: int, n_categories: int, rng: np.random.Generator
) -> Array:
    """Each code's smoothed mean of its rows' class vectors: (folds + 1, codes, values)."""
    n_codes, n_classes = n_categories + CODE_SHIFT, data.n_classes
    vectors = (
        np.eye(n_classes)
        if n_classes <= _TARGET_COLUMNS
        else rng.standard_normal((n_classes, _TARGET_COLUMNS))
    )
    shares = np.bincount(data.codes[data.ids], minlength=n_classes) / len(data)
    vectors -= shares @ vectors
    vectors /= np.sqrt(shares @ vectors**2) + 1e-3
    codes = _shifted(data.rows[:, column][data.ids])
    cells, labels = data.folds(data.ids, TARGET_FOLDS) * n_codes + codes, data.codes[data.ids]

    def outside_each_fold(weights: Array | None) -> Array:
        sums = np.bincount(cells, weights, (TARGET_FOLDS + 1) * n_codes).reshape(-1, n_codes)
        return (sums.sum(axis=0) - sums).astype(np.float32)

    totals = np.stack([outside_each_fold(values[labels]) for values in vectors.T], axis=2)
    return totals / (outside_each_fold(None)[:, :, None] + _PRIOR_ROWS)
