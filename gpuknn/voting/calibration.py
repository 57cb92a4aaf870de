"""Probabilities that mean what they say, fitted to the training rows' leave-one-out votes.

A class's probability is proportional to (mass + floor) ** sharpness. Its *mass* is its score in a
vote. Its *floor* keeps a class that has no neighbour from being impossible: that grows with the
class's size and with the query's distance from its nearest row. The fit minimises the log loss.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..backend import Array, namespace, ops, place_of, single_threaded_blas, to_numpy
from . import vote
from .rule import VoteRule
from .voters import Voters

# Beyond so many spreads from the usual nearest distance, too few rows say what happens.
_FARTHEST = 3.0
# A levelled winner leads by this part of its own score, so that thresholds can still rank it.
_LEAD = 1e-3


class Coefficients(NamedTuple):
    """The logarithm of a floor is level + by_distance * farness + by_size * log(class's share)."""

    level: float = -3.0
    by_distance: float = 0.0
    by_size: float = 1.0
    sharpness: float = 1.0

    @property
    def give_probabilities(self) -> bool:
        """Whether no floor can overflow, and a larger mass is the more likely."""
        largest = self.level + _FARTHEST * abs(self.by_distance)
        return largest < np.log(np.finfo(float).max) and self.by_size >= 0 and self.sharpness > 0


_LIMITS = ((-30, 10), (-5, 5), (0, 3), (0.05, 10))
# How far each may stray from its default for the price of one row. This tames fits to few rows.
_LATITUDES = np.array([4.0, 1.0, 1.0, 1.0])


def _log_shares(class_sizes: Array) -> Array:
    xp = namespace(class_sizes)
    sizes = xp.astype(class_sizes, xp.float64) + 0.5  # A declared class may have no rows yet.
    return xp.log(sizes / xp.sum(sizes))


@dataclass(frozen=True)
class Calibration:
    """Turns voters into probabilities."""

    rule: VoteRule  # gives the masses
    k: int
    usual_distance: float  # to the nearest row
    spread: float  # of a query's distances
    coefficients: Coefficients = Coefficients()  # noqa: RUF009

    def farness(self, voters: Voters) -> Array:
        rdist, metric = voters.rdist[:, 0], self.rule.metric
        nearest = metric.to_distances(namespace(rdist).where(self.rule.has_vote(rdist), rdist, 0.0))
        farness = (nearest - self.usual_distance) / self.spread
        return ops.at_least(ops.at_most(farness, _FARTHEST), -_FARTHEST)

    def probabilities(self, voters: Voters, winners: Array) -> Array:
        """(queries, classes), whose argmax is `winners`."""
        xp, voters = namespace(winners), self.rule.at(voters, self.k)
        level, by_distance, by_size, sharpness = self.coefficients
        floors = xp.exp(level + by_distance * self.farness(voters))[:, None]
        scores = ops.tally(voters.codes, self.rule.weights(voters), voters.n_classes)
        scores += floors * xp.exp(by_size * _log_shares(voters.class_sizes))
        scores = (scores / xp.max(scores, axis=1, keepdims=True)) ** sharpness
        # The classes that outscore the winner, which they do narrowly, are levelled with it.
        winners = ops.at_least(winners, 0)
        is_pooled = scores >= ops.take_in_rows(scores, winners[:, None])
        pools = ops.tally(xp.astype(is_pooled, xp.int64), scores, 2)[:, 1:]
        sizes = xp.astype(xp.count_nonzero(is_pooled, axis=1, keepdims=True), xp.float64)
        is_winner = place_of(winners).arange(voters.n_classes) == winners[:, None]
        leads = xp.where(is_winner & (sizes > 1), _LEAD * scores, 0.0)
        return vote.shares(xp.where(is_pooled, pools / sizes, scores) + leads, winners)

    def loss(self, sample: Sequence[Voters]) -> float:
        """The mean log loss of training rows, before any classes are levelled."""
        return _Evidence.of(self, sample).loss(np.array(self.coefficients))[0]

    def fitted(self, sample: Sequence[Voters]) -> tuple[float, "Calibration"]:
        """The least loss on the training rows of `sample`, and the calibration that has it."""
        from scipy.optimize import minimize

        evidence = _Evidence.of(self, sample)
        # The level is sought relative to a typical mass, so that the unit of weights cannot matter.
        mass = np.bincount(evidence.rows, evidence.masses, len(evidence.truth)).mean()
        shift = np.array([np.log(mass or 1.0), 0, 0, 0])

        def objective(relative: Array) -> tuple[float, Array]:
            loss, gradient = evidence.loss(relative + shift)
            strays, n_rows = (relative - Coefficients()) / _LATITUDES, len(evidence.truth)
            return loss + strays @ strays / (2 * n_rows), gradient + strays / _LATITUDES / n_rows

        with single_threaded_blas():  # Waking its threads would cost more than these products.
            best = minimize(
                objective, Coefficients(), jac=True, bounds=_LIMITS, method="L-BFGS-B", tol=1e-8
            )
        return best.fun, replace(self, coefficients=Coefficients(*(best.x + shift).tolist()))


class _Evidence(NamedTuple):
    """The votes on some training rows, on the host. Only classes that have mass are listed."""

    truth: Array  # this and the next three are (rows,)
    weights: Array  # which add up to 1
    farness: Array
    true_masses: Array
    rows: Array  # this and the next two are (listed,)
    classes: Array
    masses: Array
    log_shares: Array  # (classes,)

    @classmethod
    def of(cls, calibration: Calibration, sample: Sequence[Voters]) -> "_Evidence":
        rule, parts, n_rows = calibration.rule, [], 0
        for voters in (rule.at(each, calibration.k) for each in sample):
            codes, truth = to_numpy(voters.codes), to_numpy(voters.own_codes)
            slots, width = vote.slots_of(voters.codes, voters.n_classes)
            masses = to_numpy(ops.tally(slots, rule.weights(voters), width))
            classes = np.full(masses.shape, -1)
            np.put_along_axis(classes, to_numpy(slots), codes, axis=1)
            rows, entries = np.nonzero(masses)
            weights = to_numpy(rule.class_factors(voters.class_sizes))[truth]
            if voters.own_weights is not None:
                weights = weights * to_numpy(voters.own_weights)
            true_masses = (masses * (classes == truth[:, None])).sum(axis=1)
            farness = to_numpy(calibration.farness(voters))
            listed = rows + n_rows, classes[rows, entries], masses[rows, entries]
            parts.append((to_numpy(voters.own_rows), truth, weights, farness, true_masses, *listed))
            n_rows += len(truth)
        own_rows, *by_row, rows, classes, masses = map(np.concatenate, zip(*parts, strict=True))
        # In one order, however the rows were polled, so that sums round alike.
        order = np.argsort(own_rows)
        truth, weights, *others = (each[order] for each in by_row)
        others += [np.argsort(order)[rows], classes, masses]
        log_shares = _log_shares(to_numpy(sample[0].class_sizes))
        return cls._make([truth, weights / weights.sum(), *others, log_shares])

    def loss(self, coefficients: Array) -> tuple[float, Array]:
        """The mean log loss and its gradient, at a cost that is linear in what is listed."""
        level, by_distance, by_size, sharpness = coefficients
        log_levels, log_sizes = level + by_distance * self.farness, by_size * self.log_shares

        def terms(rows: Array | slice, classes: Array, masses: Array) -> tuple[Array, Array, Array]:
            """log(floor), log(mass + floor), and the floor's part in that sum."""
            log_floors = log_levels[rows] + log_sizes[classes]
            floors = np.exp(log_floors)
            return log_floors, np.log(masses + floors), floors / (masses + floors)

        def by_row(values: Array) -> Array:
            return np.bincount(self.rows, values, len(self.truth))

        # Sums over all classes are those of bare floors, corrected for the listed classes.
        log_floors, logs, parts = terms(self.rows, self.classes, self.masses)
        scores, bare = np.exp(sharpness * logs), np.exp(sharpness * log_floors)
        levels, sizes = np.exp(sharpness * log_levels), np.exp(sharpness * log_sizes)
        totals = by_row(scores - bare) + levels * sizes.sum()
        from_floors = scores * parts - bare
        mean_part = (by_row(from_floors) + levels * sizes.sum()) / totals
        mean_size = by_row(from_floors * self.log_shares[self.classes])
        mean_size = (mean_size + levels * (sizes @ self.log_shares)) / totals
        mean_log = by_row(scores * logs - bare * log_floors)
        mean_log = (mean_log + levels * (log_levels * sizes.sum() + sizes @ log_sizes)) / totals
        _, true_logs, true_parts = terms(slice(None), self.truth, self.true_masses)
        by_level = sharpness * (mean_part - true_parts)
        by_sizes = sharpness * (mean_size - true_parts * self.log_shares[self.truth])
        slopes = np.stack([by_level, by_level * self.farness, by_sizes, mean_log - true_logs])
        return (np.log(totals) - sharpness * true_logs) @ self.weights, slopes @ self.weights
