"""Recipes: the exact reduced distances that the dense kernel has code for, and their numbers."""

import math
from itertools import product
from typing import Any

import numpy as np

from ....backend import Array
from ....metrics import (
    LANES,
    Correlation,
    Cosine,
    Haversine,
    Mahalanobis,
    Metric,
    Minkowski,
    Weighted,
)

_FEWER_LANES = (4, 8)
_NAMES: dict[type, str] = {
    kind: kind.__name__ for kind in (Cosine, Correlation, Haversine, Mahalanobis)
}
#: Recipes, by number. A Minkowski recipe is (power, whether weighted), with None for any power, and
#: with the vector length as a third item if it is specialised for short rows.
RECIPES: tuple[Any, ...] = (
    *product((2, 1, None), (False, True)),
    (math.inf, False),
    *product((2, 1), [False], _FEWER_LANES),
    *_NAMES.values(),
)
# Shorter rows gain nothing, and the squares of longer ones could overflow 32 bits.
_FEWEST_COLUMNS, _MOST_COLUMNS = 64, 2**15


def recipe_for(metric: Metric, n_columns: int = LANES) -> tuple[int, np.ndarray] | None:
    """The kernel's number for the metric's rdist, and its parameters; None if it has none."""
    key: Any = _NAMES.get(type(metric))
    parameters: Any = np.empty(0)
    if isinstance(metric, Minkowski | Weighted):
        p = metric.base.p if isinstance(metric, Weighted) else metric.p
        weights = metric.weights if isinstance(metric, Weighted) else None
        key = (p if p in (1, 2, math.inf) else None, weights is not None)
        shorter = ((*key, lanes) for lanes in _FEWER_LANES if n_columns <= lanes)
        key = next((each for each in shorter if each in RECIPES), key)
        parameters = np.concat([[p], [] if weights is None else weights, np.zeros(LANES)])
    elif isinstance(metric, Mahalanobis) and metric.factor is not None:
        padded = np.pad(metric.factor, ((0, 0), (0, -metric.factor.shape[1] % LANES)))
        parameters = padded.reshape(len(padded), -1, LANES).transpose(1, 0, 2).copy()
    return (RECIPES.index(key), parameters) if key in RECIPES else None


def byte_power(metric: Metric, rows: Array) -> int:
    """The power, 1 or 2, with which `byte_rdist` serves these rows; 0 if it does not."""
    fits = rows.dtype == np.uint8 and _FEWEST_COLUMNS <= rows.shape[1] <= _MOST_COLUMNS
    return int(metric.p) if fits and type(metric) is Minkowski and metric.p in (1, 2) else 0


def as_bytes(queries: Array) -> tuple[Array, Array]:
    """The queries as bytes, and a mask of those that this leaves unchanged."""
    with np.errstate(invalid="ignore"):
        narrow = queries.astype(np.uint8)
    return narrow, (narrow == queries).all(axis=1)
