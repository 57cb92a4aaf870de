"""The classifier that tunes itself, over shards."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, Self

import numpy as np

from .. import estimators as local
from ..backend import HOST, Array, ops
from ..estimators import FittedAttribute, Labels
from ..voting import Tuning, Voters, VoteRule, least_probability
from . import labels
from .base import ShardedState
from .classifier import ShardedClassifier
from .shard import Queries, Shard
from .training import Training
from .voting import Election


def _as_given(voters: Voters) -> Voters:
    return voters


def _is_marked(bits: Array, numbers: Array) -> Array:
    return bits[numbers // 8] >> (numbers % 8) & 1 > 0


def _use(
    election: Election, use: Callable[[Voters], Any], found: Voters, rows: Queries
) -> tuple[Array]:
    """The result of a block of training rows, if there are any, in an array so that blocks join."""
    results = np.empty(min(1, len(rows.rows)), object)
    for number in range(len(results)):
        results[number] = use(election.voters(found, rows))
    return (results,)


def _predictions(
    tuning: Tuning, rate: float, label: Any, election: Election, found: Voters, queries: Queries
) -> tuple[Array]:
    voters = election.required_voters(found, queries)
    codes, is_outlier = tuning.winners(voters), tuning.typicality(voters) < rate
    return (local.decoded(Labels(election.classes, codes), codes, is_outlier, label, HOST),)


def _probabilities(
    tuning: Tuning, least: float | None, election: Election, found: Voters, queries: Queries
) -> tuple[Array]:
    table = tuning.probabilities(tuning.calibrations[0], election.required_voters(found, queries))
    return (table if least is None else table >= least,)


def _typicality(
    tuning: Tuning, election: Election, found: Voters, queries: Queries
) -> tuple[Array]:
    return (tuning.typicality(election.required_voters(found, queries)),)


class KNeighborsClassifierCV(ShardedClassifier):
    """Choose k and the weights, and classify, with the training rows spread over a Dask cluster.

    It has the parameters and the answers of `gpuknn.KNeighborsClassifierCV`. `fit` asks about every
    training row, so its time grows with the square of their number.

    Parameters
    ----------
    $tuning_parameters
    $scored_class_weight
    $tie_break
    $tree_parameters
    $shard_parameters

    Attributes
    ----------
    $tuning_attributes
    $classes_
    $shard_attributes

    See Also
    --------
    gpuknn.KNeighborsClassifierCV : For rows in memory, or in a memory-mapped file.
    KNeighborsClassifier : Votes at a k that you give, on Dask.

    Examples
    --------
    >>> import dask.array as da
    >>> from gpuknn.distributed import KNeighborsClassifierCV
    >>> X = da.from_array([[0], [1], [2], [6], [7], [8]], chunks=3)
    >>> model = KNeighborsClassifierCV().fit(X, [0, 0, 0, 1, 1, 1])
    >>> model.n_neighbors_, model.predict([[1.5], [9]])
    (1, array([0, 1]))
    """

    __init__ = local.KNeighborsClassifierCV.__init__
    max_neighbors: int
    class_weight: Any
    outlier_label: Any
    outlier_rate: float

    _fixed_at_fit = (*local.KNeighborsClassifierCV._fixed_at_fit, "n_jobs", "algorithm")

    n_neighbors_ = FittedAttribute()
    weights_ = FittedAttribute()
    temperature_ = FittedAttribute()
    balance_ = FittedAttribute()
    cv_scores_ = FittedAttribute()

    def _default_k(self, state: ShardedState) -> int:
        return state.learned["n_neighbors_"]

    def _vote_rule(self, state: ShardedState) -> VoteRule:
        return state.learned["tuning"].rule

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Build the shards, and choose the vote.

        Parameters
        ----------
        $lazy_rows
        $judging_groups
        $scored_sample_weight

        Returns
        -------
        $self
        """
        local.check_tuning(self)
        state = self._blank_state(X)
        training = Training.load(X, y, sample_weight, self.class_weight, groups)
        state = self._with_shards(state, training, min(self.max_neighbors, training.rows.n_rows))
        self._outlier_label(state)
        shards, sizes = state.learned["shards"], state.learned["class_sizes"]
        largest = (
            None
            if groups is None
            else labels.largest_count(shards.shards.map(attrgetter("groups")))
        )
        tuner = local.tuner_of(self, state.blank.metric, sizes, largest, [_as_given])
        election = Election(tuner.rule, training.classes, sizes)

        def poll(rows: Array, use: Callable[[Voters], Any]) -> list[Any]:
            if not len(rows):
                return []
            bits = np.packbits(ops.bincount(rows, training.rows.n_rows) > 0, bitorder="little")
            results = shards.map_nearest(
                None, tuner.last_k, partial(_use, election, use), tuner.rule.shares_ties,
                by_group=True, is_wanted=partial(_is_marked, bits),
            )  # fmt: skip
            return [result for (some,) in results.compute() for result in some]

        rows = np.concatenate(shards.shards.map(Shard.row_numbers).compute())
        learned = local.learned_from(tuner.tune(poll, _as_given, rows))
        self._adopt(replace(state, learned={**state.learned, **learned}))
        return self

    def _outlier_label(self, state: ShardedState) -> Any:
        local.check_share(self.outlier_rate, "outlier_rate")
        commonest = state.learned["class_sizes"].argmax(keepdims=True)
        chosen = local.outlier_labels(
            self.outlier_label, [Labels(state.learned["classes_"], commonest)]
        )
        return chosen and chosen[0]

    def predict(self, X: Any) -> Array:
        """Predict the class of each query, or `outlier_label` if it is unlike the training rows.

        Parameters
        ----------
        $lazy_queries

        Returns
        -------
        $predictions
        """
        if self.outlier_label is None:
            return super().predict(X)
        tuning = (state := self._fitted()).learned["tuning"]
        step = partial(_predictions, tuning, self.outlier_rate, self._outlier_label(state))
        return self._answer(X, max(tuning.k, tuning.remoteness_k), step)[0]

    def predict_proba(self, X: Any) -> Array:
        """Give calibrated probabilities. The largest is that of the class that wins the vote.

        Parameters
        ----------
        $lazy_queries

        Returns
        -------
        $probabilities
        """
        tuning = self._fitted().learned["tuning"]
        step = partial(_probabilities, tuning, None)
        return self._answer(X, tuning.probabilities_k, step, are_probabilities=True)[0]

    def predict_set(self, X: Any, confidence: float = 0.9) -> Array:
        """Give each query the set of classes that it may belong to: a conformal prediction set.

        Parameters
        ----------
        $lazy_queries
        $confidence

        Returns
        -------
        $sets

        Examples
        --------
        >>> import dask.array as da
        >>> from sklearn.datasets import load_iris
        >>> from gpuknn.distributed import KNeighborsClassifierCV
        >>> X, y = load_iris(return_X_y=True)
        >>> model = KNeighborsClassifierCV().fit(da.from_array(X, chunks=75), y)
        >>> model.predict_set([[6.1, 2.8, 4.9, 1.6]], confidence=0.99)
        array([[False,  True,  True]])
        """
        tuning, confidence = (
            self._fitted().learned["tuning"],
            local.check_share(confidence, "confidence"),
        )
        step = partial(
            _probabilities, tuning, least_probability(tuning.true_probabilities[0], confidence)
        )
        return self._answer(X, tuning.probabilities_k, step)[0]

    def score_samples(self, X: Any) -> Array:
        """Say how typical each query is of the training rows. The lower, the more of an outlier.

        Parameters
        ----------
        $lazy_queries

        Returns
        -------
        $typicality

        Examples
        --------
        >>> import dask.array as da
        >>> from sklearn.datasets import load_iris
        >>> from gpuknn.distributed import KNeighborsClassifierCV
        >>> X, y = load_iris(return_X_y=True)
        >>> model = KNeighborsClassifierCV().fit(da.from_array(X, chunks=75), y)
        >>> model.score_samples([[5.0, 3.4, 1.5, 0.2], [9.0, 9.0, 9.0, 9.0]]).round(2)
        array([1.  , 0.01])
        """
        tuning = self._fitted().learned["tuning"]
        return self._answer(X, tuning.remoteness_k, partial(_typicality, tuning))[0]
