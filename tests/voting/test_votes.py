"""Votes under default settings: rows with no distance, softmax's temperature, and sparse labels."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits

import gpuknn

NAN = np.nan
APART, NEAR = np.array([[1, 1], [NAN, 50], [NAN, 60]]), np.array([[1.5, NAN]])
WEIGHTS = ["uniform", "distance", "dudani", "softmax", lambda near: 1 / (1 + near)]


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("kind", ["KNeighbors", "RadiusNeighbors"])
def test_a_row_with_no_distance_has_no_vote(lib, kind, weights):
    options = {"metric": "nan_euclidean", "weights": weights}
    reach, y = 3 if kind == "KNeighbors" else np.inf, lib([10, 100, 100])
    regressor = getattr(gpuknn, kind + "Regressor")(reach, **options)
    assert lib.back(regressor.fit(lib(APART), y).predict(lib(NEAR))).tolist() == [10]
    classifier = getattr(gpuknn, kind + "Classifier")(reach, **options).fit(lib(APART), y)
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
    model = gpuknn.KNeighborsClassifier(10, weights="softmax").fit(X[:900], y[:900])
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


@pytest.mark.parametrize("model", [gpuknn.NeighborhoodClassifier(), gpuknn.FK3NClassifier(4)])
@pytest.mark.parametrize("metric", ["cosine", "correlation", "nan_euclidean"])
def test_columns_with_gaps_are_scaled_and_angles_are_not(model, metric, rng):
    X, y = rng.normal(size=(80, 3)) * [1, 64, 4096] + 5, rng.integers(0, 3, 80)
    scaled = X
    if metric == "nan_euclidean":
        X[::5, 1] = NAN
        scaled = (X - np.nanmin(X, axis=0)) / (np.nanmax(X, axis=0) - np.nanmin(X, axis=0))
    model = clone(model).set_params(metric=metric)
    expected = clone(model).set_params(scale=False).fit(scaled, y).predict_proba(scaled)
    assert np.array_equal(model.fit(X, y).predict_proba(X), expected)


WITH_OUTPUTS = [
    gpuknn.KNeighborsClassifier(3),
    gpuknn.RadiusNeighborsClassifier(0.4, outlier_label="most_frequent"),
    gpuknn.KNeighborsRegressor(3),
    gpuknn.RadiusNeighborsRegressor(9.0),
]


@pytest.mark.parametrize("model", WITH_OUTPUTS, ids=repr)
def test_sparse_labels_answer_as_dense_ones(model, lib, rng, tmp_path):
    X, y = rng.normal(size=(40, 2)), rng.integers(-1, 3, (40, 5)) * (rng.random((40, 5)) < 0.4)
    y[:, 1], y[:, 2], queries = 0, 7, lib(X[:9] + 0.3)
    dense = clone(model).fit(X, y)
    grown = clone(model).fit(lib(X[:20]), sparse.coo_array(y[:20]))
    grown.partial_fit(lib(X[20:30]), y[20:30]).partial_fit(lib(X[30:]), sparse.csr_matrix(y[30:]))
    gpuknn.save(grown, path := tmp_path / "model.gpuknn")
    for found in (grown, gpuknn.load(path)):
        assert np.array_equal(lib.back(found.predict(queries)), dense.predict(X[:9] + 0.3))
        assert found.score(X, sparse.csr_array(y)) == dense.score(X, y)


def test_sparse_labels_with_rows_of_weight_zero(rng):
    X, y, weights = rng.normal(size=(40, 2)), rng.integers(0, 2, (40, 3)), np.arange(40) % 3
    models = (
        gpuknn.KNeighborsClassifier().fit(X, each, weights) for each in (y, sparse.csr_array(y))
    )
    np.testing.assert_equal(*(model.predict_proba(X) for model in models))


@pytest.mark.parametrize("model", WITH_OUTPUTS[::2], ids=repr)
def test_sparse_labels_take_memory_in_step_with_their_entries(model, rng):
    rows = np.arange(10_000)
    X, y = rng.normal(size=(10_000, 2)), sparse.csr_array((rows * 0 + 1, (rows, rows % 2000)))
    tracemalloc.start()
    try:
        model = clone(model).set_params(n_neighbors=1).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert max(peak, len(pickle.dumps(model))) < 5e6
    assert np.array_equal(model.predict(X[:3]), y[:3].toarray())


@pytest.mark.parametrize("model", WITH_OUTPUTS[::2], ids=repr)
def test_a_missing_sparse_label_is_named(model):
    y = sparse.csr_array(np.array([[0, 1], [0, 0], [0, NAN]]))
    with pytest.raises(ValueError, match="at row 2"):
        clone(model).fit(np.eye(3), y)
