"""Slow, row-by-row versions of the reducers, and data to try them on."""

import numpy as np
import pandas as pd

from tests.support.literal_votes import ballot
from tests.support.measures import EUCLIDEAN


def make_data(kind, n_classes, n_rows=90, seed=0):
    """Overlapping classes: "random" has no ties, and "ties" is full of ties and duplicates."""
    rng = np.random.default_rng(seed)
    y = rng.integers(0, n_classes, n_rows)
    X = rng.normal(size=(n_rows, 3)) + 1.5 * rng.normal(size=(n_classes, 3))[y]
    return (np.round(X[:, :2]) if kind == "ties" else X), 7 - 3 * y


def make_table(n_rows=60):
    """A frame with text, missing values and a class of one row."""
    X, y = make_data("random", 3, n_rows)
    table = pd.DataFrame({"width": X[:, 0], "colour": np.where(X[:, 1] > 0, "red", "blue")})
    table["band"] = pd.Categorical(X[:, 2].round().astype(str))
    table.loc[::7, "width"], table.loc[::11, "colour"] = np.nan, None
    return table, np.array(["lone", *y[1:].astype(str)])


CASES = [("random", 1), ("random", 2), ("random", 12), ("ties", 2), ("ties", 12)]


def nearest(table, row, among, k=1):
    among = np.sort(np.fromiter(among, int))
    return among[np.argsort(table[row, among], kind="stable")[:k]]


def elected(table, y, row, among, k=1):
    """The class that a classifier which knows only the rows `among` gives `row`."""
    among = np.fromiter(among, int)
    return ballot(table[row, among], y[among], k).winner() if len(among) else y[row]


def mean(rows):
    return sum(rows.astype(np.float64)) / len(rows)


def central_row(X, y, label, measure=EUCLIDEAN):
    """The row nearest the class mean or, failing one, the medoid among 16 evenly spaced rows."""
    members = np.flatnonzero(y == label)
    if measure.has_means:
        return members[measure.rdist([mean(X[members])], X[members]).argmin()]
    tried = members[np.arange(16) * len(members) // 16]
    return tried[sum(measure.rdist(X, X)[members][:, tried]).argmin()]


def with_every_class(X, y, kept, measure=EUCLIDEAN):
    lost = set(y) - {y[row] for row in kept}
    return sorted([*kept, *(central_row(X, y, label, measure) for label in lost)])


def wilson(X, y, k, repeat=False, measure=EUCLIDEAN, spared=()):
    table, live = measure.rdist(X, X), list(range(len(X)))
    while len(live) > 1:
        votes = [
            y[row] if row in spared else elected(table, y, row, set(live) - {row}, k)
            for row in live
        ]
        before, live = live, [row for row, vote in zip(live, votes, strict=True) if vote == y[row]]
        if not repeat or live == before:
            break
    return with_every_class(X, y, live, measure)


def tomek(X, y, measure=EUCLIDEAN):
    table, rows = measure.rdist(X, X), set(range(len(X)))
    other = {row: nearest(table, row, rows - {row} or rows)[0] for row in rows}
    linked = {row for row in rows if other[other[row]] == row and y[other[row]] != y[row]}
    return with_every_class(X, y, rows - linked, measure)


def holdout(X, y, test_size, seed, measure=EUCLIDEAN):
    table = measure.rdist(X, X)
    n_test = min(max(1, round(test_size * len(X))), len(X) - 1)
    is_test = np.random.default_rng(seed).permutation(len(X)) < n_test
    test, judges = np.flatnonzero(is_test), np.flatnonzero(~is_test)
    right = [row for row in test if elected(table, y, row, judges) == y[row]]
    return with_every_class(X, y, right, measure)


def multiedit(X, y, n_splits, patience, seed, measure=EUCLIDEAN, spared=()):
    table, rng = measure.rdist(X, X), np.random.default_rng(seed)
    live, calm = np.arange(len(X)), 0
    while calm < patience and len(live) >= n_splits:
        blocks = rng.permutation(len(live)) % n_splits
        is_right = [
            row in spared
            or elected(table, y, row, live[blocks == (block + 1) % n_splits]) == y[row]
            for row, block in zip(live, blocks, strict=True)
        ]
        live, calm = live[is_right], calm + 1 if all(is_right) else 0
    return with_every_class(X, y, live, measure)


def made_consistent(table, y, store):
    """Add rows until the store's vote, with ties shared, gets the others right.

    In a round, each stored row takes the nearest wrong row of its cell, or twice as many of its own
    duplicates as in the round before. A row that its duplicates outvote is past help.
    """
    rows, quota = range(len(y)), 1
    while True:
        cells = {}
        for row in sorted(set(rows) - store):
            [owner] = nearest(table, row, store)
            if elected(table, y, row, store) != y[row] and (
                table[row, owner] != 0 or elected(table, y, row, rows) == y[row]
            ):
                cells.setdefault(owner, []).append(row)
        if not cells:
            return sorted(store)
        for owner, wrong in cells.items():
            first, *others = nearest(table.T, owner, wrong, quota)
            store |= {first, *(row for row in others if table[row, owner] == 0)}
        quota *= 2


def hart(X, y, order, measure=EUCLIDEAN, spared=()):
    table, store, size = measure.rdist(X, X), set(spared) or {order[0]}, 0
    while len(store) > size:
        size = len(store)
        for row in order:
            if row not in store and y[nearest(table, row, store)[0]] != y[row]:
                store.add(row)
    return made_consistent(table, y, store)


def fcnn(X, y, measure=EUCLIDEAN, spared=()):
    table, store = measure.rdist(X, X), set(spared)
    nominees = {central_row(X, y, label, measure) for label in set(y)}
    while nominees:
        store |= nominees
        cells = {}
        for row in set(range(len(X))) - store:
            [owner] = nearest(table, row, store)
            if y[owner] != y[row]:
                cells.setdefault(owner, []).append(row)
        nominees = {nearest(table.T, owner, wrong)[0] for owner, wrong in cells.items()}
    return made_consistent(table, y, store)
