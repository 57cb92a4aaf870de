"""Multiedit (Devijver and Kittler): holdout editing around a ring of blocks, over and over."""

import numpy as np

from ..backend import Array, ops, progress
from ..search import Index, pair_rdist
from .classes import Classes
from .shortlists import Shortlists

# A list with this many entries for each block misses a given block less than once in e ** 8.
_ENTRIES_PER_BLOCK = 8
_MAX_ENTRIES = 64
_NO_BLOCK = -1


def multiedit_rows(
    index: Index, classes: Classes, n_splits: int, patience: int, rng: np.random.Generator
) -> Array:
    """Keep the rows that last until `patience` passes in a row drop none, or blocks run empty."""
    place, xp = index.place, index.place.xp
    if index.n_rows < n_splits:
        return place.full(index.n_rows, True, xp.bool)
    lists = Shortlists(index, min(_ENTRIES_PER_BLOCK * n_splits, _MAX_ENTRIES))
    live, idle_passes = place.arange(index.n_rows), 0
    with progress("Editing", None, "passes") as advance:
        while idle_passes < patience and live.shape[0] >= n_splits:
            drawn = place.put(rng.permutation(live.shape[0]) % n_splits)
            blocks = place.full(index.n_rows, _NO_BLOCK, xp.int64)
            ops.put(blocks, live, drawn)
            nearest = lists.nearest_in_group(live, blocks, (drawn + 1) % n_splits)
            is_wrong = ops.take(classes.codes, nearest) != ops.take(classes.codes, live)
            if index.metric.undefined_rdist < xp.inf:  # A row at no defined distance has no vote.
                rdist = pair_rdist(index.metric, index.rows, live, index.rows, nearest)
                is_wrong &= place.put(rdist) < index.metric.undefined_rdist
            wrong, live = live[is_wrong], live[~is_wrong]
            lists.drop(wrong)
            idle_passes = 0 if wrong.shape[0] else idle_passes + 1
            advance(1)
    return lists.is_live
