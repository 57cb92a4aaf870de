"""Votes under default settings: rows with no distance, and softmax's temperature."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits

import gpuknn
from tests.support.libraries import on_computing_libraries

NAN = np.nan
APART, NEAR = np.array([[1, 1], [NAN, 50], [NAN, 60]]), np.array([[1.5, NAN]])
WEIGHTS = ["uniform", "distance", "dudani", "softmax", lambda near: 1 / (1 + near)]


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("kind", ["KNeighbors", "RadiusNeighbors"])
@on_computing_libraries
def test_a_row_with_no_distance_has_no_vote(lib, kind, weights):
    options = {"metric": "nan_euclidean", "weights": weights}
    size, y = 3 if kind == "KNeighbors" else np.inf, lib([10, 100, 100])
    regressor = getattr(gpuknn, kind + "Regressor")(size, **options)
    assert lib.back(regressor.fit(lib(APART), y).predict(lib(NEAR))).tolist() == [10]
    classifier = getattr(gpuknn, kind + "Classifier")(size, **options).fit(lib(APART), y)
    assert lib.back(classifier.predict_proba(lib(NEAR))).tolist() == [[1, 0]]


CLASSIFIERS = [
    gpuknn.KNeighborsClassifier(3),
    gpuknn.AKNNClassifier(3),
    gpuknn.AKNNClassifier(3, rule="winners", min_neighbors=3),
    gpuknn.TWKNNClassifier(3),
    gpuknn.NeighborhoodClassifier(1.0),
    gpuknn.NeighborhoodClassifier(np.inf, radius="absolute"),
    gpuknn.FK3NClassifier(3),
]


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_in_every_classifier(model):
    model = clone(model).set_params(metric="nan_euclidean").fit(APART, [10, 100, 100])
    assert model.predict_proba(NEAR).tolist() == [[1, 0]]
    for method in (model.predict, model.predict_proba):
        with pytest.raises(ValueError, match="Row 1 of X has no value in any column"):
            method([[1, 1], [NAN, NAN]])


def test_a_mean_of_no_rows_is_nan():
    model = gpuknn.KNeighborsRegressor(2, metric="nan_euclidean").fit(APART, [10, 100, 100])
    with pytest.warns(UserWarning, match="no value in any column"):
        np.testing.assert_equal(model.predict([[NAN, NAN], [NAN, 55]]), [NAN, 100])


def test_rows_are_judged_only_by_those_with_a_distance():
    X = np.array([[NAN, 50], [NAN, 51], [NAN, 52], [NAN, 53], [1, NAN], [2, NAN], [NAN, NAN]])
    y, options = np.array([0, 0, 0, 0, 1, 1, 1]), {"metric": "nan_euclidean"}
    for reducer in (gpuknn.EditedNearestNeighbors(), gpuknn.EditedNearestNeighbors(repeat=True)):
        assert len(reducer.set_params(**options).fit(X, y).sample_indices_) == 7
    assert len(gpuknn.TomekLinks(**options).fit(X[[0, 4]], [0, 1]).sample_indices_) == 2
    assert not gpuknn.audit_labels(X, y, **options).score.any()
    assert gpuknn.KNeighborsClassifierCV(5, **options).fit(X, y).cv_scores_.tolist() == [6 / 7] * 5
    by_k = (
        gpuknn.KNeighborsClassifier(**options).fit(X, y).predict_multi_k(NEAR, [*range(1, 8)] * 2)
    )
    assert by_k.all()


def test_the_default_temperature_follows_the_distances():
    X, y = load_digits(return_X_y=True)
    model = gpuknn.KNeighborsClassifier(10, weights="softmax", tie_break="label")
    model.fit(X[:900], y[:900])
    distances, rows = model.kneighbors(X[900:])
    weights = np.exp(-(distances - distances[:, :1]) / (distances[:, -1:] / 8))
    shares = np.stack([(weights * (y[rows] == c)).sum(axis=1) for c in range(10)], axis=1)
    found = model.predict_proba(X[900:])
    np.testing.assert_allclose(found, shares / shares.sum(axis=1, keepdims=True), rtol=1e-12)
    assert (model.predict(X[900:]) != y[rows[:, 0]]).any()
    assert np.array_equal(model.fit(X[:900] * 1024, y[:900]).predict_proba(X[900:] * 1024), found)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_the_default_temperature_of_angles(metric, rng):
    X, y = rng.normal(size=(60, 4)), rng.normal(size=60)
    model = gpuknn.KNeighborsRegressor(weights="softmax", metric=metric).fit(X, y)
    assert np.array_equal(model.predict(None), model.set_params(temperature=0.07).predict(None))
