"""Estimators over Dask arrays and data frames, with the answers that one machine would give.

Each partition of the training rows becomes a `shard` that stays on its worker (`placement`). Blocks
of queries visit every shard, and the answers merge in row order (`shards`). The vote is cast by the
single-machine classifier (`base`). Dask does all scheduling, transport and recovery.
"""

try:
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError(
        "gpuknn.distributed needs Dask. Install gpuknn's 'distributed' extra."
    ) from error

from .classifier import KNeighborsClassifier
from .editing import EditedNearestNeighbors
from .tuned import KNeighborsClassifierCV

__all__ = ["EditedNearestNeighbors", "KNeighborsClassifier", "KNeighborsClassifierCV"]
