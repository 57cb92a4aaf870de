"""Choosing k over shards."""

from functools import partial
from operator import itemgetter
from typing import Any, Self

import numpy as np

from .. import estimators as local
from ..backend import Array
from ..estimators import FittedAttribute, check_count
from . import labels
from .base import ShardedState
from .classifier import ShardedClassifier
from .shard import Found, Queries
from .training import Training
from .voting import Election


def _count_right(election: Election, ks: list[int], found: Found, rows: Queries) -> tuple[Array]:
    """How many of a block of training rows the others classify right: (1, len(ks))."""
    is_right = rows.codes == election.rule.winners_by_k(election.voters(found), ks).T
    return (np.count_nonzero(is_right, axis=1)[None, :],)


class KNeighborsClassifierCV(ShardedClassifier):
    """`gpuknn.KNeighborsClassifierCV`, with its parameters and its answers, on Dask.

    Attributes
    ----------
    classes_ : NumPy array of shape (classes,)
    n_neighbors_ : int
    cv_scores_ : NumPy array of shape (values of k,)
        `cv_scores_[k - 1]` is the leave-one-out accuracy at k.
    """

    __init__ = local.KNeighborsClassifierCV.__init__
    max_neighbors: int

    _fixed_at_fit = (*local.KNeighborsClassifierCV._fixed_at_fit, "n_jobs")

    n_neighbors_ = FittedAttribute()
    cv_scores_ = FittedAttribute()

    def _default_k(self, state: ShardedState) -> int:
        return state.learned["n_neighbors_"]

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Build the shards of the Dask array or data frame `X`, and choose k.

        With `groups`, a name or number for each row, a row is judged without its whole group.
        """
        last = check_count(self.max_neighbors, "max_neighbors")
        rule = self._vote_rule(state := self._blank_state(X))
        training = Training.load(X, y, groups=groups)
        n_rows = training.rows.n_rows
        n_left_out = 1 if training.groups is None else labels.largest_count(training.groups)
        last = local.last_k_to_try(last, n_rows, n_left_out, groups is not None)
        shards, facts = self._shard(training, state.features.count, last)
        count = partial(_count_right, Election(rule, training.classes), [*range(1, last + 1)])
        counts = shards.map_nearest(None, last, count, by_group=True).map(itemgetter(0)).compute()
        n_right = np.concatenate(counts).sum(axis=0)
        facts |= {"n_neighbors_": int(n_right.argmax()) + 1, "cv_scores_": n_right / n_rows}
        self._adopt_shards(state, training, shards, facts)
        return self
