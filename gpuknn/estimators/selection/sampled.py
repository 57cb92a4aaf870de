"""kNN on a random sample of the training rows (Wang 2017)."""

from dataclasses import KW_ONLY
from typing import Any

from ..common.declaring import estimator
from .choosing import ReducingClassifier
from .reducers.sampling import Sampler


@estimator
class SampledKNNClassifier(Sampler, ReducingClassifier):
    """KNN_S: draw one sample at `fit`, then classify by plain kNN on it.

    Parameters
    ----------
    n_neighbors : int
        Capped at the rows in the sample.
    fraction, stratify, random_state
        As for `RandomSampling`; the paper does not stratify.
    $search_parameters

    Attributes
    ----------
    classes_ : array of shape (classes,)
    sample_indices_ : array of shape (n_samples_fit_,)
        The rows that vote, ascending.
    """

    _fixed_at_fit = (*ReducingClassifier._fixed_at_fit, "fraction", "stratify", "random_state")

    n_neighbors: int = 5
    _: KW_ONLY
    fraction: float = 0.3
    stratify: bool = True
    random_state: Any = None
