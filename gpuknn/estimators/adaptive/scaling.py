"""Scaling each column to [0, 1] by its training range."""

from dataclasses import dataclass

import numpy as np

from ...backend import Array, block_rows, map_blocks, ops, spans
from ...inputs import stored
from ...search import Index


@dataclass(frozen=True)
class RangeScaling:
    lows: Array  # (columns,) float64
    ranges: Array  # (columns,) float64; 1 for a constant column

    @classmethod
    def of(cls, index: Index) -> "RangeScaling":
        place, xp = index.place, index.place.xp
        highs = place.full(index.n_columns, -xp.inf, xp.float64)
        lows = -highs
        for block in spans(index.n_rows, block_rows(place, 16 * index.n_columns)):
            rows = ops.unflushed(stored(index.rows[block, :], place))
            least = most = rows
            if index.metric.allows_missing:
                rows = xp.astype(rows, xp.float64)
                least, most = (xp.where(xp.isnan(rows), end, rows) for end in (xp.inf, -xp.inf))
            lows = xp.minimum(lows, xp.astype(xp.min(least, axis=0), xp.float64))
            highs = xp.maximum(highs, xp.astype(xp.max(most, axis=0), xp.float64))
        return cls(xp.where(highs >= lows, lows, 0.0), xp.where(highs > lows, highs - lows, 1.0))

    def apply(self, index: Index, matrix: Array, first_row: int = 0) -> Array:
        """The checked `matrix`, which may be in any place, scaled as float64 in `index.place`."""
        place, n_columns = index.place, index.n_columns
        xp, limit = place.xp, index.metric.largest_value(n_columns)

        def scale(rows: Array, numbers: Array) -> Array:
            rows = xp.astype(ops.unflushed(stored(rows, place)), xp.float64)
            with np.errstate(over="ignore"):
                rows -= self.lows
                rows /= self.ranges
            # A missing value fails the first test, and passes the second.
            is_within = -limit <= float(xp.min(rows)) <= float(xp.max(rows)) <= limit
            if not is_within and (beyond := ops.flatnonzero(xp.abs(rows) > limit)).shape[0]:
                row, column = divmod(int(beyond[0]), n_columns)
                raise ValueError(
                    f"X at row {first_row + numbers[row]}, column {column} is so far outside "
                    "the training range that it overflows once scaled. Clip it, or use scale=False."
                )
            return rows

        numbers = np.arange(matrix.shape[0])
        return map_blocks(
            scale, matrix, numbers, width=n_columns, threads=index.threads, place=place
        )
