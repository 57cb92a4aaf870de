"""The searches that estimators offer."""

from numbers import Real
from typing import Any, ClassVar

import numpy as np

from ...backend import HOST, Array, Place, ops, to_numpy
from ...search import Index
from .base import Call, IndexedEstimator, check_count
from .graphs import check_mode, find_within, graph_of_neighbors, graph_within
from .indexed import IndexedState
from .indexing import Neighbors, find_neighbors


class KNeighborsMixin(IndexedEstimator):
    """Gives an estimator with `n_neighbors` its k-nearest searches."""

    n_neighbors: int
    #: Whether the default k gives way to the number of rows available.
    _caps_k: ClassVar[bool] = False

    def _default_k(self, state: IndexedState) -> int:
        return self.n_neighbors

    def _checked_k(self, call: Call, k: int | None = None) -> int:
        index, leave_self_out = call.state.index, call.queries is None
        if k is None:
            k = self._default_k(call.state)
            if self._caps_k:
                k = max(1, min(check_count(k, "n_neighbors"), index.n_rows - leave_self_out))
        if call.state.is_filtered:  # With fewer than k rows allowed, those vote.
            k = min(check_count(k, "n_neighbors"), index.n_rows)
        return index.check_k(k, leave_self_out)

    def _neighbors(self, call: Call, k: int | None, home: Place) -> Neighbors:
        """Rows are numbered as they were given, even if some have been left out."""
        index, numbers = call.state.index, call.state.given.numbers
        distances, rows = find_neighbors(index, call.queries, self._checked_k(call, k), index.place)
        if numbers is not None:
            with index.place.active():
                rows = ops.take(index.place.put(numbers), rows)
        return Neighbors(home.put(distances), home.put(rows))

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows of each query.

        Parameters
        ----------
        $optional_queries
        $n_neighbors
        $return_distance

        Returns
        -------
        $neighbors

        Examples
        --------
        >>> from gpuknn import AKNNClassifier
        >>> model = AKNNClassifier().fit([[0], [3], [10]], ["a", "a", "b"])
        >>> model.kneighbors([[4]], 2)
        Neighbors(distances=array([[1., 4.]]), indices=array([[1, 0]]))
        """
        call = self._call(X)
        found = self._neighbors(call, n_neighbors, call.home)
        return found if return_distance else found.indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Give the nearest training rows of each query as a sparse graph.

        Parameters
        ----------
        $optional_queries
        $n_neighbors
        $mode

        Returns
        -------
        $graph

        Examples
        --------
        >>> from gpuknn import NearestNeighbors
        >>> model = NearestNeighbors(2).fit([[0], [3], [10]])
        >>> model.kneighbors_graph([[4]], mode="distance").toarray()
        array([[4., 1., 0.]])
        """
        call = self._call(X)
        check_mode(mode)
        return graph_of_neighbors(
            *self._neighbors(call, n_neighbors, HOST), call.state.n_given, mode
        )


def check_radius(radius: object) -> float:
    if not isinstance(radius, Real) or not float(radius) >= 0:
        raise ValueError(f"radius must be a number of 0 or more; got {radius!r}.")
    return float(radius)


class RadiusNeighborsMixin(IndexedEstimator):
    """Gives an estimator with `radius` its searches within a radius."""

    radius: float

    def _checked_radii(self, radius: Any, index: Index, queries: Array | None) -> Array | float:
        radius = self.radius if radius is None else radius
        if not isinstance(radius, list | tuple) and not hasattr(radius, "shape"):
            return check_radius(radius)
        radii = to_numpy(radius).astype(np.float64)
        n_queries = index.count_queries(queries)
        if radii.shape not in ((), (n_queries,)):
            raise ValueError(
                f"radius must be one number, or one for each of the {n_queries} queries; got shape "
                f"{radii.shape}."
            )
        least = check_radius(radii.min(initial=np.inf))
        return index.place.put(radii) if radii.ndim else least

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows within a radius of each query, its edge included.

        Parameters
        ----------
        $optional_queries
        $radius
        $return_distance
        sort_results : bool, default=False
            Whether to order each query's neighbours by distance, rather than by row number. It
            needs `return_distance`.

        Returns
        -------
        distances : object array of shape (queries,)
            An array of distances for each query. It is returned only if `return_distance` is True.
        indices : object array of shape (queries,)
            An array of row numbers for each query.

        Examples
        --------
        >>> from gpuknn import NearestNeighbors
        >>> model = NearestNeighbors(radius=4).fit([[0], [3], [10]])
        >>> distances, indices = model.radius_neighbors([[4], [20]])
        >>> indices[0], distances[0], len(indices[1])
        (array([0, 1]), array([4., 1.]), 0)
        """
        state, queries, home = self._call(X)
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        radii = self._checked_radii(radius, state.index, queries)
        return find_within(state.index, queries, radii, home, return_distance, sort_results)

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Give the training rows within a radius of each query as a sparse graph.

        Parameters
        ----------
        $optional_queries
        $radius
        $mode
        sort_results : bool, default=False
            Whether a graph of distances stores each query's in ascending order.

        Returns
        -------
        $graph

        Examples
        --------
        >>> from gpuknn import NearestNeighbors
        >>> model = NearestNeighbors(radius=4).fit([[0], [3], [10]])
        >>> model.radius_neighbors_graph([[4]]).toarray()
        array([[1., 1., 0.]])
        """
        state, queries, _ = self._call(X)
        check_mode(mode)
        radii = self._checked_radii(radius, state.index, queries)
        return graph_within(state.index, queries, radii, mode, sort_results)
