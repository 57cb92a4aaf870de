"""The table of metrics by name, and the checks of their parameters."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from ..backend import Array, to_numpy
from .angular import Correlation, Cosine, Haversine
from .base import Metric
from .counting import FORMULAS, Boolean, Hamming
from .given import Function, Precomputed
from .minkowski import Minkowski
from .mixed import Mixed
from .ratios import BrayCurtis, Canberra, NanEuclidean
from .scaled import Mahalanobis, Weighted, square_root

MIXED_METRICS = ("gower", "heom", "hvdm")


def _numbers(values: Any, name: str, ndim: int) -> Array:
    array = np.array(to_numpy(values), np.float64)
    if array.ndim != ndim or len(set(array.shape)) != 1 or not array.size:
        wanted = "one number for each column" if ndim == 1 else "a columns-by-columns matrix"
        raise ValueError(f"metric_params[{name!r}] must be {wanted}; got shape {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"metric_params[{name!r}] holds NaN or infinity; it must be finite.")
    return array


def _minkowski(p: object, params: dict[str, Any]) -> Metric:
    if not isinstance(p, Real) or not float(p) > 0:
        raise ValueError(f"p must be a number above 0 (1 is Manhattan, 2 is Euclidean); got {p!r}.")
    base, weights = Minkowski(float(p)), params.pop("w", None)
    if weights is None:
        return base
    weights = _numbers(weights, "w", 1)
    if weights.min() < 0:
        raise ValueError("metric_params['w'] must hold weights of 0 or more.")
    # In the limit, every weight above 0 has a root of 1.
    weights = np.sign(weights) if base.p == math.inf else weights
    return Weighted(base=base, weights=weights, parameter="w")


def _standardised(_p: object, params: dict[str, Any]) -> Metric:
    if (variances := params.pop("V", None)) is None:
        return Weighted()
    variances = _numbers(variances, "V", 1)
    if variances.min() < 1e-300:
        raise ValueError(
            f"metric_params['V'] must hold variances above 0; column {variances.argmin()} has "
            f"{variances.min():g}. Drop that column, or leave V out to have it learnt."
        )
    return Weighted(weights=1 / variances, parameter="V")


def _mahalanobis(_p: object, params: dict[str, Any]) -> Metric:
    for name in ("VI", "V"):
        if (matrix := params.pop(name, None)) is not None:
            return Mahalanobis(factor=square_root(_numbers(matrix, name, 2), name), parameter=name)
    return Mahalanobis()


_PLAIN: dict[str, Metric] = {
    "euclidean": Minkowski(2.0),
    "sqeuclidean": Minkowski(2.0, take_root=False),
    "manhattan": Minkowski(1.0),
    "chebyshev": Minkowski(math.inf),
    "cosine": Cosine(),
    "correlation": Correlation(),
    "haversine": Haversine(),
    "hamming": Hamming(),
    "canberra": Canberra(),
    "braycurtis": BrayCurtis(),
    "nan_euclidean": NanEuclidean(),
    "precomputed": Precomputed(),
    **{name: Boolean(name) for name in FORMULAS},
    **{name: Mixed(name) for name in MIXED_METRICS},
}
#: Each takes p and the user's metric_params, and removes the entries that it uses.
_WITH_PARAMETERS: dict[str, Callable[[object, dict[str, Any]], Metric]] = {
    "minkowski": _minkowski,
    "seuclidean": _standardised,
    "mahalanobis": _mahalanobis,
}
_ALIASES = {
    "p": "minkowski",
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
}
METRICS = sorted([*_PLAIN, *_WITH_PARAMETERS])


def make_metric(metric: object, p: object = 2, params: dict[str, Any] | None = None) -> Metric:
    """The metric that a user's `metric`, `p` and `metric_params` name, before it has learnt."""
    if isinstance(metric, Metric):
        return metric
    if not isinstance(params, dict | None):
        raise ValueError(f"metric_params must be a dict or None; got {params!r}.")
    params = dict(params or {})
    if isinstance(metric, str) and metric == "pyfunc":
        metric = params.pop("func", metric)
    if callable(metric) or hasattr(metric, "pairwise"):
        return Function(metric, params)
    name = _ALIASES.get(metric, metric) if isinstance(metric, str) else ""
    if name not in METRICS:
        raise ValueError(f"metric must be a function or one of {METRICS}; got {metric!r}.")
    p = params.pop("p", p)
    measure = _PLAIN.get(name) or _WITH_PARAMETERS[name](p, params)
    # These two describe the table, and are read along with it.
    unknown = set(params) - ({"categorical", "y"} if name in MIXED_METRICS else set())
    if unknown:
        raise ValueError(f"metric={metric!r} takes no metric_params named {sorted(unknown)}.")
    return measure
