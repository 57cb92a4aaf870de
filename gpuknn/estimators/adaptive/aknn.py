"""AKNN, which merges the votes at many values of k."""

from typing import Any, Self

from ...voting import AKNN_RULES, AdaptiveRule, VoteRule
from ..common.base import check_count
from ..common.indexed import IndexedState
from ..common.voter import NeighborVoter


class AKNNClassifier(NeighborVoter):
    """AKNN (Shen, Liu, Jiang and Wu 2017): merge the votes at every k, instead of choosing one.

    Parameters
    ----------
    max_neighbors : int
        The last k, capped at the rows available.
    rule : "counts" or "winners"
        Add up each class's neighbours over all k (AKNN1), or the times that it wins (AKNN2).
    min_neighbors : int, optional
        The first k. None is the paper's: 2 for "counts" and 1 for "winners".
    metric, p, metric_params, n_jobs, device
        As for `NearestNeighbors`.

    Attributes
    ----------
    classes_ : array of shape (classes,)
    """

    _caps_k = _takes_sparse = _takes_precomputed = True

    def __init__(
        self,
        max_neighbors: int = 9,
        *,
        rule: str = "counts",
        min_neighbors: int | None = None,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.max_neighbors = max_neighbors
        self.rule = rule
        self.min_neighbors = min_neighbors
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any) -> Self:
        """Keep a copy of the rows `X` and their labels `y`."""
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
