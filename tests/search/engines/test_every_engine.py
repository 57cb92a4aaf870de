"""What every engine must answer, on every array library."""

import numpy as np
import pytest

import gpuknn
from tests.support import literal_votes, reference

METRICS = ["euclidean", "sqeuclidean", "cosine", "manhattan", "chebyshev"]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("n_columns", "algorithm"), [(3, "kd_tree"), (37, "brute")])
def test_neighbours_have_the_bits_of_direct_float64(lib, rng, metric, n_columns, algorithm):
    X, queries = (rng.normal(size=(n, n_columns)).round(1) for n in (1500, 40))
    model = gpuknn.NearestNeighbors(metric=metric, algorithm=algorithm).fit(lib(X))
    for found, expected in zip(
        model.kneighbors(lib(queries), 7), reference.knn(X, queries, 7, metric), strict=True
    ):
        np.testing.assert_array_equal(lib.back(found), expected)


def test_rows_are_left_out_of_their_own_neighbours(lib, rng):
    X = rng.integers(0, 4, (300, 3))
    for found, expected in zip(gpuknn.knn(lib(X), k=6), reference.knn(X, None, 6), strict=True):
        np.testing.assert_array_equal(lib.back(found), expected)


def test_votes_follow_the_common_rule(lib, rng):
    X, y, queries = rng.integers(0, 5, (200, 2)), rng.integers(0, 4, 200), rng.random((30, 2)) * 4
    model = gpuknn.KNeighborsClassifier(6).fit(lib(X), lib(y))
    expected = np.transpose([literal_votes.winners(X, y, queries, k) for k in range(1, 10)])
    assert (lib.back(model.predict_multi_k(lib(queries), range(1, 10))) == expected).all()
    assert (lib.back(model.predict(lib(queries))) == expected[:, 5]).all()
    assert (lib.back(model.predict_proba(lib(queries))).argmax(axis=1) == expected[:, 5]).all()
