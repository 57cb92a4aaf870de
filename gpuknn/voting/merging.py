"""Joining the voters that separate parts of a training set have found."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from ..backend import Array, ops, place_of, to_numpy
from . import vote
from .electorate import Poll
from .voters import Voters


def compacted(voters: Voters) -> Voters:
    """The same vote from few entries: those at the k-th distance become one for each class."""
    place, kth, k = place_of(voters.rdist), voters.kth_rdist(), voters.k
    xp, n_entries = place.xp, voters.rdist.shape[1]
    if n_entries <= k or not xp.any((voters.rdist[:, k:] == kth) & (kth < xp.inf)):
        return voters.first(k)
    entries = place.arange(n_entries)
    firsts = vote.first_ranks(xp.where(voters.rdist == kth, voters.codes + n_entries, entries))
    counts, weights = ops.tally(firsts, voters.n_rows(), n_entries), None
    is_kept = (firsts == entries) & (voters.rdist <= kth)
    counts = xp.where(is_kept, counts, 1.0)
    if voters.weights is not None:
        weights = ops.tally(firsts, voters.n_rows() * voters.weights, n_entries) / counts
    rdist = xp.where(is_kept, voters.rdist, xp.inf)
    order = xp.argsort(rdist, axis=1, stable=True)
    width = int(xp.max(xp.count_nonzero(is_kept, axis=1)))
    return replace(voters, rdist=rdist, counts=counts, weights=weights).reordered(order[:, :width])


def _joined(parts: Sequence[Voters], join: Callable[[list[Array], float], Array]) -> Voters:
    """One `Voters`, each of whose arrays is `join(arrays, padding)`."""
    is_counted = any(part.counts is not None for part in parts)
    has_weights = parts[0].weights is not None
    return Voters(
        join([part.rdist for part in parts], math.inf),
        parts[0].k,
        rows=join([part.rows for part in parts], 0),
        counts=join([part.n_rows() for part in parts], 1.0) if is_counted else None,
        weights=join([part.weights for part in parts], 0.0) if has_weights else None,
        codes=join([part.codes for part in parts], 0),
    )


def gathered(polls: Iterable[Poll], codes: Array, n_queries: int) -> Voters:
    """The compacted voters of all the polls, on the host, given the host `codes` of the rows."""
    chosen, parts = [], []
    for some, voters in polls:
        voters = voters.on_host()
        chosen.append(some if isinstance(some, slice) else to_numpy(some))
        parts.append(compacted(replace(voters, codes=codes[voters.rows])))

    def stack(arrays: list[Array], padding: float) -> Array:
        width = max(array.shape[1] for array in arrays)
        whole = np.full((n_queries, width), padding, arrays[0].dtype)
        for some, array in zip(chosen, arrays, strict=True):
            whole[some, : array.shape[1]] = array
        return whole

    return _joined(parts, stack)


def merged(*parts: Voters, shares_ties: bool) -> Voters:
    """The voters among the rows of all the consecutive `parts`."""
    xp = place_of(parts[0].rdist).xp
    voters = _joined(parts, lambda arrays, _padding: xp.concat(arrays, axis=1))
    voters = voters.reordered(xp.argsort(voters.rdist, axis=1, stable=True))
    return compacted(voters) if shares_ties else voters.first(voters.k)
