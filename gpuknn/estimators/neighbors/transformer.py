"""Rows turned into a graph of their nearest training rows."""

from typing import Any

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from ...backend import HOST
from ..common.base import check_count
from ..common.graphs import check_mode, graph_of_neighbors
from ..common.indexing import find_neighbors
from .nearest import UnsupervisedSearch


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, UnsupervisedSearch):
    """Make the sparse graph that `TSNE`, `DBSCAN` and others take with `metric="precomputed"`.

    Parameters
    ----------
    mode : "distance" or "connectivity"
    n_neighbors : int
        A row counts as its own neighbour, so "distance" stores one more.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, device
        As for `NearestNeighbors`.
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # Any library may go in, but the tag also promises that the same one comes out.
        tags.array_api_support = False
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def _check_parameters(self) -> None:
        check_count(self.n_neighbors, "n_neighbors")
        check_mode(self.mode)

    def transform(self, X: Any) -> Any:
        """A (queries, training rows) CSR matrix, each row of which ascends by distance."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit`, then `transform` the same rows. Under HVDM, no row's distances see its label."""
        with self._write_lock():
            index = self.fit(X, y)._state.index
        k = index.check_k(self.n_neighbors + (self.mode == "distance"), leave_self_out=False)
        found = find_neighbors(index, index.rows, k, HOST)
        return graph_of_neighbors(*found, index.n_rows, self.mode)
