"""The k-nearest-neighbour classifier, over shards."""

from collections.abc import Iterable
from copy import copy
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ..backend.place import HOST, Array, Place, place_of
from ..estimators import classifier as local
from ..estimators.base import is_correct
from ..estimators.functions import Neighbors
from ..search.matches import no_matches
from . import labels
from .base import ShardedEstimator
from .partitions import Partitions, hold, is_lazy
from .shard import Found, Queries
from .shards import Reduce, Shards, joined
from .training import Training
from .voter import Voter, blank_row


def _deliver(home: Place, position: int, arrays: tuple[Array, ...]) -> Array:
    return home.put(arrays[position]) if arrays[position].dtype.kind in "biuf" else arrays[position]


def _tally_correct(predicted: Array, truth: Array, weights: Array | None = None) -> Array:
    """The weight of the rows predicted right, and of all rows."""
    weights = np.ones(len(truth)) if weights is None else weights
    return np.array([weights[is_correct(predicted, truth)].sum(), weights.sum()])


class ShardedClassifier(ClassifierMixin, ShardedEstimator):
    """Searches every shard, merges, and votes."""

    _shards: Shards
    _voter: Voter

    def _default_k(self) -> int:
        raise NotImplementedError

    def _adopt_shards(self, training: Training, voter: Voter, shards: Shards, facts: Any) -> None:
        self._adopt(voter, facts | {"classes_": training.classes})
        n_left_out = training.rows.n_rows - shards.shards.n_rows
        self._shards, self._voter = shards, voter.with_classes(training.classes, n_left_out)

    def _current_voter(self) -> Voter:
        """The voter, under any rules that `set_params` has changed since `fit`."""
        check_is_fitted(self)
        rules = self.get_params().keys() & {"weights", "tie_break", "temperature"}
        return copy(self._voter).set_params(**{name: getattr(self, name) for name in rules})

    def _answer(self, X: Any, k: object, reduce: Reduce) -> list[Array]:
        """The arrays that `reduce` makes of each query's neighbours; lazy unless `X` is not."""
        voter, shards = self._voter, self._shards
        k = voter.check_k(self._default_k() if k is None else k, shards.shards.n_rows, X is None)
        matrix = voter.checked_queries(blank_row(X) if is_lazy(X) else X)
        if X is not None and not is_lazy(X):
            parts = shards.map_nearest(Partitions.sent(matrix, shards.block_rows(k)), k, reduce)
            arrays = joined(*parts.compute())
            return [_deliver(place_of(X), position, arrays) for position in range(len(arrays))]
        queries = None if X is None else Partitions.of(X).checked(voter.checked_values)
        answers = shards.map_nearest(queries, k, reduce)
        # Dask needs the answers' dtypes and widths in advance; no queries at all reveal them.
        nothing, home = no_matches(HOST, 0, k), HOST if X is None else place_of(X._meta)
        examples = reduce(Found(*nothing, nothing.indices, None), Queries(nothing.sums))
        picks = [partial(_deliver, home, position) for position in range(len(examples))]
        return [answers.map(pick).to_array(pick(examples)) for pick in picks]

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The nearest training rows of each query, numbered through all the partitions.

        With `X=None`, each training row gets its neighbours among the other rows.
        """
        found = Neighbors(*self._answer(X, n_neighbors, self._current_voter().neighbors))
        return found if return_distance else found.indices

    def predict(self, X: Any) -> Array:
        """The class of each query; with `X=None`, of each training row, judged by the others."""
        return self._answer(X, None, self._current_voter().predictions)[0]

    def predict_proba(self, X: Any) -> Array:
        """Each class's share of the vote, in the order of `classes_`: (queries, classes)."""
        return self._answer(X, None, self._current_voter().probabilities)[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows predicted right; with `X=None`, the leave-one-out accuracy."""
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
    """`gpuknn.KNeighborsClassifier`, with its parameters and its answers, on Dask.

    Each partition of `X` becomes a shard that is prepared once and stays on its worker. Answers are
    lazy Dask arrays for Dask queries and for `X=None`, and are computed at once for other queries.
    `n_jobs` is the number of threads for each Dask task, and is 1 unless given.

    Attributes
    ----------
    classes_ : NumPy array of shape (classes,)
    n_samples_fit_ : int
    device_, engine_ : str
        What the workers chose, as a list with commas if they differ.
    """

    __init__ = local.KNeighborsClassifier.__init__
    n_neighbors: int
    class_weight: Any

    def _default_k(self) -> int:
        return self.n_neighbors

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Build the shards of the Dask array or data frame `X`, and wait for them.

        `y` and `sample_weight` match `X` by position; they may be in memory, or partitioned in any
        way.
        """
        voter = self._blank_voter(X)
        training = Training.load(X, y, sample_weight, self.class_weight)
        self._adopt_shards(training, voter, *self._shard(training, voter, self.n_neighbors))
        return self

    def predict_multi_k(self, X: Any, ks: Iterable[int]) -> Array:
        """The prediction at each k of `ks`, from one search: (queries, len(ks))."""
        counts = local.check_ks(ks)
        reduce = partial(self._current_voter().predictions_by_k, ks=counts)
        return self._answer(X, max(counts), reduce)[0]
