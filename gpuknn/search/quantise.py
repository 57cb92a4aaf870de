"""Points rounded to small integers, whose products are exact (step 4 of `bound`)."""

import math
from typing import NamedTuple

from ..backend import ops
from ..backend.place import Array, namespace

# Within this length, squared distances between points fit a signed 32-bit integer.
_LONGEST_POINT = 23170


class Quantised(NamedTuple):
    values: Array  # (rows, width): whole numbers, still in float32
    residuals: Array  # (rows,): at least the length of what rounding removed, in steps


def usable_levels(levels: int, width: int) -> int:
    """The largest coordinate, up to `levels`, at which no score of `width` columns overflows."""
    return min(levels, int(_LONGEST_POINT / math.sqrt(width)))


def residual_margin(width: int, levels: int) -> float:
    """What float32's rounding, of the scaling and of the length, can hide of a residual."""
    return math.sqrt(width) * (levels + width) * 2.0**-22


def quantise(points: Array, steps: float, levels: int) -> Quantised:
    """Scale float32 `points` by `steps`, clip them to +-`levels`, and round.

    Clipping brings no two points further apart, so it leaves no residual.
    """
    xp, width = namespace(points), points.shape[1]
    scaled = points * steps
    ops.clip_in_place(scaled, levels)
    values = xp.round(scaled)
    scaled -= values
    return Quantised(values, xp.sqrt(xp.vecdot(scaled, scaled)) + residual_margin(width, levels))
