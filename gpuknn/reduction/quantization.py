"""Moving prototypes to lower the training error, as in soft learning vector quantisation.

A row gives each of its nearest prototypes a share proportional to distance ** -sharpness. A step
raises the share of the row's own class: its prototypes move towards the row, and the others away.
A step is a weighted mean of row - prototype, so none of the constants has a unit. Every sum
is added in one order, so the prototypes have the same bits on any device.
"""

import math
import sys

import numpy as np

from ..backend import Array, namespace, ops, place_of, to_numpy
from ..metrics import widened
from ..search import Index
from .classes import Classes
from .groups import group_sums, group_totals
from .prototypes import Prototypes

#: The prototypes that share each row.
N_NEAREST = 8
N_STEPS = 40
_LEAST_BATCH = 4000
# Full-batch steps get as far as mini-batch ones in this share of their number.
_WHOLE_STEPS = 0.6
_RATE, _MOMENTUM = 1.5, 0.8
# Soft shares first widen the margins; sharper ones then place the boundary.
_FIRST_SHARPNESS, _LAST_SHARPNESS = 12, 24
# A row whose class has less than this share is perhaps noise, and pulls less.
_DOUBT = 0.2
# Most pairs pull less than this, and leaving them out saves most of the work.
_LEAST_PULL = 0.01


def move_prototypes(
    index: Index, classes: Classes, rows: Array, start: Prototypes, rng: np.random.Generator
) -> Prototypes:
    """The prototypes `start`, trained on the given `rows` of `index`."""
    xp, count = index.place.xp, start.values.shape[0]
    dtype = xp.float64 if index.take(rows[:1]).dtype == xp.float64 else xp.float32
    limit = min(index.metric.largest_value(index.n_columns), float(xp.finfo(dtype).max))
    values = best = widened(start.values)
    rate, least_error, velocity, usual = _RATE, math.inf, xp.zeros_like(values), None
    for step, batch in enumerate(batches := _batches(rows, count, rng)):
        done = step / len(batches)
        target = index.over(xp.astype(values, dtype))
        rdist, nearest = target.nearest(index.own(batch), min(N_NEAREST, count))  # (batch, nearest)
        is_own = ops.take(start.codes, nearest) == ops.take(classes.codes, batch)[:, None]
        sharpness = _FIRST_SHARPNESS + round(done * (_LAST_SHARPNESS - _FIRST_SHARPNESS))
        pulls, error = _pulls(index.metric.to_distances(rdist), is_own, sharpness)
        if error > 1.3 * least_error + 0.002:
            # The error rose by more than the noise between batches, so the steps overshot.
            values, rate, velocity = best, rate / 2, xp.zeros_like(values)
            continue
        if error < least_error:
            best, least_error = values, error
        drift, effort = _drift(index, batch, values, nearest, pulls)
        # A prototype that few rows pull takes short steps.
        usual = effort if usual is None else _MOMENTUM * usual + (1 - _MOMENTUM) * effort
        inertia = xp.maximum(usual, effort) + 0.3 * _mean(usual) + _LEAST_PULL
        velocity = _MOMENTUM * velocity + (1 - _MOMENTUM) * drift / inertia
        values = values + rate * (1 - done) * velocity
        ops.clip_in_place(values, limit)
    return Prototypes(xp.astype(values, dtype), start.codes)


def _batches(rows: Array, n_prototypes: int, rng: np.random.Generator) -> list[Array]:
    """Random rows for each step: four or more for each prototype, where there are that many."""
    size = max(_LEAST_BATCH, 4 * n_prototypes)
    if size >= rows.shape[0]:
        return [rows] * math.ceil(_WHOLE_STEPS * N_STEPS)
    draws = (np.sort(rng.choice(rows.shape[0], size, replace=False)) for _ in range(N_STEPS))
    return [ops.take(rows, place_of(rows).put(drawn)) for drawn in draws]


def _mean(values: Array) -> float:
    return float(to_numpy(values).mean())


def _power(bases: Array, exponent: int) -> Array:
    """By products alone, which unlike `pow` round alike everywhere."""
    if exponent == 1:
        return bases
    root = _power(bases, exponent // 2)
    return root * root * bases if exponent % 2 else root * root


def _pulls(distances: Array, is_own: Array, sharpness: int) -> tuple[Array, float]:
    """How hard each row pulls each of its prototypes, and the mean share of the wrong classes."""
    xp = namespace(distances)
    # The padding keeps a near match from taking the whole share.
    padded = distances + (0.3 * _mean(distances[:, 0]) or sys.float_info.min)
    closeness = padded[:, :1] / padded
    weights, sides = _power(closeness, sharpness), xp.astype(is_own, xp.int64)
    totals = ops.tally(sides, weights, 2)  # (batch, 2): of the other classes, and of the row's own
    whole = totals[:, :1] + totals[:, 1:]
    own_share = totals[:, 1:] / whole
    residuals = (xp.astype(is_own, xp.float64) - own_share) / (whole * (own_share + _DOUBT))
    return closeness * closeness * weights * residuals, 1 - _mean(own_share)


def _drift(
    index: Index, batch: Array, values: Array, nearest: Array, pulls: Array
) -> tuple[Array, Array]:
    """For each prototype, the total of pull * (row - prototype), and the (n, 1) total of |pull|."""
    xp, count = index.place.xp, values.shape[0]
    felt = ops.flatnonzero(xp.abs(pulls) > _LEAST_PULL)
    rows = ops.take(batch, felt // pulls.shape[1])
    pulled, pulls = (ops.take(xp.reshape(each, (-1,)), felt) for each in (nearest, pulls))
    net, effort = (group_sums(pulled, each, count)[:, None] for each in (pulls, xp.abs(pulls)))
    return group_totals(index, rows, pulled, count, pulls) - net * values, effort
