"""What the distributed estimators share: their parameters' checks, and a fitted set of shards."""

from typing import Any

from sklearn.base import BaseEstimator

from ..backend.blocks import thread_count
from ..backend.config import check_device, setting
from ..backend.place import HOST
from .partitions import is_lazy
from .shard import Shard
from .shards import Shards
from .training import Training
from .voter import Voter


def _equipment(shard: Shard) -> tuple[str, str]:
    return shard.index.place.name, shard.index.engine_name


class ShardedEstimator(BaseEstimator):
    """An estimator with the parameters of its single-machine namesake, over shards."""

    device: str | None
    n_jobs: int | None

    def _new_voter(self, **changes: Any) -> Voter:
        shared = Voter().get_params().keys() & self.get_params().keys() - {"class_weight"}
        return Voter(**{name: getattr(self, name) for name in shared} | changes)

    def _blank_voter(self, X: Any, **changes: Any) -> Voter:
        """Check the parameters and the columns of `X`, before any work."""
        if not is_lazy(X):
            raise TypeError(
                f"X must be a Dask array or data frame; got {type(X).__name__}. For rows in memory "
                f"or in a memory-mapped file, use gpuknn.{type(self).__name__}."
            )
        thread_count(HOST, self.n_jobs)
        return self._new_voter(**changes, device="cpu", n_jobs=1).fit_blank(X)

    def _shard(self, training: Training, voter: Voter, k: int) -> tuple[Shards, dict[str, Any]]:
        """The finished shards, and the fitted attributes that describe them."""
        device = setting("device") if self.device is None else check_device(self.device)
        # Dask's tasks fill the cores, and "auto" leaves the choice to each worker's own setting.
        indexer = self._new_voter(
            device=None if device == "auto" else device, n_jobs=self.n_jobs or 1
        )
        shards = training.shard(indexer, voter.n_features_in_, k)
        devices, engines = zip(*shards.shards.map(_equipment).compute(), strict=True)
        return shards, {
            "device_": ", ".join(sorted(set(devices))),
            "engine_": ", ".join(sorted(set(engines))),
            "n_samples_fit_": shards.shards.n_rows,
        }

    def _adopt(self, voter: Voter, attributes: dict[str, Any]) -> None:
        """Finish `fit`. It comes last, so a failed fit changes nothing."""
        self.__dict__.pop("feature_names_in_", None)
        names = ("n_features_in_", "feature_names_in_")
        self.__dict__ |= {n: getattr(voter, n) for n in names if hasattr(voter, n)} | attributes
