"""AKNN, which merges the votes at many values of k."""

from dataclasses import KW_ONLY
from typing import Any, Self

from ...voting import AKNN_RULES, AdaptiveRule, VoteRule
from ..common.base import check_count
from ..common.declaring import SearchParameters, estimator
from ..common.indexed import IndexedState
from ..common.voter import NeighborVoter


@estimator
class AKNNClassifier(SearchParameters, NeighborVoter):
    """Merge the votes at every k up to a maximum, so that no one k has to be chosen.

    This is AKNN, of Shen, Liu, Jiang and Wu (2017).

    Parameters
    ----------
    max_neighbors : int, default=9
        The largest k. It is capped at the rows available.
    rule : {"counts", "winners"}, default="counts"
        "counts" adds up each class's neighbours over all k (AKNN1). "winners" counts the values of
        k at which each class wins (AKNN2).
    min_neighbors : int, default=None
        The smallest k. None is the paper's: 2 for "counts" and 1 for "winners".
    $search_or_precomputed_parameters

    Attributes
    ----------
    $classifier_attributes

    See Also
    --------
    KNeighborsClassifierCV : Chooses the best k instead.

    Examples
    --------
    >>> from gpuknn import AKNNClassifier
    >>> X, y = [[0], [1], [2], [6], [7], [8]], ["a", "a", "a", "b", "b", "b"]
    >>> AKNNClassifier(5).fit(X, y).predict([[1.5], [9]]).tolist()
    ['a', 'b']
    """

    _caps_k = _takes_sparse = _takes_precomputed = True

    max_neighbors: int = 9
    _: KW_ONLY
    rule: str = "counts"
    min_neighbors: int | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Keep a copy of the training rows and their labels.

        Parameters
        ----------
        $rows
        $labels

        Returns
        -------
        $self
        """
        self._last_k()
        index, labels = self._index_and_labels(X, y)
        self._adopt(self._new_state(X, index, outputs=(labels,)))
        return self

    def _default_k(self, state: IndexedState) -> int:
        return self._last_k()

    def _last_k(self) -> int:
        """All parameters of the vote are checked here, as they may follow `fit`."""
        last = check_count(self.max_neighbors, "max_neighbors")
        if not isinstance(self.rule, str) or self.rule not in AKNN_RULES:
            raise ValueError(f"rule must be one of {list(AKNN_RULES)}; got {self.rule!r}.")
        first = self.min_neighbors
        if first is not None and check_count(first, "min_neighbors") > last:
            raise ValueError(
                f"min_neighbors must be None or from 1 to max_neighbors = {last}; got {first!r}."
            )
        return last

    def _vote_rule(self, state: IndexedState) -> VoteRule:
        self._last_k()
        first_k = self.min_neighbors and int(self.min_neighbors)
        return AdaptiveRule(state.index.metric, name=self.rule, first_k=first_k)
