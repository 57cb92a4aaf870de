"""Choosing a vote from one leave-one-out search.

A fixed sample of the training rows chooses the weighting, and fits the probabilities. The other
rows are then counted block by block, under that weighting alone, so that all of them choose k.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from ..backend import HOST, Array, ops, to_numpy
from .calibration import Calibration
from .conformal import REMOTENESS_K, remoteness, typicality
from .polling import in_cache
from .rule import VoteRule
from .running import RunningVote
from .scoring import LOG_LOSS, outcomes, score, smoothed
from .voters import Voters
from .weights import Weighting

# The sample has so many rows, or fewer if it would have more neighbours than this in all.
_SAMPLE_ROWS, _SAMPLE_NEIGHBORS = 10_000, 2**21
# Temperatures to try, in spreads: for the winner, and for the probabilities.
_VOTE_SOFTNESS = (1 / 8, 1 / 4, 1 / 2, 1, 2)
_MASS_SOFTNESS = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8)

#: Gives the voters their classes under one output.
Labeller = Callable[[Voters], Voters]
#: `poll(rows, use)` gives `use(voters)` for blocks of the ascending training `rows`, each of which
#: leaves out itself or its group. `rows` is on the host.
Poller = Callable[[Array, Callable[[Voters], Any]], Iterable[Any]]


class Tuning(NamedTuple):
    """What was chosen. Arrays are on the host."""

    rule: VoteRule
    k: int
    scores: Array  # (values of k,)
    calibrations: tuple[Calibration, ...] = ()  # one for each output
    true_probabilities: tuple[Array, ...] = ()  # ascending, of the sample, for each output
    remoteness: Array | None = None  # ascending, of the sample

    @property
    def remoteness_k(self) -> int:
        return min(REMOTENESS_K, len(self.scores))

    @property
    def probabilities_k(self) -> int:
        return max(self.k, self.calibrations[0].k)

    def winners(self, voters: Voters) -> Array:
        return self.rule.winners(self.rule.at(voters, self.k))

    def probabilities(self, calibration: Calibration, voters: Voters) -> Array:
        """The probabilities whose argmax is the winner."""
        return calibration.probabilities(voters, self.winners(voters))

    def typicality(self, voters: Voters) -> Array:
        return typicality(remoteness(self.rule, voters, self.remoteness_k), self.remoteness)


def outcomes_by_k(rules: Sequence[VoteRule], voters: Voters, threads: int = 1) -> Array:
    """The `outcomes` of training rows under each rule, at every k: (3, rules, ks, classes)."""
    ks = [*range(1, voters.k + 1)]

    def winners(some: Voters) -> tuple[Array, ...]:
        running = RunningVote(some, ks, rules[0].tie_break)
        return tuple(rule.winners_by_k(some, ks, running) for rule in rules)

    found = in_cache(winners, voters, 0, threads if rules[0].is_thread_safe else 1)
    counts = [outcomes(w, voters.own_codes, voters.own_weights, voters.n_classes) for w in found]
    return np.stack(counts, axis=1)


@dataclass(frozen=True)
class Tuner:
    """What to choose among."""

    rule: VoteRule  # its weighting is the user's, unless `is_weighting_open`
    is_weighting_open: bool
    scoring: str
    last_k: int
    balances: tuple[float, ...]
    labellers: Sequence[Labeller]
    threads: int = 1
    keeps_last_k: bool = False  # rather than choose among those up to it
    chosen: Tuning | None = None  # if its vote and calibration stand, and rows are just scored anew

    def tune(self, poll: Poller, keep: Callable[[Voters], Voters], rows: Array) -> Tuning:
        """Judge by the ascending training `rows`. `keep` makes voters as small as they can be."""
        size = min(len(rows), _SAMPLE_ROWS, max(1, _SAMPLE_NEIGHBORS // self.last_k))
        is_sampled = ops.bincount(ops.scattered_order(HOST, len(rows), size), len(rows)) > 0
        sample = [each for each in poll(rows[is_sampled], keep) if each.rdist.shape[0]]
        tuning = self.chosen or self._choose(sample, partial(poll, rows[~is_sampled]))
        distances = [
            to_numpy(remoteness(tuning.rule, each, tuning.remoteness_k)) for each in sample
        ]
        return tuning._replace(
            true_probabilities=self._true_probabilities(tuning, sample),
            remoteness=np.sort(np.concatenate(distances)),
        )

    def _choose(
        self, sample: Sequence[Voters], poll_others: Callable[..., Iterable[Any]]
    ) -> Tuning:
        usual, spread = self._distances(sample)
        calibration = Calibration(self.rule, self.last_k, usual, spread)
        if self.scoring == LOG_LOSS:
            calibrations, scores = self._by_log_loss(calibration, sample)
            rule = calibrations[0].rule
        else:
            rule, scores = self._by_score(spread, sample, poll_others)
            calibration = replace(calibration, rule=replace(self.rule, balance=rule.balance))
            calibrations = self._best_calibrations(calibration, sample, None)
        return Tuning(rule, self._best_k(scores), scores, calibrations)

    def _best_k(self, scores: Array) -> int:
        return self.last_k if self.keeps_last_k else int(scores.round(12).argmax()) + 1

    def _distances(self, sample: Sequence[Voters]) -> tuple[float, float]:
        """The usual distance to the nearest row, and from there to the tenth."""
        k, metric = min(REMOTENESS_K, self.last_k), self.rule.metric
        ranked = (to_numpy(self.rule.at(each, k).rdist_by_rank()) for each in sample)
        ends = np.concatenate([rdist[:, [0, -1]] for rdist in ranked])
        if not len(ends := metric.to_distances(ends[self.rule.has_vote(ends[:, 1])])):
            return 0.0, 1.0
        spreads = ends[:, 1] - ends[:, 0]
        spread = np.median(spreads) or spreads.mean() or abs(ends).mean() or 1.0
        return float(np.median(ends[:, 0])), float(spread)

    def _softmaxes(self, spread: float, softness: Sequence[float]) -> list[Weighting]:
        return [Weighting("softmax", each * spread) for each in softness]

    def _by_score(
        self, spread: float, sample: Sequence[Voters], poll_others: Callable[..., Iterable[Any]]
    ) -> tuple[VoteRule, Array]:
        """The best rule, and its score at each k. Of equal rules, the plainest is first."""
        given = self.rule.weighting
        weightings = [given]
        if self.is_weighting_open or given.rule == "softmax":
            weightings = self._softmaxes(spread, _VOTE_SOFTNESS)
            if given.temperature is not None:
                weightings = [replace(given, rule="softmax")]
            weightings[:0] = [Weighting(), Weighting("distance")] * self.is_weighting_open
        rules = [
            replace(self.rule, weighting=w, balance=b) for b in self.balances for w in weightings
        ]
        counts: list[Array] = [
            sum(outcomes_by_k(rules, label(each), self.threads) for each in sample)
            for label in self.labellers
        ]
        curves = smoothed(self._scores(counts))
        best = int((curves[:, -1] if self.keeps_last_k else curves.max(axis=1)).argmax())
        counts = [each[:, best : best + 1] for each in counts]
        count = partial(_outcomes_of_outputs, rules[best], self.labellers, self.threads)
        for more in poll_others(count):
            counts = [a + b for a, b in zip(counts, more, strict=True)]
        return rules[best], self._scores(counts)[0]

    def _scores(self, counts: Sequence[Array]) -> Array:
        return np.mean([score(self.scoring, each) for each in counts], axis=0)

    def _fitted(
        self, start: Calibration, sample: Sequence[Voters]
    ) -> tuple[float, tuple[Calibration, ...]]:
        fits = [start.fitted([*map(label, sample)]) for label in self.labellers]
        return sum(loss for loss, _ in fits), tuple(calibration for _, calibration in fits)

    def _best_calibrations(
        self, start: Calibration, sample: Sequence[Voters], weighting: Weighting | None
    ) -> tuple[Calibration, ...]:
        """With that weighting, or else the best softmax, sought downhill from the middle one."""
        weightings = [weighting] if weighting else self._softmaxes(start.spread, _MASS_SOFTNESS)

        @cache
        def fit(number: int) -> tuple[float, tuple[Calibration, ...]]:
            rule = replace(start.rule, weighting=weightings[number])
            return self._fitted(replace(start, rule=rule), sample)

        best = len(weightings) // 2
        for step in (1, -1):
            while 0 <= best + step < len(weightings) and fit(best + step)[0] < fit(best)[0] - 1e-6:
                best += step
        return fit(best)[1]

    def _by_log_loss(
        self, start: Calibration, sample: Sequence[Voters]
    ) -> tuple[tuple[Calibration, ...], Array]:
        """The vote is the one that gives the masses. Also minus the log loss at each k."""
        given = self.rule.weighting
        weighting = replace(given, rule="softmax") if self.is_weighting_open else given
        is_open = weighting == Weighting("softmax")
        fitted = self._best_calibrations(start, sample, None if is_open else weighting)
        scores = np.zeros(self.last_k)
        for calibration, label in zip(fitted, self.labellers, strict=True):
            labelled = [*map(label, sample)]
            scores -= [replace(calibration, k=k + 1).loss(labelled) for k in range(self.last_k)]
        k = self._best_k(scores / len(fitted))
        return tuple(replace(each, k=k) for each in fitted), scores / len(fitted)

    def _true_probabilities(self, tuning: Tuning, sample: Sequence[Voters]) -> tuple[Array, ...]:
        def of_truth(calibration: Calibration, voters: Voters) -> tuple[Array]:
            table = tuning.probabilities(calibration, voters)
            return (ops.take_in_rows(table, voters.own_codes[:, None])[:, 0],)

        def of_output(calibration: Calibration, label: Labeller) -> Array:
            find = partial(of_truth, calibration)
            parts = (in_cache(find, each, each.n_classes, 1) for each in map(label, sample))
            return np.sort(np.concatenate([to_numpy(part) for (part,) in parts]))

        return tuple(map(of_output, tuning.calibrations, self.labellers))


def _outcomes_of_outputs(
    rule: VoteRule, labellers: Sequence[Labeller], threads: int, voters: Voters
) -> list[Array]:
    return [outcomes_by_k([rule], label(voters), threads) for label in labellers]
