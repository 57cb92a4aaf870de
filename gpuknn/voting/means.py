"""The regressors' vote: a weighted mean of the neighbours' targets."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..backend import Array, block_rows, fill_blocks, ops, place_of, spans, to_numpy
from ..inputs import is_sparse
from ..metrics import ordered_sum
from .entries import Entries
from .voters import Voters


def _targets_of(targets: Array, rows: Array) -> Array:
    """`targets[rows]`, dense and in the place of `rows`: (queries, k, outputs)."""
    if not is_sparse(targets):
        return ops.take(targets, rows)
    dense = targets[to_numpy(rows).ravel()].toarray().reshape(*rows.shape, targets.shape[1])
    return place_of(rows).put(dense)


@dataclass(frozen=True, eq=False)
class Averager:
    """The targets of an electorate's rows and, if equal rows vote together, each set's sum."""

    targets: Array  # (rows, outputs), or sparse on the host
    sets: Array | None = None  # (rows,)
    sums: Array | None = None  # (sets, outputs)

    @classmethod
    def of(cls, targets: Array, entries: Entries | None) -> "Averager":
        if entries is None:
            return cls(targets)
        sets = to_numpy(entries.of_rows)
        members = sparse.csr_array((np.ones(len(sets)), (sets, np.arange(len(sets)))))
        if is_sparse(targets):
            return cls(targets, entries.of_rows, members @ targets)
        return cls(targets, entries.of_rows, place_of(targets).put(members @ to_numpy(targets)))

    def _of_entries(self, voters: Voters) -> Array:
        """The mean target of each entry's rows: (queries, entries, outputs)."""
        if self.sets is None:
            return _targets_of(self.targets, voters.rows)
        xp, sets = place_of(voters.rows).xp, ops.take(self.sets, voters.rows)
        sums = _targets_of(self.sums, sets)
        if voters.own_rows is not None:
            own = voters.own_rows[:, None]
            is_own = (sets == ops.take(self.sets, own))[..., None]
            sums = xp.where(is_own, sums - _targets_of(self.targets, own), sums)
        return sums / voters.n_rows()[..., None]

    def means(self, voters: Voters, weights: Array | None) -> Array:
        """(queries, outputs); NaN where the entries' `weights` are all 0.

        Terms are added in a fixed order, which trailing weights of zero do not disturb.
        """
        place, (n_queries, n_entries) = place_of(voters.rows), voters.rows.shape
        xp = place.xp
        if weights is not None:
            # With the largest at 1, no product overflows.
            largest = xp.max(weights, axis=1, keepdims=True)
            weights = weights / xp.where(largest > 0, largest, xp.nan)

        def means(block: slice) -> Array:
            values = xp.permute_dims(self._of_entries(voters.select(block)), (0, 2, 1))
            if weights is None:
                return ops.divide(ordered_sum(values), n_entries)
            some = weights[block, None, :]
            return ordered_sum(values * some) / ordered_sum(some)

        size = block_rows(place, 32 * n_entries * self.targets.shape[1])
        return fill_blocks(means, spans(n_queries, size), blas=False)
