"""The single-machine classifier without its rows: it checks queries, and votes on what is found."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

import dask.array as da
import numpy as np

from ..backend.place import HOST, Array, to_numpy
from ..estimators.classifier import GivenRows, KNeighborsClassifier
from ..estimators.labels import Labels
from ..search.matches import Matches
from ..search.metrics import Precomputed, make_metric
from ..search.sparse import is_sparse
from ..voting import vote
from .shard import Found, Queries


def blank_row(X: Any) -> Any:
    """One row with the columns of a Dask array or frame, for the checks that need no values."""
    if is_sparse(X._meta):
        raise TypeError("X has sparse blocks, which shards cannot hold. Pass a dense Dask array.")
    if isinstance(X, da.Array):
        return np.zeros((1, *X.shape[1:]), X.dtype)
    return X._meta_nonempty.iloc[:1]


class Voter(KNeighborsClassifier):
    """Fitted on a blank row, it has the metric, the columns and the rules, and travels light."""

    def fit_blank(self, X: Any) -> Self:
        metric = make_metric(self.metric, self.p, self.metric_params)
        # Given its w, V or VI, a metric learns only how to screen, which may differ by shard.
        if isinstance(metric, Precomputed) or (
            metric.learns and not getattr(metric, "parameter", 0)
        ):
            raise ValueError(
                f"metric={self.metric!r} depends on all the training rows at once, so it cannot "
                "run on shards. Scale and encode the columns first, or give 'seuclidean' and "
                "'mahalanobis' their V or VI in metric_params."
            )
        return self.fit(blank_row(X), [0])

    def with_classes(self, classes: Array, n_left_out: int = 0) -> Self:
        """Take on the training set's classes, and its number of rows of weight zero."""
        self._adopt_labels(Labels(classes, HOST.arange(0)))
        self._given = GivenRows(n_left_out=n_left_out)
        return self

    def check_k(self, k: object, n_rows: int, leave_self_out: bool) -> int:
        as_long = replace(self._index, rows=np.broadcast_to(0, (n_rows, 1)))
        return as_long.check_k(k, leave_self_out)

    def checked_queries(self, X: Any) -> Array | None:
        return self._check_queries(X)[0]

    def checked_values(self, partition: Any) -> Array:
        """As `checked_queries`, for a partition whose column names have been checked."""
        return to_numpy(self._index.check_queries(partition))

    def _among(self, found: Found) -> tuple[Self, Matches]:
        """A classifier whose training rows are just those `found`, and their matches in it."""
        voter = copy(self)
        weights = None if found.weights is None else found.weights.ravel()
        voter._labels = Labels(self.classes_, found.codes.ravel(), weights)
        return voter, Matches(found.sums, HOST.arange(found.sums.size).reshape(found.sums.shape))

    def neighbors(self, found: Found, _queries: Queries) -> tuple[Array, Array]:
        return self._index.metric.to_distances(found.sums), found.indices

    def winners_by_k(self, found: Found, ks: list[int]) -> Array:
        voter, matches = self._among(found)
        return voter._winners_by_k(matches, ks)

    def winners(self, found: Found) -> Array:
        voter, matches = self._among(found)
        return voter._winners(matches)

    def predictions(self, found: Found, _queries: Queries) -> tuple[Array]:
        return (self._labels.decode(self.winners(found), HOST),)

    def predictions_by_k(self, found: Found, _queries: Queries, ks: list[int]) -> tuple[Array]:
        return (self._labels.decode(self.winners_by_k(found, ks), HOST),)

    def probabilities(self, found: Found, _queries: Queries) -> tuple[Array]:
        voter, matches = self._among(found)
        ballots = voter._ballots(matches)
        return (vote.probabilities(*ballots, self._labels.n_classes, self._tie_break),)
