"""A model that grows answers as one that was fitted at once."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import gpuknn
from tests.support.frames import mixed_columns

GROWING = [
    gpuknn.NearestNeighbors(),
    gpuknn.KNeighborsClassifier(class_weight="balanced"),
    gpuknn.KNeighborsRegressor(weights="distance"),
    gpuknn.RadiusNeighborsClassifier(2.5, outlier_label="most_frequent"),
    gpuknn.RadiusNeighborsRegressor(99),
]


def answers(model, queries):
    method = next(m for m in ("predict_proba", "predict", "kneighbors") if hasattr(model, m))
    return getattr(model, method)(queries)


@pytest.mark.parametrize("form", ["dense", "seuclidean", "sparse", "gower"])
@pytest.mark.parametrize("model", GROWING, ids=lambda model: type(model).__name__)
def test_partial_fit_gives_the_answers_of_one_fit(rng, model, form):
    X, y = rng.normal(size=(90, 4)).cumsum(axis=0), np.repeat([5, 1, 9, 5, 3, 1], 15)
    if form == "gower":
        X = pd.DataFrame(mixed_columns(rng, 90)).sort_values("colour")
    X = sparse.csr_array(X) if form == "sparse" else X
    model = clone(model).set_params(metric=form if form in ("seuclidean", "gower") else "l1")
    expected = answers(clone(model).fit(X, y), X[::4])
    for start, stop in [(0, 20), (20, 21), (21, 23), (23, 90)]:
        model = model.partial_fit(X[start:stop], y[start:stop])
        answers(model, X[:2])
    np.testing.assert_array_equal(answers(pickle.loads(pickle.dumps(model)), X[::4]), expected)


def test_partial_fit_keeps_weights_and_row_numbers(lib, rng):
    X, y, weights = rng.normal(size=(40, 2)), np.arange(40) // 9, rng.integers(0, 3, 40)
    weights[:10], weights[20] = 1, 0
    whole = gpuknn.KNeighborsClassifier(metric="seuclidean").fit(X, y, weights)
    model = clone(whole).partial_fit(lib(X[:10]), lib(y[:10]))
    for part in (slice(10, 20), slice(20, 21), slice(21, 40)):
        model.partial_fit(lib(X[part]), lib(y[part]), sample_weight=lib(weights[part]))
    np.testing.assert_array_equal(model.kneighbors(X), whole.kneighbors(X))
    np.testing.assert_array_equal(model.predict_proba(X), whole.predict_proba(X))


def test_partial_fit_makes_room_for_declared_classes_and_survives_bad_rows():
    model = gpuknn.KNeighborsClassifier(1).partial_fit([[0]], ["b"], classes=["a", "b", "c"])
    assert model.predict_proba([[0]]).tolist() == [[0, 1, 0]]
    with pytest.raises(ValueError, match="labels of the kind"):
        model.partial_fit([[1]], [1])
    assert model.partial_fit([[2]], ["longer"]).predict([[0.9], [2]]).tolist() == ["b", "longer"]
