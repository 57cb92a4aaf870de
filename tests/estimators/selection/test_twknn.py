"""TWKNN against its definition, and its choice of alpha."""

import numpy as np
import pytest
from sklearn.datasets import make_moons

import gpuknn
from gpuknn.reduction import auto_alpha
from gpuknn.reduction.classes import Classes
from gpuknn.reduction.sampling import sample
from tests.support import literal_methods as literal
from tests.support.libraries import on_computing_libraries
from tests.support.literal_reducers import CASES, make_data


def kept(X, y, alpha=1.2, **parameters):
    return gpuknn.TemplateReduction(alpha, **parameters).fit(X, y).sample_indices_


@pytest.mark.parametrize(("kind", "n_classes"), CASES)
@on_computing_libraries
def test_twknn_is_dudanis_vote_on_the_templates(lib, rng, kind, n_classes):
    X, y = make_data(kind, n_classes, n_rows=60)
    queries, rows = (
        X[:25] + rng.integers(-1, 2, X[:25].shape),
        literal.template_reduction(X, y, 1.3),
    )
    model = gpuknn.TWKNNClassifier(alpha=1.3).fit(lib(X), lib(y))
    assert (model.alpha_, lib.back(model.sample_indices_).tolist()) == (1.3, rows)
    expected = literal.dudani_votes(X[rows], y[rows], queries, 5)
    assert np.array_equal(lib.back(model.predict(lib(queries))), expected)


def moons(noise):
    return make_moons(1000, noise=noise, random_state=0)


@pytest.mark.parametrize("noise", [0.1, 0.2, 0.35])
def test_auto_takes_the_smallest_alpha_that_costs_half_a_point_at_most(noise):
    X, y = moons(noise)
    held = sample(Classes(y ^ y[0], 2), 0.2, True, np.random.default_rng(3))

    def n_right(alpha):
        rows = kept(X[~held], y[~held], alpha)
        return (literal.dudani_votes(X[~held][rows], y[~held][rows], X[held], 5) == y[held]).sum()

    enough = n_right(np.inf) - 0.005 * held.sum()
    alpha = next((alpha for alpha in auto_alpha.ALPHAS if n_right(alpha) >= enough), np.inf)
    model = gpuknn.TWKNNClassifier(random_state=3).fit(X, y)
    assert model.alpha_ == alpha
    assert np.array_equal(model.sample_indices_, kept(X, y, alpha))


def test_auto_chooses_alike_on_every_library(lib):
    X, y = moons(0.1)
    y[0] = 2  # A class of one row.
    expected = gpuknn.TWKNNClassifier(random_state=0).fit(X, (-y).astype(str))
    model = gpuknn.TWKNNClassifier(random_state=0).fit(lib(X), lib(y))
    assert model.alpha_ == expected.alpha_ < np.inf
    assert np.array_equal(lib.back(model.sample_indices_), expected.sample_indices_)


def test_auto_keeps_every_row_if_too_few_can_be_held_out():
    X, y = (part[:990] for part in moons(0.1))
    model = gpuknn.TWKNNClassifier().fit(X, y)
    assert (model.alpha_, model.n_samples_fit_) == (np.inf, 990)


def test_twknn_caps_k_at_the_rows_left():
    model = gpuknn.TWKNNClassifier(alpha=1.2).fit([[0], [1], [10], [11]] * 2, [0, 0, 1, 1] * 2)
    assert model.set_params(n_neighbors=50).predict([[2], [9]]).tolist() == [0, 1]
