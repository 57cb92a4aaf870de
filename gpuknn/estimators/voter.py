"""Classifiers that decide from each query's k nearest rows."""

from typing import Any

from ..backend import ops
from ..backend.place import Array
from ..search.matches import Matches
from ..voting import vote
from .base import IndexedClassifier
from .neighbors import KNeighborsMixin


class NeighborVoter(KNeighborsMixin, IndexedClassifier):
    """Searches once and votes in blocks. Subclasses change `_default_k` or `_ballots`."""

    _tie_break: str = "nearest"

    def _ballots(self, matches: Matches) -> tuple[Array, Array | None]:
        """The class and the weight (None for all ones) of each neighbour: (queries, k)."""
        weights = self._distance_weights(matches)
        if self._labels.weights is not None:
            of_rows = ops.take(self._labels.weights, matches.indices)
            weights = of_rows if weights is None else weights * of_rows
        return ops.take(self._labels.codes, matches.indices), weights

    def _winners(self, matches: Matches) -> Array:
        return vote.winners(*self._ballots(matches), self._labels.n_classes, self._tie_break)

    def _winners_by_k(self, matches: Matches, ks: list[int]) -> Array:
        """The winning codes at each of `ks`: (queries, len(ks))."""
        place = self._index.place
        if self._weighting.depends_on_k or sum(ks) < 4 * max(ks):
            prefixes = (Matches(matches.sums[:, :k], matches.indices[:, :k]) for k in ks)
            return place.xp.stack([self._winners(prefix) for prefix in prefixes], axis=1)
        ballots = self._ballots(matches)
        running = vote.running_winners(*ballots, self._labels.n_classes, self._tie_break)
        return place.xp.take(running, place.put([k - 1 for k in ks]), axis=1)

    def predict(self, X: Any) -> Array:
        """The class of each query; with `X=None`, of each training row, judged by the others."""
        codes, home = self._decide(X, None, self._winners)
        return self._labels.decode(codes, home)

    def predict_proba(self, X: Any) -> Array:
        """Each class's share of the vote, in the order of `classes_`: (queries, classes)."""
        self._fitted_index()
        n_classes = self._labels.n_classes

        def decide(matches: Matches) -> Array:
            return vote.probabilities(*self._ballots(matches), n_classes, self._tie_break)

        probabilities, home = self._decide(X, None, decide, width=n_classes)
        return home.put(probabilities)
