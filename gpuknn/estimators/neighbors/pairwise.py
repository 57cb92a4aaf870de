"""The whole table of distances."""

from typing import Any

from ...backend import Array, place_of
from ...inputs import check_column_names, column_names
from ...search import MAX_RESULTS, all_distances
from ..common.indexing import index_of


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
    """The distance from every row of `A` to every row of `B`, or of `A` itself.

    Euclidean and cosine distances come from matrix products. Each entry whose error bound exceeds
    1e-10 of its value is computed directly, so equal rows are exactly 0 apart.

    Parameters
    ----------
    A : array of shape (m, columns)
    B : array of shape (n, columns), optional
    metric, p, metric_params, device, n_jobs
        As for `NearestNeighbors`. A metric that learns from its rows learns from `B`.

    Returns
    -------
    float64 array of shape (m, n), in the library and on the device of `A`.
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
