"""The k-nearest-neighbour classifier, over shards."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from .. import estimators as local
from ..backend import HOST, Array, Place, place_of, to_numpy
from ..estimators import (
    FittedAttribute,
    GivenRows,
    Neighbors,
    check_count,
    is_correct,
    probabilities_in,
)
from ..search import Index, check_k
from ..voting import VoteRule, Weighting
from . import labels
from .base import ShardedEstimator, ShardedState, blank_row
from .partitions import Partitions, hold, is_lazy
from .shard import Queries, no_voters
from .shards import joined
from .training import Training
from .voting import Election


def _deliver(
    home: Place, step: object, are_probabilities: bool, position: int, arrays: tuple[Array, ...]
) -> Array:
    array = arrays[position]
    if are_probabilities:
        return probabilities_in(home, array)
    return home.put(array) if step is Election.neighbors or home.holds(array) else array


def _checked(blank: Index, partition: Any) -> Array:
    """The values of a partition whose column names have been checked."""
    return to_numpy(blank.check_queries(partition))


def _tally_correct(predicted: Array, truth: Array, weights: Array | None = None) -> Array:
    """The weight of the rows predicted right, and of all rows."""
    weights = np.ones(len(truth)) if weights is None else weights
    return np.array([weights[is_correct(predicted, truth)].sum(), weights.sum()])


class ShardedClassifier(ClassifierMixin, ShardedEstimator):
    """Searches every shard, merges, and votes."""

    weights: Any
    temperature: float | None
    tie_break: str

    classes_ = FittedAttribute()

    def _default_k(self, state: ShardedState) -> int:
        raise NotImplementedError

    def _vote_rule(self, state: ShardedState) -> VoteRule:
        weighting = Weighting(self.weights, self.temperature)
        return VoteRule(state.blank.metric, weighting, self.tie_break)

    def _with_shards(self, state: ShardedState, training: Training, k: int) -> ShardedState:
        shards, facts = self._shard(training, state.features.count, k)
        facts["class_sizes"] = shards.class_sizes(len(training.classes))
        given = GivenRows(n_left_out=training.rows.n_rows - shards.shards.n_rows)
        learned = facts | {"classes_": training.classes, "shards": shards, "given": given}
        return replace(state, learned=learned)

    def _answer(
        self,
        X: Any,
        k: object,
        step: Callable[..., tuple[Array, ...]],
        *,
        are_probabilities: bool = False,
    ) -> list[Array]:
        """What a `step` of the `Election` makes of each query; lazy unless `X` is not."""
        state = self._fitted()
        shards, k = state.learned["shards"], self._default_k(state) if k is None else k
        k = check_k(k, shards.shards.n_rows, X is None)
        rule, learned = self._vote_rule(state), state.learned
        reduce = partial(step, Election(rule, learned["classes_"], learned["class_sizes"]))
        shares_ties = rule.shares_ties and step is not Election.neighbors
        if X is None:
            state.learned["given"].check_none_left_out()
        else:
            state.features.check(sample := blank_row(X) if is_lazy(X) else X, self)
            matrix = state.blank.check_queries(sample)
            if not is_lazy(X):
                parts = shards.map_nearest(
                    Partitions.sent(matrix, shards.block_rows(k)), k, reduce, shares_ties
                )
                arrays = joined(*parts.compute())
                return [
                    _deliver(place_of(X), step, are_probabilities, at, arrays)
                    for at in range(len(arrays))
                ]
        queries = None if X is None else Partitions.of(X).checked(partial(_checked, state.blank))
        answers = shards.map_nearest(queries, k, reduce, shares_ties)
        # Dask needs the answers' dtypes and widths in advance; no queries at all reveal them.
        nothing, home = no_voters(k), HOST if X is None else place_of(X._meta)
        examples = reduce(nothing, Queries(nothing.rdist))
        picks = [
            partial(_deliver, home, step, are_probabilities, position)
            for position in range(len(examples))
        ]
        return [answers.map(pick).to_array(pick(examples)) for pick in picks]

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows of each query, numbered through all the partitions.

        Parameters
        ----------
        X : array or data frame of shape (queries, columns), in Dask or in memory, default=None
            The queries. None asks about each training row, leaving the row itself out. The answer
            is a pair of lazy Dask arrays, unless X is in memory.
        $n_neighbors
        $return_distance

        Returns
        -------
        $neighbors

        Examples
        --------
        >>> import dask.array as da
        >>> from gpuknn.distributed import KNeighborsClassifier
        >>> X = da.from_array([[0], [3], [10]], chunks=2)
        >>> KNeighborsClassifier(2).fit(X, ["a", "a", "b"]).kneighbors([[8]])
        Neighbors(distances=array([[2., 5.]]), indices=array([[2, 1]]))
        """
        found = Neighbors(*self._answer(X, n_neighbors, Election.neighbors))
        return found if return_distance else found.indices

    def predict(self, X: Any) -> Array:
        """Predict the class of each query.

        Parameters
        ----------
        $lazy_queries

        Returns
        -------
        $predictions
        """
        return self._answer(X, None, Election.predictions)[0]

    def predict_proba(self, X: Any) -> Array:
        """Give each class's share of the vote.

        Parameters
        ----------
        $lazy_queries

        Returns
        -------
        $probabilities
        """
        return self._answer(X, None, Election.probabilities, are_probabilities=True)[0]

    def predict_multi_k(self, X: Any, ks: Iterable[int]) -> Array:
        """Predict at several values of k, from one search.

        Parameters
        ----------
        $lazy_queries
        $ks

        Returns
        -------
        $predictions_by_k

        Examples
        --------
        >>> import dask.array as da
        >>> from gpuknn.distributed import KNeighborsClassifier
        >>> model = KNeighborsClassifier().fit(da.from_array([[0], [2], [3]]), ["a", "b", "b"])
        >>> model.predict_multi_k([[0.5]], [1, 3]).tolist()
        [['a', 'b']]
        """
        counts = local.check_ks(ks)
        reduce = partial(Election.predictions_by_k, ks=counts)
        return self._answer(X, max(counts), reduce)[0]

    def predict_proba_multi_k(self, X: Any, ks: Iterable[int]) -> Array:
        """Give each class's plain share of the vote at several values of k, from one search.

        Parameters
        ----------
        $lazy_queries
        $ks

        Returns
        -------
        $probabilities_by_k

        Examples
        --------
        >>> import dask.array as da
        >>> from gpuknn.distributed import KNeighborsClassifier
        >>> model = KNeighborsClassifier().fit(da.from_array([[0], [2], [3], [4]]), [0, 1, 1, 1])
        >>> model.predict_proba_multi_k([[0.5]], [1, 4]).tolist()
        [[[1.0, 0.0], [0.25, 0.75]]]
        """
        counts = local.check_ks(ks)
        return self._answer(
            X, max(counts), partial(Election.probabilities_by_k, ks=counts), are_probabilities=True
        )[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy of `predict`.

        Parameters
        ----------
        X : array or data frame of shape (queries, columns), in Dask or in memory; or None
            The queries. None asks about each training row, leaving the row itself out.
        $truth
        $score_weights

        Returns
        -------
        $accuracy
        """
        predicted = self.predict(X)
        parts = Partitions.of(predicted) if is_lazy(predicted) else Partitions.sent(predicted)
        parts, given = hold(parts, y=y, sample_weight=sample_weight)
        if not parts.n_rows:
            raise ValueError("X has no rows to score.")
        columns = [given["y"].checked(labels.checked_labels)]
        if sample_weight is not None:
            columns.append(labels.sample_weights(given["sample_weight"]))
        parts = parts.without_empty()
        tallies = parts.map(_tally_correct, *(column.cut_like(parts) for column in columns))
        correct, total = np.sum(tallies.compute(), axis=0)
        return float(correct / total)


class KNeighborsClassifier(ShardedClassifier):
    """Classify by the k nearest training rows, which are spread over a Dask cluster.

    It has the parameters and the answers of `gpuknn.KNeighborsClassifier`. Each partition of X
    becomes a shard, which is prepared once and stays on its worker. With no client, it runs on
    Dask's local threads.

    Parameters
    ----------
    n_neighbors : int, default=5
        The k: how many rows vote.
    $weights
    $class_weight
    $tie_break
    $tree_parameters
    $shard_parameters

    Attributes
    ----------
    $classes_
    $shard_attributes

    See Also
    --------
    gpuknn.KNeighborsClassifier : For rows in memory, or in a memory-mapped file.
    KNeighborsClassifierCV : Chooses k and the weights, on Dask.

    Examples
    --------
    >>> import dask.array as da
    >>> from gpuknn.distributed import KNeighborsClassifier
    >>> X = da.from_array([[0], [1], [2], [6], [7], [8]], chunks=2)
    >>> model = KNeighborsClassifier(3).fit(X, [0, 0, 0, 1, 1, 1])
    >>> model.predict([[1.5], [9]])
    array([0, 1])
    >>> model.predict(X).compute()
    array([0, 0, 0, 1, 1, 1])
    """

    __init__ = local.KNeighborsClassifier.__init__
    n_neighbors: int
    class_weight: Any

    _fixed_at_fit = (*ShardedClassifier._fixed_at_fit, "class_weight", "algorithm")

    def _default_k(self, state: ShardedState) -> int:
        return self.n_neighbors

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Build the shards, and wait for them.

        Parameters
        ----------
        $lazy_rows
        $sample_weight

        Returns
        -------
        $self
        """
        k, state = check_count(self.n_neighbors, "n_neighbors"), self._blank_state(X)
        self._vote_rule(state)
        training = Training.load(X, y, sample_weight, self.class_weight)
        self._adopt(self._with_shards(state, training, k))
        return self
