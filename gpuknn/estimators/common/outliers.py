"""The label that stands in for a class when a query is an outlier."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...backend import Array, Place, is_foreign_array, to_numpy
from .labels import Labels


def decoded(labels: Labels, codes: Array, is_outlier: Array, label: Any, home: Place) -> Array:
    """The labels for `codes`, or `label` where the host mask says."""
    codes = np.where(is_outlier, labels.n_classes, to_numpy(codes))
    return Labels(_with_label(to_numpy(labels.classes), label), codes).decode(codes, home)


def _with_label(classes: Array, label: Any) -> Array:
    """`classes` and then `label`, in the same dtype if it can hold the label."""
    with np.errstate(invalid="ignore"):
        narrow = np.array([label]).astype(classes.dtype)
        joined = np.append(classes, narrow if narrow[0] == label else label)
        if (joined[:-1].astype(classes.dtype) != classes).any():
            raise ValueError(
                f"No dtype holds both outlier_label={label!r} and the classes exactly. Choose a "
                f"label that fits {classes.dtype}."
            )
    return joined


def outlier_labels(requested: Any, outputs: Sequence[Labels]) -> list[Any] | None:
    """The user's `outlier_label` as a label for each output."""
    if requested is None:
        return None
    if isinstance(requested, str) and requested == "most_frequent":
        return [_most_frequent(labels) for labels in outputs]
    requested = (
        to_numpy(requested).tolist()
        if is_foreign_array(requested) or hasattr(requested, "shape")
        else requested
    )
    chosen = list(requested) if isinstance(requested, list | tuple) else [requested] * len(outputs)
    if len(chosen) != len(outputs):
        raise ValueError(
            f"outlier_label has {len(chosen)} labels, but y has {len(outputs)} outputs."
        )
    for label, labels in zip(chosen, outputs, strict=True):
        classes = to_numpy(labels.classes)
        is_number = np.asarray(label).dtype.kind in "biuf"
        if np.ndim(label) or is_number != (classes.dtype.kind in "biuf"):
            raise TypeError(
                f"outlier_label must be one label of the classes' kind ({classes.dtype}); got "
                f"{label!r}."
            )
    return chosen


def _most_frequent(labels: Labels) -> Any:
    return to_numpy(labels.classes).tolist()[to_numpy(labels.sizes).argmax()]
