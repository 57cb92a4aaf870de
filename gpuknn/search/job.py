"""`Job`: the training rows and the work expected of them, from which engine and plan are chosen."""

from dataclasses import dataclass

from ..backend import HOST, Array, Place, ops, place_of
from ..inputs import stored
from ..metrics import Metric

# The planner's unit is one core's time. An H100 makes float32 products this many times as fast.
_CORES_IN_A_GPU = 500


@dataclass(frozen=True)
class Job:
    rows: Array
    metric: Metric
    n_queries: int
    k: int
    place: Place = HOST
    streamed: bool = False
    requested_engine: str = "auto"
    prune: bool | None = None  # None leaves it to the planner
    threads: int = 1

    @property
    def n_rows(self) -> int:
        return self.rows.shape[0]

    @property
    def n_columns(self) -> int:
        return self.rows.shape[1]

    @property
    def n_terms(self) -> int:
        return self.n_queries * self.n_rows * self.n_columns

    @property
    def cores(self) -> int:
        """How many CPU cores the search is worth."""
        return _CORES_IN_A_GPU if self.place.is_cuda else self.threads

    def sample(self, count: int) -> Array:
        """Up to `count` rows, of which any prefix is a fair sample.

        They are on the host, where the planner's many small steps need not wait for a device.
        """
        ids = ops.scattered_order(place_of(self.rows), self.n_rows, count)
        return stored(ops.take(self.rows, ids), HOST)
