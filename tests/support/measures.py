"""Every metric in literal float64, in the one form that the slow versions of the methods take."""

from dataclasses import dataclass, field, replace

import numpy as np

from gpuknn.metrics.scaled import square_root
from tests.support import reference
from tests.support.reference import add_up

MIXED = ("gower", "heom", "hvdm")
#: From the counts of columns true in both rows, in the first only, in the second only, in neither.
FLAGS = {
    "jaccard": lambda tt, tf, ft, _ff: ratio(tf + ft, tt + tf + ft),
    "dice": lambda tt, tf, ft, _ff: ratio(tf + ft, 2 * tt + tf + ft),
    "rogerstanimoto": lambda tt, tf, ft, ff: ratio(2 * (tf + ft), tt + ff + 2 * (tf + ft)),
    "russellrao": lambda tt, tf, ft, ff: ratio(tf + ft + ff, tt + tf + ft + ff),
    "sokalsneath": lambda tt, tf, ft, _ff: ratio(2 * (tf + ft), tt + 2 * (tf + ft)),
    "yule": lambda tt, tf, ft, ff: ratio(2 * tf * ft, tt * ff + tf * ft),
}
_NO_MEANS = (*MIXED, *FLAGS, "hamming", "haversine", "nan_euclidean", "precomputed", "function")
_ROOTED = ("euclidean", "seuclidean", "mahalanobis", "nan_euclidean", "heom", "hvdm")


def ratio(top, bottom, otherwise=0.0):
    return np.divide(top, bottom, out=np.full(np.shape(top), otherwise), where=bottom > 0)


def largest_difference(a, b):
    return np.abs(a - b).max(axis=-1)


