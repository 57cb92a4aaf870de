"""Keeping a random sample of the training rows (Wang 2017)."""

from typing import Any

from ...backend import Array
from ...reduction import Classes, sample
from ...search import Index
from ..common.parameters import check_share, make_rng
from .reducer import Reducer, ReducingClassifier, RowChooser


class _Sampler(RowChooser):
    fraction: float
    stratify: bool
    random_state: Any
    _takes_sparse = True

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_share(self.fraction, "fraction", allow_all=True)

    def _keep(self, index: Index, classes: Classes) -> Array:
        return sample(classes, self.fraction, self.stratify, make_rng(self.random_state))


class RandomSampling(_Sampler, Reducer):
    """Keep a random sample of the rows, drawn without replacement.

    Parameters
    ----------
    fraction : float in (0, 1]
        The share to keep, to the nearest row. A class that the draw misses adds the row nearest
        its mean.
    stratify : bool
        Give each class its own share of the sample.
    random_state : int, numpy.random.Generator or RandomState, optional
    metric, p, metric_params, n_jobs, device
        As for `NearestNeighbors`.

    Attributes
    ----------
    sample_indices_ : array of shape (kept,)
        The rows kept, ascending.
    """

    def __init__(
        self,
        fraction: float = 0.3,
        *,
        stratify: bool = True,
        random_state: Any = None,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.fraction = fraction
        self.stratify = stratify
        self.random_state = random_state
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device


class SampledKNNClassifier(_Sampler, ReducingClassifier):
    """KNN_S: draw one sample at `fit`, then classify by plain kNN on it.

    Parameters
    ----------
    n_neighbors : int
        Capped at the rows in the sample.
    fraction, stratify, random_state
        As for `RandomSampling`; the paper does not stratify.
    metric, p, metric_params, n_jobs, device
        As for `NearestNeighbors`.

    Attributes
    ----------
    classes_ : array of shape (classes,)
    sample_indices_ : array of shape (n_samples_fit_,)
        The rows that vote, ascending.
    """

    _fixed_at_fit = (*ReducingClassifier._fixed_at_fit, "fraction", "stratify", "random_state")

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        fraction: float = 0.3,
        stratify: bool = True,
        random_state: Any = None,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.fraction = fraction
        self.stratify = stratify
        self.random_state = random_state
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device
