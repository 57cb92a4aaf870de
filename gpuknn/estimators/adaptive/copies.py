"""Telling rows that were copied, as by oversampling or a join, from rows that are equal by chance.

A row that is judged by its own copy is always right, which a new query is not. But in coarse data
new queries do equal training rows, and leaving out just the row itself is then the honest test.
"""

import numpy as np

from ...backend import HOST, Array, ops, place_of, runs_of_duplicates, to_numpy

# Fewer copies than this share of the rows change no figure by much.
_LEAST_COPIED = 0.1
# The distinct rows that are needed, and that are enough, to judge how coarse the columns are.
_FEWEST_DISTINCT, _SAMPLED_DISTINCT = 100, 512
# Columns that depend on each other collide far more often than independent ones, hence so few.
_IMPLAUSIBLE_DUPLICATES = 1e-9


def groups_of_copies(rows: Array, threads: int) -> Array | None:
    """On the host, a code for each dense row that its copies share; None if few are copies."""
    n_rows, n_columns = rows.shape
    if n_rows <= _FEWEST_DISTINCT or n_columns == 1:  # Distinct rows never share a lone column.
        return None
    with (place := place_of(rows)).active():
        order, is_first = map(to_numpy, runs_of_duplicates(rows, threads))
        firsts = np.sort(order[is_first])
        if not _FEWEST_DISTINCT <= len(firsts) <= (1 - _LEAST_COPIED) * n_rows:
            return None
        some = firsts[ops.scattered_order(HOST, len(firsts), _SAMPLED_DISTINCT)]
        sample = to_numpy(ops.take(rows, place.put(some)))
    if n_rows * np.prod([*map(_collision_rate, sample.T)]) > _IMPLAUSIBLE_DUPLICATES:
        return None
    codes = np.empty(n_rows, np.int64)
    codes[order] = ops.run_numbers(is_first)
    return ops.numbered_as_met(codes)


def _collision_rate(column: Array) -> float:
    """The share of pairs of entries that are equal, or both missing."""
    counts = np.unique(column, return_counts=True, equal_nan=True)[1]
    return float(counts @ (counts - 1) / (len(column) * (len(column) - 1)))
