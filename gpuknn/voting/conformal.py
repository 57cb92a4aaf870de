"""Saying "I don't know", by where a query ranks among the training rows' leave-one-out scores."""

import math

from ..backend import Array, namespace, ops, place_of
from ..metrics import ordered_sum
from .rule import VoteRule
from .voters import Voters

#: A query is as remote as its mean distance to this many rows.
REMOTENESS_K = 10


def remoteness(rule: VoteRule, voters: Voters, k: int) -> Array:
    """Each query's mean distance to those of its k nearest rows that it has a distance to."""
    rdist = rule.at(voters, k).rdist_by_rank()
    xp, has_vote = namespace(rdist), rule.has_vote(rdist)
    distances = xp.where(has_vote, rule.metric.to_distances(xp.where(has_vote, rdist, 0.0)), 0.0)
    counts = xp.astype(xp.count_nonzero(has_vote, axis=1), xp.float64)
    return ordered_sum(distances) / ops.at_least(counts, 1.0)


def typicality(remoteness: Array, of_training_rows: Array) -> Array:
    """The share of the ascending `of_training_rows` that are as remote or more: a p-value."""
    place, n_rows = place_of(remoteness), of_training_rows.shape[0]
    n_nearer = place.xp.searchsorted(place.put(of_training_rows), remoteness)
    return ops.divide(place.xp.astype(n_rows + 1 - n_nearer, place.xp.float64), n_rows + 1)


def least_probability(true_probabilities: Array, confidence: float) -> float:
    """The probability that the true class reaches that often, from ascending ones on the host."""
    n_rows = len(true_probabilities)
    n_covered = math.ceil(round(confidence * (n_rows + 1), 6))
    if n_covered > n_rows:
        return 0.0  # So few rows cannot rule out any class.
    # A query that equals one of those rows must not miss by the last bits of a sum.
    return float(true_probabilities[n_rows - max(n_covered, 1)]) * (1 - 1e-12)
