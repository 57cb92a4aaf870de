"""The calibration's loss, which lists only the classes that have votes, against a dense one."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

from gpuknn.metrics import make_metric
from gpuknn.search import Index
from gpuknn.voting import Calibration, Coefficients, Electorate, VoteRule, Weighting
from gpuknn.voting.calibration import _Evidence
from tests.support import literal_votes, reference
from tests.support.literal_reducers import make_data

K, USUAL, SPREAD, TEMPERATURE = 6, 0.4, 0.2, 0.5
COEFFICIENTS = [Coefficients(), Coefficients(0.5, 0.7, 0.3, 2.5), Coefficients(-9, -1, 2, 0.2)]


class Problem:
    """Weighted training rows, as gpuknn polls them and as literal tables."""

    def __init__(self, kind, balance):
        X, labels = make_data(kind, 12, n_rows=150)
        self.y = y = np.unique(labels, return_inverse=True)[1]
        weights, sizes = 1.0 + np.arange(150) % 3, np.bincount(y)
        index = Index.build(X, make_metric("euclidean"))
        polls = Electorate(index, lambda: [y], weights).polls(None, K)
        self.sample = [voters.labelled(y, sizes) for _, voters in polls]
        rule = VoteRule(index.metric, Weighting("softmax", TEMPERATURE), balance=balance)
        self.calibration = Calibration(rule, K, USUAL, SPREAD)
        self.factors = weights * (sizes.mean() / sizes[y]) ** balance
        ballots = literal_votes.ballots(
            X, y, None, K, lambda near: np.exp((near[0] - near) / TEMPERATURE), factors=self.factors
        )
        self.masses = np.array([np.bincount(each.labels, each.weights, 12) for each in ballots])
        self.farness = np.clip((reference.knn(X, None, 1)[0] - USUAL) / SPREAD, -3, 3)
        self.shares = (sizes + 0.5) / (sizes + 0.5).sum()

    def probabilities(self, coefficients):
        level, by_distance, by_size, sharpness = coefficients
        floors = np.exp(level + by_distance * self.farness) * self.shares**by_size
        scores = (self.masses + floors) ** sharpness
        return scores / scores.sum(axis=1, keepdims=True)

    def loss(self, coefficients):
        of_truth = self.probabilities(coefficients)[np.arange(150), self.y]
        return np.average(-np.log(of_truth), weights=self.factors)


@pytest.fixture(scope="module", params=[("random", 0), ("ties", 0), ("ties", 0.5)], ids=str)
def problem(request):
    return Problem(*request.param)


@pytest.mark.parametrize("coefficients", COEFFICIENTS)
def test_the_loss_and_its_gradient(problem, coefficients):
    at = np.array(coefficients, float)
    loss, gradient = _Evidence.of(problem.calibration, problem.sample).loss(at)
    assert loss == pytest.approx(problem.loss(at), rel=1e-12)
    assert_allclose(gradient, approx_fprime(at, problem.loss, 1e-7), atol=1e-5)


@pytest.mark.parametrize("coefficients", COEFFICIENTS)
def test_probabilities_change_only_to_put_the_winner_ahead(problem, coefficients):
    calibration = replace(problem.calibration, coefficients=coefficients)
    for voters in problem.sample:
        expected = problem.probabilities(coefficients)[voters.own_rows]
        second, first = np.argsort(expected, axis=1).T[-2:]
        is_clear = np.diff(np.sort(expected))[:, -1] > 1e-9
        assert_allclose(calibration.probabilities(voters, first)[is_clear], expected[is_clear])
        levelled = calibration.probabilities(voters, second)
        assert np.array_equal(levelled.argmax(axis=1), second)
        is_pair = np.diff(np.sort(expected))[:, -2] > 1e-9
        pair = np.sort(expected)[is_pair, -2:].mean(axis=1)
        assert_allclose(levelled.max(axis=1)[is_pair], pair, rtol=2e-3)


def test_the_fit_is_near_the_least_loss(problem, rng):
    best = np.array(problem.calibration.fitted(problem.sample)[1].coefficients)
    assert problem.loss(best) < problem.loss(Coefficients()) - 0.05
    others = best + rng.normal(size=(200, 4)) * [0.5, 0.1, 0.1, 0.1]
    assert problem.loss(best) < min(map(problem.loss, others)) + 0.005
