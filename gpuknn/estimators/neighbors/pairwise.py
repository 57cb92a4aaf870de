"""The whole table of distances."""

from typing import Any

from ...backend import Array, place_of
from ...inputs import check_column_names, column_names
from ...search import MAX_RESULTS, all_distances
from ..common.docstrings import documented
from ..common.indexing import index_of


@documented
def pairwise_distances(
    A: Any,
    B: Any = None,
    *,
    metric: Any = "euclidean",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    device: str | None = None,
    n_jobs: int | None = None,
) -> Array:
    """Give the distance from every row of `A` to every row of `B`.

    Parameters
    ----------
    A : array, sparse matrix or data frame of shape (m, columns)
        The rows to measure from.
    B : array, sparse matrix or data frame of shape (n, columns), default=None
        The rows to measure to; None is `A`. A metric that learns from its rows, such as "gower",
        learns from these.
    $function_parameters

    Returns
    -------
    distances : float64 array of shape (m, n)
        In the array library and on the device of `A`.

    See Also
    --------
    knn : Finds only the nearest rows, in far less time and memory.

    Notes
    -----
    Euclidean and cosine distances come from matrix products. Each entry whose error bound exceeds
    1e-10 of its value is computed directly, so equal rows are exactly 0 apart.

    Examples
    --------
    >>> from gpuknn import pairwise_distances
    >>> pairwise_distances([[0, 0], [3, 4]], [[0, 4]], metric="manhattan")
    array([[4.],
           [3.]])
    """
    rows, name = (A, "A") if B is None else (B, "B")
    index = index_of(
        rows, metric, p, metric_params, device=device, n_jobs=n_jobs, copy=False, name=name
    )
    if index.metric.is_precomputed:
        raise ValueError("metric='precomputed' says that A holds the distances already.")
    check_column_names(A, column_names(B), "A")
    with index.place.active():
        queries = index.metric.as_queries(index.rows) if B is None else index.check_queries(A, "A")
    if queries.shape[0] * index.n_rows > MAX_RESULTS:
        raise ValueError(
            f"{queries.shape[0]:,} x {index.n_rows:,} distances is more than the limit of "
            f"{MAX_RESULTS:,} results. Pass A in batches, or use knn if only the nearest matter."
        )
    with index.place.active():
        return place_of(A).put(all_distances(index, queries))
