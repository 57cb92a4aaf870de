"""Reducers that keep few rows, on which 1-NN still gets every training row right."""

from typing import Any

from ...backend import Array
from ...reduction import Classes, fast_condense, hart, mask_of
from ...search import Index
from ..common.parameters import make_rng
from .reducer import Reducer


class CondensedNearestNeighbor(Reducer):
    """Hart condensing: a row joins the store when 1-NN on the store gets it wrong.

    The store starts with the first row visited, and passes repeat until one adds nothing. The
    work is batched, and the result is that of the row-by-row original.

    Parameters
    ----------
    shuffle : bool
        Visit the rows in a random order, rather than as given.
    random_state : int, numpy.random.Generator or RandomState, optional
    metric, p, metric_params, n_jobs, device
        As for `NearestNeighbors`.

    Attributes
    ----------
    sample_indices_ : array of shape (kept,)
        The rows kept, ascending.
    """

    _takes_sparse = True

    def __init__(
        self,
        *,
        shuffle: bool = True,
        random_state: Any = None,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.shuffle = shuffle
        self.random_state = random_state
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    def _keep(self, index: Index, classes: Classes) -> Array:
        order = index.place.arange(index.n_rows)
        if self.shuffle:
            order = index.place.put(make_rng(self.random_state).permutation(index.n_rows))
        return mask_of(index, hart(index, classes, order))


class FastCondensedNearestNeighbor(Reducer):
    """FCNN1 (Angiulli 2007), which needs no random order.

    The store starts with the row nearest each class mean. In each round, every stored row
    nominates the closest wrongly classified row of its cell, and all nominees join.

    Parameters
    ----------
    metric, p, metric_params, n_jobs, device
        As for `NearestNeighbors`.

    Attributes
    ----------
    sample_indices_ : array of shape (kept,)
        The rows kept, ascending.
    """

    _takes_sparse = True

    def __init__(
        self,
        *,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    def _keep(self, index: Index, classes: Classes) -> Array:
        return mask_of(index, fast_condense(index, classes))
