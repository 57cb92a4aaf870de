"""Searching without a model."""

from typing import Any, NamedTuple

from ..backend.blocks import block_rows, spans
from ..backend.place import HOST, Array, Place, place_of
from ..search.building import build_index, checked_queries, learnt
from ..search.columns import check_column_names, column_names
from ..search.index import Index
from ..search.metrics import Mixed, make_metric
from .labels import check_labels, encode_labels


class Neighbors(NamedTuple):
    """Each query's neighbours, ascending by distance and then by training row."""

    distances: Array
    indices: Array


def index_of(
    X: Any,
    metric: Any,
    p: Any = 2,
    metric_params: dict[str, Any] | None = None,
    *,
    y: Any = None,
    **options: Any,
) -> Index:
    """Index a user's training rows under a user's metric. `options` go to `build_index`."""
    measure, params = make_metric(metric, p, metric_params), metric_params or {}
    index = build_index(X, measure, categorical=params.get("categorical"), **options)
    y, classes = params.get("y", y), None
    if y is not None and isinstance(measure, Mixed) and measure.name == "hvdm":
        classes = encode_labels(check_labels(y, index.n_rows), HOST).codes
    return learnt(index, classes)


def find_neighbors(index: Index, queries: Array | None, k: int, home: Place) -> Neighbors:
    """Search `index`, and hand the answer back in `home`."""
    sums, indices = index.nearest(queries, k)
    with index.place.active():
        for block in spans(sums.shape[0], block_rows(index.place, 8 * k)):
            sums[block, :] = index.metric.to_distances(sums[block, :])
    return Neighbors(home.put(sums), home.put(indices))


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
    checked = None if queries is None else checked_queries(index, queries, "queries")
    k = index.check_k(k, queries is None, "k")
    return find_neighbors(index, checked, k, place_of(X if queries is None else queries))
