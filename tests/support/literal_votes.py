"""The common rule of voting, one query at a time. `rdist` holds its distance to every row."""

from typing import NamedTuple

import numpy as np

from tests.support.measures import EUCLIDEAN

# Sums that are equal on paper may round this far apart.
ROUNDING = 2.0**-42


def row_weights(rdist, k, weigh=None, tie_break="nearest", root=np.sqrt):
    """What each row weighs, on average over all orders of the rows; or, under "label", in theirs.

    `weigh` turns the k least distances into a weight for each rank.
    """
    nearest, weights = np.argsort(rdist, kind="stable")[:k], np.zeros(len(rdist))
    by_rank = np.ones(len(nearest)) if weigh is None else weigh(root(rdist[nearest]))
    for row, weight in zip(nearest, by_rank, strict=True):
        if tie_break == "label":
            weights[row] = weight
        else:
            could_be_here = rdist == rdist[row]
            weights[could_be_here] += weight / np.count_nonzero(could_be_here)
    return weights


class Ballot(NamedTuple):
    """Every training row's label, distance and weight. A query that is one of them is not here."""

    labels: np.ndarray
    rdist: np.ndarray
    weights: np.ndarray
    tie_break: str = "nearest"

    def scores(self):
        scores, voters = {}, np.flatnonzero(self.weights)
        for row in voters[np.argsort(self.rdist[voters], kind="stable")]:
            scores[self.labels[row]] = scores.get(self.labels[row], 0.0) + self.weights[row]
        return scores

    def shares(self, classes):
        scores = self.scores()
        return [scores.get(label, 0.0) / self.weights.sum() for label in classes]

    def precedence(self, label):
        is_member = self.labels == label
        return self.rdist[is_member].min(), -np.count_nonzero(is_member), label

    def best_of(self, scores):
        top = max(scores.values())
        if self.tie_break == "label":
            return min(label for label in scores if scores[label] == top)
        tied = [label for label in scores if scores[label] >= top * (1 - ROUNDING)]
        return tied[0] if len(tied) == 1 else min(tied, key=self.precedence)

    def winner(self):
        return self.best_of(self.scores())


def ballot(rdist, y, k, weigh=None, tie_break="nearest", root=np.sqrt, factors=1.0):
    return Ballot(y, rdist, row_weights(rdist, k, weigh, tie_break, root) * factors, tie_break)


def views(X, queries, measure=EUCLIDEAN):
    """For each query, the rows that may vote and its distances to them. None asks the rows."""
    rows = np.arange(len(X))
    for number, rdist in enumerate(measure.rdist(X, X if queries is None else queries)):
        others = rows[rows != number] if queries is None else rows
        yield others, rdist[others]


def ballots(X, y, queries, k, weigh=None, tie_break="nearest", measure=EUCLIDEAN, factors=None):
    """The vote of each query's k nearest rows, or of all if there are fewer."""
    factors = np.ones(len(y)) if factors is None else factors
    return [
        ballot(rdist, y[rows], k, weigh, tie_break, measure.root, factors[rows])
        for rows, rdist in views(X, queries, measure)
    ]


def winners(*arguments, **options):
    return np.array([each.winner() for each in ballots(*arguments, **options)])


def shares(X, y, *arguments, **options):
    return np.array([each.shares(np.unique(y)) for each in ballots(X, y, *arguments, **options)])


def means(X, targets, queries, k, weigh=None, tie_break="nearest", measure=EUCLIDEAN):
    return np.array(
        [
            np.average(targets[rows], 0, row_weights(rdist, k, weigh, tie_break, measure.root))
            for rows, rdist in views(X, queries, measure)
        ]
    )
