"""kNN on a random sample of the training rows (Wang 2017)."""

from dataclasses import KW_ONLY
from typing import Any, Self

from ...reduction import kept_rows, sample
from ..common.declaring import estimator
from ..common.parameters import check_share, make_rng
from .choosing import ReducingClassifier, classes_of


@estimator
class SampledKNNClassifier(ReducingClassifier):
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

    def fit(self, X: Any, y: Any) -> Self:
        """Keep a copy of a sample of the rows `X`, and their labels."""
        self._check_parameters()
        fraction = check_share(self.fraction, "fraction", allow_all=True)
        index, labels = self._index_and_labels(X, y, copy=False)
        classes, rng = classes_of(labels), make_rng(self.random_state)
        with index.place.active():
            kept = kept_rows(index, classes, sample(classes, fraction, self.stratify, rng))
        self._adopt(self._state_of_kept(X, index, labels, kept))
        return self
