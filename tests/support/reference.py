"""Slow, literal float64 versions of the search and the vote. They share no code with gpuknn."""

import numpy as np


def add_up(terms):
    """Sixteen running totals, folded in halves."""
    totals = np.zeros((*terms.shape[:-1], 16))
    for column in range(terms.shape[-1]):
        totals[..., column % 16] += terms[..., column]
    for half in (8, 4, 2, 1):
        totals = totals[..., :half] + totals[..., half:]
    return totals[..., 0]


def rdist(X, queries, metric="euclidean", p=2):
    """Distances before any root: (queries, rows)."""
    X, queries = np.asarray(X, np.float64), np.asarray(queries, np.float64)

    def one(query):
        if metric == "cosine":
            lengths = np.sqrt(add_up(X * X) * add_up(query * query))
            cosines = np.divide(add_up(X * query), lengths, out=np.zeros(len(X)), where=lengths > 0)
            return np.clip(1 - cosines, 0, 2)
        differences = np.abs(X - query)
        if metric == "chebyshev":
            return differences.max(axis=1)
        return add_up(differences ** {"manhattan": 1, "minkowski": p}.get(metric, 2))

    return np.array([one(query) for query in queries]).reshape(len(queries), len(X))


def root(values, metric="euclidean", p=2):
    if metric == "euclidean" or (metric == "minkowski" and p == 2):
        return np.sqrt(values)
    return values ** (1 / p) if metric == "minkowski" else values


def knn(X, queries, k, metric="euclidean", p=2):
    """(distances, indices); with `queries=None`, each row is left out of its own neighbours."""
    table = rdist(X, X if queries is None else queries, metric, p)
    if queries is None:
        np.fill_diagonal(table, np.inf)
    indices = np.argsort(table, axis=1, kind="stable")[:, :k]
    return root(np.take_along_axis(table, indices, axis=1), metric, p), indices


def vote(labels, weights=None, tie_break="nearest"):
    """The winner among one query's neighbour labels, nearest first."""
    scores = {}
    for rank, label in enumerate(labels):
        scores[label] = scores.get(label, 0.0) + (1.0 if weights is None else weights[rank])
    tied = [label for label, score in scores.items() if score == max(scores.values())]
    return tied[0] if tie_break == "nearest" else min(tied)
