"""Multiedit (Devijver and Kittler): holdout editing around a ring of blocks, over and over."""

import numpy as np

from ..backend import Array, ops, progress, to_numpy
from ..search import NO_ROW, Index
from .classes import Classes
from .judging import Judge
from .shortlists import Shortlists

# A list with this many entries for each block misses a given block less than once in e ** 8.
_ENTRIES_PER_BLOCK = 8
_MAX_ENTRIES = 64
_NO_BLOCK = -1


def multiedit_rows(
    index: Index,
    classes: Classes,
    n_splits: int,
    patience: int,
    rng: np.random.Generator,
    is_spared: Array,
) -> Array:
    """Keep the rows that last until `patience` passes in a row drop none, or blocks run empty."""
    place, xp = index.place, index.place.xp
    if index.n_rows < n_splits:
        return place.full(index.n_rows, True, xp.bool)
    lists = Shortlists(index, min(_ENTRIES_PER_BLOCK * n_splits, _MAX_ENTRIES))
    judge, live, idle_passes = Judge.of(index, classes), place.arange(index.n_rows), 0
    with progress("Editing", None, "passes") as advance:
        while idle_passes < patience and live.shape[0] >= n_splits:
            drawn = place.put(rng.permutation(live.shape[0]) % n_splits)
            blocks = place.full(index.n_rows, _NO_BLOCK, xp.int64)
            ops.put(blocks, live, drawn)
            is_wrong = ~_upheld(judge, lists, live, blocks, (drawn + 1) % n_splits)
            is_wrong &= ~ops.take(is_spared, live)
            wrong, live = live[is_wrong], live[~is_wrong]
            lists.drop(wrong)
            idle_passes = 0 if wrong.shape[0] else idle_passes + 1
            advance(1)
    return lists.is_live


def _upheld(judge: Judge, lists: Shortlists, rows: Array, blocks: Array, wanted: Array) -> Array:
    """Whether 1-NN on the block `wanted` for it gets each of `rows` right."""
    nearest, codes = lists.nearest_in_group(rows, blocks, wanted), judge.classes.codes
    upheld = ops.take(codes, nearest) == ops.take(codes, rows)
    unsure = ops.flatnonzero(nearest == NO_ROW)
    theirs = ops.take(wanted, unsure)
    for block in np.unique(to_numpy(theirs)).tolist():
        some, voters = unsure[theirs == block], judge.only(ops.flatnonzero(blocks == block))
        ops.put(
            upheld, some, voters.upholds_listed(lists, ops.take(rows, some), 1, are_voters=False)
        )
    return upheld
