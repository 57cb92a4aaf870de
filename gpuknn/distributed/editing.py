"""Wilson editing over shards."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import dask
import numpy as np

from .. import estimators as local
from ..backend import HOST, Array, to_numpy
from ..estimators import (
    FittedAttribute,
    check_count,
    classes_of,
    depleted_classes,
    encode_labels,
    spared_classes,
    take_rows,
    warn_of_harm,
)
from ..inputs import as_matrix
from ..reduction import is_upheld, kept_rows
from ..search import Index, check_k
from ..voting import Voters, VoteRule
from .base import ShardedEstimator
from .partitions import Partitions, is_lazy, task
from .shard import Queries, Shard
from .shards import Shards
from .training import Training
from .voting import Election


def _agrees(election: Election, found: Voters, rows: Queries) -> tuple[Array]:
    return (is_upheld(election.rule.winners(election.voters(found, rows)), rows.codes),)


def _stays(is_spared: Array, agreed: tuple[Array], shard: Shard) -> Array:
    return agreed[0] | is_spared[shard.codes]


def _edit(
    shards: Shards, rule: VoteRule, classes: Array, is_spared: Array, k: int, repeat: bool
) -> Shards:
    """The rows whose class is spared, or wins the vote of their k nearest other rows."""
    while (n_rows := shards.shards.n_rows) > 1:
        agrees = partial(_agrees, Election(rule, classes, shards.class_sizes(len(classes))))
        agreed = shards.map_nearest(None, min(k, n_rows - 1), agrees, rule.shares_ties)
        stays = agreed.map(partial(_stays, is_spared), shards.shards)
        shards = shards.subset(stays, k if repeat else None)
        if not repeat or shards.shards.n_rows == n_rows:
            break
    return shards


def _summary(shard: Shard) -> tuple[int, Array]:
    """Where the shard starts, and the classes that it has, in the order met."""
    return int(shard.row_numbers()[0]), _as_met(shard.codes)


def _as_met(codes: Array) -> Array:
    return codes[np.sort(np.unique(codes, return_index=True)[1])]


def _members(lost: Array, rows: Any, codes: Array, numbers: Array) -> tuple[Array, Array, Array]:
    chosen = np.flatnonzero(np.isin(codes, lost))
    return to_numpy(as_matrix(take_rows(rows, chosen), "X")), codes[chosen], numbers[chosen]


def _central_members(blank: Index, members: list[tuple[Array, Array, Array]]) -> Array:
    rows, codes, numbers = map(np.concatenate, zip(*members, strict=True))
    index, classes = blank.over(rows), classes_of(encode_labels(codes, HOST))
    return numbers[kept_rows(index, classes, np.zeros(len(rows), bool))]


def _rescued(training: Training, blank: Index, survived: list[Array]) -> Array:
    """The row that stays for each class that has not `survived`, chosen on one worker."""
    lost = np.setdiff1d(np.arange(len(training.classes)), np.concatenate([[], *survived]))
    if not len(lost):
        return lost
    members = training.rows.map(partial(_members, lost), training.codes, training.rows.numbers())
    return dask.delayed(task(_central_members, blank))(members.without_empty().parts).compute()


def _is_kept(rescued: Array, numbers: Array, survivors: Array | None = None) -> Array:
    return np.isin(numbers, rescued if survivors is None else np.append(survivors, rescued))


def _take(part: Any, keep: Array) -> Any:
    return take_rows(part, np.flatnonzero(keep))


def _filtered(held: Partitions, keep: Partitions) -> Partitions:
    keep = keep.cut_like(held)
    return Partitions(held.map(_take, keep).persist().parts, keep.count_nonzero())


class EditedNearestNeighbors(ShardedEstimator):
    """Drop every row whose label loses the vote of its k nearest other rows, on a Dask cluster.

    It has the parameters and the answers of `gpuknn.EditedNearestNeighbors`. With `repeat`, each
    pass makes a full search.

    Parameters
    ----------
    $editing_parameters
    $sampling_strategy
    $shard_parameters

    Attributes
    ----------
    sample_indices_ : Dask array of shape (kept,)
        The numbers of the rows kept, ascending, counted through all the partitions.
    $shard_attributes

    See Also
    --------
    gpuknn.EditedNearestNeighbors : For rows in memory, or in a memory-mapped file.

    Examples
    --------
    >>> import dask.array as da
    >>> from gpuknn.distributed import EditedNearestNeighbors
    >>> X = da.from_array([[0], [1], [2], [3], [7], [8], [9]], chunks=4)
    >>> EditedNearestNeighbors().fit(X, [0, 1, 0, 0, 1, 1, 1]).sample_indices_.compute()
    array([0, 2, 3, 4, 5, 6])
    """

    __init__ = local.EditedNearestNeighbors.__init__
    n_neighbors: int
    repeat: bool
    sampling_strategy: Any

    sample_indices_ = FittedAttribute()

    def _edited(self, shards: Shards, rule: VoteRule, classes: Array, k: int) -> Shards:
        met = _as_met(np.concatenate([codes for _, codes in shards.shards.map(_summary).compute()]))
        names, sizes = classes[met].tolist(), shards.class_sizes(len(classes))[met]
        is_spared = spared_classes(self.sampling_strategy, names, sizes)[met.argsort()]
        edited = _edit(shards, rule, classes, is_spared, k, self.repeat)
        if isinstance(self.sampling_strategy, str) and self.sampling_strategy == "all":
            # Each class gets a row back in the end. What an editor drops was outvoted, and so lost.
            left = np.maximum(edited.class_sizes(len(classes)), np.ones_like(sizes))[met]
            is_harmed = depleted_classes(sizes, left)
            warn_of_harm(type(self).__name__, names, sizes, left, is_harmed)
        return edited

    def _choose_rows(self, X: Any, y: Any) -> tuple[Training, Partitions]:
        """The training set, and a mask of its rows to keep."""
        k, state = check_count(self.n_neighbors, "n_neighbors"), self._blank_state(X)
        training = Training.load(X, y)
        rows, rule = training.rows, VoteRule(state.blank.metric)
        if rows.n_rows > 1:
            check_k(k, rows.n_rows, leave_self_out=True)
        shards, facts = self._shard(training, state.features.count, k)
        edited = self._edited(shards, rule, training.classes, k).shards
        summaries = edited.map(_summary).compute()
        origins = np.searchsorted(rows.starts, [first for first, _ in summaries], "right") - 1
        survivors = dict(zip(origins.tolist(), edited.map(Shard.row_numbers).parts, strict=True))
        rescued = _rescued(training, state.blank, [codes for _, codes in summaries])
        is_kept = partial(_is_kept, rescued)
        numbers = rows.numbers()
        masks = [dask.delayed(is_kept)(n, survivors.get(i)) for i, n in enumerate(numbers.parts)]
        keep = Partitions(masks, rows.lengths).persist()
        indices = _filtered(numbers, keep).to_array(HOST.arange(0))
        self._adopt(replace(state, learned=facts | {"sample_indices_": indices}))
        return training, keep

    def fit(self, X: Any, y: Any) -> Self:
        """Choose the rows to keep, and set `sample_indices_` to their numbers.

        Parameters
        ----------
        $lazy_rows

        Returns
        -------
        $self
        """
        self._choose_rows(X, y)
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Choose the rows to keep, and return them. Every class keeps at least one.

        Parameters
        ----------
        $lazy_rows

        Returns
        -------
        X_kept : Dask array or data frame of shape (kept, columns)
            The rows kept, held on the workers. A frame keeps its index, columns and dtypes.
        y_kept : array of shape (kept,)
            Their labels, in Dask if y was.
        """
        training, keep = self._choose_rows(X, y)
        rows = _filtered(training.rows, keep).like(X)
        if is_lazy(y):
            return rows, _filtered(training.labels, keep).like(y)
        return rows, take_rows(y, self.sample_indices_.compute())
