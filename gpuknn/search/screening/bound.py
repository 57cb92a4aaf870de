"""The proof that pruning and screening never rule out a neighbour.

Let row x have a computed reduced distance of at most s with query q. Each step bounds how far apart
they are after one more operation, so a row that scores above the final bound is no neighbour.

1. Embedding. The metric's `max_distortion` bounds the distance of the two embeddings, given s.
   Centring keeps that distance, and scaling makes it at most T. If the metric has
   `embedding_errors`, the query's own and the largest of any row join the query's margin.
2. Clipping, and projecting on axes of spectral norm at most 1, move no two vectors further apart.
3. Floating-point rounding moves a vector y by at most e * |y|, with e the transform's `error`.
   Since |x| <= |q| + T, the computed vectors lie at most (1 + e) * T + 2 * e * |q| apart: that is
   `screen_radius`. It depends on the query alone, so an outlying training row loosens no bound.
4. Quantisation clips again, and rounds to integers. A vector's *residual* is the length of that
   rounding error, so the distance grows by at most the query's residual plus the largest of any
   row. A stage of columns may have a finer scale, which shrinks its part of the residual. In the
   1-norm, a residual is at most sqrt(width) times as long.
5. An integer score is a sum of shares, one for each stage. A share is not negative, and exceeds
   half the stage's distance (squared, in the 2-norm) by at most 1. Overflow that wraps around,
   shifting a share down to the common scale, and leaving out later stages can only lower the score.
6. A floating-point score made from differences has a relative error, which the gain of
   `Transform.distortion` includes. One made from products is off by at most `product_error`.
"""

import math

from ...backend import Array, namespace

# More than float32 underflow can move a vector, and far less than the vectors' spread of about 1.
UNDERFLOW_MARGIN = 2.0**-60
# For a stage of integers within this length, |x|^2 fits in 32 bits.
_LONGEST_VECTOR = 37_000
#: Half the square of this distance fits in 31 bits. A score that wraps around is only looser.
LONGEST_DISTANCE = 65_000


def screen_radius(rdist: Array, margins: Array, gain: float, floor: float, root: float) -> Array:
    """How far from a query's vector the vector of a row within `rdist` can be.

    The last three arguments are `Transform.distortion`. Kernels compile this function for scalars.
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


def spectral_bound(axes: Array) -> float:
    """At least the spectral norm of `axes`, and close to it if they are nearly orthogonal."""
    xp = namespace(axes)
    wide = xp.astype(axes, xp.float64)
    # No eigenvalue of the Gram matrix exceeds its largest absolute row sum (Gershgorin).
    return math.sqrt(float(xp.max(xp.sum(xp.abs(wide.T @ wide), axis=1))))


def usable_code_range(code_range: int, width: int) -> int:
    """The largest integer code, up to `code_range`, at which no stage of `width` overflows."""
    return min(code_range, int(_LONGEST_VECTOR / math.sqrt(width)))


def residual_margin(width: int, code_range: int) -> float:
    """What float32's rounding, of the scaling and of the length, can hide of a residual."""
    return math.sqrt(width) * (code_range + width) * 2.0**-22
