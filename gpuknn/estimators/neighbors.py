"""The searches that estimators offer, and the estimator that does nothing else."""

from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from ..backend import ops
from ..backend.blocks import block_rows, fill_blocks, memory_share, scratch_bytes, spans
from ..backend.place import Array, Place, to_numpy
from ..search.building import learnt
from ..search.duplicates import Repeats, repeated_queries
from ..search.matches import Matches
from ..voting.weights import Weighting
from .base import IndexedEstimator, check_count
from .functions import find_neighbors
from .graphs import check_mode, find_within, graph_of_neighbors, graph_within

# A neighbour's code, weight, slot and score, and a few cells of the score table.
_BYTES_PER_VOTE = 64
_BYTES_PER_REPEAT = 64
# So few fit the smallest memory budget, and need no blocks.
_FEW_VOTES = 1024


class KNeighborsMixin(IndexedEstimator):
    """Gives an estimator with `n_neighbors` its k-nearest searches."""

    n_neighbors: int
    _weighting: Weighting = Weighting()
    #: Whether the default k gives way to the number of rows available.
    _caps_k: ClassVar[bool] = False

    def _default_k(self) -> int:
        return self.n_neighbors

    def _checked_k(self, k: int | None, leave_self_out: bool) -> int:
        if k is None:
            k = self._default_k()
            if self._caps_k:
                k = max(1, min(check_count(k, "n_neighbors"), self._index.n_rows - leave_self_out))
        return self._index.check_k(k, leave_self_out)

    def _graph_width(self) -> int:
        return self._index.n_rows

    def _distance_weights(self, matches: Matches) -> Array | None:
        """Each neighbour's weight, or None for all ones: (queries, k)."""
        weighting = self._weighting
        if weighting.is_uniform:
            return None
        return weighting(self._index.metric.to_distances(matches.sums))

    def _decide(
        self,
        X: Any,
        k: int | None,
        decide: Callable[[Matches], Any],
        *,
        width: int = 0,
        groups: Array | None = None,
    ) -> tuple[Array, Place]:
        """`decide` over the neighbours of `X`, and the place that the answer goes to.

        `width` is the number of values that `decide` makes for a query, if that is many.
        """
        queries, home = self._check_queries(X)
        index = self._index
        k = self._checked_k(k, X is None)
        if queries is not None and queries.shape[0] * (k + width) <= _FEW_VOTES and groups is None:
            with index.place.active():
                return decide(index.nearest(queries, k)), home
        # A user's function need not be safe to call from several threads.
        threads = 1 if callable(self._weighting.rule) else index.threads
        # Threads take turns at the GIL between array calls, so theirs must be longer ones.
        caches = 1 if threads == 1 else 4
        size = block_rows(index.place, _BYTES_PER_VOTE * k + 40 * width, 4 * threads, caches=caches)

        def decide_in_blocks(matches: Matches, _block: slice) -> Array:
            return fill_blocks(
                lambda rows: decide(Matches(matches.sums[rows, :], matches.indices[rows, :])),
                spans(matches.sums.shape[0], size),
                threads,
                blas=False,
            )

        repeats = None if groups is not None else self._repeats_among(queries, width)
        if repeats is None:
            return index.map_nearest(queries, k, decide_in_blocks, groups=groups, width=width), home
        with memory_share(0.75):
            distinct = ops.take(queries, repeats.firsts)
            decided = index.map_nearest(distinct, k, decide_in_blocks, width=width)
        if isinstance(decided, tuple):
            return tuple(repeats.spread(part, threads) for part in decided), home
        return repeats.spread(decided, threads), home

    def _repeats_among(self, queries: Array | None, width: int) -> Repeats | None:
        """The copies among host queries, such as pixels, if they are many and memory allows."""
        if not (isinstance(queries, np.ndarray) and self._index.place.is_numpy):
            return None
        n_bytes = queries.nbytes + len(queries) * (_BYTES_PER_REPEAT + 8 * width)
        fits = 4 * n_bytes <= scratch_bytes()
        return repeated_queries(queries, (), self._index.threads) if fits else None

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The nearest training rows of each query, ascending by distance and then by row.

        With `X=None`, each training row gets its neighbours among the other rows. Returns
        `(distances, indices)`, each (queries, n_neighbors), or the indices alone.
        """
        queries, home = self._check_queries(X)
        found = find_neighbors(self._index, queries, self._checked_k(n_neighbors, X is None), home)
        return found if return_distance else found.indices

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a (queries, rows) CSR matrix of ones or, by `mode`, of distances."""
        self._fitted_index()
        check_mode(mode)
        distances, indices = self.kneighbors(X, n_neighbors)
        return graph_of_neighbors(distances, indices, self._graph_width(), mode)


def check_radius(radius: object) -> float:
    if not isinstance(radius, Real) or not float(radius) >= 0:
        raise ValueError(f"radius must be a number of 0 or more; got {radius!r}.")
    return float(radius)


class RadiusNeighborsMixin(IndexedEstimator):
    """Gives an estimator with `radius` its searches within a radius."""

    radius: float

    def _checked_radii(self, radius: Any, queries: Array | None) -> Array | float:
        radius = self.radius if radius is None else radius
        if not isinstance(radius, list | tuple) and not hasattr(radius, "shape"):
            return check_radius(radius)
        radii = to_numpy(radius).astype(np.float64)
        n_queries = self._index.n_rows if queries is None else queries.shape[0]
        if radii.shape not in ((), (n_queries,)):
            raise ValueError(
                f"radius must be one number, or one for each of the {n_queries} queries; got shape "
                f"{radii.shape}."
            )
        least = check_radius(radii.min(initial=np.inf))
        return self._index.place.put(radii) if radii.ndim else least

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """The training rows within `radius` (one number, or one for each query), its edge included.

        With `X=None`, each training row gets its neighbours among the other rows. Returns
        `(distances, indices)` or the indices alone, as object arrays with an array for each query.
        They ascend by row or, with `sort_results`, by distance and then by row.
        """
        queries, home = self._check_queries(X)
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True if sort_results is True.")
        radii = self._checked_radii(radius, queries)
        return find_within(self._index, queries, radii, home, return_distance, sort_results)

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """`radius_neighbors` as a (queries, rows) CSR matrix of ones or of distances."""
        queries, _ = self._check_queries(X)
        check_mode(mode)
        radii = self._checked_radii(radius, queries)
        return graph_within(self._index, queries, radii, mode, sort_results)


class UnsupervisedSearch(IndexedEstimator):
    """An estimator that keeps rows and no targets."""

    _takes_sparse = _takes_precomputed = True

    def _check_parameters(self) -> None:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep a copy of the rows `X`. Only `metric="hvdm"` reads `y`."""
        self._check_parameters()
        self._adopt(X, self._build_index(X, y=y))
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add rows. Answers are those of one `fit` on all the rows so far."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y)
        self._adopt(None, learnt(self._extend_index(X)))
        return self


class NearestNeighbors(KNeighborsMixin, RadiusNeighborsMixin, UnsupervisedSearch):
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
        Such as "w", "V", "VI" or "categorical"; see docs/metrics.md.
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
