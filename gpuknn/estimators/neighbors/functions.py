"""Searching without a model."""

from typing import Any

from ...backend import place_of
from ...inputs import check_column_names, column_names
from ..common.docstrings import documented
from ..common.indexing import Neighbors, find_neighbors, index_of


@documented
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
    """Find the exact k nearest rows of `X` to each query, without fitting a model.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (rows, columns)
        The rows to search.
    queries : array, sparse matrix or data frame of shape (queries, columns), default=None
        None gives each row of `X` its neighbours among the other rows.
    k : int, default=5
        The number of neighbours to find.
    $function_or_precomputed_parameters

    Returns
    -------
    found : Neighbors
        The `distances` and `indices`, each of shape (queries, k), nearest first. They are in the
        array library and on the device of the queries.

    See Also
    --------
    NearestNeighbors : Prepares the rows once, for many searches.
    pairwise_distances : Gives every distance.

    Examples
    --------
    >>> from gpuknn import knn
    >>> X = [[0, 0], [3, 4], [3, 5]]
    >>> knn(X, [[0, 4]], k=2)
    Neighbors(distances=array([[3.        , 3.16227766]]), indices=array([[1, 2]]))
    >>> knn(X, k=1).indices.ravel()
    array([1, 2, 1])
    """
    index = index_of(X, metric, p, metric_params, device=device, n_jobs=n_jobs, copy=False)
    check_column_names(queries, column_names(X), "queries")
    checked = None if queries is None else index.check_queries(queries, "queries")
    k = index.check_k(k, queries is None, "k")
    return find_neighbors(index, checked, k, place_of(X if queries is None else queries))
