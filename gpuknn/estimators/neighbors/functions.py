"""Searching without a model."""

from typing import Any

from ...backend import place_of
from ...inputs import check_column_names, column_names
from ..common.indexing import Neighbors, find_neighbors, index_of


def knn(
    X: Any,
    queries: Any = None,
    k: int = 5,
    *,
    metric: Any = "euclidean",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    device: str | None = None,
    n_jobs: int | None = None,
) -> Neighbors:
    """Find the exact k nearest rows of `X`.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (rows, columns)
    queries : array of shape (queries, columns), optional
        Without it, each row of `X` gets its neighbours among the other rows.
    k : int
    metric, p, metric_params, device, n_jobs
        As for `NearestNeighbors`.

    Returns
    -------
    Neighbors
        float64 `distances` and int64 `indices`, of shape (queries, k), in the library and on the
        device of the queries.
    """
    index = index_of(X, metric, p, metric_params, device=device, n_jobs=n_jobs, copy=False)
    check_column_names(queries, column_names(X), "queries")
    checked = None if queries is None else index.check_queries(queries, "queries")
    k = index.check_k(k, queries is None, "k")
    return find_neighbors(index, checked, k, place_of(X if queries is None else queries))
