"""Reducers that drop noisy and overlapping rows."""

from typing import Any

from ...backend import Array
from ...reduction import (
    Classes,
    holdout,
    multiedit_rows,
    repeated_wilson,
    wilson,
    without_tomek_links,
)
from ...search import Index
from ..common.base import check_count
from ..common.parameters import check_share, make_rng
from .reducer import Reducer


class EditedNearestNeighbors(Reducer):
    """Wilson editing: drop every row that its k nearest other rows outvote, all at once.

    Parameters
    ----------
    n_neighbors : int
    repeat : bool
        Edit the rows left again, until none is dropped.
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
        n_neighbors: int = 3,
        *,
        repeat: bool = False,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.repeat = repeat
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    def _check_parameters(self) -> None:
        check_count(self.n_neighbors, "n_neighbors")

    def _keep(self, index: Index, classes: Classes) -> Array:
        if index.n_rows == 1:
            return classes.codes == 0
        edit = repeated_wilson if self.repeat else wilson
        return edit(index, classes, index.check_k(self.n_neighbors, leave_self_out=True))


class TomekLinks(Reducer):
    """Drop both rows of each pair of mutual nearest neighbours whose labels differ.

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
        return without_tomek_links(index, classes)


class HoldoutEditing(Reducer):
    """Split the rows at random, and keep the test rows that 1-NN on the others gets right.

    Parameters
    ----------
    test_size : float in (0, 1)
        The share of the rows that is tested; the rest only judge, and are dropped.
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
        test_size: float = 0.5,
        *,
        random_state: Any = None,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.test_size = test_size
        self.random_state = random_state
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    def _check_parameters(self) -> None:
        check_share(self.test_size, "test_size", allow_all=False)

    def _keep(self, index: Index, classes: Classes) -> Array:
        return holdout(index, classes, self.test_size, make_rng(self.random_state))


class Multiedit(Reducer):
    """Split into random blocks, drop the rows that 1-NN on the next block gets wrong, and repeat.

    Parameters
    ----------
    n_splits : int, at least 3
    patience : int
        Stop after this many passes in a row that drop nothing.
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
        n_splits: int = 3,
        *,
        patience: int = 5,
        random_state: Any = None,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.n_splits = n_splits
        self.patience = patience
        self.random_state = random_state
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    def _check_parameters(self) -> None:
        check_count(self.n_splits, "n_splits", minimum=3)
        check_count(self.patience, "patience")

    def _keep(self, index: Index, classes: Classes) -> Array:
        rng = make_rng(self.random_state)
        return multiedit_rows(index, classes, int(self.n_splits), self.patience, rng)
