"""Unsupervised neighbour search."""

from typing import Any, Self

from .base import IndexedEstimator, check_count
from .functions import find_neighbors


class KNeighborsMixin(IndexedEstimator):
    """Gives an estimator with `n_neighbors` the `kneighbors` method."""

    n_neighbors: int

    def _default_k(self) -> int:
        return self.n_neighbors

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The nearest training rows of each query, ascending by distance and then by row.

        With `X=None`, each training row gets its neighbours among the other rows. Returns
        `(distances, indices)`, each (queries, n_neighbors), or the indices alone.
        """
        queries, home = self._check_queries(X)
        k = self._index.check_k(
            self._default_k() if n_neighbors is None else n_neighbors, X is None
        )
        found = find_neighbors(self._index, queries, k, home)
        return found if return_distance else found.indices


class NearestNeighbors(KNeighborsMixin):
    """Exact nearest-neighbour search, with scikit-learn's interface.

    Parameters
    ----------
    n_neighbors : int
    radius : float
    algorithm : "auto", "brute", "kd_tree" or "ball_tree"
        "brute" turns pruning off and the tree names turn it on. Answers are the same.
    leaf_size : int
        Accepted as in scikit-learn; the engine sizes its own leaves.
    metric : str
        "minkowski", "euclidean", "sqeuclidean", "cosine", "manhattan" or "chebyshev".
    p : float
        The power of the Minkowski metric.
    metric_params : dict, optional
    n_jobs : int, optional
        CPU threads. None and -1 use every core.
    device : "auto", "cpu", "cuda" or "cuda:N", optional
        None defers to `set_config`.
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep a copy of the rows `X`; `y` is ignored."""
        check_count(self.n_neighbors, "n_neighbors")
        self._adopt(X, self._build_index(X))
        return self
