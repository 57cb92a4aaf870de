"""The k-nearest-neighbour classifier."""

from dataclasses import KW_ONLY
from typing import Any, Self

from ...voting import VoteRule, Weighting, vote
from ..common.base import check_count
from ..common.declaring import TreeParameters, estimator
from ..common.indexed import IndexedState
from ..common.serving import named, with_more_names
from ..common.weighted import WeightedVoter


@estimator
class KNeighborsClassifier(TreeParameters, WeightedVoter):
    """Classify each query by the vote of its k nearest training rows.

    It takes the parameters of scikit-learn's class of this name. Its rows can also be added,
    removed and filtered after `fit`, and `explain` lists those that voted.

    Parameters
    ----------
    n_neighbors : int, default=5
        The k: how many rows vote.
    $weights
    $class_weight
    $tie_break
    $tree_parameters
    $search_or_precomputed_parameters

    Attributes
    ----------
    $output_attributes
    $served_attributes

    See Also
    --------
    KNeighborsClassifierCV : Chooses k and the weights, and calibrates the probabilities.
    LearnedKNNClassifier : Also learns the distance.
    KNeighborsRegressor : Predicts numbers.

    References
    ----------
    T. M. Cover and P. E. Hart (1967). Nearest neighbor pattern classification. IEEE Transactions on
    Information Theory 13.

    S. A. Dudani (1976). The distance-weighted k-nearest-neighbor rule. IEEE Transactions on
    Systems, Man, and Cybernetics 6.

    Examples
    --------
    >>> from gpuknn import KNeighborsClassifier
    >>> X, y = [[0], [1], [2], [6], [7], [8]], ["a", "a", "a", "b", "b", "b"]
    >>> model = KNeighborsClassifier(4).fit(X, y)
    >>> model.predict([[1.5], [9]]).tolist()
    ['a', 'b']
    >>> model.predict_proba([[1.5]])
    array([[0.75, 0.25]])
    """

    n_neighbors: int = 5
    _: KW_ONLY
    weights: Any = "uniform"
    class_weight: Any = None
    tie_break: str = "nearest"
    temperature: float | None = None

    def _vote_rule(self, state: IndexedState) -> VoteRule:
        weighting = Weighting(self.weights, self.temperature)
        return VoteRule(state.index.metric, weighting, self.tie_break)

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, ids: Any = None, groups: Any = None
    ) -> Self:
        """Keep a copy of the training rows and their labels. A read-only memory map is not copied.

        Parameters
        ----------
        $rows
        $output_labels
        $sample_weight
        $ids
        $groups

        Returns
        -------
        $self
        """
        return self._start(X, y, None, sample_weight, ids, groups)

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        ids: Any = None,
        groups: Any = None,
    ) -> Self:
        """Add rows, and any new classes. Answers are those of one `fit` on all the rows so far.

        Parameters
        ----------
        $rows
        $output_labels
        $classes
        $sample_weight
        $ids
        $groups

        Returns
        -------
        $self

        Examples
        --------
        >>> from gpuknn import KNeighborsClassifier
        >>> model = KNeighborsClassifier(1).fit([[0], [5]], ["a", "b"])
        >>> model.partial_fit([[9]], ["c"]).predict([[8]]).tolist()
        ['c']
        """
        with self._write_lock():
            if not self.__sklearn_is_fitted__():
                return self._start(X, y, classes, sample_weight, ids, groups)
            state = self._grown_state(X, y, classes, sample_weight)
            self._adopt(with_more_names(self._state, state, ids, groups))
        return self

    def _start(
        self, X: Any, y: Any, classes: Any, sample_weight: Any, ids: Any, groups: Any
    ) -> Self:
        check_count(self.n_neighbors, "n_neighbors")
        vote.check_tie_break(self.tie_break)
        Weighting(self.weights, self.temperature)
        self._adopt(named(self._first_state(X, y, classes, sample_weight), ids, groups))
        return self
