"""Fitting integers to a sample of vectors: the stages of columns, and the scale of each."""

import math
from collections.abc import Callable
from typing import NamedTuple

from ...backend import Array, namespace, ops, place_of, to_numpy
from ..engines.base import Encoding
from ..screening.bound import LONGEST_DISTANCE, usable_code_range
from .estimates import quantiles

#: Integers of this range can afford room for the rare large vector.
ROOMY_CODE_RANGE = 1024
_MAX_DOUBLINGS = 3
_SMALLEST_STEP = 1e-12


class Fit(NamedTuple):
    code_scale: float  # to a unit of the transform
    doublings: tuple[int, ...]  # of that scale, in each stage
    slack: float  # what rounding adds to a query's radius
    clipped: float  # the share of the vectors that clipping moves far


def equal_stages(width: int, most: int) -> int:
    """The columns in each of the fewest equal stages of at `most` columns; 0 for one stage."""
    if not 0 < most < width:
        return 0
    return 16 * math.ceil(width / math.ceil(width / most) / 16)


def in_stages(vectors: Array, stage_width: int) -> Array:
    """The vectors cut up as (stages, vectors, stage_width), with zeros after the last column."""
    place, (n_vectors, width) = place_of(vectors), vectors.shape
    xp, padding = place.xp, -width % stage_width
    if padding:
        vectors = xp.concat([vectors, place.zeros((n_vectors, padding), vectors.dtype)], axis=1)
    return xp.permute_dims(xp.reshape(vectors, (n_vectors, -1, stage_width)), (1, 0, 2))


def fit_integers(encoding: Encoding, stages: Array, squares: Array, n_merged: int) -> Fit:
    """The finest scale at which each stage covers nearly every vector, and nearly any distance.

    `stages` are vectors from `in_stages`, with their `probe_squares`. The first `n_merged` of them
    count as one.
    """
    xp, (_, n_vectors, stage_width) = namespace(stages), stages.shape
    code_range = usable_code_range(encoding.code_range, n_merged * stage_width)

    def merged(values: Array, combine: Callable[..., Array]) -> Array:
        first = combine(values[:n_merged, ...], axis=0, keepdims=True)
        return xp.concat([first, values[n_merged:, ...]]) if n_merged < values.shape[0] else first

    squares = merged(squares, xp.sum)
    peaks = merged(xp.max(xp.abs(stages), axis=2), xp.max)  # (stages, vectors)
    diameters = xp.sqrt(quantiles(xp.sort(squares, stable=False)[..., -2], 0.9))  # (stages,)
    roomy = quantiles(peaks, 0.97) * max(1.0, code_range / ROOMY_CODE_RANGE)
    covered = xp.minimum(roomy, 1.5 * xp.max(peaks, axis=1))
    finest = ops.at_least(
        xp.maximum(covered / code_range, diameters / encoding.longest), _SMALLEST_STEP
    )
    diameter = math.sqrt(float(xp.sum(diameters**2)))
    step = max(float(xp.max(finest)), diameter / LONGEST_DISTANCE)
    doublings = xp.clip(xp.floor(xp.log2(step / finest)), 0.0, float(_MAX_DOUBLINGS))
    doublings[0] = 0
    gains = 2.0**doublings
    n_clipped = int(
        xp.count_nonzero(xp.any(peaks * gains[:, None] > 2 * code_range * step, axis=0))
    )
    # Rounding moves each vector about sqrt(width / 12) steps; a row's bound is the most.
    n_columns = stage_width * (n_merged - 1 + float(xp.sum(gains**-2.0)))
    slack = (2 * math.sqrt(n_columns / 12) + 0.6) * step
    return Fit(1 / step, tuple(map(int, to_numpy(doublings))), slack, n_clipped / n_vectors)


def roomy_code_scale(encoding: Encoding, vectors: Array, stage_width: int) -> float:
    """A scale from a few vectors alone, with room for others that are twice as large."""
    xp = namespace(vectors)
    # The second largest, since one may be outlying.
    peak = float(xp.sort(xp.max(xp.abs(vectors), axis=1))[-2])
    length = math.sqrt(float(xp.sort(xp.vecdot(vectors, vectors))[-2]))
    code_range = usable_code_range(encoding.code_range, stage_width or vectors.shape[1])
    return 1 / max(2 * peak / code_range, 2 * length / LONGEST_DISTANCE, _SMALLEST_STEP)
