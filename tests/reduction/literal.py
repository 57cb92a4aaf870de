"""Slow, row-by-row versions of the reducers, and data to try them on."""

import numpy as np
import pandas as pd

from tests import reference


def make_data(kind, n_classes, n_rows=90, seed=0):
    """Overlapping classes: "random" has no ties, and "ties" is full of ties and duplicates."""
    rng = np.random.default_rng(seed)
    y = rng.integers(0, n_classes, n_rows)
    X = rng.normal(size=(n_rows, 3)) + 1.5 * rng.normal(size=(n_classes, 3))[y]
    return (np.round(X[:, :2]) if kind == "ties" else X), 7 - 3 * y


def make_table(n_rows=60):
    """A frame with text, gaps and a class of one row."""
    X, y = make_data("random", 3, n_rows)
    table = pd.DataFrame({"width": X[:, 0], "colour": np.where(X[:, 1] > 0, "red", "blue")})
    table["band"] = pd.Categorical(X[:, 2].round().astype(str))
    table.loc[::7, "width"], table.loc[::11, "colour"] = np.nan, None
    return table, np.array(["lone", *y[1:].astype(str)])


CASES = [("random", 1), ("random", 2), ("random", 12), ("ties", 2), ("ties", 12)]


def nearest(table, row, among, k=1):
    among = np.sort(np.fromiter(among, int))
    return among[np.argsort(table[row, among], kind="stable")[:k]]


def central_row(X, y, label):
    members = np.flatnonzero(y == label)
    return members[reference.sums(X[members], [X[members].mean(axis=0)]).argmin()]


def with_every_class(X, y, kept):
    lost = set(y) - {y[row] for row in kept}
    return sorted([*kept, *(central_row(X, y, label) for label in lost)])


def wilson(X, y, k, repeat=False):
    table, live = reference.sums(X, X), list(range(len(X)))
    while len(live) > 1:
        votes = [reference.vote(y[nearest(table, row, set(live) - {row}, k)]) for row in live]
        before, live = live, [row for row, vote in zip(live, votes, strict=True) if vote == y[row]]
        if not repeat or live == before:
            break
    return with_every_class(X, y, live)


def tomek(X, y):
    table, rows = reference.sums(X, X), set(range(len(X)))
    other = {row: nearest(table, row, rows - {row})[0] for row in rows}
    linked = {row for row in rows if other[other[row]] == row and y[other[row]] != y[row]}
    return with_every_class(X, y, rows - linked)


def holdout(X, y, test_size, seed):
    table = reference.sums(X, X)
    is_test = np.random.default_rng(seed).permutation(len(X)) < round(test_size * len(X))
    test, judges = np.flatnonzero(is_test), np.flatnonzero(~is_test)
    right = [row for row in test if y[nearest(table, row, judges)[0]] == y[row]]
    return with_every_class(X, y, right)


def multiedit(X, y, n_splits, patience, seed):
    table, rng = reference.sums(X, X), np.random.default_rng(seed)
    live, calm = np.arange(len(X)), 0
    while calm < patience and len(live) >= n_splits:
        blocks = rng.permutation(len(live)) % n_splits
        is_right = [
            y[nearest(table, row, live[blocks == (block + 1) % n_splits])[0]] == y[row]
            for row, block in zip(live, blocks, strict=True)
        ]
        live, calm = live[is_right], calm + 1 if all(is_right) else 0
    return with_every_class(X, y, live)


def hart(X, y, order):
    table, store, size = reference.sums(X, X), {order[0]}, 0
    while len(store) > size:
        size = len(store)
        for row in order:
            if row not in store and y[nearest(table, row, store)[0]] != y[row]:
                store.add(row)
    return sorted(store)


def fcnn(X, y):
    table, store = reference.sums(X, X), set()
    nominees = {central_row(X, y, label) for label in set(y)}
    while nominees:
        store |= nominees
        cells = {}
        for row in set(range(len(X))) - store:
            [owner] = nearest(table, row, store)
            if y[owner] != y[row]:
                cells.setdefault(owner, []).append(row)
        nominees = {nearest(table, owner, wrong)[0] for owner, wrong in cells.items()}
    return sorted(store)
