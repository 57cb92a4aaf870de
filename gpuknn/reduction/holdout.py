"""Holdout editing: one random part of the rows judges the other."""

import numpy as np

from ..backend import Array, ops
from ..search import Index
from .classes import Classes
from .judging import Judge


def holdout_edit(
    index: Index, classes: Classes, test_size: float, rng: np.random.Generator
) -> Array:
    """Keep the rows of a random test part that 1-NN on the other rows gets right."""
    n_rows = index.n_rows
    n_test = min(max(1, round(test_size * n_rows)), n_rows - 1)
    keep = index.place.put(rng.permutation(n_rows) < n_test)
    test = ops.flatnonzero(keep)
    judge = Judge.of(index, classes).only(ops.flatnonzero(~keep))
    ops.put(keep, test, judge.upholds(test, 1, are_voters=False))
    return keep
