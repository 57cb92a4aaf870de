"""kNN on a random sample of the training rows (Wang 2017)."""

from dataclasses import KW_ONLY
from typing import Any, Self

from ...reduction import kept_rows, sample
from ..common.declaring import estimator
from ..common.parameters import check_share, make_rng
from .choosing import ReducingClassifier, classes_of


@estimator
class SampledKNNClassifier(ReducingClassifier):
    """Classify by the nearest rows of one random sample, which is drawn at `fit`.

    This is KNN_S, of Wang (2017). It trades some accuracy for speed and size.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows vote. It is capped at the rows in the sample.
    fraction : float, default=0.3
        The share of the rows to keep, above 0 and up to 1. Every class keeps at least one.
    stratify : bool, default=True
        Whether each class gets its own share of the sample. The paper does not stratify.
    $random_state
    $search_parameters

    Attributes
    ----------
    sample_indices_ : array of shape (kept,)
        The numbers of the rows in the sample, ascending.
    $classifier_attributes

    See Also
    --------
    RandomSampling : The sample alone.
    shrink : Finds a more accurate set of the same size.

    Notes
    -----
    `kneighbors`, and `X=None`, refer to the sample rather than all the rows given to `fit`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuknn import SampledKNNClassifier
    >>> model = SampledKNNClassifier(random_state=0).fit(*load_iris(return_X_y=True))
    >>> model.n_samples_fit_, model.predict([[5.0, 3.4, 1.5, 0.2]])
    (45, array([0]))
    """

    _fixed_at_fit = (*ReducingClassifier._fixed_at_fit, "fraction", "stratify", "random_state")

    n_neighbors: int = 5
    _: KW_ONLY
    fraction: float = 0.3
    stratify: bool = True
    random_state: Any = None

    def fit(self, X: Any, y: Any) -> Self:
        """Keep a copy of a sample of the training rows, and their labels.

        Parameters
        ----------
        $rows
        $labels

        Returns
        -------
        $self
        """
        self._check_parameters()
        fraction = check_share(self.fraction, "fraction", allow_all=True)
        index, labels = self._index_and_labels(X, y, copy=False)
        classes, rng = classes_of(labels), make_rng(self.random_state)
        with index.place.active():
            kept = kept_rows(index, classes, sample(classes, fraction, self.stratify, rng))
        self._adopt(self._state_of_kept(X, index, labels, kept))
        return self
