"""Awkward data that can defeat a screen: Gaussian rows with one change each."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np


class Rows(NamedTuple):
    X: np.ndarray
    queries: np.ndarray


Change = Callable[[Rows, np.random.Generator], object]


def _faint_queries(data: Rows, _rng: np.random.Generator, size: float = 0) -> None:
    data.X[:] /= np.linalg.norm(data.X, axis=1, keepdims=True)
    data.queries[:] /= np.linalg.norm(data.queries, axis=1, keepdims=True)
    data.queries[::5] *= size


def _placeholders(data: Rows, rng: np.random.Generator, share: float, n_columns: int = 1) -> None:
    for rows in data:
        rows[:, :n_columns][rng.random((len(rows), n_columns)) < share] = -999999


def _far_clusters(data: Rows, rng: np.random.Generator, count: int) -> None:
    centres = 1e4 * rng.standard_normal((count, data.X.shape[1]))
    for rows in data:
        rows += centres[rng.integers(count, size=len(rows))]


def _heavy_tails(data: Rows, rng: np.random.Generator) -> None:
    for rows in data:
        rows[:, :4] = rng.standard_cauchy((len(rows), 4))


def _moved_queries(data: Rows, _rng: np.random.Generator, shift: float, scale: float) -> None:
    data.queries[:] = data.queries * scale + shift


def _large_column(data: Rows, rng: np.random.Generator, low: float, high: float) -> None:
    for rows in data:
        rows[:, 0] = rng.uniform(low, high, len(rows))


def _one_hot(data: Rows, rng: np.random.Generator) -> None:
    for rows in data:
        rows[:, :4] = np.eye(4)[rng.integers(4, size=len(rows))]


def _copied_column(data: Rows, _rng: np.random.Generator) -> None:
    for rows in data:
        rows[:, 0] = 2 * rows[:, 1]


def _codes(data: Rows, rng: np.random.Generator, count: int) -> None:
    for rows in data:
        rows[:] = rng.integers(count, size=rows.shape)


_WIDE, _MIDDLE, _SMALL = (100_000, 128, 1000), (100_000, 64, 2000), (30_000, 24, 500)
_MISSING = partial(_placeholders, share=0.3)
_TIME_STAMPS = partial(_large_column, low=1.7e9, high=1.73e9)
# (name, metric, (rows, columns, queries), change)
CASES: list[tuple[str, str, tuple[int, int, int], Change]] = [
    ("no change", "euclidean", _MIDDLE, lambda *_: None),
    ("a fifth of the queries are zero", "cosine", _WIDE, _faint_queries),
    ("the same, against unit rows", "euclidean", _WIDE, _faint_queries),
    ("a fifth are 0.01 long", "euclidean", _WIDE, partial(_faint_queries, size=0.01)),
    ("-999999 in 30% of one column", "euclidean", _MIDDLE, _MISSING),
    ("-999999 in 70% of one column", "euclidean", _MIDDLE, partial(_MISSING, share=0.7)),
    ("-999999 in 30% of three columns", "euclidean", _MIDDLE, partial(_MISSING, n_columns=3)),
    ("-999999 in 30% of one column", "euclidean", (100_000, 4, 20_000), _MISSING),
    ("four Cauchy columns", "euclidean", _MIDDLE, _heavy_tails),
    ("2 far clusters", "euclidean", _MIDDLE, partial(_far_clusters, count=2)),
    ("20 far clusters", "euclidean", _MIDDLE, partial(_far_clusters, count=20)),
    ("queries shifted by 2", "euclidean", _MIDDLE, partial(_moved_queries, shift=2, scale=1)),
    ("queries shifted by 100", "euclidean", _MIDDLE, partial(_moved_queries, shift=100, scale=1)),
    ("queries scaled by 3", "euclidean", _MIDDLE, partial(_moved_queries, shift=0, scale=3)),
    ("queries shifted by 2", "manhattan", _MIDDLE, partial(_moved_queries, shift=2, scale=1)),
    ("a column of time stamps", "euclidean", _MIDDLE, _TIME_STAMPS),
    ("a column of time stamps", "cosine", _SMALL, _TIME_STAMPS),
    ("a column near 100,000", "cosine", _SMALL, partial(_large_column, low=1e5, high=1.1e5)),
    ("four one-hot columns", "mahalanobis", (30_000, 24, 300), _one_hot),
    ("a column is twice another", "mahalanobis", (30_000, 24, 300), _copied_column),
    ("bits", "hamming", (100_000, 256, 300), partial(_codes, count=2)),
    ("five codes", "hamming", (100_000, 64, 300), partial(_codes, count=5)),
]  # fmt: skip


def make(case, shape=None):
    """The rows of one of `CASES`, in its own shape unless another is given."""
    _, metric, own_shape, change = case
    n_rows, n_columns, n_queries = shape or own_shape
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((n_rows + n_queries, n_columns), np.float32)
    change(data := Rows(rows[:n_rows], rows[n_rows:]), rng)
    return Rows(*map(np.uint8, data)) if metric == "hamming" else data
