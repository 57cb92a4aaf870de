"""Classifiers that decide from the classes within a radius, which each query sets for itself."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

from ..backend.blocks import memory_share, scratch_bytes, spans
from ..backend.place import HOST, Array, Place
from ..search.index import MAX_RESULTS, Index
from ..voting import vote
from ..voting.fusion import Profiles, class_order, fused_ballots, index_profiles, training_profiles
from ..voting.neighborhoods import Neighborhoods, Radius, find_neighborhoods, majorities
from .base import IndexedClassifier, check_count
from .labels import Labels
from .scaling import RangeScaling


def _map_neighborhoods(
    index: Index,
    labels: Labels,
    radius: Radius,
    k: int,
    reduce: Callable[[Neighborhoods], Array],
    queries: Array | None = None,
    scaling: RangeScaling | None = None,
) -> Array:
    """Join `reduce` over blocks of the `queries`, or of the training rows if there are none."""
    n_queries = index.n_rows if queries is None else queries.shape[0]
    query_bytes = 48 * index.n_columns + 128 * labels.n_classes + 256 * k + 1024
    blocks = spans(n_queries, scratch_bytes() // query_bytes)

    def answer(block: slice) -> Array:
        with memory_share(0.5):
            asked = block if queries is None else queries[block, :]
            if queries is not None and scaling is not None:
                asked = scaling.apply(index, asked, block.start)
            return reduce(
                find_neighborhoods(index, labels.codes, labels.n_classes, asked, radius, k)
            )

    return index.map_blocks(answer, blocks, k, "Counting")


class _NeighborhoodEstimator(IndexedClassifier):
    """Scales the rows, and decides from the neighbourhoods of queries."""

    delta: float
    radius: str
    scale: bool
    _scaling: RangeScaling | None

    @property
    def _radius(self) -> Radius:
        return Radius(self.radius, self.delta)

    def _scaled_index(self, X: Any, y: Any) -> tuple[Index, Labels, RangeScaling | None]:
        if self.scale:
            index, labels = self._index_and_labels(X, y, copy=False)
            # Bits and angles have no range to scale by, and the others have scales of their own.
            has_ranges = index.metric.has_means or callable(self.metric)
            if has_ranges and self.metric not in ("seuclidean", "mahalanobis"):
                with index.place.active():
                    scaling = RangeScaling.of(index)
                    scaled = scaling.apply(index, index.rows)
                return self._build_index(scaled, copy=False), labels, scaling
        return *self._index_and_labels(X, y), None

    def _n_nearest(self, leave_self_out: bool) -> int:
        """How many nearest rows a decision needs."""
        raise NotImplementedError

    def _winners(self, found: Neighborhoods) -> Array:
        raise NotImplementedError

    def _probabilities(self, found: Neighborhoods) -> Array:
        raise NotImplementedError

    def _decide(self, X: Any, as_probabilities: bool) -> tuple[Array, Place]:
        queries, home = self._check_queries(X)
        index, labels, k = self._index, self._labels, self._n_nearest(X is None)
        if queries is not None and not queries.shape[0]:
            shape, dtype = ((0, labels.n_classes), float) if as_probabilities else (0, int)
            return HOST.empty(shape, dtype), home
        decide = self._probabilities if as_probabilities else self._winners
        answers = _map_neighborhoods(index, labels, self._radius, k, decide, queries, self._scaling)
        return answers, home

    def predict(self, X: Any) -> Array:
        """The class of each query; with `X=None`, of each training row, judged by the others."""
        codes, home = self._decide(X, as_probabilities=False)
        return self._labels.decode(codes, home)

    def predict_proba(self, X: Any) -> Array:
        """Each class's share of the vote, in the order of `classes_`: (queries, classes)."""
        probabilities, home = self._decide(X, as_probabilities=True)
        return home.put(probabilities)


