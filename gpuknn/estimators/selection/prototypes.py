"""Classifying by the nearest of a few prototypes for each class."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np

from ...backend import Array, ops, place_of
from ...reduction import Prototypes, k_means, least_of_groups
from ...search import Index
from ..common.base import check_count
from ..common.declaring import SearchParameters, estimator
from ..common.indexed import IndexedState
from ..common.labels import Labels
from ..common.parameters import make_rng
from ..common.state import FittedAttribute
from ..common.voter import NeighborVoter
from .choosing import classes_of


class PrototypeVoter(NeighborVoter):
    """Votes among prototypes, which may or may not be training rows."""

    sample_indices_ = FittedAttribute()

    @property
    def prototypes_(self) -> Array:
        """A copy of the prototypes: (prototypes, columns)."""
        state = self._latest_state()
        index = state.index
        with index.place.active():
            rows = index.take(index.place.arange(index.n_rows))
            return state.home.put(index.metric.as_queries(rows))

    @property
    def prototype_labels_(self) -> Array:
        """The class of each prototype."""
        state = self._latest_state()
        return state.labels.decode(state.labels.codes, state.home)

    def _adopt_prototypes(
        self,
        X: Any,
        index: Index,
        labels: Labels,
        found: Prototypes,
        class_factors: Array | None = None,
        **learned: Any,
    ) -> None:
        """Finish `fit`, given all the rows with their labels, and the prototypes `found`."""
        with index.place.active():
            first_rows = least_of_groups(classes_of(labels).codes, labels.codes)
            outputs = (labels.subset(ops.take(first_rows, found.codes)),)
            index, weights = index.over(found.values), None
            if class_factors is not None and (class_factors != 1).any():
                weights = ops.take(index.place.put(class_factors), found.codes)
        learned["sample_indices_"] = None if found.rows is None else place_of(X).put(found.rows)
        self._adopt(self._new_state(X, index, outputs=outputs, weights=weights, learned=learned))


@estimator
class MinimumDistanceClassifier(SearchParameters, PrototypeVoter):
    """Give each query the class of the nearest prototype, of which each class has a few.

    k-means inside each class finds them. With one a class, this is the nearest-centroid rule.

    Parameters
    ----------
    n_prototypes : int, default=1
        The prototypes of each class; one with fewer distinct rows gets fewer. 1 gives its mean.
    medoid : bool, default=False
        Whether to use the training row nearest each centre, in place of the centre. Rows that
        cannot be averaged, such as those with categories, always get medoids.
    $random_state
    $search_parameters

    Attributes
    ----------
    $prototype_attributes
    $classifier_attributes

    See Also
    --------
    shrink : Chooses the prototypes and the vote by held-out accuracy.

    Notes
    -----
    `kneighbors`, and `X=None`, refer to the prototypes rather than the rows given to `fit`.

    Examples
    --------
    >>> from gpuknn import MinimumDistanceClassifier
    >>> model = MinimumDistanceClassifier().fit([[0], [1], [6], [9]], ["a", "a", "b", "b"])
    >>> model.prototypes_.tolist(), model.predict([[5]]).tolist()
    ([[0.5], [7.5]], ['b'])
    """

    _fixed_at_fit = (*PrototypeVoter._fixed_at_fit, "n_prototypes", "medoid", "random_state")

    n_prototypes: int = 1
    _: KW_ONLY
    medoid: bool = False
    random_state: Any = None

    def _default_k(self, state: IndexedState) -> int:
        return 1

    def fit(self, X: Any, y: Any) -> Self:
        """Find the prototypes of each class.

        Parameters
        ----------
        $dense_rows
        $labels

        Returns
        -------
        $self
        """
        count, rng = check_count(self.n_prototypes, "n_prototypes"), make_rng(self.random_state)
        index, labels = self._index_and_labels(X, y, copy=False)
        classes, counts = classes_of(labels), np.full(labels.n_classes, min(count, index.n_rows))
        with index.place.active():
            clusters = k_means(index, classes, index.place.arange(index.n_rows), counts, rng)
            has_means = index.metric.has_means and not self.medoid
            found = clusters.means(index) if has_means else clusters.medoids(index, classes)
        self._adopt_prototypes(X, index, labels, found)
        return self
