"""The classifier that divides each distance by the training row's distance to another class."""

from collections.abc import Callable
from typing import Any, Self

from ...backend import Array
from ...metrics import Minkowski
from ...reduction import Classes, nearest_enemies
from ...voting import AdaptiveElectorate, Voters, VoteRule
from ..common.base import Call, IndexedClassifier, check_count
from ..common.deciding import probabilities_in, require_voters
from ..common.declaring import SearchParameters, estimator


@estimator
class AdaptiveDistanceClassifier(SearchParameters, IndexedClassifier):
    """Classify by the nearest rows, with those near a class boundary made to seem farther.

    A training row's radius r is its distance to the nearest row of another class, and the rows are
    ranked by d(query, row) / r. Those whose r is 0 or undefined come last, in order of distance.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows vote. Those that tie for the last places share them.
    $search_parameters

    Attributes
    ----------
    $classifier_attributes

    See Also
    --------
    KNeighborsClassifier : The same vote under the plain distance.

    Notes
    -----
    `fit` searches for every row's radius, and the first prediction makes a second copy of the rows,
    grouped by radius. `X=None` is refused, since each row's label has set the radii of others.

    References
    ----------
    J. Wang, P. Neskovic and L. N. Cooper (2007). Improving nearest neighbor rule with a simple
    adaptive distance measure. Pattern Recognition Letters 28.

    Examples
    --------
    >>> from gpuknn import AdaptiveDistanceClassifier
    >>> X, y = [[0], [9], [10], [30]], ["a", "a", "b", "b"]
    >>> AdaptiveDistanceClassifier(1).fit(X, y).predict([[12], [4]]).tolist()
    ['b', 'a']
    """

    _takes_sparse = True

    n_neighbors: int = 5

    def fit(self, X: Any, y: Any) -> Self:
        """Keep a copy of the training rows and their labels, and find each row's radius.

        Parameters
        ----------
        $rows
        $labels

        Returns
        -------
        $self
        """
        check_count(self.n_neighbors, "n_neighbors")
        index, labels = self._index_and_labels(X, y)
        place, metric = index.place, index.metric
        with place.active():
            classes = Classes(labels.codes, labels.n_classes)
            rdist = nearest_enemies(index, classes, place.arange(index.n_rows)).rdist[:, 0]
            radii = metric.to_distances(place.xp.where(rdist < metric.undefined_rdist, rdist, 0.0))
        self._adopt(self._new_state(X, index, outputs=(labels,), learned={"radii": radii}))
        return self

    def _vote(self, call: Call, count: Callable[[VoteRule, Voters], Array], width: int) -> Array:
        state, index = call.state, call.state.index
        if call.queries is None:
            raise ValueError(
                "X=None cannot judge the training rows, whose labels have set each other's radii. "
                "Use sklearn.model_selection.cross_val_predict, or pass X."
            )
        k = index.check_k(self.n_neighbors, leave_self_out=False)
        rule = VoteRule(Minkowski(1.0), is_padded=VoteRule(index.metric).may_lack_voters)
        with index.place.active():
            if (electorate := state._prepared.get(AdaptiveElectorate)) is None:
                electorate = AdaptiveElectorate(state.electorate(), state.learned["radii"])
                state._prepared[AdaptiveElectorate] = electorate
            answers, has_voters = electorate.decide(
                call.queries, k, lambda voters: state.votes(rule, count, voters)[0], width
            )
        require_voters(has_voters)
        return answers

    def predict(self, X: Any) -> Array:
        """Predict the class of each query.

        Parameters
        ----------
        $new_queries

        Returns
        -------
        $predictions
        """
        call = self._call(X)
        return call.state.labels.decode(self._vote(call, VoteRule.winners, 1), call.home)

    def predict_proba(self, X: Any) -> Array:
        """Give each class's share of the vote.

        Parameters
        ----------
        $new_queries

        Returns
        -------
        $probabilities
        """
        call = self._call(X)
        shares = self._vote(call, VoteRule.probabilities, call.state.labels.n_classes)
        return probabilities_in(call.home, shares)