class NeighborhoodClassifier(_NeighborhoodEstimator):
    """NEC (Hu, Yu and Xie 2008): the majority of the training rows within a radius.

    Parameters
    ----------
    delta : float
        In [0, 1] for a relative radius; 0 or more for an absolute one.
    radius : "relative" or "absolute"
        d_min + delta * (d_max - d_min), from the query's nearest and farthest training rows; or
        max(delta, d_min). Either way a neighbourhood is never empty.
    scale : bool
        Scale each column to [0, 1] by its training range. "seuclidean", "mahalanobis" and the
        metrics for mixed columns, bits or angles are never scaled.
    metric, p, metric_params, n_jobs, device
        As for `NearestNeighbors`.

    Attributes
    ----------
    classes_ : array of shape (classes,)
    """

    def __init__(
        self,
        delta: float = 0.1,
        *,
        radius: str = "relative",
        scale: bool = True,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.delta = delta
        self.radius = radius
        self.scale = scale
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any) -> Self:
        """Keep a scaled copy of the rows `X`, and their labels `y`."""
        Radius(self.radius, self.delta)
        index, labels, scaling = self._scaled_index(X, y)
        self._adopt(X, index)
        self._adopt_labels(labels)
        self._scaling = scaling
        return self

    def _n_nearest(self, leave_self_out: bool) -> int:
        return self._index.check_k(1, leave_self_out, "the size of a neighbourhood")

    def _winners(self, found: Neighborhoods) -> Array:
        return majorities(self._index, self._labels.codes, found)

    def _probabilities(self, found: Neighborhoods) -> Array:
        xp = self._index.place.xp
        return vote.shares(xp.astype(found.counts, xp.float64), self._winners(found))


class FK3NClassifier(_NeighborhoodEstimator):
    """FK3N (Lin, Li, Chen and Ma 2014): a vote of near rows and of rows in similar surroundings.

    A row's profile is each class's share of its neighbourhood. The ceil(k / 2) nearest rows and the
    floor(k / 2) rows with the nearest profiles vote, each row once. `fit` compares all pairs.

    Parameters
    ----------
    n_neighbors : int
    delta, radius, scale
        As for `NeighborhoodClassifier`.
    metric, p, metric_params, n_jobs, device
        As for `NearestNeighbors`.

    Attributes
    ----------
    classes_ : array of shape (classes,)
    """

    _fixed_at_fit = (*IndexedClassifier._fixed_at_fit, "radius", "delta")
    _profiles: Profiles

    def __init__(
        self,
        n_neighbors: int = 10,
        *,
        delta: float = 0.1,
        radius: str = "relative",
        scale: bool = True,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.delta = delta
        self.radius = radius
        self.scale = scale
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any) -> Self:
        """Keep a scaled copy of the rows `X`, their labels `y`, and their profiles."""
        check_count(self.n_neighbors, "n_neighbors")
        radius = Radius(self.radius, self.delta)
        index, labels, scaling = self._scaled_index(X, y)
        if index.n_rows * labels.n_classes > MAX_RESULTS:
            raise ValueError(
                f"The profiles of {index.n_rows:,} rows over {labels.n_classes:,} classes exceed "
                f"the limit of {MAX_RESULTS:,} values. NeighborhoodClassifier keeps none."
            )
        with index.place.active():
            order = class_order(labels.codes, labels.n_classes)
            shares = _map_neighborhoods(
                index, labels, radius, 1, partial(training_profiles, labels.codes, order)
            )
            profiles = index_profiles(index, shares, order)
        self._adopt(X, index)
        self._adopt_labels(labels)
        self._scaling, self._profiles = scaling, profiles
        return self

    @property
    def _radius(self) -> Radius:
        """As at `fit`: a query's profile must be made as the training rows' were."""
        return Radius(*self._as_fitted("radius", "delta"))

    def _n_nearest(self, leave_self_out: bool) -> int:
        return (self._index.check_k(self.n_neighbors, leave_self_out) + 1) // 2

    def _ballots(self, found: Neighborhoods) -> tuple[Array, Array]:
        k = int(self.n_neighbors)
        return fused_ballots(self._index, self._labels.codes, self._profiles, found, k)

    def _winners(self, found: Neighborhoods) -> Array:
        return vote.winners(*self._ballots(found), self._labels.n_classes)

    def _probabilities(self, found: Neighborhoods) -> Array:
        return vote.probabilities(*self._ballots(found), self._labels.n_classes)
