"""Several outputs, given as a sparse matrix."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import gpuknn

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
    y = sparse.csr_array(np.array([[0, 1], [0, 0], [0, np.nan]]))
    with pytest.raises(ValueError, match="at row 2"):
        clone(model).fit(np.eye(3), y)
