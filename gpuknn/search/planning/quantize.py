"""Fitting integers to a sample of points: the stages of columns, and the steps in each."""

import math
from typing import NamedTuple

from ...backend import Array, namespace, ops, place_of, to_numpy
from ..engines.base import Encoding
from ..screening.bound import LONGEST_DISTANCE, usable_levels
from .estimates import probe_squares, quantiles

#: Integers of this many levels can afford room for the rare large point.
ROOMY_LEVELS = 1024
_MAX_DOUBLINGS = 3
_SMALLEST_STEP = 1e-12


class Fit(NamedTuple):
    steps: float  # to a unit of the frame
    doublings: tuple[int, ...]  # of those steps, in each stage
    slack: float  # what rounding adds to a query's radius
    clipped: float  # the share of the points that clipping moves far
    stage_squares: Array  # each stage's `probe_squares`


def equal_stages(width: int, most: int) -> int:
    """The columns in each of the fewest equal stages of at `most` columns; 0 for one stage."""
    if not 0 < most < width:
        return 0
    return 16 * math.ceil(width / math.ceil(width / most) / 16)


def _in_stages(points: Array, stage_width: int) -> Array:
    """The points cut up as (stages, points, stage_width), with zeros after the last column."""
    place, (n_points, width) = place_of(points), points.shape
    xp, padding = place.xp, -width % stage_width
    if padding:
        points = xp.concat([points, place.zeros((n_points, padding), points.dtype)], axis=1)
    return xp.permute_dims(xp.reshape(points, (n_points, -1, stage_width)), (1, 0, 2))


def fit_integers(encoding: Encoding, points: Array, stage_width: int) -> Fit:
    """The finest steps in which each stage covers nearly every point, and nearly any distance."""
    xp, (n_points, width) = namespace(points), points.shape
    stages = _in_stages(points, stage_width or width)
    squares, levels = probe_squares(stages), usable_levels(encoding.levels, stages.shape[2])
    peaks = xp.max(xp.abs(stages), axis=2)  # (stages, points)
    diameters = xp.sqrt(quantiles(xp.sort(squares, stable=False)[..., -2], 0.9))  # (stages,)
    roomy = quantiles(peaks, 0.97) * max(1.0, levels / ROOMY_LEVELS)
    covered = xp.minimum(roomy, 1.5 * xp.max(peaks, axis=1))
    finest = ops.at_least(
        xp.maximum(covered / levels, diameters / encoding.longest), _SMALLEST_STEP
    )
    diameter = math.sqrt(float(xp.sum(diameters**2)))
    step = max(float(xp.max(finest)), diameter / LONGEST_DISTANCE)
    doublings = xp.clip(xp.floor(xp.log2(step / finest)), 0.0, float(_MAX_DOUBLINGS))
    doublings[0] = 0
    gains = 2.0**doublings
    n_clipped = int(xp.count_nonzero(xp.any(peaks * gains[:, None] > 2 * levels * step, axis=0)))
    # Rounding moves each point about sqrt(width / 12) steps; a row's bound is the most.
    slack = (2 * math.sqrt(width / 12 * float(xp.mean(gains**-2.0))) + 0.6) * step
    return Fit(1 / step, tuple(map(int, to_numpy(doublings))), slack, n_clipped / n_points, squares)


def roomy_steps(encoding: Encoding, points: Array, stage_width: int) -> float:
    """Steps from a few points alone, with room for others that are twice as large."""
    xp = namespace(points)
    # The second largest, since one may be wild.
    peak = float(xp.sort(xp.max(xp.abs(points), axis=1))[-2])
    length = math.sqrt(float(xp.sort(xp.vecdot(points, points))[-2]))
    levels = usable_levels(encoding.levels, stage_width or points.shape[1])
    return 1 / max(2 * peak / levels, 2 * length / LONGEST_DISTANCE, _SMALLEST_STEP)
