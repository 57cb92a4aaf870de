"""Finding the rows whose labels are likely wrong.

Each row's k nearest other rows vote on its label twice. At first, the neighbour of rank r weighs
1 / r, and the share that backs a row's label is that row's *trust*. Then each weight is multiplied
by the neighbour's trust, so that mislabelled rows neither accuse others nor vouch for each other.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ...backend import Array, block_rows, fill_blocks, ops, place_of, spans, to_numpy
from ...voting import vote
from ..common.base import check_count
from ..common.indexing import find_neighbors, index_of
from ..common.labels import check_labels, encode_labels

# Keeps a say for neighbours that nobody backs, so that no vote is empty.
_LEAST_TRUST = 0.01


@dataclass(frozen=True)
class LabelAudit:
    """What `audit_labels` found. Arrays are in the library and on the device of X.

    Attributes
    ----------
    score : array of shape (rows,)
        The share of the neighbours' vote that is against the row's label, from 0 to 1.
    suggested : array of shape (rows,)
        The label that wins the vote, which for most rows is their own.
    confidence : array of shape (rows,)
        The share of the vote that is for the suggested label.
    suspects : array
        The rows whose suggested label differs from their own, worst first.
    neighbors, distances : arrays of shape (rows, n_neighbors)
        The rows that voted, nearest first.
    conflicts : list of arrays
        Each group of rows that lie at distance 0 from each other and do not all share a label.
    """

    score: Array
    suggested: Array
    confidence: Array
    suspects: Array
    neighbors: Array
    distances: Array
    conflicts: list[Array]


def audit_labels(
    X: Any,
    y: Any,
    *,
    n_neighbors: int = 15,
    metric: Any = "euclidean",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    device: str | None = None,
    n_jobs: int | None = None,
) -> LabelAudit:
    """Judge each row's label by its nearest other rows, in one search.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (rows, columns)
    y : array of shape (rows,)
    n_neighbors : int
        Capped at the number of other rows.
    metric, p, metric_params, device, n_jobs
        As for `NearestNeighbors`.
    """
    k = check_count(n_neighbors, "n_neighbors")
    index = index_of(X, metric, p, metric_params, y=y, device=device, n_jobs=n_jobs, copy=False)
    if index.n_rows < 2:
        raise ValueError("X has one row, and a label can be judged only by other rows.")
    place, home = index.place, place_of(X)
    labels = encode_labels(check_labels(y, index.n_rows), place)
    distances, neighbors = find_neighbors(index, None, min(k, index.n_rows - 1), place)
    with place.active():
        codes, n_classes = labels.codes, labels.n_classes
        no_distance = index.metric.to_distances(place.put(np.array([index.metric.undefined_rdist])))
        has_vote = distances < no_distance
        score, winners, confidence = _vote_twice(
            codes, n_classes, neighbors, has_vote, index.threads
        )
        outvoted = ops.flatnonzero(winners != codes)
        order = ops.lexsort([-ops.take(score, outvoted), -ops.take(confidence, outvoted)])
        suspects = ops.take(outvoted, order)
        rows, edges = _conflicts(codes, neighbors[:, 0], distances[:, 0] == 0)
    rows = home.put(rows)
    return LabelAudit(
        score=home.put(score),
        suggested=labels.decode(winners, home),
        confidence=home.put(confidence),
        suspects=home.put(suspects),
        neighbors=home.put(neighbors),
        distances=home.put(distances),
        conflicts=[rows[start:stop] for start, stop in pairwise(edges)],
    )


def _share(is_chosen: Array, weights: Array) -> Array:
    """The chosen neighbours' share of each row's weights: (rows, k) -> (rows,)."""
    xp = place_of(weights).xp
    totals = ops.tally(xp.astype(is_chosen, xp.int64), weights, 2)
    whole = totals[:, 0] + totals[:, 1]
    return totals[:, 1] / xp.where(whole > 0, whole, 1.0)


def _vote_twice(
    codes: Array, n_classes: int, neighbors: Array, has_vote: Array, threads: int
) -> tuple[Array, Array, Array]:
    """Each row's score, winning class, and that class's share."""
    place, (n_rows, k) = place_of(codes), neighbors.shape
    xp, blocks = place.xp, spans(n_rows, block_rows(place, 64 * k, threads))
    by_rank = 1.0 / xp.astype(place.arange(1, k + 1), xp.float64)

    def first_vote(block: slice) -> Array:
        agrees = ops.take(codes, neighbors[block, :]) == codes[block][:, None]  # (block, k)
        return _share(agrees, xp.where(has_vote[block, :], by_rank, 0.0))

    trust = fill_blocks(first_vote, blocks, threads, blas=False) + _LEAST_TRUST

    def second_vote(block: slice) -> tuple[Array, Array, Array]:
        theirs = ops.take(codes, neighbors[block, :])  # (block, k)
        weights = by_rank * ops.take(trust, neighbors[block, :])
        weights = xp.where(has_vote[block, :], weights, 0.0)
        winners = xp.where(
            has_vote[block, 0], vote.winners(theirs, weights, n_classes), codes[block]
        )
        against = _share(theirs != codes[block][:, None], weights)
        return against, winners, _share(theirs == winners[:, None], weights)

    return fill_blocks(second_vote, blocks, threads, blas=False)


def _conflicts(codes: Array, nearest: Array, is_duplicate: Array) -> tuple[Array, list[int]]:
    """The rows of the groups of duplicates whose labels differ, and where each group starts."""
    place = place_of(codes)
    xp, rows = place.xp, place.arange(codes.shape[0])
    # Ties go to the earliest row, so a copy's nearest is the first of its group, however large.
    firsts = xp.where(is_duplicate, xp.minimum(nearest, rows), rows)
    # Where a metric skips gaps, duplicates form chains.
    while xp.any((earlier := ops.take(firsts, firsts)) != firsts):
        firsts = earlier
    is_torn = ops.bincount(firsts[codes != ops.take(codes, firsts)], rows.shape[0]) > 0
    members = ops.flatnonzero(ops.take(is_torn, firsts))
    members = ops.take(members, xp.argsort(ops.take(firsts, members), stable=True))
    starts = ops.flatnonzero(ops.take(firsts, members) == members)
    return members, [*to_numpy(starts).tolist(), members.shape[0]]
