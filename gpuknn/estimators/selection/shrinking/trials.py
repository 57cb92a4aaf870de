"""Judging candidates, and tuning their vote, on training rows that they have not seen."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....backend import Array, ops, to_numpy
from ....reduction import N_NEAREST, Classes
from ....search import Index, Matches, RowFilter
from ....voting import Voters, VoteRule, Weighting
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
    accuracy: float
    is_right: Array  # (rows judged,) on the host

    def is_within(self, max_loss: float, rival: "Trial") -> bool:
        """Whether it loses at most `max_loss` against `rival`, with a standard error to spare."""
        loss, error = _loss(self.is_right, rival)
        return loss + error <= max_loss


def _loss(is_right: Array, rival: Trial) -> tuple[float, float]:
    """The loss of accuracy against `rival` on the first rows judged, and its standard error."""
    losses = rival.is_right[: len(is_right)].astype(float) - is_right
    return float(losses.mean()), float(losses.std() / np.sqrt(len(losses)))


class _Marks(NamedTuple):
    size: int
    spread: float
    is_right: Array  # (votes, rows judged)


class Validation:
    """Stratified folds of the training rows. The first row drawn of each class is in none."""

    def __init__(
        self, index: Index, classes: Classes, seed: int, advance: Callable[[int], None]
    ) -> None:
        self.index, self.classes, self.advance = index, classes, advance
        self.trials: list[Trial] = []
        self.folds: list[tuple[Source, Array]] = []
        for is_held in map(index.place.put, _folds(to_numpy(classes.codes), seed)):
            rest = ops.flatnonzero(~is_held)
            blind = index.blind_to_others(classes.codes, rest)
            self.folds.append((Source(blind, classes, rest, seed), is_held))

    def try_all_rows(self) -> Trial:
        """The full model. If every class has one row, there is nothing to judge it by."""
        n_rows = self.index.n_rows
        if self.folds:
            return self.try_out(ALL_ROWS, n_rows)
        self.trials.append(Trial(ALL_ROWS, n_rows, n_rows, *VOTES[0], np.nan, np.zeros(0, bool)))
        return self.trials[-1]

    def try_out(
        self, method: str, budget: int, rival: Trial | None = None, max_loss: float = 0
    ) -> Trial:
        """Judge fold by fold, but stop once it clearly loses more than `max_loss` to `rival`."""
        marks = []
        for fold in self.folds:
            marks.append(self._judge(method, budget, *fold))
            is_right = np.concatenate([each.is_right for each in marks], axis=1)
            best = int(is_right.sum(axis=1).argmax())
            accuracy = float(is_right[best].mean())
            if rival is not None and len(marks) < len(self.folds):
                loss, error = _loss(is_right[best], rival)
                if loss - _CLEAR_ERRORS * error > max_loss:
                    accuracy = max(
                        0.0, rival.accuracy - loss
                    )  # These rows may be easier than most.
                    break
        k, weights, softness = VOTES[best]
        temperature = softness * float(np.mean([each.spread for each in marks]))
        size = budget if method == ALL_ROWS else max(each.size for each in marks)
        trial = Trial(method, budget, size, k, weights, temperature, accuracy, is_right[best])
        self.trials.append(trial)
        self.advance(1)
        return self.trials[-1]

    def _judge(self, method: str, budget: int, source: Source, is_held: Array) -> _Marks:
        index, held = source.index, ops.flatnonzero(is_held)
        if method == ALL_ROWS:
            size, codes = source.rows.shape[0], self.classes.codes
            found = index.nearest(
                index.own(held), min(_MOST_NEIGHBORS, size), RowFilter(among=source.rows)
            )
        else:
            values, codes, _ = source.candidate(method, budget)
            size = values.shape[0]
            found = index.over(values).nearest(index.own(held), min(_MOST_NEIGHBORS, size))
        return _Marks(size, *self._mark(found, codes, ops.take(self.classes.codes, held)))

    def _mark(self, found: Matches, codes: Array, truth: Array) -> tuple[float, Array]:
        """On the host, whose means and exponentials do not depend on the device."""
        metric, rdist, truth = self.index.metric, to_numpy(found.rdist), to_numpy(truth)
        voters = Voters(rdist, to_numpy(ops.take(codes, found.indices)), self.classes.n_classes)
        ends, width = rdist[:, [0, min(N_NEAREST, rdist.shape[1]) - 1]], rdist.shape[1]
        spreads = np.diff(metric.to_distances(ends[ends[:, 1] < metric.undefined_rdist]))[:, 0]
        spread = (float(spreads.mean()) if len(spreads) else 0) or 1.0

        def is_right(k: int, weights: str, softness: float) -> Array:
            rule = VoteRule(metric, Weighting(weights, softness * spread))
            return rule.winners(voters.first(min(k, width))) == truth

        return spread, np.stack([is_right(*each) for each in VOTES])


def _folds(codes: Array, seed: int) -> Iterator[Array]:
    """Masks of the rows to hold out in turn."""
    shuffled = np.random.default_rng([seed, 1]).permutation(len(codes))
    by_class = shuffled[np.argsort(codes[shuffled], kind="stable")]
    spare = by_class[np.diff(codes[by_class], prepend=-1) == 0]
    stride, n_judged = max(N_FOLDS, -(-len(spare) // _MOST_IN_FOLD)), 0
    for start in range(N_FOLDS):
        held = spare[start::stride]
        if n_judged >= _ENOUGH_JUDGED or not len(held):
            return
        n_judged += len(held)
        yield np.bincount(held, minlength=len(codes)) > 0
