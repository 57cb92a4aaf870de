"""The leave-one-out search behind `KNeighborsClassifierCV`, and what it chooses among."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...backend import HOST, Array, memory_share, ops, progress, to_numpy
from ...metrics import Metric
from ...voting import (
    LOG_LOSS,
    WEIGHTINGS,
    Asked,
    Electorate,
    Tuner,
    Tuning,
    Voters,
    VoteRule,
    Weighting,
    balances_for,
    check_scoring,
    check_tie_break,
    compacted,
    remoteness,
)
from ..common.base import check_count
from ..common.indexed import IndexedState
from .copies import groups_of_copies

_GROUP_FOLDS = 10
_FILTERED_SAMPLE = 1000


def _is_auto(weights: Any) -> bool:
    return isinstance(weights, str) and weights == "auto"


def check_tuning(model: Any) -> Weighting:
    """Check the parameters that say what to choose among, and give the weighting as it stands."""
    check_count(model.max_neighbors, "max_neighbors")
    check_scoring(model.scoring, LOG_LOSS)
    check_tie_break(model.tie_break)
    if isinstance(model.weights, str) and model.weights not in (names := ["auto", *WEIGHTINGS]):
        raise ValueError(f"weights must be one of {names} or a callable; got {model.weights!r}.")
    return Weighting("uniform" if _is_auto(model.weights) else model.weights, model.temperature)


def tuner_of(
    model: Any,
    metric: Metric,
    class_sizes: Array,
    largest_group: int | None,
    labellers: Sequence[Any],
) -> Tuner:
    """The choices that the parameters of `model` leave open."""
    n_rows, n_left_out = int(to_numpy(class_sizes).sum()), largest_group or 1
    if n_left_out == n_rows:
        raise ValueError(
            f"Choosing k needs at least 2 {'groups' if largest_group else 'rows'}, but leaving 1 "
            f"out leaves no row of n_samples = {n_rows}."
        )
    rule = VoteRule(metric, check_tuning(model), model.tie_break)
    scoring = check_scoring(model.scoring, LOG_LOSS)
    may_balance = model.class_weight is None and len(labellers) == 1
    balances = balances_for(scoring, class_sizes) if may_balance else (0.0,)
    last_k = min(int(model.max_neighbors), n_rows - n_left_out)
    tuner = Tuner(rule, _is_auto(model.weights), scoring, last_k, balances, labellers)
    return replace(tuner, keeps_last_k=getattr(model, "_keeps_last_k", False))


def tune(model: Any, state: IndexedState, groups: Array | None, rows: Array | None) -> Tuning:
    """Tune by the ascending host `rows`, or by all. `groups` has a code for each row."""
    index, xp = state.index, state.index.place.xp
    rows = np.arange(index.n_rows) if rows is None else rows
    if (
        groups is None
        and model._finds_copies
        and not (index.is_sparse or index.metric.is_precomputed)
    ):
        copies = groups_of_copies(index.rows, index.threads)
        groups = None if copies is None else index.place.put(copies)
    with index.place.active(), progress("Choosing k", len(rows)) as advance:
        largest = (
            None if groups is None else int(xp.max(ops.bincount(groups, int(xp.max(groups)) + 1)))
        )
        labellers = [labels.of_voters for labels in state.outputs]
        tuner = tuner_of(model, index.metric, state.labels.sizes, largest, labellers)
        if (chosen := state.learned.get("standing")) and len(chosen.scores) == tuner.last_k:
            tuner = replace(tuner, chosen=chosen)
        shares_ties = tuner.rule.shares_ties
        electorate = state.electorate(shares_ties)
        if groups is not None:
            electorate = Electorate(
                index, electorate.labellings, state.weights, groups, shares_ties
            )

        def poll(some: Array, use: Callable[[Voters], Any]) -> Iterator[Any]:
            for voters in _polls(state, electorate, index.place.put(some), tuner.last_k):
                yield use(voters)
                advance(voters.rdist.shape[0])

        with memory_share(0.7):
            return replace(tuner, threads=index.threads).tune(poll, partial(_small, state), rows)


def remoteness_of_rows(
    state: IndexedState, rows: Array, groups: Array | None, rule: VoteRule, k: int
) -> Array:
    """`Tuning.remoteness` of a sample of the host `rows`, among the rows that a filter allows."""
    index = state.index
    if index.n_rows == 1 or not len(rows):
        return np.zeros(0)
    rows = np.sort(rows[ops.scattered_order(HOST, len(rows), _FILTERED_SAMPLE)])
    electorate = Electorate(index, groups=groups, shares_ties=False)
    with index.place.active():
        polls = electorate.polls(None, min(k, index.n_rows - 1), Asked(index.place.put(rows)))
        found = [to_numpy(remoteness(rule, voters, voters.k)) for _, voters in polls]
    return np.sort(np.concat(found))


def _small(state: IndexedState, voters: Voters) -> Voters:
    if len(state.outputs) > 1:
        return voters
    return replace(compacted(state.labels.of_voters(voters)), codes=None)


def _polls(state: IndexedState, electorate: Electorate, rows: Array, k: int) -> Iterator[Voters]:
    """The voters of each of `rows` outside its group."""
    index, groups = state.index, electorate.groups
    if not rows.shape[0]:
        return
    if groups is None or not index.metric.knows_classes:
        yield from (voters for _, voters in electorate.polls(None, k, Asked(rows)))
        return
    # HVDM must not know the labels of a row's group, so it learns anew without each fold of groups.
    folds = groups % _GROUP_FOLDS
    for fold in np.unique(to_numpy(ops.take(folds, rows))).tolist():
        blind = index.blind_to_others(state.labels.codes, ops.flatnonzero(folds != fold))
        some = Asked(rows[ops.take(folds, rows) == fold])
        polls = replace(electorate, index=blind, _known={}).polls(None, k, some)
        yield from (voters for _, voters in polls)
