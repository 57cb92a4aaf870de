"""From a user's rows and metric to an index, and from an index to neighbours."""

from typing import Any, NamedTuple

from ...backend import HOST, Array, Place, block_rows, spans
from ...metrics import make_metric
from ...search import Index, build_index
from .labels import check_labels, encode_labels


class Neighbors(NamedTuple):
    """The named tuple that `knn` and `kneighbors` return.

    Attributes
    ----------
    distances : float64 array of shape (queries, k)
        Each query's distances to its neighbours, ascending.
    indices : int64 array of shape (queries, k)
        The neighbours' row numbers. Of rows at one distance, the lowest comes first.

    See Also
    --------
    knn : Finds them.

    Examples
    --------
    >>> from gpuknn import knn
    >>> distances, indices = found = knn([[0], [3], [10]], [[4]], k=2)
    >>> found
    Neighbors(distances=array([[1., 4.]]), indices=array([[1, 0]]))
    """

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
    if y is not None and measure.needs_classes:
        classes = encode_labels(check_labels(y, index.n_rows), HOST).codes
    return index.learnt(classes)


def find_neighbors(index: Index, queries: Array | None, k: int, home: Place) -> Neighbors:
    """Search `index`, and hand the answer back in `home`."""
    rdist, indices = index.nearest(queries, k)
    with index.place.active():
        for block in spans(rdist.shape[0], block_rows(index.place, 8 * k)):
            rdist[block, :] = index.metric.to_distances(rdist[block, :])
    return Neighbors(home.put(rdist), home.put(indices))
