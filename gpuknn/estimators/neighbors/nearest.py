"""The estimator that only searches."""

from dataclasses import replace
from typing import Any, Self

from ..common.base import check_count
from ..common.explaining import ServedNeighbors
from ..common.searches import RadiusNeighborsMixin, check_radius
from ..common.serving import named, with_more_names


class UnsupervisedSearch(ServedNeighbors):
    """An estimator that keeps rows and no targets."""

    _takes_sparse = _takes_precomputed = True

    def _check_parameters(self) -> None:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, *, ids: Any = None, groups: Any = None) -> Self:
        """Keep a copy of the rows `X`. Only `metric="hvdm"` reads `y`.

        `ids` and `groups` name the rows, for `remove`, `among` and `within`.
        """
        self._check_parameters()
        self._adopt(named(self._new_state(X, self._build_index(X, y=y)), ids, groups))
        return self

    def partial_fit(self, X: Any, y: Any = None, *, ids: Any = None, groups: Any = None) -> Self:
        """Add rows. Answers are those of one `fit` on all the rows so far."""
        with self._write_lock():
            if not self.__sklearn_is_fitted__():
                return self.fit(X, y, ids=ids, groups=groups)
            state = self._fitted()
            grown = replace(state, index=self._extended_index(state, X).learnt())
            self._adopt(with_more_names(state, grown, ids, groups))
        return self


class NearestNeighbors(RadiusNeighborsMixin, UnsupervisedSearch):
    """Exact nearest-neighbour search, with scikit-learn's interface.

    Parameters
    ----------
    n_neighbors : int
    radius : float
    algorithm : "auto", "brute", "kd_tree" or "ball_tree"
        "brute" turns pruning off and the tree names turn it on. Answers are the same.
    leaf_size : int
        Accepted as in scikit-learn; the engine sizes its own leaves.
    metric : str or callable
        "minkowski", "euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine", "correlation",
        "seuclidean", "mahalanobis", "haversine", "hamming", "jaccard" and scikit-learn's other
        names; "gower", "heom" or "hvdm" for tables with text and gaps; "precomputed"; or a
        function of two rows.
    p : float
        The power of the Minkowski metric.
    metric_params : dict, optional
        Such as "w", "V", "VI" or "categorical"; see docs/guides/metrics.md.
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

    def _check_parameters(self) -> None:
        if self.n_neighbors is not None:
            check_count(self.n_neighbors, "n_neighbors")
        if self.radius is not None:
            check_radius(self.radius)
