"""Slow, row-by-row versions of the multi-k votes, chains, neighbourhood methods and audit."""

import math

import numpy as np

from tests.support import reference
from tests.support.literal_reducers import with_every_class
from tests.support.measures import EUCLIDEAN


def in_order(rdist, rows):
    return sorted(rows, key=lambda row: (rdist[row], row))


def top(scores, labels):
    """The label with the highest score; of several, the first in `labels`."""
    return next(label for label in labels if scores.get(label, 0) == max(scores.values()))


def dudani(near):
    return np.ones(len(near)) if near[0] == near[-1] else (near[-1] - near) / (near[-1] - near[0])


def aknn_scores(labels, rule, first):
    """Each class's score, from one query's neighbour labels."""
    scores = {}
    for k in range(min(first, len(labels)), len(labels) + 1):
        for label in labels[:k] if rule == "counts" else [reference.vote(labels[:k])]:
            scores[label] = scores.get(label, 0) + 1
    return scores


def leave_out_scores(X, y, last, groups=None, weigh=None, tie_break="nearest", measure=EUCLIDEAN):
    has_groups, table = groups is not None, measure.rdist(X, X)
    groups = groups if has_groups else np.arange(len(X))
    if measure.knows_labels and has_groups:
        folds = np.array([list(dict.fromkeys(groups)).index(each) % 10 for each in groups])
        for held in (folds == fold for fold in set(folds)):
            table[held] = measure.learn(X[~held], y[~held]).rdist(X, X[held])
    n_right = np.zeros(last)
    for row in range(len(X)):
        others = in_order(table[row], np.flatnonzero(groups != groups[row]))
        for k in range(1, last + 1):
            weights = weigh and weigh(measure.root(table[row, others[:k]]))
            n_right[k - 1] += reference.vote(y[others[:k]], weights, tie_break) == y[row]
    return n_right / len(X)


def chain(table, y, row, rivals, measure=EUCLIDEAN):
    """The rows of one chain, and the length of each step including the last one back."""
    sides, rows, steps = [rivals, np.flatnonzero(y == y[row])], [row], []
    while len(rivals) and row not in rivals:
        side = sides[len(steps) % 2]
        reached = side[table[rows[-1], side].argmin()]
        steps.append(measure.root(table[rows[-1], reached]))
        # HVDM is not symmetric among training rows, so its steps might lengthen or go in circles.
        if len(rows) > 1 and (table[rows[-1], reached], reached) >= (table[*rows[-2:]], rows[-2]):
            break
        rows.append(reached)
    return rows, steps


def templates(X, y, alpha, multiclass, measure):
    """The paper's form, which tests every even step of every chain."""
    table, kept = measure.rdist(X, X), []
    for label in set(y):
        own = np.flatnonzero(y == label)
        sides = [y != label] if multiclass == "rest" else [y == c for c in set(y) - {label}]
        drops = []
        for side in sides:
            chains = [chain(table, y, row, np.flatnonzero(side), measure) for row in own]
            drops.append(
                {
                    rows[j]
                    for rows, steps in chains
                    for j in range(0, len(steps) - 1, 2)
                    if steps[j] > alpha * steps[j + 1]
                }
            )
        kept += set(own) - (set.intersection(*drops) if drops else set())
    return sorted(kept)


def template_reduction(X, y, alpha, multiclass="pairwise", measure=EUCLIDEAN):
    return with_every_class(X, y, templates(X, y, alpha, multiclass, measure), measure)


def dudani_votes(X, y, queries, k):
    found = zip(*reference.knn(X, queries, min(k, len(X))), strict=True)
    return np.array([reference.vote(y[rows], dudani(near)) for near, rows in found])


def scaled(X, queries):
    X = np.asarray(X, np.float64)
    low, high = np.fmin.reduce(X), np.fmax.reduce(X)  # These pass over missing values.
    width = np.where(high > low, high - low, 1.0)
    return (X - low) / width, None if queries is None else (queries - low) / width


def neighborhoods(X, queries, delta, radius, measure=EUCLIDEAN):
    """Each query's reduced distances, the other rows in neighbour order, and the members."""
    for number, rdist in enumerate(measure.rdist(X, X if queries is None else queries)):
        others = [row for row in range(len(X)) if queries is not None or row != number]
        rows, far = in_order(rdist, others), measure.root(rdist)
        d_min, d_max = far[rows[0]], far[rows[-1]]
        limit = d_min + delta * (d_max - d_min) if radius == "relative" else max(delta, d_min)
        yield rdist, rows, [row for row in rows if far[row] <= limit]


def nec_voters(X, queries, delta, radius, measure=EUCLIDEAN):
    return [members for _, _, members in neighborhoods(X, queries, delta, radius, measure)]


def fk3n_voters(X, y, queries, k, delta, radius, measure=EUCLIDEAN):
    def profile(members):
        return [np.count_nonzero(y[members] == c) / len(members) for c in dict.fromkeys(y)]

    around = nec_voters(X, None, delta, radius, measure)
    profiles = np.array([profile([row, *members]) for row, members in enumerate(around)])
    voters = []
    for rdist, rows, members in neighborhoods(X, queries, delta, radius, measure):
        apart = reference.rdist(profiles, [profile(members)])[0].round(12)
        similar = sorted(rows, key=apart.__getitem__)  # Python's sort is stable.
        voters.append(in_order(rdist, {*rows[: math.ceil(k / 2)], *similar[: k // 2]}))
    return voters


def audit(X, y, k, measure=EUCLIDEAN):
    neighbors = measure.knn(X, None, k)[1]

    def share(row, weights, label):
        return sum(w for j, w in zip(neighbors[row], weights) if y[j] == label) / sum(weights)  # noqa: B905

    by_rank = [1 / rank for rank in range(1, k + 1)]
    trust = [share(row, by_rank, y[row]) for row in range(len(y))]
    for row, near in enumerate(neighbors):
        weights = [by_rank[rank] * (trust[j] + 0.01) for rank, j in enumerate(near)]
        winner = reference.vote(y[near], weights)
        yield 1 - share(row, weights, y[row]), winner, share(row, weights, winner)
