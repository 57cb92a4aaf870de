"""Holdout editing: one random part of the rows judges the other."""

import numpy as np

from ..backend import Array, ops
from ..search import Index, RowFilter
from .classes import Classes
from .wilson import agrees


def holdout_edit(
    index: Index, classes: Classes, test_size: float, rng: np.random.Generator
) -> Array:
    """Keep the rows of a random test part that 1-NN on the other rows gets right."""
    n_rows = index.n_rows
    n_test = min(max(1, round(test_size * n_rows)), n_rows - 1)
    keep = index.place.put(rng.permutation(n_rows) < n_test)
    test = ops.flatnonzero(keep)
    nearest = index.nearest(index.own(test), 1, RowFilter(among=ops.flatnonzero(~keep)))
    ops.put(keep, test, agrees(index, classes, ops.take(classes.codes, test), nearest))
    return keep
