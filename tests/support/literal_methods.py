"""Slow, row-by-row versions of the multi-k votes, chains, neighbourhood methods and audit."""

import math

import numpy as np

from tests.support import literal_votes, reference
from tests.support.literal_reducers import with_every_class
from tests.support.literal_votes import Ballot, ballot, row_weights, views
from tests.support.measures import EUCLIDEAN


def in_order(rdist, rows):
    return sorted(rows, key=lambda row: (rdist[row], row))


def dudani(near):
    return np.ones(len(near)) if near[0] == near[-1] else (near[-1] - near) / (near[-1] - near[0])


def aknn_vote(rdist, y, last, rule, first, classes=None):
    """One query's winner, and each class's share of the merged vote."""
    scores = dict.fromkeys(np.unique(y) if classes is None else classes, 0)
    order, last = rdist.argsort(), min(last, len(y))
    near = order[rdist[order] <= rdist[order[last - 1]]]
    for k in range(min(first, last), last + 1):
        weights = np.bincount(near, row_weights(rdist[near], k), len(y))
        vote = Ballot(y, rdist, weights)
        for label, count in (vote.scores() if rule == "counts" else {vote.winner(): 1}).items():
            scores[label] += count
    return vote.best_of(scores), [score / sum(scores.values()) for score in scores.values()]


def aknn(X, y, queries, last, rule, first, measure=EUCLIDEAN):
    how = last, rule, first, np.unique(y)
    votes = [aknn_vote(d, y[rows], *how) for rows, d in views(X, queries, measure)]
    return [np.array(each) for each in zip(*votes, strict=True)]


def leave_out_winners(
    X, y, last, groups=None, weigh=None, tie_break="nearest", measure=EUCLIDEAN, factors=None
):
    """Each row's class by the vote of those outside its group, at each k: (rows, last)."""
    factors, winners = np.ones(len(y)) if factors is None else factors, []
    has_groups, table = groups is not None, measure.rdist(X, X)
    groups = groups if has_groups else np.arange(len(X))
    if measure.knows_labels and has_groups:
        folds = np.array([list(dict.fromkeys(groups)).index(each) % 10 for each in groups])
        for held in (folds == fold for fold in set(folds)):
            table[held] = measure.learn(X[~held], y[~held]).rdist(X, X[held])
    for row in range(len(X)):
        others = np.arange(len(X)) != row
        rdist = np.where(groups == groups[row], np.inf, table[row])[others]
        how = weigh, tie_break, measure.root, factors[others]
        winners.append([ballot(rdist, y[others], k + 1, *how).winner() for k in range(last)])
    return np.array(winners)


def leave_out_scores(X, y, *arguments):
    return (leave_out_winners(X, y, *arguments) == y[:, None]).mean(axis=0)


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
    return literal_votes.winners(X, y, queries, k, dudani)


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


def nec_ballots(X, y, queries, delta, radius, measure=EUCLIDEAN):
    return [
        Ballot(y[rows], rdist[rows], np.isin(rows, members) * 1.0)
        for rdist, rows, members in neighborhoods(X, queries, delta, radius, measure)
    ]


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
    """Each row's score, its suggested label, and the confidence in that."""
    by_rank = 1 / np.arange(1, k + 1)
    firsts = literal_votes.ballots(X, y, None, k, lambda _: by_rank, measure=measure)
    trust = np.array([vote.shares([own])[0] for vote, own in zip(firsts, y, strict=True)])
    for row, (first, own) in enumerate(zip(firsts, y, strict=True)):
        vote = Ballot(first.labels, first.rdist, first.weights * (np.delete(trust, row) + 0.01))
        winner = vote.winner()
        times_larger = np.count_nonzero(y == winner) / np.count_nonzero(y == own)
        if times_larger >= 2 and trust[row] > trust[y == own].mean() / times_larger:
            winner = own
        yield 1 - vote.shares([own])[0], winner, vote.shares([winner])[0]
