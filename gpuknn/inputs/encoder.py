"""Table rows as points: numbers scaled, missing values filled, and categories one-hot."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..backend import Array, place_of, spans

SCALINGS = ("standard", "range", "none")
#: The rarer categories of a column are treated alike, and as unseen ones are.
MOST_CATEGORIES = 64
_BLOCK_CELLS = 2**20


@dataclass(frozen=True)
class TableEncoder:
    """The encoding of the command line's tables, and the first stage of a learned distance."""

    scaling: str
    means: Array  # (numbers,) what fills a missing value
    spreads: Array  # (numbers,) what the distance from the mean is divided by
    flagged: Array  # the number columns with missing values, each of which gets a column to say so
    categories: Sequence[Sequence[Any]]  # for each category column, those that get a column

    @classmethod
    def of(cls, numbers: Array, categories: Sequence[Sequence[Any]], scaling: str) -> Self:
        """For the NumPy matrix `numbers`, in which NaN is a missing value."""
        n_rows, n_columns = numbers.shape
        blocks = [numbers[b] for b in spans(n_rows, _BLOCK_CELLS // max(n_columns, 1))]
        counts = sum(np.count_nonzero(block == block, axis=0) for block in blocks)
        means = sum(np.nansum(block, 0, np.float64) for block in blocks) / np.maximum(counts, 1)
        spreads = np.fmax.reduce(numbers).astype(np.float64) - np.fmin.reduce(numbers)
        is_varied = spreads > 0
        if scaling == "standard":
            squares = sum(np.nansum((block - means) ** 2, axis=0) for block in blocks)
            spreads = np.sqrt(squares / np.maximum(counts, 1))
        spreads = np.where(is_varied & (spreads > 0) & (scaling != "none"), spreads, 1.0)
        return cls(scaling, means, spreads, np.flatnonzero(counts < n_rows), categories)

    @property
    def width(self) -> int:
        return len(self.means) + len(self.flagged) + sum(map(len, self.categories))

    @cached_property
    def sources(self) -> Array:
        """The column that each coordinate comes from, counting numbers and then categories."""
        sizes, n_numbers = [*map(len, self.categories)], len(self.means)
        one_hot = n_numbers + np.repeat(np.arange(len(sizes)), sizes)
        return np.concat([np.arange(n_numbers), self.flagged, one_hot])

    @cached_property
    def one_hot_codes(self) -> Array:
        """The code that each one-hot coordinate stands for."""
        return np.array([code for column in self.categories for code in column], np.int32)

    def points(self, numbers: Array, codes: Array, dtype: Any) -> Array:
        """(rows, width) in `dtype`, for a block of float `numbers` and int32 category `codes`."""
        place = place_of(numbers)
        xp, n_dense = place.xp, len(self.means) + len(self.flagged)
        means, spreads = (
            xp.astype(place.put(each), numbers.dtype) for each in (self.means, self.spreads)
        )
        is_missing = xp.isnan(numbers)
        filled = xp.where(is_missing, means, numbers) if xp.any(is_missing) else numbers
        scaled = filled if self.scaling == "none" else (filled - means) / spreads
        if self.width == len(self.means):
            return xp.astype(scaled, dtype, copy=False)
        flags = xp.take(is_missing, place.put(self.flagged), axis=1)
        repeated = xp.take(codes, place.put(self.sources[n_dense:] - len(self.means)), axis=1)
        marks = xp.astype(
            xp.concat([flags, repeated == place.put(self.one_hot_codes)], axis=1), dtype
        )
        if self.scaling != "standard":
            # Two categories lie as far apart as the ends of a range, or as two typical z-scores.
            marks *= 0.5**0.5
        return xp.concat([xp.astype(scaled, dtype, copy=False), marks], axis=1)


def commonest(codes: Array) -> Array:
    """The non-negative `codes` that get a one-hot column, most frequent first."""
    counts = np.bincount(codes)
    ranked = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
    return ranked[counts[ranked] > 0]
