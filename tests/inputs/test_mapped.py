"""Read-only memory maps as training sets: the same answers, with the file left where it is."""

import copy
import io
import os
import pickle
import shutil
import tracemalloc

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuknn
from gpuknn.inputs import matrices
from gpuknn.inputs.mapped import MappedRows, is_read_only_map
from gpuknn.search.planning import segments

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
    """Few distinct values, so that ties cross the segments."""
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


def test_k_beyond_one_segment(engine, mapped, rng):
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


@pytest.mark.parametrize(("jitter", "passes"), [(0.1, 1), (0, 2)], ids=["no ties", "long ties"])
def test_the_file_is_read_once_to_fit_and_once_for_each_call(
    mapped, rng, monkeypatch, jitter, passes
):
    """A tie that runs far past the k-th row takes one more pass."""
    X = mapped(grid_rows(rng, 30_000) + jitter * rng.random((30_000, 20), np.float32))
    rows_read = []

    def counted(block, place, stored=matrices.stored):
        rows_read.append(len(block) * np.shares_memory(block, X))
        return stored(block, place)

    for module in (matrices, segments):
        monkeypatch.setattr(module, "stored", counted)
    with tight():
        model = gpuknn.KNeighborsClassifier().fit(X, np.arange(len(X)) % 2)
        assert sum(rows_read) == len(X)
        model.predict(grid_rows(rng, 400))
        assert sum(rows_read) == (1 + passes) * len(X)


def test_a_small_call_after_a_large_one_builds_no_trees(engine, mapped, rng):
    X = mapped(rng.random((100_000, 2), np.float32))
    with tight():
        model = gpuknn.NearestNeighbors().fit(X)
        model._state.index.expect(50_000, 5)
        assert model._state.index.statistics.prunes
        model.kneighbors(X[:1])
        assert not model._state.index.statistics.prunes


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
        assert not in_memory._state.index.streamed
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


def test_mapped_rows_read_like_the_matrix_that_they_stand_for(mapped, rng):
    whole = rng.integers(0, 99, (30, 4)).astype(">i2")
    lazy = MappedRows.of(mapped(whole))
    for step in ("u1", "subset", "f4", "f8", "subset", "u1"):
        if step == "subset":
            ids = rng.permutation(len(whole))[:25]
            lazy, whole = lazy.subset(ids), whole[ids]
        else:
            more = (rng.random((5, 4)) * 99).astype(step)
            lazy, whole = lazy.extended(more), np.vstack([whole, more])
        ids = rng.integers(0, len(whole), (3, 7))
        for key in (np.s_[:], np.s_[3:9, :], np.s_[20:33, 1:], np.s_[31:, :], np.s_[:, 2], ids):
            assert_array_equal(lazy[key], whole[key], strict=True)
        assert_array_equal(pickle.loads(pickle.dumps(lazy)), whole)


def _saved_and_loaded(model, folder):
    gpuknn.save(model, folder / "model")
    return gpuknn.load(folder / "model")


def _through_joblib(model, folder):
    with (folder / "pickle").open("wb") as file:
        pickle.dump(model, file, protocol=5)
    joblib.dump(model, folder / "model")
    return joblib.load(folder / "model", mmap_mode="r")


@pytest.mark.slow
@pytest.mark.parametrize("has_idle_rows", [False, True])
@pytest.mark.parametrize(
    "carry", [_saved_and_loaded, _through_joblib, lambda model, _: copy.deepcopy(model)]
)
def test_rows_are_added_and_left_out_with_the_file_still_mapped(
    carry, has_idle_rows, mapped, rng, tmp_path
):
    X, y, queries = grid_rows(rng, 20_020, 400), rng.integers(0, 3, 20_020), grid_rows(rng, 9, 400)
    X[-5:], weights = queries[:5], np.arange(20_020) % 7 + (not has_idle_rows)
    expected = gpuknn.KNeighborsClassifier().fit(X, y, weights)
    file, found = mapped(X[:20_000]), []

    def grow_and_ask():
        model = gpuknn.KNeighborsClassifier().fit(file, y[:20_000], weights[:20_000])
        model.partial_fit(X[20_000:-10], y[20_000:-10], sample_weight=weights[20_000:-10])
        model = carry(model, tmp_path).partial_fit(X[-10:], y[-10:], sample_weight=weights[-10:])
        assert is_read_only_map(model._state.index.rows)
        found.extend([model.kneighbors(queries), model.predict_proba(queries)])

    with gpuknn.config_context(max_memory=BUDGET, engine="portable"):
        # joblib writes 16 MB at a time.
        assert peak_bytes(grow_and_ask) < X.nbytes * (0.7 if carry is _through_joblib else 0.25)
    assert_array_equal(found[0], expected.kneighbors(queries))
    assert_array_equal(found[1], expected.predict_proba(queries))


