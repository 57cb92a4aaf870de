"""Classifiers that use many values of k, all from one search."""

from collections.abc import Iterator
from typing import Any, Self

from sklearn.base import clone

from ..backend import ops
from ..backend.blocks import block_rows, memory_share, run_tasks, scratch_bytes, spans
from ..backend.place import Array
from ..backend.progress import progress
from ..search.building import blind_to_others, knows_classes
from ..search.index import Index
from ..search.matches import Matches
from ..voting.adaptive import RULES
from ..voting.vote import check_tie_break
from ..voting.weights import Weighting
from .base import check_count
from .labels import check_labels, encode_labels
from .voter import NeighborVoter

# A neighbour's sum, row, class and weight, and the tables of the running vote.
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
        self._default_k()
        index, labels = self._index_and_labels(X, y)
        self._adopt(X, index)
        self._adopt_labels(labels)
        return self

    def _default_k(self) -> int:
        """The last k. All parameters of the vote are checked here, as they may follow `fit`."""
        last = check_count(self.max_neighbors, "max_neighbors")
        if not isinstance(self.rule, str) or self.rule not in RULES:
            raise ValueError(f"rule must be one of {list(RULES)}; got {self.rule!r}.")
        first = self.min_neighbors
        if first is not None and check_count(first, "min_neighbors") > last:
            raise ValueError(
                f"min_neighbors must be None or from 1 to max_neighbors = {last}; got {first!r}."
            )
        return last

    def _ballots(self, matches: Matches) -> tuple[Array, Array]:
        codes, (merge_votes, first) = (
            ops.take(self._labels.codes, matches.indices),
            RULES[self.rule],
        )
        first = min(int(self.min_neighbors or first), codes.shape[1])
        return merge_votes(codes, first, self._labels.n_classes)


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
    _fixed_at_fit = (*NeighborVoter._fixed_at_fit, "weights", "temperature", "tie_break")

    def __init__(
        self,
        max_neighbors: int = 50,
        *,
        weights: Any = "uniform",
        tie_break: str = "nearest",
        temperature: float = 0.07,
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

    # The vote stays as it was at `fit`, since k was chosen for it.
    @property
    def _weighting(self) -> Weighting:  # type: ignore[override]
        return Weighting(*self._as_fitted("weights", "temperature"))

    @property
    def _tie_break(self) -> str:  # type: ignore[override]
        return self._as_fitted("tie_break")[0]

    def _default_k(self) -> int:
        return self.n_neighbors_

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
                group_codes = named.codes_by_appearance()
                n_left_out = int(xp.max(ops.bincount(group_codes, named.n_classes)))
            last = last_k_to_try(last, index.n_rows, n_left_out, groups is not None)
            # A copy does the voting, so that an interrupted fit leaves this estimator as it was.
            judge = clone(self)
            judge._index, judge._labels = index, labels
            n_right = judge._count_right(last, group_codes)
            scores = xp.astype(n_right, xp.float64) / index.n_rows
            best = int(xp.argmax(n_right)) + 1
        self._adopt(X, index)
        self._adopt_labels(labels)
        self.n_neighbors_: int = best
        self.cv_scores_ = self._home.put(scores)
        return self

    def _count_right(self, last: int, groups: Array | None) -> Array:
        """How many training rows the others classify right, at each k up to `last`."""
        index, ks = self._index, list(range(1, last + 1))
        xp, n_right = index.place.xp, index.place.zeros(last, index.place.xp.int64)
        # A user's function need not be safe to call from several threads.
        threads = 1 if callable(self.weights) else index.threads

        def count_block(found: Matches, truth: Array) -> Array:
            def count(part: slice) -> Array:
                winners = self._winners_by_k(Matches(*(each[part, :] for each in found)), ks)
                return xp.count_nonzero(winners == truth[part][:, None], axis=0)

            # The running vote takes a step for each k, so its blocks are long.
            size = min(
                scratch_bytes() // (_BYTES_PER_NEIGHBOR * last * threads),
                block_rows(index.place, 1024),
            )
            return sum(run_tasks(count, spans(truth.shape[0], size), threads, blas=False))

        with progress("Choosing k", index.n_rows) as advance, memory_share(0.7):
            for found, truth in _judged_blocks(index, self._labels.codes, last, groups):
                n_right += count_block(found, truth)
                advance(truth.shape[0])
        return n_right


def _judged_blocks(
    index: Index, codes: Array, k: int, groups: Array | None
) -> Iterator[tuple[Matches, Array]]:
    """Block by block, each row's k nearest rows outside its group, and its own class."""
    if groups is None or not knows_classes(index):
        for block in spans(index.n_rows, scratch_bytes() // (48 * k)):
            yield index.nearest(block, k, groups=groups), codes[block]
        return
    # HVDM must not know the labels of a row's group, so it learns anew without each fold of groups.
    folds = groups % _GROUP_FOLDS
    for fold in range(int(index.place.xp.max(folds)) + 1):
        blind = blind_to_others(index, codes, ops.flatnonzero(folds != fold))
        rows = ops.flatnonzero(folds == fold)
        for block in spans(rows.shape[0], scratch_bytes() // (48 * k + 32 * index.n_columns)):
            ids = rows[block]
            own = ops.take(groups, ids)
            found = blind.nearest(blind.take(ids), k, groups=groups, query_groups=own)
            yield found, ops.take(codes, ids)
