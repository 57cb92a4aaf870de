"""Labels, weights and groups, which the workers check and encode partition by partition."""

from functools import partial
from typing import Any

import dask
import numpy as np

from ..backend import HOST, Array, to_numpy
from ..estimators import Labels, check_labels, check_sample_weight, class_weights, encode_labels
from .partitions import Partitions


def checked_labels(values: Any, name: str = "y") -> Array:
    return to_numpy(check_labels(values, len(values), name))


def _encoded(name: str, values: Any) -> Labels | None:
    return encode_labels(checked_labels(values, name), HOST) if len(values) else None


def _all_classes(parts: list[Labels | None]) -> Array:
    met = np.concatenate([part.classes for part in parts if part is not None])
    return encode_labels(met, HOST).classes


def _recoded(part: Labels | None, classes: Array) -> Array:
    return HOST.arange(0) if part is None else classes.searchsorted(part.classes)[part.codes]


def encode(values: Partitions, name: str = "y") -> tuple[Any, Partitions]:
    """The sorted classes of all partitions (as a `Delayed`), and each row's place among them."""
    local = values.checked(partial(_encoded, name)).persist()
    classes = dask.delayed(_all_classes)(local.parts).persist()
    return classes, local.map(_recoded, Partitions([classes] * len(local.parts), local.lengths))


def _largest_total(counted: list[tuple[Array, Array]]) -> int:
    return int(np.bincount(*map(np.concatenate, zip(*counted, strict=True))).max())


def largest_count(codes: Partitions) -> int:
    """How often the commonest code occurs."""
    counted = codes.map(partial(np.unique, return_counts=True))
    return dask.delayed(_largest_total)(counted.parts).compute()


def _checked_weights(values: Any) -> Array:
    return check_sample_weight(values, len(values), may_be_zero=True)


def sample_weights(values: Partitions) -> Partitions:
    """The checked float64 weights."""
    weights = values.checked(_checked_weights).persist()
    check_sample_weight(weights.map(np.any).compute(), len(weights.parts))
    return weights


def _added(totals: Array, codes: Array, weights: Array | None) -> Array:
    # Adding on from the totals so far rounds just as one pass over all the rows would.
    weights = np.ones(len(codes)) if weights is None else weights
    return np.bincount(np.r_[: len(totals), codes], np.r_[totals, weights])


def _scaled(by_class: Array, codes: Array, weights: Array | float = 1.0) -> Array:
    return by_class[codes] * weights


def with_class_weights(
    classes: Array, codes: Partitions, class_weight: Any, weights: Partitions | None
) -> Partitions:
    """Each row's class weight, times its own from `weights`, which are cut like `codes`."""
    totals: Any = np.zeros(len(classes))
    for number, part in enumerate(codes.parts):
        totals = dask.delayed(_added)(totals, part, weights and weights.parts[number])
    scale = partial(_scaled, class_weights(classes, totals.compute(), class_weight))
    return codes.map(scale) if weights is None else codes.map(scale, weights)