def _first_entry(first, second):
    return abs(first[0] - second[0])


@pytest.mark.parametrize(
    "metric", ["euclidean", "cosine", "seuclidean", "gower", "canberra", _first_entry]
)
def test_no_search_of_a_longer_map_reads_it_all_at_once(metric, engine, mapped, rng, monkeypatch):
    X = grid_rows(rng, 90, 4000)
    model, whole = (gpuknn.NearestNeighbors(3, metric=metric) for _ in range(2))

    def ask(model):
        radius = model.kneighbors(X[:1], 9).distances.max()
        graph = model.radius_neighbors_graph(X[:2], radius, "distance")
        return [*model.kneighbors(), *model.kneighbors(X[-2:]), graph.toarray()]

    def read(self, key, read=MappedRows.__getitem__):
        block = read(self, key)
        sizes.append(block.size)
        return block

    sizes, expected = [], ask(whole.fit(X))
    monkeypatch.setattr(MappedRows, "__getitem__", read)
    with gpuknn.config_context(max_memory="1MB"):
        found = ask(model.fit(mapped(X[:80])).partial_fit(X[80:]))
    assert max(sizes) < X.size
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs)


CALLS = {
    "predict": lambda model, X: model.predict(X[:3]),
    "own rows": lambda model, X: model.kneighbors(),
    "partial_fit": lambda model, X: model.partial_fit(X[:1], [0]),
    "save": lambda model, X: gpuknn.save(model, io.BytesIO()),
    "pickle": lambda model, X: pickle.dumps(model),
    "as rows": lambda model, X: gpuknn.NearestNeighbors().fit(model),
}
needs_posix = pytest.mark.skipif(os.name != "posix", reason="Windows locks a mapped file")


@pytest.fixture(params=["rows.npy", "model.gpuknn"])
def served(request, tmp_path):
    """The path of a file, and functions that write such a file and map it as a model."""

    def write(path, X):
        if request.param == "rows.npy":
            np.save(path, X)
        else:
            gpuknn.save(gpuknn.KNeighborsClassifier().fit(X, np.arange(len(X)) % 2), path)

    def open_model():
        if request.param != "rows.npy":
            return gpuknn.load(path, mmap=True)
        X = np.load(path, mmap_mode="r")
        return gpuknn.KNeighborsClassifier().fit(X, np.arange(len(X)) % 2)

    path = tmp_path / request.param
    return path, write, open_model


@needs_posix
@pytest.mark.parametrize("n_new_rows", [10, 500, 900])
def test_a_file_that_is_overwritten_is_named_by_the_next_call(served, n_new_rows, rng):
    (path, write, open_model), X = served, grid_rows(rng, 500)
    write(other := path.with_stem("other"), grid_rows(rng, n_new_rows))
    write(path, X)
    model = open_model()
    model.predict(X[:3])
    shutil.copyfile(other, path)
    for call in CALLS.values():
        with pytest.raises(ValueError, match=f"{path.name} has changed since it was mapped"):
            call(model, X)


@needs_posix
@pytest.mark.parametrize("change", ["replace", "delete", "rename", "chmod"])
def test_a_file_that_keeps_its_contents_keeps_serving(served, change, rng):
    (path, write, open_model), X = served, grid_rows(rng, 500)
    write(path, X)
    write(other := path.with_stem("other"), X + 1)
    model = open_model()
    {
        "replace": lambda: (other.replace(path), path.write_bytes(b"")),
        "delete": path.unlink,
        "rename": lambda: path.replace(other),
        "chmod": lambda: path.chmod(0o400),
    }[change]()
    assert_array_equal(model.kneighbors(X), gpuknn.knn(X, X))
    for call in CALLS.values():
        call(model, X)


@needs_posix
def test_a_file_that_shrank_before_the_fit(mapped, rng):
    X = mapped(grid_rows(rng, 500))
    os.truncate(X.filename, 200)
    with pytest.raises(ValueError, match=r"X\.npy has changed"):
        gpuknn.knn(X)
