"""The proof that pruning and screening never rule out a neighbour.

Let row x have a computed reduced distance of at most s with query q.

1. Their embeddings lie at most t = `Distortion`(s) apart; the transform scales that to T.
2. Clipping, and projecting on axes of spectral norm at most 1, bring no two vectors further apart.
3. Rounding moves a vector y by at most e * |y|, with e the transform's `error`. Since |x| <= |q| +
   T, the two computed vectors lie at most T + e * (2 * |q| + T) apart. So the slack depends on the
   query alone, and an outlying training row loosens no bound.
4. Integers are clipped too. Rounding to them moves the query by its own residual, and a row by at
   most the largest residual of any. A stage of columns may be rounded in finer steps; its part of
   the residual shrinks with them. In the 1-norm, a residual is at most sqrt(width) times as long.
5. An integer score is a sum of shares, one for each stage. A share is not negative, and exceeds
   half the stage's distance (squared, in the 2-norm) by at most 1. Wrapping it around, shifting it
   down to the common steps and leaving out later stages can each only lower the score.
6. Scores from differences are off by a relative amount, which `Bound.gain` includes. Scores from
   floating-point products are off by `product_error`.
"""

import math
from typing import NamedTuple

from ...backend import Array

# More than float32 underflow can move a vector, and far less than the vectors' spread of about 1.
UNDERFLOW_MARGIN = 2.0**-60
# For a stage of integers within this length, |x|^2 fits in 32 bits.
_LONGEST_VECTOR = 37_000
#: Half the square of this distance fits in 31 bits. A score that wraps around is only looser.
LONGEST_DISTANCE = 65_000


class Bound(NamedTuple):
    """The constants of `screen_radius` for one metric and transform."""

    gain: float
    floor: float
    root: float


def screen_radius(rdist: Array, margins: Array, gain: float, floor: float, root: float) -> Array:
    """How far from a query's vector the vector of a row within `rdist` can be.

    Kernels compile this same function for scalars.
    """
    return gain * (rdist + floor) ** root + margins


def query_margins(lengths: Array, error: float) -> Array:
    """The part of the radius that step 3 adds, for transformed queries of these lengths."""
    return (2 * error) * lengths + UNDERFLOW_MARGIN


def accumulated(n_terms: int, roundoff: float) -> float:
    """The relative error of `n_terms` products added in any order, and of a few steps more."""
    return math.expm1((n_terms + 8) * roundoff)


def product_error(radii: Array, lengths: Array, n_columns: int, roundoff: float) -> Array:
    """The error of |q|^2 + |x|^2 - 2 q.x, for any vector x within `radii` of q."""
    return 2 * accumulated(n_columns, roundoff) * (2 * lengths + radii) ** 2


def usable_code_range(code_range: int, width: int) -> int:
    """The largest integer code, up to `code_range`, at which no stage of `width` overflows."""
    return min(code_range, int(_LONGEST_VECTOR / math.sqrt(width)))


def residual_margin(width: int, code_range: int) -> float:
    """What float32's rounding, of the scaling and of the length, can hide of a residual."""
    return math.sqrt(width) * (code_range + width) * 2.0**-22
