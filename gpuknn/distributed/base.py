"""What the distributed estimators share: their parameters' checks, and a fitted set of shards."""

from dataclasses import dataclass
from typing import Any, ClassVar

import dask.array as da
import numpy as np

from ..backend import HOST, check_device, setting, thread_count
from ..estimators import Features, FittedAttribute, NearestNeighbors, State, StatefulEstimator
from ..inputs import is_sparse
from ..metrics import make_metric
from ..search import Index
from .partitions import is_lazy
from .shard import Shard
from .shards import Shards
from .training import Training

_INDEX_PARAMETERS = ("metric", "p", "metric_params", "algorithm", "leaf_size")


@dataclass(frozen=True, eq=False, kw_only=True)
class ShardedState(State):
    features: Features
    blank: Index  # of one row with the training columns: it has the metric, and checks queries


def blank_row(X: Any) -> Any:
    """One row with the columns of a Dask array or frame, for the checks that need no values."""
    if is_sparse(X._meta):
        raise TypeError("X has sparse blocks, which shards cannot hold. Pass a dense Dask array.")
    if isinstance(X, da.Array):
        return np.zeros((1, *X.shape[1:]), X.dtype)
    return X._meta_nonempty.iloc[:1]


def _equipment(shard: Shard) -> tuple[str, str]:
    return shard.index.place.name, shard.index.engine_name


class ShardedEstimator(StatefulEstimator):
    """An estimator with the parameters of its single-machine namesake, over shards."""

    device: str | None
    n_jobs: int | None

    _fixed_at_fit: ClassVar[tuple[str, ...]] = ("metric", "p", "metric_params", "device", "n_jobs")

    n_features_in_ = FittedAttribute("features.count")
    feature_names_in_ = FittedAttribute("features.names_in")
    n_samples_fit_ = FittedAttribute()
    device_ = FittedAttribute()
    engine_ = FittedAttribute()

    def _indexer(self, device: str | None, n_jobs: int) -> NearestNeighbors:
        shared = {name: getattr(self, name) for name in _INDEX_PARAMETERS if hasattr(self, name)}
        return NearestNeighbors(**shared, device=device, n_jobs=n_jobs)

    def _blank_state(self, X: Any) -> ShardedState:
        """Check the metric and the columns of `X`, before any work."""
        if not is_lazy(X):
            raise TypeError(
                f"X must be a Dask array or data frame; got {type(X).__name__}. For rows in memory "
                f"or in a memory-mapped file, use gpuknn.{type(self).__name__}."
            )
        thread_count(HOST, self.n_jobs)
        indexer = self._indexer("cpu", 1)
        metric = make_metric(indexer.metric, indexer.p, indexer.metric_params)
        if metric.learns_distances or metric.is_precomputed:
            raise ValueError(
                f"metric={indexer.metric!r} depends on all the training rows at once, so it cannot "
                "run on shards. Scale and encode the columns first, or give 'seuclidean' and "
                "'mahalanobis' their V or VI in metric_params."
            )
        blank = indexer._build_index(row := blank_row(X))
        features = Features.of(row, blank.n_columns, self)
        return ShardedState(parameters=self._fixed_parameters(), features=features, blank=blank)

    def _shard(self, training: Training, n_columns: int, k: int) -> tuple[Shards, dict[str, Any]]:
        """The finished shards, and the fitted attributes that describe them."""
        device = setting("device") if self.device is None else check_device(self.device)
        # Dask's tasks fill the cores, and "auto" leaves the choice to each worker's own setting.
        indexer = self._indexer(None if device == "auto" else device, self.n_jobs or 1)
        shards = training.shard(indexer, n_columns, k)
        devices, engines = zip(*shards.shards.map(_equipment).compute(), strict=True)
        return shards, {
            "device_": ", ".join(sorted(set(devices))),
            "engine_": ", ".join(sorted(set(engines))),
            "n_samples_fit_": shards.shards.n_rows,
        }
