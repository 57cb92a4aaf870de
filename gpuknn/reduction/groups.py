"""Summaries of rows by group, where a group is a class or a cluster."""

import math

import numpy as np

from ..backend import ops
from ..backend.blocks import block_rows, fill_blocks, spans
from ..backend.place import HOST, Array, place_of, to_numpy
from ..search.direct import pair_sums
from ..search.index import Index
from ..search.metrics.base import widened
from ..search.sparse import is_sparse

# Trying every row of a group as its medoid would take time quadratic in its size.
_MEDOID_TRIES = 16


def least_of_groups(groups: Array, keys: Array) -> Array:
    """For each group that occurs, in ascending order, the first position of its least key."""
    place = place_of(groups)
    order = ops.lexsort([groups, keys])
    ranked = ops.take(groups, order)
    return order[(ranked != place.xp.roll(ranked, 1)) | (place.arange(order.shape[0]) == 0)]


def ranks_in_groups(groups: Array, keys: Array) -> Array:
    """Each position's rank within its group, from 0, by key and then by position."""
    place = place_of(groups)
    xp, order = place.xp, ops.lexsort([groups, keys])
    ranked = ops.take(groups, order)
    ranks = place.empty(order.shape[0], xp.int64)
    ops.put(ranks, order, place.arange(order.shape[0]) - xp.searchsorted(ranked, ranked))
    return ranks


def group_sums(groups: Array, values: Array, n_groups: int) -> Array:
    """The total of `values` in each group, added on the host so that every device agrees."""
    totals = np.bincount(to_numpy(groups), to_numpy(values), n_groups)
    return place_of(groups).put(totals.astype(np.float64, copy=False))


def group_totals(index: Index, rows: Array, groups: Array, n_groups: int, weights: Array) -> Array:
    """The float64 weighted total of the `rows` in each group: (groups, columns)."""
    place, n_columns = index.place, index.n_columns
    xp, totals = place.xp, place.zeros((n_groups, n_columns), place.xp.float64)
    if place.is_numpy:
        from scipy.sparse import csc_array

        # A dense product would cost rows x groups, and wake BLAS's threads for little.
        for block in spans(rows.shape[0], block_rows(place, 16 * n_columns + 32)):
            size = block.stop - block.start
            entries = weights[block], groups[block], np.arange(size + 1)
            totals += csc_array(entries, (n_groups, size)) @ widened(index.take(rows[block]))
        return totals
    order = xp.argsort(groups, stable=True)
    rows, groups, weights = (ops.take(array, order) for array in (rows, groups, weights))
    # Sorted by group, a block meets few groups, and one small product adds up their rows.
    square = min(math.isqrt(block_rows(place, 32)), block_rows(place, 32 * n_columns))
    for block in spans(rows.shape[0], max(square, block_rows(place, 16 * (n_columns + n_groups)))):
        met = xp.unique_values(groups[block])
        members = xp.where(met[:, None] == groups[block], weights[block], 0.0)  # (met, block)
        added = members @ widened(index.take(rows[block]))
        ops.put(totals, met, ops.take(totals, met) + added)
    return totals


def group_means(index: Index, rows: Array, groups: Array, n_groups: int) -> Array:
    """The float64 mean of the `rows` in each group, or zeros: (groups, columns)."""
    place = index.place
    xp, ones = place.xp, place.full(rows.shape[0], 1.0, place.xp.float64)
    sizes = xp.astype(ops.at_least(ops.bincount(groups, n_groups), 1), xp.float64)
    return group_totals(index, rows, groups, n_groups, ones) / sizes[:, None]


def ordered_means(index: Index, rows: Array, groups: Array, n_groups: int) -> Array:
    """`group_means` with the same bits on any device and budget: the host adds row after row."""
    from scipy.sparse import csr_array

    members, totals = to_numpy(groups), np.zeros((n_groups, index.n_columns))
    for block in spans(rows.shape[0], block_rows(HOST, 48 * index.n_columns + 128)):
        met, slots = np.unique(members[block], return_inverse=True)
        # A sparse product adds its terms in order, so each total goes on from where it stood.
        values = index.take(rows[block])
        terms = np.concat(
            [totals[met], values.toarray() if is_sparse(values) else to_numpy(values)]
        )
        cells = np.concat([np.arange(len(met)), slots]), np.arange(len(terms))
        totals[met] = csr_array((np.ones(len(terms)), cells)) @ terms
    totals /= np.maximum(1, np.bincount(members, minlength=n_groups))[:, None]
    return index.place.put(totals)


def sums_to_points(index: Index, rows: Array, points: Array, chosen: Array) -> Array:
    """The sum from each of `rows` to the one of `points` that is `chosen` for it."""

    def measure(block: slice) -> Array:
        positions = index.place.arange(block.stop - block.start)
        return pair_sums(index.metric, index.take(rows[block]), positions, points, chosen[block])

    size = block_rows(index.place, 48 * index.n_columns, index.threads)
    return fill_blocks(measure, spans(rows.shape[0], size), index.threads, blas=False)


def central_rows(index: Index, rows: Array, groups: Array, n_groups: int) -> Array:
    """For each group that occurs, the one of its ascending `rows` that is nearest its mean.

    Where rows cannot be averaged, it is the medoid.
    """
    if not index.metric.has_means:
        return _medoids(index, rows, groups, n_groups)
    sums = sums_to_points(index, rows, ordered_means(index, rows, groups, n_groups), groups)
    return ops.take(rows, least_of_groups(groups, sums))


def _medoids(index: Index, rows: Array, groups: Array, n_groups: int) -> Array:
    """Of a few evenly spaced rows of each group, the one with the least total sum to the group."""
    place, members = index.place, to_numpy(groups)
    sizes, by_group = np.bincount(members, minlength=n_groups), np.argsort(members, kind="stable")
    starts, n_tries = sizes.cumsum() - sizes, min(_MEDOID_TRIES, sizes.max())
    best, least = np.zeros(n_groups, np.int64), np.full(n_groups, np.inf)
    for turn in range(n_tries):
        tried = by_group.take(starts + turn * sizes // n_tries, mode="clip")
        sums = sums_to_points(index, rows, index.take(ops.take(rows, place.put(tried))), groups)
        totals = group_sums(members, sums, n_groups)
        best, least = np.where(totals < least, tried, best), np.minimum(totals, least)
    return ops.take(rows, place.put(best[sizes > 0]))
