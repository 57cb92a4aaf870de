"""The adaptive distance equals its definition."""

import numpy as np
import pytest

import gpuknn
from tests.support.literal_reducers import CASES, make_data
from tests.support.literal_selection import adaptive_ballots


def assert_as_defined(X, y, queries, k, lib=None):
    give, back = (lib, lib.back) if lib else (np.asarray, np.asarray)
    model = gpuknn.AdaptiveDistanceClassifier(k).fit(give(X), give(y))
    ballots = list(adaptive_ballots(X, y, queries, k))
    assert back(model.predict(give(queries))).tolist() == [each.winner() for each in ballots]
    shares = [each.shares(np.unique(y)) for each in ballots]
    np.testing.assert_allclose(back(model.predict_proba(give(queries))), shares, atol=1e-15)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("n_rows", "k"), [(90, 1), (90, 5), (90, 90), (400, 7)])
def test_equals_the_definition(case, n_rows, k):
    X, y = make_data(*case, n_rows)
    assert_as_defined(X, y, np.r_[X[:20], X[20:50] + 0.5], k)


@pytest.mark.parametrize("k", [3, 60])
def test_every_library_gives_the_definition(lib, k):
    X, y = make_data("ties", 2, 140)
    assert_as_defined(X, y, X[:10] + 0.5, k, lib)


def test_a_row_far_from_the_boundary_outranks_a_nearer_one():
    X, y = [[0], [9], [10], [11]], list("aabb")  # The radii are 10, 1, 1 and 2.
    assert gpuknn.AdaptiveDistanceClassifier(1).fit(X, y).predict([[10.9], [20]]).tolist() == [
        "b",
        "a",
    ]


def test_rows_of_radius_zero_come_last_in_order_of_distance():
    X, y = [[0], [0], [5], [5], [90]], list("abcde")
    shares = gpuknn.AdaptiveDistanceClassifier(2).fit(X, y).predict_proba([[5]])
    assert shares.tolist() == [[0, 0, 0.25, 0.25, 0.5]]


def test_rows_at_no_defined_distance_have_no_vote():
    X, y = [[1, np.nan], [3, np.nan], [np.nan, 1], [np.nan, 2]], list("abcc")
    model = gpuknn.AdaptiveDistanceClassifier(3, metric="nan_euclidean").fit(X, y)
    assert model.predict_proba([[1, np.nan], [np.nan, 1]]).tolist() == [[0.5, 0.5, 0], [0, 0, 1]]
    with pytest.raises(ValueError, match="no row can vote"):
        model.predict([[np.nan, np.nan]])


def test_training_rows_are_not_judged_by_radii_that_saw_their_labels():
    with pytest.raises(ValueError, match="cross_val_predict"):
        gpuknn.AdaptiveDistanceClassifier().fit(*make_data("random", 2)).predict(None)
