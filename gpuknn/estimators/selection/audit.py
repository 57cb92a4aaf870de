"""Finding the rows whose labels are likely wrong.

Each row's k nearest other rows vote on its label twice. At first, the neighbour of rank r weighs
1 / r, and the share that backs a row's label is that row's *trust*. Then each weight is multiplied
by the neighbour's trust, so that mislabelled rows neither accuse others nor vouch for each other.
A row of a rare class is outvoted by numbers alone, so it is judged by its class's usual trust.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from ...backend import Array, ops, place_of, to_numpy
from ...search import Index, Matches
from ...voting import NO_CLASS, Electorate, Voters, VoteRule, in_cache
from ..common.base import check_count
from ..common.docstrings import documented
from ..common.indexing import index_of
from ..common.labels import Labels, check_labels, encode_labels

# Keeps a say for neighbours that nobody backs, so that no vote is empty.
_LEAST_TRUST = 0.01


@dataclass(frozen=True)
class LabelAudit:
    """What `audit_labels` found. Its arrays are in the library and on the device of X.

    Attributes
    ----------
    score : array of shape (rows,)
        The share of the neighbours' vote that is against the row's label, from 0 to 1.
    suggested : array of shape (rows,)
        The label that wins the vote, which for most rows is their own. A row that loses to a larger
        class keeps its own if it has the backing that is to be expected of so rare a class.
    confidence : array of shape (rows,)
        The share of the vote that is for the suggested label.
    suspects : array
        The numbers of the rows whose suggested label differs from their own, worst first.
    neighbors : array of shape (rows, n_neighbors)
        The numbers of each row's nearest other rows, nearest first.
    distances : array of shape (rows, n_neighbors)
        Their distances.
    conflicts : list of arrays
        Each group of rows that lie at distance 0 from each other and do not all share a label.

    See Also
    --------
    audit_labels : Makes it.

    Examples
    --------
    >>> from gpuknn import audit_labels
    >>> audit = audit_labels([[0], [0], [1], [8], [9]], ["a", "b", "a", "b", "b"])
    >>> audit.conflicts
    [array([0, 1])]
    """

    score: Array
    suggested: Array
    confidence: Array
    suspects: Array
    neighbors: Array
    distances: Array
    conflicts: list[Array]


@documented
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
    """Find the rows whose labels are likely wrong, by the vote of their nearest other rows.

    Nearer rows count for more, and so do rows whose own labels are well backed. Where classes
    overlap, a right label can look wrong, so look at the suspects before dropping them.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (rows, columns)
        The rows.
    $labels
    n_neighbors : int, default=15
        How many rows vote on each label. It is capped at the number of other rows.
    $function_or_precomputed_parameters

    Returns
    -------
    audit : LabelAudit
        The `suspects`, worst first, and each row's `score` and `suggested` label.

    See Also
    --------
    EditedNearestNeighbors : Drops the rows that are outvoted.

    Examples
    --------
    >>> from gpuknn import audit_labels
    >>> X, y = [[0], [1], [2], [3], [7], [8], [9]], ["a", "b", "a", "a", "b", "b", "b"]
    >>> audit = audit_labels(X, y, n_neighbors=3)
    >>> audit.suspects.tolist(), audit.suggested[audit.suspects].tolist()
    ([1], ['a'])
    """
    k = check_count(n_neighbors, "n_neighbors")
    index = index_of(X, metric, p, metric_params, y=y, device=device, n_jobs=n_jobs, copy=False)
    if index.n_rows < 2:
        raise ValueError("X has one row, and a label can be judged only by other rows.")
    place, home = index.place, place_of(X)
    labels = encode_labels(check_labels(y, index.n_rows), place)
    k, codes = min(k, index.n_rows - 1), labels.codes
    with place.active():
        electorate = Electorate(index, lambda: [codes])
        polls = [voters for _, voters in electorate.polls(None, k)]
        score, winners, confidence = _vote_twice(index, labels, polls)
        if electorate.entries is None:
            nearest = Matches(
                *_for_each_row(index, polls, lambda v: (v.rdist[:, :k], v.rows[:, :k]))
            )
        else:
            nearest = index.nearest(None, k)
        distances, neighbors = index.metric.to_distances(nearest.rdist), nearest.indices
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


def _for_each_row(
    index: Index, polls: list[Voters], decision: Callable[[Voters], tuple[Array, ...]]
) -> list[Array]:
    """The arrays of `decision`, in the order of the training rows."""
    xp = index.place.xp
    parts = zip(*(in_cache(decision, voters, 0, index.threads) for voters in polls), strict=True)
    if len(polls) == 1:
        return [part for (part,) in parts]
    order = xp.argsort(xp.concat([voters.own_rows for voters in polls]))
    return [ops.take(xp.concat(each), order) for each in parts]


def _vote_twice(index: Index, labels: Labels, polls: list[Voters]) -> list[Array]:
    """Each row's score, suggested class, and that class's share."""
    place, xp, rule = index.place, index.place.xp, VoteRule(index.metric)
    by_rank = 1.0 / xp.astype(place.arange(1, polls[0].k + 1), xp.float64)[None, :]

    def weighed(voters: Voters) -> tuple[Voters, Array]:
        weights = xp.where(rule.has_vote(voters.rdist), voters.spread(by_rank), 0.0)
        return labels.of_voters(voters), weights

    def first_vote(voters: Voters) -> tuple[Array]:
        voters, weights = weighed(voters)
        return (_share(voters.codes == voters.own_codes[:, None], weights),)

    (trust,) = _for_each_row(index, polls, first_vote)
    totals = place.put(np.bincount(to_numpy(labels.codes), to_numpy(trust)))
    sizes = xp.astype(labels.sizes, xp.float64)

    def second_vote(voters: Voters) -> tuple[Array, Array, Array]:
        voters, weights = weighed(voters)
        own, weights = voters.own_codes, weights * (ops.take(trust, voters.rows) + _LEAST_TRUST)
        winners = rule.winners(replace(voters, weights=weights, counts=None, k=weights.shape[1]))
        winners = xp.where(winners == NO_CLASS, own, winners)
        # Against a class n >= 2 times its size, a row needs 1 / n of its class's usual trust.
        is_rarer = 2 * ops.take(sizes, own) <= ops.take(sizes, winners)
        is_backed = ops.take(trust, voters.own_rows) * ops.take(sizes, winners) > ops.take(
            totals, own
        )
        winners = xp.where(is_rarer & is_backed, own, winners)
        against = _share(voters.codes != own[:, None], weights)
        return against, winners, _share(voters.codes == winners[:, None], weights)

    return _for_each_row(index, polls, second_vote)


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
