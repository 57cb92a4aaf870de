"""One drawn problem: rows, labels, queries, a metric, and the form in which gpuknn gets them."""

import tempfile

import numpy as np
import pandas as pd
from scipy import sparse

from tests.support.measures import FLAGS, MIXED, Measure
from tests.support.search_cases import awkward_rows

_COMMON = ["euclidean"] * 14 + ["cosine", "manhattan"] * 4 + ["chebyshev", "minkowski"] * 2
_RARE = ["sqeuclidean", "correlation", "seuclidean", "mahalanobis", "hamming", "canberra"]
_METRICS = [*_COMMON, *_RARE, *MIXED, "braycurtis", "nan_euclidean", "flags", "function"]
_SPARSE_METRICS = (
    "euclidean",
    "sqeuclidean",
    "manhattan",
    "chebyshev",
    "cosine",
    "hamming",
    *FLAGS,
)
# Functions are slow. Beyond one block of rows, deviations are added in an order of their own.
_MOST_ROWS = {"function": 20, "hvdm": 200}
_DTYPES = ["f8"] * 6 + ["f4"] * 4 + ["u1"] * 2 + ["f2", "i1", "i2", "i4", "i8", "u2", "bool"]


def pick(rng, options):
    return options[rng.integers(len(options))]


def _mapped(rows):
    with tempfile.TemporaryFile() as file:
        rows.tofile(file)
        return np.memmap(file, rows.dtype, "r", shape=rows.shape)


