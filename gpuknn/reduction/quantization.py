"""Moving prototypes to lower the training error, as in soft learning vector quantisation.

A row gives each of its nearest prototypes a share proportional to distance ** -sharpness. A step
raises the share of the row's own class: its prototypes move towards the row, and the others away.
Steps are weighted means of the gaps to rows, so none of the constants has a unit.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..backend import ops
from ..backend.place import Array, namespace, place_of
from ..search.index import Index
from .among import nearest_in
from .classes import Classes
from .groups import group_sums, group_totals
from .prototypes import Prototypes

#: The prototypes that share each row.
N_NEAREST = 8
N_STEPS = 40
_LEAST_BATCH = 4000
_RATE, _MOMENTUM = 1.2, 0.8
# A row whose class has less than this share is perhaps noise, and pulls less.
_DOUBT = 0.3
# Most pairs pull less than this, and leaving them out saves most of the work.
_LEAST_PULL = 0.01


def move_prototypes(
    index: Index, classes: Classes, rows: Array, start: Prototypes, rng: np.random.Generator
) -> Prototypes:
    """The prototypes `start`, trained on the given `rows` of `index`."""
    xp, count = index.place.xp, start.values.shape[0]
    dtype = xp.float64 if index.take(rows[:1]).dtype == xp.float64 else xp.float32
    limit = min(index.metric.largest_value(index.n_columns), float(xp.finfo(dtype).max))
    values = xp.astype(start.values, xp.float64)
    sharpness, velocity, usual = None, xp.zeros_like(values), None
    for step, batch in enumerate(_batches(rows, count, rng)):
        target = index.over(xp.astype(values, dtype))
        sums, nearest = nearest_in(target, index, batch, min(N_NEAREST, count))  # (batch, nearest)
        closeness = _closeness(index.metric.to_distances(sums))
        is_own = ops.take(start.codes, nearest) == ops.take(classes.codes, batch)[:, None]
        sharpness = sharpness or _choose_sharpness(closeness, is_own)
        shares, own_share = _shares(closeness, is_own, sharpness)
        pulls = shares * (xp.astype(is_own, xp.float64) - own_share) / (own_share + _DOUBT)
        drift, effort = _drift(index, batch, values, nearest, pulls)
        # A prototype that few rows pull takes short steps.
        usual = effort if usual is None else _MOMENTUM * usual + (1 - _MOMENTUM) * effort
        inertia = xp.maximum(usual, effort) + 0.3 * xp.mean(usual) + _LEAST_PULL
        velocity = _MOMENTUM * velocity + (1 - _MOMENTUM) * drift / inertia
        values += _RATE * (1 - step / N_STEPS) * velocity
        ops.clip_in_place(values, limit)
    return Prototypes(xp.astype(values, dtype), start.codes)


def _batches(rows: Array, n_prototypes: int, rng: np.random.Generator) -> Iterator[Array]:
    """Random rows for each step: four or more for each prototype, where there are that many."""
    size = min(rows.shape[0], max(_LEAST_BATCH, 4 * n_prototypes))
    for _ in range(N_STEPS):
        drawn = np.sort(rng.choice(rows.shape[0], size, replace=False))
        yield ops.take(rows, place_of(rows).put(drawn))


def _closeness(distances: Array) -> Array:
    """The nearest distance over each, with a floor that keeps exact matches from taking all."""
    xp = namespace(distances)
    padded = distances + (0.05 * float(xp.mean(distances[:, 0])) or math.ulp(0))
    return padded[:, :1] / padded


def _shares(closeness: Array, is_own: Array, sharpness: float) -> tuple[Array, Array]:
    """Each prototype's share of each row, and the (rows, 1) share of the row's own class."""
    xp, weights = namespace(closeness), closeness**sharpness
    shares = weights / xp.sum(weights, axis=1, keepdims=True)
    return shares, xp.sum(xp.where(is_own, shares, 0.0), axis=1, keepdims=True)


def _choose_sharpness(closeness: Array, is_own: Array) -> float:
    """Half the sharpness that best explains the labels; the softer shares widen the margins."""
    xp = namespace(closeness)

    def likelihood(sharpness: float) -> float:
        return float(xp.mean(xp.log(_shares(closeness, is_own, sharpness)[1] + 0.01)))

    return max((2 ** (step / 2) for step in range(2, 14)), key=likelihood) / 2


def _drift(
    index: Index, batch: Array, values: Array, nearest: Array, pulls: Array
) -> tuple[Array, Array]:
    """For each prototype, the total of pull * (row - prototype), and the (n, 1) total of |pull|."""
    xp, count = index.place.xp, values.shape[0]
    is_felt = xp.abs(pulls) > _LEAST_PULL
    rows = ops.take(batch, ops.flatnonzero(is_felt) // pulls.shape[1])
    pulled, pulls = nearest[is_felt], pulls[is_felt]
    net, effort = (group_sums(pulled, each, count)[:, None] for each in (pulls, xp.abs(pulls)))
    return group_totals(index, rows, pulled, count, pulls) - net * values, effort
