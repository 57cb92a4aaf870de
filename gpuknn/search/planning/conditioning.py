"""Choosing a transform in which rounding hides few of the distances that matter."""

import math
from dataclasses import replace

from ...backend import Array, namespace, ops
from ..job import Job
from ..screening.bound import screen_radius
from ..screening.transform import OUTLYING, Transform, learn_transform
from .estimates import quantiles

# Beyond this `blur`, an embedding in float64 is worth its time.
_MOST_BLUR = 0.01
_SAMPLE_ROWS, _MOST_PROBES = 256, 8
# Outlying values are clipped to between one and two times this many of the usual size.
_CLIPPED_SIZE = 8


def blur(transform: Transform) -> float:
    """The screen's radius for a distance of 0, where the rows lie about 1 from the origin."""
    return screen_radius(0.0, 0.0, *transform.distortion)


def choose_transform(job: Job, few_rows: Array) -> Transform:
    """A transform without axes for the job, of whose rows `few_rows` are a fair sample."""
    transform = learn_transform(few_rows, job.metric)
    if blur(transform) > _MOST_BLUR:  # Under the cosine, say, the rows are nearly parallel.
        transform = learn_transform(few_rows, job.metric.in_float64())
    xp = namespace(few_rows)
    peaks = xp.sort(xp.max(xp.abs(transform.centred(few_rows)), axis=1))
    usual = float(peaks[peaks.shape[0] // 4])
    if not 2.0**-30 < usual < float(peaks[-1]) / OUTLYING:
        return transform
    clipped = replace(transform, clip=2.0 ** math.frexp(_CLIPPED_SIZE * usual)[1])
    return clipped if _keeps_neighbors(job.sample(_SAMPLE_ROWS), transform, clipped) else transform


def _keeps_neighbors(rows: Array, transform: Transform, clipped: Transform) -> bool:
    """Whether the outlying rows that are near once clipped were mostly as near before.

    That holds if the outlying values repeat, as placeholders do. Clipping then spares the other
    values the rounding of a far wider range, and loosens little.
    """
    xp, before, after = namespace(rows), transform.centred(rows), clipped.centred(rows)
    probes = ops.flatnonzero(xp.any(xp.abs(before) > 2 * clipped.clip, axis=1))
    excesses = []
    for probe in map(int, probes[:_MOST_PROBES]):
        distances = xp.max(xp.abs(after - after[probe, :]), axis=1)
        distances[probe] = math.inf
        nearest = int(xp.argmin(distances))
        unclipped = float(xp.max(xp.abs(before[nearest, :] - before[probe, :])))
        excesses.append(unclipped - 2 * float(distances[nearest]))
    return bool(excesses) and float(quantiles(xp.asarray(excesses), 0.75)) <= 0
