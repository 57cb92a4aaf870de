"""Arrays that are immutable or lack 64-bit types are computed on the CPU, and lose nothing."""

import numpy as np
import pytest
from sklearn.base import clone

import gpuknn
from gpuknn.backend.place import to_numpy

X = np.int32([[2**30], [2**30 + 1], [2**30 + 3], [2**30 + 7]])


def test_integers_that_float32_would_round(narrow_lib):
    distances, indices = gpuknn.knn(narrow_lib(X), narrow_lib(X[1:2]), 3)
    assert narrow_lib.back(indices).tolist() == [[1, 0, 2]]
    assert narrow_lib.back(distances).tolist() == [[0, 1, 2]]


def test_faults_are_named(narrow_lib):
    with pytest.raises(ValueError, match="X contains NaN at row 1, column 0"):
        gpuknn.knn(narrow_lib([[0], [np.nan]]), k=1)
    with pytest.raises(ValueError, match=r"missing label .* at row 1"):
        gpuknn.KNeighborsClassifier(1).fit(X[:2], narrow_lib([0, np.nan]))


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.float64])
@pytest.mark.parametrize(
    "model", [gpuknn.KNeighborsClassifier(1), gpuknn.RadiusNeighborsClassifier(0.5)]
)
def test_labels_that_the_device_cannot_hold_come_back_whole(narrow_lib, model, dtype):
    y = np.array([2**40, 2**40 + 1, 2**40, 2**40 + 1], dtype)
    assert to_numpy(clone(model).fit(X, y).predict(narrow_lib(X))).tolist() == y.tolist()
    grown = clone(model).fit(narrow_lib(X[:1]), narrow_lib([5])).partial_fit(X[1:], y[1:])
    assert to_numpy(grown.predict(narrow_lib(X))).tolist() == [5, *y[1:].tolist()]
    outputs = clone(model).fit(X, np.stack([y, y % 2], axis=1)).predict(narrow_lib(X))
    assert to_numpy(outputs)[:, 0].tolist() == y.tolist()


def test_a_tied_vote_keeps_its_winner_in_float32(narrow_lib):
    model = gpuknn.KNeighborsClassifier(2).fit(narrow_lib([[1.0], [4.0]]), narrow_lib([1, 0]))
    query = narrow_lib([[0.0]])
    assert narrow_lib.back(model.predict(query)).tolist() == [1]
    assert narrow_lib.back(model.predict_proba(query)).argmax() == 1


def test_a_result_beyond_float32_is_refused(narrow_lib):
    with pytest.raises(OverflowError, match="does not fit float32"):
        gpuknn.knn([[1e100]], narrow_lib([[0.0]]), 1)


def test_radius_searches_and_added_rows(any_lib):
    model = gpuknn.NearestNeighbors().fit(any_lib(X[:2])).partial_fit(any_lib(X[2:]))
    distances, indices = model.radius_neighbors(any_lib(X[2:]), any_lib([2.0, 0.0]))
    assert [any_lib.back(each).tolist() for each in indices] == [[1, 2], [3]]
    assert [any_lib.back(each).tolist() for each in distances] == [[2, 0], [0]]


def test_reducers_give_rows_back_as_they_came(any_lib):
    rows, labels = gpuknn.TomekLinks().fit_resample(any_lib(X), any_lib([0, 1, 1, 0]))
    assert any_lib.back(rows).tolist() == X[2:].tolist()
    assert any_lib.back(labels).tolist() == [1, 0]


def test_weights_and_scores(any_lib):
    rows, labels, weights = any_lib(X), any_lib([0, 1, 1, 0]), any_lib([5.0, 0, 1, 1])
    model = gpuknn.KNeighborsClassifier(3).fit(rows, labels, weights)
    assert any_lib.back(model.kneighbors(rows[3:, :], 2)[1]).tolist() == [[3, 2]]
    assert model.score(rows, labels, weights) == 6 / 7


def test_bfloat16_in_jax():
    jnp = pytest.importorskip("jax.numpy")
    rows = jnp.asarray([[0], [1.5], [2.0**100]], jnp.bfloat16)
    assert gpuknn.knn(rows, k=1).distances.tolist() == [[1.5], [1.5], [2.0**100]]


def test_jax_keeps_64_bits_that_only_the_calling_thread_has(rng):
    jax = pytest.importorskip("jax")
    with jax.enable_x64(True), gpuknn.config_context(max_memory="1MB"):
        X = jax.numpy.asarray(rng.random((300, 2)))
        distances, _ = gpuknn.NearestNeighbors(radius=2, n_jobs=3).fit(X).radius_neighbors(X)
    assert {str(each.dtype) for each in distances} == {"float64"}
