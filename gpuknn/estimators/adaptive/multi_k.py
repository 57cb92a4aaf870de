"""Classifiers that use many values of k, all from one search."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

from ...backend import (
    Array,
    block_rows,
    memory_share,
    ops,
    progress,
    run_tasks,
    scratch_bytes,
    spans,
)
from ...search import Index, Matches, RowFilter
from ...voting import AKNN_RULES, AdaptiveRule, VoteRule, Weighting, check_tie_break
from ..common.base import check_count
from ..common.indexed import IndexedState
from ..common.labels import check_labels, encode_labels
from ..common.state import FittedAttribute
from ..common.voter import NeighborVoter

# A neighbour's reduced distance, row, class and weight, and the tables of the running vote.
_BYTES_PER_NEIGHBOR = 256
_GROUP_FOLDS = 10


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


def last_k_to_try(max_neighbors: int, n_rows: int, n_left_out: int, has_groups: bool) -> int:
    """`max_neighbors`, capped at the rows left when the largest group is left out."""
    if n_left_out == n_rows:
        raise ValueError(
            f"Choosing k needs at least 2 {'groups' if has_groups else 'rows'}, but leaving 1 out "
            f"leaves no row of n_samples = {n_rows}."
        )
    return min(max_neighbors, n_rows - n_left_out)


class KNeighborsClassifierCV(NeighborVoter):
    """kNN at the smallest k with the best leave-one-out accuracy (after Góra and Wojna 2002).

    Parameters
    ----------
    max_neighbors : int
        The last k to try, capped at the rows available.
    weights, tie_break, temperature
        As for `KNeighborsClassifier`.
    metric, p, metric_params, n_jobs, device
        As for `NearestNeighbors`.

    Attributes
    ----------
    classes_ : array of shape (classes,)
    n_neighbors_ : int
    cv_scores_ : array of shape (values of k,)
        `cv_scores_[k - 1]` is the leave-one-out accuracy at k.
    """

    _takes_sparse = _takes_precomputed = True
    _fixed_at_fit = (
        *NeighborVoter._fixed_at_fit, "max_neighbors", "weights", "temperature", "tie_break",
    )  # fmt: skip

    n_neighbors_ = FittedAttribute()
    cv_scores_ = FittedAttribute()

    def __init__(
        self,
        max_neighbors: int = 50,
        *,
        weights: Any = "uniform",
        tie_break: str = "nearest",
        temperature: float | None = None,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.max_neighbors = max_neighbors
        self.weights = weights
        self.tie_break = tie_break
        self.temperature = temperature
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    def _vote_rule(self, state: IndexedState) -> VoteRule:
        weighting = Weighting(self.weights, self.temperature)
        return VoteRule(state.index.metric, weighting, self.tie_break)

    def _default_k(self, state: IndexedState) -> int:
        return state.learned["n_neighbors_"]

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Keep a copy of the rows `X` and their labels `y`, and choose k.

        With `groups`, a name or number for each row, a row is judged without its whole group.
        """
        last = check_count(self.max_neighbors, "max_neighbors")
        check_tie_break(self.tie_break)
        Weighting(self.weights, self.temperature)
        index, labels = self._index_and_labels(X, y)
        xp, n_left_out, group_codes = index.place.xp, 1, None
        with index.place.active():
            if groups is not None:
                named = encode_labels(check_labels(groups, index.n_rows, "groups"), index.place)
                group_codes = ops.numbered_as_met(named.codes)
                n_left_out = int(xp.max(ops.bincount(group_codes, named.n_classes)))
            last = last_k_to_try(last, index.n_rows, n_left_out, groups is not None)
            state = self._new_state(X, index, outputs=(labels,))
            n_right = _count_right(state, self._vote_rule(state), last, group_codes)
            scores = xp.astype(n_right, xp.float64) / index.n_rows
            best = int(xp.argmax(n_right)) + 1
        learned = {"n_neighbors_": best, "cv_scores_": state.home.put(scores)}
        self._adopt(replace(state, learned=learned))
        return self


def _count_right(state: IndexedState, rule: VoteRule, last: int, groups: Array | None) -> Array:
    """How many training rows the others classify right, at each k up to `last`."""
    index, ks = state.index, list(range(1, last + 1))
    xp, n_right = index.place.xp, index.place.zeros(last, index.place.xp.int64)
    threads = index.threads if rule.is_thread_safe else 1

    def count_block(found: Matches, truth: Array) -> Array:
        def count(part: slice) -> Array:
            voters = state.voters(Matches(*(each[part, :] for each in found)))
            winners = rule.winners_by_k(voters, ks)
            return xp.count_nonzero(winners == truth[part][:, None], axis=0)

        # The running vote takes a step for each k, so its blocks are long.
        size = min(
            scratch_bytes() // (_BYTES_PER_NEIGHBOR * last * threads),
            block_rows(index.place, 1024),
        )
        return sum(run_tasks(count, spans(truth.shape[0], size), threads, blas=False))

    with progress("Choosing k", index.n_rows) as advance, memory_share(0.7):
        for found, truth in _judged_blocks(index, state.labels.codes, last, groups):
            n_right += count_block(found, truth)
            advance(truth.shape[0])
    return n_right


def _judged_blocks(
    index: Index, codes: Array, k: int, groups: Array | None
) -> Iterator[tuple[Matches, Array]]:
    """Block by block, each row's k nearest rows outside its group, and its own class."""
    if groups is None or not index.metric.knows_classes:
        for block in spans(index.n_rows, scratch_bytes() // (48 * k)):
            yield index.nearest(block, k, RowFilter(groups=groups)), codes[block]
        return
    # HVDM must not know the labels of a row's group, so it learns anew without each fold of groups.
    folds = groups % _GROUP_FOLDS
    for fold in range(int(index.place.xp.max(folds)) + 1):
        blind = index.blind_to_others(codes, ops.flatnonzero(folds != fold))
        rows = ops.flatnonzero(folds == fold)
        for block in spans(rows.shape[0], scratch_bytes() // (48 * k + 32 * index.n_columns)):
            ids = rows[block]
            own = ops.take(groups, ids)
            found = blind.nearest(blind.own(ids), k, RowFilter(groups=groups, query_groups=own))
            yield found, ops.take(codes, ids)
