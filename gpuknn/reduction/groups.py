"""Summaries of rows by group, where a group is a class or a cluster."""

import numpy as np

from ..backend import Array, block_rows, map_blocks, ops, place_of, spans, to_numpy
from ..inputs import is_sparse
from ..search import Index, RowsByClass, pair_rdist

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


def group_totals(
    index: Index, rows: Array, groups: Array, n_groups: int, weights: Array | None = None
) -> Array:
    """The float64 total of the `rows` in each group, times their `weights`: (groups, columns).

    The host adds row after row, so the bits are the same on any device and under any budget.
    """
    from scipy.sparse import csr_array

    order, n_columns = RowsByClass.of(to_numpy(groups), n_groups).order, index.n_columns
    rows, groups = ops.take(rows, index.place.put(order)), to_numpy(groups)[order]
    factors = np.ones(len(order)) if weights is None else to_numpy(weights)[order]
    totals = np.zeros((n_groups, n_columns))

    def add(block: slice) -> None:
        values, met = index.take(rows[block]), groups[block]
        terms = (values.toarray() if is_sparse(values) else to_numpy(values)) * factors[block, None]
        terms[0] += totals[met[0]]  # This group may have begun in the block before.
        edges = np.flatnonzero(np.diff(met, prepend=-1, append=-1))
        # A sparse product adds in order, and factors of 1 make fused multiply-adds exact.
        runs = np.ones(len(met)), np.arange(len(met)), edges
        totals[met[edges[:-1]]] = csr_array(runs, (len(edges) - 1, len(met))) @ terms

    size = block_rows(index.place, 32 * n_columns + 128, caches=4)
    for block in spans(len(order), size) if len(order) else ():
        add(block)
    return index.place.put(totals)


def group_means(index: Index, rows: Array, groups: Array, n_groups: int) -> Array:
    """The float64 mean of the `rows` in each group, or zeros: (groups, columns)."""
    xp, totals = index.place.xp, group_totals(index, rows, groups, n_groups)
    totals /= xp.astype(ops.at_least(ops.bincount(groups, n_groups), 1), xp.float64)[:, None]
    return totals


def rdist_to_points(index: Index, rows: Array, points: Array, chosen: Array) -> Array:
    """The reduced distance from each of `rows` to the one of `points` that is `chosen` for it."""

    def measure(rows: Array, chosen: Array) -> Array:
        positions = index.place.arange(rows.shape[0])
        return pair_rdist(index.metric, index.take(rows), positions, points, chosen)

    return map_blocks(measure, rows, chosen, width=index.n_columns, threads=index.threads)


def central_rows(index: Index, rows: Array, groups: Array, n_groups: int) -> Array:
    """For each group that occurs, the one of its ascending `rows` that is nearest its mean.

    Where rows cannot be averaged, it is the medoid.
    """
    if not index.metric.has_means:
        return _medoids(index, rows, groups, n_groups)
    rdist = rdist_to_points(index, rows, group_means(index, rows, groups, n_groups), groups)
    return ops.take(rows, least_of_groups(groups, rdist))


def _medoids(index: Index, rows: Array, groups: Array, n_groups: int) -> Array:
    """Of a few evenly spaced rows of each group, the one nearest to the group in total."""
    place, members = index.place, to_numpy(groups)
    sizes, by_group = np.bincount(members, minlength=n_groups), np.argsort(members, kind="stable")
    starts, n_tries = sizes.cumsum() - sizes, min(_MEDOID_TRIES, sizes.max())
    best, least = np.zeros(n_groups, np.int64), np.full(n_groups, np.inf)
    for turn in range(n_tries):
        tried = by_group.take(starts + turn * sizes // n_tries, mode="clip")
        rdist = rdist_to_points(index, rows, index.take(ops.take(rows, place.put(tried))), groups)
        totals = group_sums(members, rdist, n_groups)
        best, least = np.where(totals < least, tried, best), np.minimum(totals, least)
    return ops.take(rows, place.put(best[sizes > 0]))
