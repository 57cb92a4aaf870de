"""Classifiers that decide from each query's k nearest rows."""

from collections.abc import Callable
from typing import Any

from ..backend import ops
from ..backend.blocks import block_rows, fill_blocks, spans
from ..backend.place import Array, Place
from ..search.matches import Matches
from ..voting import vote
from ..voting.weights import Weighting
from .base import IndexedClassifier
from .neighbors import KNeighborsMixin

# A neighbour's code, weight, slot and score, and a few cells of the score table.
_BYTES_PER_VOTE = 64


class NeighborVoter(KNeighborsMixin, IndexedClassifier):
    """Searches once and votes in blocks. Subclasses change `_default_k` or `_ballots`."""

    _weighting: Weighting = Weighting()
    _tie_break: str = "nearest"

    def _ballots(self, matches: Matches) -> tuple[Array, Array | None]:
        """The class and the weight (None for all ones) of each neighbour: (queries, k)."""
        weights = None
        if not self._weighting.is_uniform:
            weights = self._weighting(self._index.metric.to_distances(matches.sums))
        if self._labels.weights is not None:
            of_rows = ops.take(self._labels.weights, matches.indices)
            weights = of_rows if weights is None else weights * of_rows
        return ops.take(self._labels.codes, matches.indices), weights

    def _decide(
        self,
        X: Any,
        k: int | None,
        decide: Callable[[Matches], Array],
        *,
        width: int = 0,
        groups: Array | None = None,
    ) -> tuple[Array, Place]:
        """`decide` over the neighbours of `X`, and the place that the answer goes to.

        `width` is the number of values that `decide` makes for a query, if that is many.
        """
        queries, home = self._check_queries(X)
        index = self._index
        k = index.check_k(self._default_k() if k is None else k, X is None)
        # A user's function need not be safe to call from several threads.
        threads = 1 if callable(self._weighting.rule) else index.threads
        size = block_rows(index.place, _BYTES_PER_VOTE * k + 40 * width, 4 * threads)

        def decide_in_blocks(matches: Matches, _block: slice) -> Array:
            return fill_blocks(
                lambda rows: decide(Matches(matches.sums[rows, :], matches.indices[rows, :])),
                spans(matches.sums.shape[0], size),
                threads,
                blas=False,
            )

        return index.map_nearest(queries, k, decide_in_blocks, groups=groups, width=width), home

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
