"""Judging candidates, and tuning their vote, on training rows that they have not seen."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from ....backend import Array, ops, to_numpy
from ....reduction import N_NEAREST, Classes
from ....search import Index
from ....voting import (
    Electorate,
    Voters,
    VoteRule,
    Weighting,
    balances_for,
    compacted,
    credits,
    gathered,
)
from .candidates import Source

ALL_ROWS = "all rows"
N_FOLDS = 5
# Folds are judged until they hold the first number of rows; none holds more than the second.
_ENOUGH_JUDGED, _MOST_IN_FOLD = 3000, 10_000
# A loss of this many standard errors is no bad luck.
_CLEAR_ERRORS = 2


class Vote(NamedTuple):
    n_neighbors: int
    weights: str = "uniform"
    #: For "softmax", the temperature as a share of the usual spread of a query's distances.
    softness: float = 1.0


#: Of votes that do equally well, the first is chosen.
VOTES = (
    Vote(1),
    *(Vote(N_NEAREST, "softmax", softness) for softness in (1 / 16, 1 / 8, 1 / 4, 1 / 2)),
    *(Vote(k, weights) for k in (3, 5, 9, 15) for weights in ("dudani", "distance", "uniform")),
)
_MOST_NEIGHBORS = max(each.n_neighbors for each in VOTES)


@dataclass(frozen=True)
class Trial:
    """How a method did within a budget, under its best vote."""

    method: str
    budget: int
    size: int  # the prototypes that it used
    n_neighbors: int
    weights: str
    temperature: float
    class_factors: Array  # (classes,) on each one's votes
    accuracy: float  # or whichever score is asked for
    credits: Array  # (rows judged,) on the host: what each adds to that

    def is_within(self, max_loss: float, rival: "Trial") -> bool:
        """Whether it loses at most `max_loss` against `rival`, with a standard error to spare."""
        loss, error = _loss(self.credits, rival)
        return loss + error <= max_loss


def _loss(credits: Array, rival: Trial) -> tuple[float, float]:
    """The loss of accuracy against `rival` on the first rows judged, and its standard error."""
    losses = rival.credits[: len(credits)] - credits
    return float(losses.mean()), float(losses.std() / np.sqrt(len(losses)))


class _Marks(NamedTuple):
    size: int
    spread: float
    winners: Array  # (rows judged, votes)
    truth: Array


class Validation:
    """Stratified folds of the training rows. The first row drawn of each class is in none."""

    def __init__(
        self,
        index: Index,
        classes: Classes,
        seed: int,
        advance: Callable[[int], None],
        scoring: str = "accuracy",
        class_weights: Array | None = None,
    ) -> None:
        self.scoring, sizes = scoring, to_numpy(classes.sizes())
        self.class_weights = np.ones(len(sizes)) if class_weights is None else class_weights
        factors = [class_weights]
        if class_weights is None:
            balanced = (VoteRule(index.metric, balance=b) for b in balances_for(scoring, sizes))
            factors = [rule.class_factors(sizes) for rule in balanced]
        self.votes = [*product(factors, VOTES)]
        self.index, self.classes, self.advance = index, classes, advance
        self.trials: list[Trial] = []
        self.folds: list[tuple[Source, Array]] = []
        worth = self.class_weights / (1 if scoring == "accuracy" else sizes)  # of a row, by class
        for is_held in map(index.place.put, _folds(to_numpy(classes.codes), worth, seed)):
            rest = ops.flatnonzero(~is_held)
            blind = index.blind_to_others(classes.codes, rest)
            self.folds.append((Source(blind, classes, rest, seed), is_held))

    def try_all_rows(self) -> Trial:
        """The full model. If every class has one row, there is nothing to judge it by."""
        n_rows = self.index.n_rows
        if self.folds:
            return self.try_out(ALL_ROWS, n_rows)
        self.trials.append(
            Trial(ALL_ROWS, n_rows, n_rows, *VOTES[0], self.class_weights, np.nan, np.zeros(0))
        )
        return self.trials[-1]

    def try_out(
        self, method: str, budget: int, rival: Trial | None = None, max_loss: float = 0
    ) -> Trial:
        """Judge fold by fold, but stop once it clearly loses more than `max_loss` to `rival`."""
        marks = []
        for fold in self.folds:
            marks.append(self._judge(method, budget, *fold))
            winners = np.concatenate([each.winners for each in marks])
            truth = np.concatenate([each.truth for each in marks])
            earned = credits(self.scoring, winners, truth, self.class_weights)
            best = int(earned.sum(axis=1).round(6).argmax())
            accuracy = float(earned[best].mean())
            if rival is not None and len(marks) < len(self.folds):
                loss, error = _loss(earned[best], rival)
                if loss - _CLEAR_ERRORS * error > max_loss:
                    # These rows may be easier than most.
                    accuracy = max(0.0, rival.accuracy - loss)
                    break
        factors, (k, weights, softness) = self.votes[best]
        temperature = softness * float(np.mean([each.spread for each in marks]))
        size = budget if method == ALL_ROWS else max(each.size for each in marks)
        trial = Trial(
            method, budget, size, k, weights, temperature, factors, accuracy, earned[best]
        )
        self.trials.append(trial)
        self.advance(1)
        return self.trials[-1]

    def _judge(self, method: str, budget: int, source: Source, is_held: Array) -> _Marks:
        index, held = source.index, ops.flatnonzero(is_held)
        if method == ALL_ROWS:
            codes, voting = self.classes.codes, self.classes.take(source.rows)
            electorate = Electorate(index, lambda: [codes]).only(source.rows)
        else:
            values, codes, _ = source.candidate(method, budget)
            voting = Classes(codes, self.classes.n_classes)
            electorate = Electorate(index.over(values), lambda: [codes])
        size = voting.codes.shape[0]
        polls = electorate.polls(index.own(held), min(_MOST_NEIGHBORS, size))
        voters = gathered(polls, to_numpy(codes), held.shape[0])
        voters = replace(voters, class_sizes=to_numpy(voting.sizes()))
        return _Marks(size, *self._mark(voters), to_numpy(self.classes.take(held).codes))

    def _mark(self, voters: Voters) -> tuple[float, Array]:
        """On the host, whose means and exponentials do not depend on the device."""
        metric = self.index.metric
        ends = voters.rdist_by_rank()[:, [0, min(N_NEAREST, voters.k) - 1]]
        spreads = np.diff(metric.to_distances(ends[ends[:, 1] < metric.undefined_rdist]))[:, 0]
        spread = (float(spreads.mean()) if len(spreads) else 0) or 1.0
        ks = {each.n_neighbors for each in VOTES}
        at = {k: compacted(replace(voters, k=min(k, voters.k))) for k in ks}

        def winners(factors: Array, vote: Vote) -> Array:
            rule, some = (
                VoteRule(metric, Weighting(vote.weights, vote.softness * spread)),
                at[vote.n_neighbors],
            )
            return rule.winners(replace(some, weights=factors[some.codes]))

        return spread, np.stack([winners(*each) for each in self.votes], axis=1)


def _folds(codes: Array, worth: Array, seed: int) -> Iterator[Array]:
    """Masks of the rows to hold out in turn. `worth` is the weight in the score, by class."""
    shuffled = np.random.default_rng([seed, 1]).permutation(len(codes))
    by_class = shuffled[np.argsort(codes[shuffled], kind="stable")]
    spare = by_class[np.diff(codes[by_class], prepend=-1) == 0]
    stride, n_judged = max(N_FOLDS, -(-len(spare) // _MOST_IN_FOLD)), 0
    for start in range(N_FOLDS):
        held = spare[start::stride]
        if n_judged >= _ENOUGH_JUDGED or not len(held):
            return
        # Kish's effective sample size, which is small if a few rare rows carry the score.
        weights = worth[codes[held]] / worth.max()
        n_judged += round(weights.sum() ** 2 / np.square(weights).sum())
        yield np.bincount(held, minlength=len(codes)) > 0
