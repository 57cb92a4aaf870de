"""The regressors, beside scikit-learn's."""

import numpy as np
import pytest
from sklearn import neighbors
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpuknn


@pytest.fixture
def rows(rng):
    return rng.normal(size=(150, 3)), rng.normal(size=(25, 3)) / 2


@pytest.mark.parametrize("shape", [(), (1,), (3,)])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(("name", "size"), [("KNeighbors", 20), ("RadiusNeighbors", 1.5)])
def test_regressors_equal_the_originals(lib, rng, rows, name, size, weights, shape):
    (X, queries), y = rows, rng.integers(0, 99, (150, *shape))
    queries[0] = X[7]
    ours, theirs = (
        getattr(library, f"{name}Regressor")(size, weights=weights)
        for library in (gpuknn, neighbors)
    )
    ours.fit(lib(X), lib(y))
    expected = theirs.fit(X, y.astype(float)).predict(queries)
    np.testing.assert_allclose(lib.back(ours.predict(lib(queries))), expected, strict=True)
    assert ours.score(lib(queries), lib(y[:25])) == pytest.approx(theirs.score(queries, y[:25]))


def test_integer_targets_are_averaged_in_floats():
    assert gpuknn.KNeighborsRegressor(2).fit([[0], [2]], [3, 4]).predict([[1]]).tolist() == [3.5]


def test_huge_weights_do_not_overflow_a_mean():
    model = gpuknn.KNeighborsRegressor(2, weights="distance", p=1)
    assert model.fit([[1e-280], [1]], [1e40, 0]).predict([[0]]).tolist() == [1e40]


@pytest.mark.parametrize(
    ("y", "message"),
    [([1, np.nan], "NaN or infinity at row 1"), (["1", "2"], "real numbers"), ([1], "y has 1")],
)
def test_bad_targets_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        gpuknn.KNeighborsRegressor(1).fit([[0], [1]], y)


def test_a_grid_search_scores_as_with_the_original(rows):
    X, grid = rows[0], {"kneighborsregressor__n_neighbors": [2, 9]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), library.KNeighborsRegressor()), grid, cv=3)
        .fit(X, X.sum(axis=1))
        .cv_results_["mean_test_score"]
        for library in (gpuknn, neighbors)
    )
    np.testing.assert_allclose(ours, theirs)
