"""Read-only memory maps as training sets: the same answers, with the file left where it is."""

import pickle
import tracemalloc

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuknn
from gpuknn.search import pieces, rows

BUDGET = 2_000_000


@pytest.fixture
def mapped(tmp_path):
    def write_and_map(array, name="X"):
        np.save(tmp_path / f"{name}.npy", array)
        return np.load(tmp_path / f"{name}.npy", mmap_mode="r")

    return write_and_map


def tight():
    return gpuknn.config_context(max_memory=BUDGET)


def grid_rows(rng, n_rows, n_columns=20):
    """Few distinct values, so that ties cross the pieces."""
    return rng.integers(0, 3, (n_rows, n_columns)).astype(np.float32)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


LAYOUTS = {
    **{
        dtype: lambda save, X, dtype=dtype: save(X.astype(dtype))
        for dtype in ["?", "u1", "i8", "f2", "f4", ">f8"]
    },
    "fortran": lambda save, X: save(np.asfortranarray(X)),
    "reversed": lambda save, X: save(X)[::-1],
    "some columns": lambda save, X: save(X)[:, 1::2],
    "record field": lambda save, X: save(np.rec.fromarrays([X[:, 0], X], "u1, (20,)f4"))["f1"],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_searched_in_place(layout, engine, mapped, rng):
    X = LAYOUTS[layout](mapped, grid_rows(rng, 60_000))
    queries = grid_rows(rng, 30, X.shape[1])
    expected, found = gpuknn.knn(np.array(X), queries, 7), []
    with tight():
        gpuknn.knn(X[:5000], queries, 7)  # compiles and imports
        peak = peak_bytes(lambda: found.extend(gpuknn.knn(X, queries, 7)))
    assert_array_equal(found, expected)
    assert peak < BUDGET


@pytest.mark.parametrize(("metric", "n_columns"), [("manhattan", 12), ("cosine", 400)])
def test_each_row_among_the_others(metric, n_columns, engine, mapped, rng):
    X = grid_rows(rng, 2200 if n_columns == 12 else 400, n_columns)
    with gpuknn.config_context(max_memory="1MB"):
        found = gpuknn.knn(mapped(X), None, 4, metric=metric)
    assert_array_equal(found, gpuknn.knn(X, None, 4, metric=metric))


def test_k_beyond_one_piece(engine, mapped, rng):
    X = grid_rows(rng, 3000, 100)
    with tight():
        assert_array_equal(gpuknn.knn(mapped(X), X[:3], 2500), gpuknn.knn(X, X[:3], 2500))


def test_the_classifier_holds_labels_but_no_rows(engine, mapped, rng):
    X, y, queries = grid_rows(rng, 30_000, 100), rng.integers(0, 3, 30_000), grid_rows(rng, 40, 100)
    model = gpuknn.KNeighborsClassifier(weights="distance", class_weight="balanced")
    expected = model.fit(X, y).predict_proba(queries)
    files, found = (mapped(X), mapped(y, "y")), []
    with tight():
        peak = peak_bytes(
            lambda: found.append(model.fit(*files).predict_proba(mapped(queries, "q")))
        )
    assert_array_equal(found[0], expected)
    assert peak < BUDGET + 2 * y.nbytes


def test_the_file_is_read_once_to_fit_and_once_for_each_call(mapped, rng, monkeypatch):
    X, rows_read = mapped(grid_rows(rng, 30_000)), []

    def counted(block, place, stored=rows.stored):
        rows_read.append(len(block) * np.shares_memory(block, X))
        return stored(block, place)

    for module in (rows, pieces):
        monkeypatch.setattr(module, "stored", counted)
    with tight():
        model = gpuknn.KNeighborsClassifier().fit(X, np.arange(len(X)) % 2)
        assert sum(rows_read) == len(X)
        model.predict(grid_rows(rng, 400))
        assert sum(rows_read) == 2 * len(X)


def test_a_small_call_after_a_large_one_builds_no_trees(engine, mapped, rng):
    X = mapped(rng.random((100_000, 2), np.float32))
    with tight():
        model = gpuknn.NearestNeighbors().fit(X)
        model._index.expect(50_000, 5)
        assert model._index._layout.plan.leaf_rows
        model.kneighbors(X[:1])
        assert not model._index._layout.plan.leaf_rows


def test_a_pickle_carries_the_rows_and_joblib_maps_them_again(mapped, rng, tmp_path):
    X, y, queries = grid_rows(rng, 60_000), rng.integers(0, 3, 60_000), grid_rows(rng, 30)
    with tight():
        model = gpuknn.KNeighborsClassifier().fit(mapped(X), y)
        expected = model.kneighbors(queries)
        joblib.dump(model, tmp_path / "model")
        pickled = pickle.dumps(model)
        del model
        (tmp_path / "X.npy").unlink()
        in_memory = pickle.loads(pickled)
        assert_array_equal(in_memory.kneighbors(queries), expected)
        assert not in_memory._index.streamed
        loaded = joblib.load(tmp_path / "model", mmap_mode="r")
        assert peak_bytes(lambda: assert_array_equal(loaded.kneighbors(queries), expected)) < BUDGET


def test_a_bad_value_deep_in_the_file_is_named(mapped, rng):
    X = grid_rows(rng, 30_000)
    X[[29_000, 21_000], [0, 7]] = np.nan
    with tight(), pytest.raises(ValueError, match="NaN at row 21000, column 7"):
        gpuknn.NearestNeighbors().fit(mapped(X))


def test_a_writable_map_is_copied_like_any_array(mapped, rng):
    X = grid_rows(rng, 100)
    writable = np.load(mapped(X).filename, mmap_mode="r+")
    model = gpuknn.NearestNeighbors().fit(writable)
    writable[:] = 0
    assert_array_equal(model.kneighbors(X), gpuknn.knn(X, X))
