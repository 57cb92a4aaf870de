"""Multiedit (Devijver and Kittler): holdout editing around a ring of blocks, over and over."""

import numpy as np

from ..backend import Array, block_rows, fill_blocks, ops, progress, spans, to_numpy
from ..search import NO_ROW, Index, RowFilter, pair_rdist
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
    live, calm_passes = place.arange(index.n_rows), 0
    with progress("Editing", None, "passes") as advance:
        while calm_passes < patience and live.shape[0] >= n_splits:
            drawn = place.put(rng.permutation(live.shape[0]) % n_splits)
            blocks = place.full(index.n_rows, _NO_BLOCK, xp.int64)
            ops.put(blocks, live, drawn)
            nearest = _nearest_in_block(lists, live, blocks, (drawn + 1) % n_splits)
            is_wrong = ops.take(classes.codes, nearest) != ops.take(classes.codes, live)
            if index.metric.undefined_rdist < xp.inf:  # A row with no distance to it is no judge.
                rdist = pair_rdist(index.metric, index.rows, live, index.rows, nearest)
                is_wrong &= place.put(rdist) < index.metric.undefined_rdist
            wrong, live = live[is_wrong], live[~is_wrong]
            lists.drop(wrong)
            calm_passes = 0 if wrong.shape[0] else calm_passes + 1
            advance(1)
    return lists.is_live


def _nearest_in_block(lists: Shortlists, rows: Array, blocks: Array, wanted: Array) -> Array:
    """For each of `rows`, its nearest row in the block `wanted` for it."""
    index, xp = lists.index, lists.index.place.xp
    nearest = index.place.full(rows.shape[0], NO_ROW, xp.int64)
    pending = index.place.arange(rows.shape[0])
    # Most lists answer within a few entries, so they are read a stretch at a time.
    for stretch in spans(lists.width, 6):
        asked = ops.take(rows, pending), ops.take(wanted, pending)
        found = _first_in_block(lists, stretch, blocks, *asked)
        ops.put(nearest, pending, found)
        pending = pending[found == NO_ROW]
        if not pending.shape[0]:
            return nearest
    lists.top_up(ops.take(rows, pending), lists.width // 2)
    missed = ops.take(wanted, pending)
    for block in np.unique(to_numpy(missed)).tolist():
        asking = pending[missed == block]
        in_block = RowFilter(among=ops.flatnonzero(blocks == block))
        searched = index.nearest(index.own(ops.take(rows, asking)), 1, in_block)
        ops.put(nearest, asking, searched.indices[:, 0])
    return nearest


def _first_in_block(
    lists: Shortlists, stretch: slice, blocks: Array, rows: Array, wanted: Array
) -> Array:
    """The first entry in a stretch of each row's list that lies in its wanted block, or NO_ROW."""
    place = lists.index.place
    xp = place.xp

    def first(part: slice) -> Array:
        entries = ops.take(lists.entries[:, stretch], rows[part])  # (rows, stretch)
        is_hit = ops.take(blocks, entries) == wanted[part][:, None]
        ranks = xp.argmax(xp.astype(is_hit, xp.int8), axis=1)[:, None]
        is_found = ops.take_in_rows(is_hit, ranks)
        return xp.where(is_found, ops.take_in_rows(entries, ranks), NO_ROW)[:, 0]

    return fill_blocks(first, spans(rows.shape[0], block_rows(place, 192, 4)), blas=False)