@dataclass(frozen=True, eq=False)
class Measure:
    """A metric, and the training rows and labels that it learns from. "function" is Chebyshev's."""

    name: str = "euclidean"
    p: float = 2
    params: dict = field(default_factory=dict)
    X: np.ndarray | None = None
    y: np.ndarray | None = None

    @property
    def has_means(self):
        return self.name not in _NO_MEANS

    @property
    def has_exact_bits(self):
        return self.name != "haversine" and self.p in (1, 2, np.inf)

    @property
    def knows_labels(self):
        return self.name == "hvdm" and bool(self.params.get("categorical"))

    def options(self):
        """The same metric, as gpuknn takes it."""
        metric = largest_difference if self.name == "function" else self.name
        return {"metric": metric, "p": self.p, "metric_params": self.params or None}

    def learn(self, X, y):
        return replace(self, X=np.ascontiguousarray(X, np.float64), y=y)

    def rdist(self, X, queries):
        """Distances before any root: (queries, rows). If `queries is X`, they are training rows."""
        own_labels = self.y if queries is X else None
        X, queries = np.asarray(X, np.float64), np.asarray(queries, np.float64)
        name, a, b = self.name, queries[:, None, :], X[None, :, :]
        if name == "precomputed":
            return queries.copy()
        if name in ("cosine", "correlation"):
            if name == "correlation":
                X, queries = (rows - rows[:, :1] for rows in (X, queries))
                X, queries = (rows - add_up(rows)[:, None] / X.shape[1] for rows in (X, queries))
            return reference.rdist(X, queries, "cosine")
        if name in FLAGS:
            pairs = [(True, True), (True, False), (False, True), (False, False)]
            return FLAGS[name](*((((a != 0) == i) & ((b != 0) == j)).sum(-1) for i, j in pairs))
        if name in MIXED:
            return self._mixed_rdist(a, b, own_labels)
        if name == "haversine":
            lat, lon = np.moveaxis(np.sin((a - b) / 2) ** 2, -1, 0)
            return np.clip(lat + np.cos(a[..., 0]) * np.cos(b[..., 0]) * lon, 0, 1)
        return self._rdist_of_differences(a, b, np.abs(a - b))

    def _rdist_of_differences(self, a, b, differences):
        name, n_columns = self.name, a.shape[-1]
        if name == "hamming":
            return (differences > 0).sum(axis=-1) / n_columns
        if name == "canberra":
            return add_up(ratio(differences, np.abs(a) + np.abs(b)))
        if name == "braycurtis":
            return ratio(add_up(differences), add_up(np.abs(a)) + add_up(np.abs(b)))
        if name == "nan_euclidean":
            squares = add_up(np.nan_to_num(differences) ** 2) * n_columns
            return ratio(squares, (~np.isnan(differences)).sum(axis=-1), 1e300)
        if name == "mahalanobis":
            # No other factor of VI has the same last bits. tests/metrics checks it with SciPy.
            factor = square_root(self.params["VI"], "VI")
            return add_up(sum((a - b)[..., [j]] * factor[j] for j in range(n_columns)) ** 2)
        weights = 1 / self.params["V"] if name == "seuclidean" else self.params.get("w", 1.0)
        if name in ("chebyshev", "function") or self.p == np.inf:
            return (differences * np.sign(weights)).max(axis=-1)
        return add_up(differences ** (1 if name == "manhattan" else self.p) * weights)

    def _mixed_rdist(self, a, b, own_labels):
        columns = range(a.shape[-1])
        terms = np.stack([self._terms(j, a[..., j], b[..., j], own_labels) for j in columns], -1)
        is_present = ~np.isnan(a - b)
        if self.name == "gower":
            return ratio(add_up(np.where(is_present, terms, 0)), is_present.sum(axis=-1), 1.0)
        return add_up(np.where(is_present, terms, 1))

    def _value_terms(self, column, queries, rows, own_labels):
        """HVDM's term for each pair of values. A training row's shares are learnt without it."""
        classes = np.array(list(dict.fromkeys(self.y)))
        terms, known = np.ones((len(queries), len(rows))), {}
        for query, u in enumerate(queries):
            kind = u, None if own_labels is None else own_labels[query]
            if kind in known or np.isnan(u):
                terms[query] = known.get(kind, 1)
                continue
            is_seen = np.arange(len(column)) != (-1 if own_labels is None else query)
            shares = {
                v: (self.y[is_seen & (column == v), None] == classes).mean(axis=0)
                for v in set(column[is_seen & ~np.isnan(column)])
            }
            for v in shares if u in shares else ():
                terms[query, rows == v] = add_up((shares[u] - shares[v]) ** 2)
            known[kind] = terms[query]
        return terms

    def _terms(self, j, a, b, own_labels):
        """What column j adds where both rows have it."""
        column, is_category = self.X[:, j], j in self.params.get("categorical", ())
        present = column[~np.isnan(column)]
        if is_category and self.name == "hvdm":
            return self._value_terms(column, a[:, 0], b[0], own_labels)
        if is_category or not len(present) or present.min() == present.max():
            return (a != b).astype(float)
        scale = present.max() - present.min()
        if self.name == "hvdm":
            # NumPy adds a table's columns in another order than it adds one column.
            mean = present.min() + np.nansum(self.X - present.min(), axis=0)[j] / len(present)
            scale = 4 * np.sqrt(np.nansum((self.X - mean) ** 2, axis=0)[j] / len(present))
        return (np.abs(a - b) / scale) ** (1 if self.name == "gower" else 2)

    def root(self, rdist):
        if self.name == "haversine":
            return 2 * np.arcsin(np.sqrt(rdist))
        if self.name == "minkowski" and self.p != np.inf:
            return reference.root(rdist, "minkowski", self.p)
        return np.sqrt(rdist) if self.name in _ROOTED else rdist

    def distances(self, X, queries):
        return self.root(self.rdist(X, queries))

    def knn(self, X, queries, k):
        """(distances, indices); with `queries=None`, a row is left out of its own neighbours."""
        table = self.rdist(X, X if queries is None else queries)
        if queries is None:
            np.fill_diagonal(table, np.inf)
        indices = np.argsort(table, axis=1, kind="stable")[:, :k]
        return self.root(np.take_along_axis(table, indices, axis=1)), indices


EUCLIDEAN = Measure()