FORMS = {
    "fortran": np.asfortranarray,
    "reversed": lambda rows: rows[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda rows: rows.astype(rows.dtype.newbyteorder(">")),
    "mapped": _mapped,
    "list": np.ndarray.tolist,
    "frame": pd.DataFrame,
    "sparse": lambda rows: sparse.csr_array(rows.astype(np.result_type(rows, np.float32))),
}


def _draw_measure(rng, names, n_columns, any_power):
    name, p, params = pick(rng, names), 2, {}
    weights = rng.choice([0.1, 1, 3, 1e4], n_columns)
    if name == "flags":
        name = pick(rng, list(FLAGS))
    elif name == "minkowski":
        p = pick(rng, [1, 2, np.inf, *([0.5, 1.5, 3, 7] if any_power else [])])
        params = pick(rng, [{}, {"w": weights * (rng.random(n_columns) < 0.9)}])
    elif name == "seuclidean":
        params = {"V": weights}
    elif name == "mahalanobis":
        factor = rng.normal(size=(n_columns, rng.integers(1, 2 * n_columns + 1)))
        factor[rng.random(n_columns) < 0.1] = 0
        params = {"VI": factor @ factor.T}
    elif name in MIXED and rng.random() < 0.5:
        params = {"categorical": np.flatnonzero(rng.random(n_columns) < 0.4).tolist()}
    return Measure(name, p, params)


def _in_dtype(rows, dtype):
    if dtype == "bool":
        return rows > np.median(rows)
    limit = min(1e30, float((np.finfo if dtype[0] == "f" else np.iinfo)(dtype).max), 2**62)
    return np.clip(np.abs(rows) if dtype[0] == "u" else rows, -limit, limit).astype(dtype)


def _draw_labels(rng, X, may_be_text):
    """Classes that follow the rows, or are noise; maybe one class, or a class of one row."""
    n_rows, n_classes = len(X), pick(rng, [1, 2, 2, 2, 2, 3, 3, 3, 5, 5, 12, 60])
    codes = X[:, 0].argsort(kind="stable").argsort() * n_classes // n_rows
    is_noise = rng.random(n_rows) < pick(rng, [0, 0.15, 1])
    codes = np.where(is_noise, rng.integers(0, n_classes, n_rows), codes)
    if rng.random() < 0.3:
        codes[rng.integers(n_rows)] = n_classes
    names = rng.permutation(n_classes + 1)
    kinds = [names, 7 - 3 * names, names.astype(np.int8), names * 1.0, names % 2 == 0]
    return pick(rng, kinds + [names.astype(str)] * may_be_text)[codes]


class Case:
    """`X`, `y` and `queries` are NumPy arrays, for the reference. `give` readies one for gpuknn.

    `takes` lists what the method accepts beyond dense rows under a metric with exact bits.
    """

    def __init__(self, rng, lib, most_rows, takes):
        self.rng, self.lib = rng, lib
        is_numpy, any_power = lib.name == "numpy", "any power" in takes
        names = _METRICS + ["haversine", "minkowski"] * any_power
        names += ["precomputed"] * ("precomputed" in takes)
        n_columns = int(pick(rng, [6, 6, 20, 70]) ** rng.random() + 0.5)
        measure = _draw_measure(rng, names, n_columns, any_power)
        most_rows = min(most_rows, _MOST_ROWS.get(measure.name, most_rows))
        self.n_rows = n_rows = int(2 * (most_rows / 2) ** rng.random() ** 0.5)
        rows = awkward_rows(rng, n_rows + int(rng.integers(1, 12)), n_columns)
        lacking = () if is_numpy else ("u2",) if lib.name == "torch" else ("f2", "u2")
        dtype = pick(rng, [each for each in _DTYPES if each not in lacking])
        if n_columns >= 32 and rng.random() < 0.4:  # Long rows of bytes have a kernel of their own.
            dtype = "u1"
        if measure.name == "haversine":
            rows, dtype = np.fmod(rows[:, [0, -1]], [1.5, 7]), pick(rng, ["f4", "f8"])
        if measure.name in FLAGS or rng.random() < 0.1:
            rows[rng.random(rows.shape) < 0.5] = 0
        for column in measure.params.get("categorical", ()):
            rows[:, column] = rng.integers(0, 5, len(rows))
        X, queries = _in_dtype(rows[:n_rows], dtype), rows[n_rows:]
        self.y = _draw_labels(rng, X, is_numpy)
        # A mixed metric reads booleans as categories.
        if dtype == "bool" and measure.name in MIXED:
            X, dtype = X.astype("u1"), "u1"
        queries = _in_dtype(queries, pick(rng, [dtype, "f8"]))
        if measure.name in (*MIXED, "nan_euclidean") and dtype[0] == "f":
            # The references of the votes take every pair to have a distance.
            n_whole = int(measure.name == "nan_euclidean" and not any_power)
            for each in (X[:, n_whole:], queries[:, n_whole:]):
                each[rng.random(each.shape) < 0.15] = np.nan
        if measure.name == "precomputed":
            X, queries = Measure().distances(X, X), Measure().distances(X, queries)
        self.X, self.queries, self.measure = X, queries, measure.learn(X, self.y)
        self.options = measure.options() | {"n_jobs": pick(rng, [1, 1, 1, 2, 3])}
        forms = [None] * 11 + ["mapped"] + [form for form in FORMS if form != "sparse"]
        forms += ["sparse"] * 3 * ("sparse" in takes and measure.name in _SPARSE_METRICS)
        self.form = pick(rng, forms) if is_numpy else None

    def __str__(self):
        shape = f"{self.X.dtype}{list(self.X.shape)}"
        return f"{self.measure.name}, {shape}, {self.form or self.lib.name}, {self.lib.engine}"

    def pick(self, *options):
        return pick(self.rng, options)

    def count(self, most):
        """From 1 to `most`, and usually small."""
        return round(most ** self.rng.random() ** 1.3)

    def give(self, rows):
        if rows is None:
            return None
        return FORMS[self.form](rows) if self.form else self.lib(rows)

    def queries_or_none(self):
        """The queries or, now and then, None for the training rows."""
        return None if self.n_rows <= 60 and self.rng.random() < 0.25 else self.queries

    def classless_options(self):
        """For a method that has no classes to give HVDM."""
        if self.measure.name != "hvdm":
            return self.options
        return self.options | {"metric_params": self.measure.params | {"y": self.y}}

    def fit(self, model):
        return model.set_params(**self.options).fit(self.give(self.X), self.lib(self.y))

    def assert_equal(self, found, expected):
        np.testing.assert_array_equal(self.lib.back(found), expected)

    def assert_close(self, found, expected, rtol=1e-12, atol=0.0):
        np.testing.assert_allclose(self.lib.back(found), expected, rtol=rtol, atol=atol)
