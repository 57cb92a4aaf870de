"""Rows turned into a graph of their nearest training rows."""

from dataclasses import KW_ONLY
from typing import Any

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from ...backend import HOST
from ..common.base import check_count
from ..common.declaring import TreeParameters, estimator
from ..common.graphs import check_mode, graph_of_neighbors
from ..common.indexing import find_neighbors
from .nearest import UnsupervisedSearch


@estimator
class KNeighborsTransformer(
    TreeParameters, ClassNamePrefixFeaturesOutMixin, TransformerMixin, UnsupervisedSearch
):
    """Turn rows into a sparse graph of their nearest training rows.

    scikit-learn's `TSNE`, `DBSCAN` and others take that graph with `metric="precomputed"`.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether the graph holds each neighbour's distance, or a 1.
    n_neighbors : int, default=5
        The neighbours of each row. A training row counts as its own neighbour, so "distance" stores
        one more.
    $tree_parameters
    $search_or_precomputed_parameters

    Attributes
    ----------
    $served_attributes

    See Also
    --------
    NearestNeighbors : The same search, outside a pipeline.

    Examples
    --------
    >>> from gpuknn import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [3], [10]]).toarray()
    array([[0., 3., 0.],
           [3., 0., 0.],
           [0., 7., 0.]])
    """

    _: KW_ONLY
    mode: str = "distance"
    n_neighbors: int = 5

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
        """Give the graph from the queries to their nearest training rows.

        Parameters
        ----------
        $new_queries

        Returns
        -------
        $graph
            Each query's entries are stored nearest first.
        """
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and give the graph among the training rows.

        Parameters
        ----------
        $rows
        $unused_labels
            No row's distances then depend on its own label.

        Returns
        -------
        graph : CSR matrix of shape (rows, rows)
            A SciPy matrix on the host, with an entry for each neighbour, nearest first.
        """
        with self._write_lock():
            index = self.fit(X, y)._state.index
        k = index.check_k(self.n_neighbors + (self.mode == "distance"), leave_self_out=False)
        found = find_neighbors(index, index.rows, k, HOST)
        return graph_of_neighbors(*found, index.n_rows, self.mode)
