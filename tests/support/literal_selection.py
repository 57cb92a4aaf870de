"""Slow, row-by-row versions of All-kNN, DROP, ICF, Voronoi condensing and the adaptive distance."""

from itertools import combinations, islice

import numpy as np
from scipy.optimize import linprog

from tests.support.literal_reducers import elected, nearest, with_every_class
from tests.support.literal_votes import ballot
from tests.support.measures import EUCLIDEAN


def outvoted(table, y, k):
    rows = set(range(len(y)))
    return {r for r in rows if elected(table, y, r, rows - {r}, k) != y[r]}


def all_knn(X, y, last, measure=EUCLIDEAN):
    table = measure.rdist(X, X)
    wrong = set().union(*(outvoted(table, y, k) for k in range(1, last + 1)))
    return with_every_class(X, y, set(range(len(X))) - wrong, measure)


def enemy_rdist(table, y, row, kept):
    return min((table[row, other] for other in kept if y[other] != y[row]), default=np.inf)


def drop(X, y, variant, k, measure=EUCLIDEAN, spared=()):
    table, rows = measure.rdist(X, X), range(len(X))
    in_order = [
        [other for other in nearest(table, row, rows, None) if other != row] for row in rows
    ]
    kept, noise = set(rows), outvoted(table, y, k) - set(spared)

    def voters(row, among):
        return list(islice(filter(among.__contains__, in_order[row]), k))

    def n_right(judged, among):
        votes = [list(y[voters(row, among)]) for row in judged]
        return sum(
            v != [] and max(v, key=v.count) == y[row] for v, row in zip(votes, judged, strict=True)
        )

    def visit(order):
        size = len(kept)
        for row in order:
            associates = [
                each for each in (kept if variant == 1 else rows) if row in voters(each, kept)
            ]
            if row not in spared and n_right(associates, kept - {row}) >= n_right(associates, kept):
                kept.remove(row)
        return size > len(kept)

    def by_enemy(sign):
        return sorted(kept, key=lambda row: (sign * enemy_rdist(table, y, row, kept), row))

    if variant == 3:
        kept -= noise
    visit({1: rows, 2: [], 3: [], 4: sorted(noise), 5: by_enemy(+1)}[variant])
    while variant > 1 and visit(by_enemy(-1)) and variant == 5:
        pass
    return with_every_class(X, y, kept, measure)


def icf(X, y, k, measure=EUCLIDEAN, spared=()):
    table = measure.rdist(X, X)
    kept = set(range(len(X))) - outvoted(table, y, k) | set(spared)
    while True:
        limits = {row: enemy_rdist(table, y, row, kept) for row in kept}
        local = {a: {b for b in kept if y[a] == y[b] and table[a, b] < limits[a]} for a in kept}
        deep = {
            row for row in kept if len(local[row]) > sum(row in each for each in local.values())
        }
        if not deep - set(spared):
            return with_every_class(X, y, kept, measure)
        kept -= deep - set(spared)


def voronoi(X, y):
    """Two cells touch if some point is as near to both rows as to any other: a linear programme."""
    points = np.asarray(X, np.float64)
    squares, kept = (points**2).sum(axis=1), set()
    for a, b in combinations(range(len(X)), 2):
        if y[a] != y[b] and not {a, b} <= kept:
            sides, limits = 2 * (points - points[a]), squares - squares[a]
            if linprog(0 * points[a], sides, limits, sides[[b]], limits[[b]], (None, None)).success:
                kept |= {a, b}
    return with_every_class(X, y, kept)


def adaptive_ballots(X, y, queries, k, measure=EUCLIDEAN):
    table, rows = measure.rdist(X, X), range(len(X))
    radii = measure.root(np.array([enemy_rdist(table, y, row, rows) for row in rows]))
    for distances in measure.root(measure.rdist(X, queries)):
        keys = [
            (0, d / r) if 0 < r < np.inf else (1, d) for d, r in zip(distances, radii, strict=True)
        ]
        yield ballot(np.unique(keys, axis=0, return_inverse=True)[1] * 1.0, y, k)
