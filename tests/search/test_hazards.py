"""Inputs that break other kNN libraries, each with its right answer."""

import numpy as np
import pytest

import gpuknn
from gpuknn.backend.place import to_numpy
from gpuknn.metrics import make_metric
from gpuknn.search import RowFilter
from gpuknn.search.engines import deduplicated
from gpuknn.search.index import Index
from tests.support import reference


def column(values, dtype=np.float64):
    return np.array(values, dtype)[:, None]


def assert_exact(found, X, queries, metric="euclidean"):
    expected = reference.knn(X, queries, found[1].shape[1], metric)
    np.testing.assert_array_equal(found[1], expected[1])
    np.testing.assert_array_equal(found[0], expected[0])


SMALL_CASES = {
    "far from the origin": (
        column([1e6 + 9, 1e6 + 3, 1e6 + 1], "f4"),
        column([1e6], "f4"),
        [[2, 1, 0]],
        [[1, 3, 9]],
    ),
    "distance ties": (column([1, -1, 1, -1]), column([0]), [[0, 1]], [[1, 1]]),
    "duplicates": (column([2, 2, 2, 9]), None, [[1], [0], [0], [0]], [[0], [0], [0], [7]]),
    "uint8": (column([250, 20], "u1"), column([10], "u1"), [[1, 0]], [[10, 240]]),
    "int8": (column([-120], "i1"), column([120], "i1"), [[0]], [[240]]),
    "int64": (column([2**40 + 3, 2**40], "i8"), column([2**40 + 1], "i8"), [[1, 0]], [[1, 2]]),
    "bool": (column([1, 0], "?"), column([0], "?"), [[1, 0]], [[0, 1]]),
    "query beyond uint8": (column([250, 20], "u1"), column([-0.5]), [[1, 0]], [[20.5, 250.5]]),
    "query beyond float32": (column([1, 2], "f4"), column([1.5 + 2**-40]), [[1]], [[0.5 - 2**-40]]),
}


@pytest.mark.parametrize("case", SMALL_CASES)
def test_small_cases(lib, case):
    X, queries, indices, distances = SMALL_CASES[case]
    found = gpuknn.knn(lib(X), None if queries is None else lib(queries), len(indices[0]))
    assert lib.back(found.indices).tolist() == indices
    assert lib.back(found.distances).tolist() == distances


def test_a_zero_row_is_at_cosine_distance_one_from_everything(lib):
    X = lib([[0.0, 0], [1, 0], [-2, 0]])
    found = gpuknn.knn(X, X, 3, metric="cosine")
    assert lib.back(found.distances).tolist() == [[1, 1, 1], [0, 1, 2], [0, 1, 2]]
    assert lib.back(found.indices).tolist() == [[0, 1, 2], [1, 0, 2], [2, 0, 1]]


def test_no_queries_give_empty_results(lib):
    found = gpuknn.knn(lib(np.ones((4, 2))), lib(np.ones((0, 2))), 3)
    assert [lib.back(part).shape for part in found] == [(0, 3), (0, 3)]


def test_many_rows_far_from_the_origin(engine, rng):
    rows = (1e4 + rng.normal(size=(100_200, 32))).astype(np.float32)
    found = gpuknn.knn(rows[200:], rows[:200])
    assert_exact([part[:2] for part in found], rows[200:], rows[:2])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize(
    "scale", [1e-30, 1e30, np.logspace(-15, 15, 20)], ids=["tiny", "huge", "unequal"]
)
def test_extreme_scales(engine, rng, metric, scale):
    X, queries = rng.normal(size=(2000, 20)) * scale, rng.normal(size=(10, 20)) * scale
    assert_exact(gpuknn.knn(X, queries, metric=metric), X, queries, metric)


def test_reduced_distances_that_underflow_tie_as_in_direct_float64(engine, rng):
    X = rng.normal(size=(600, 2)) * 1e-162
    assert_exact(gpuknn.knn(X, X[:20]), X, X[:20])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_batch_size_and_threads_change_no_bit(engine, rng, metric):
    X = rng.normal(size=(2000, 30)).round(1)
    whole = gpuknn.knn(X, X, 10, metric=metric)
    assert (whole.distances[:, 0] == 0).all()
    for count, n_jobs in [(1, 1), (19, 3), (20, -1)]:
        part = gpuknn.knn(X, X[:count], 10, metric=metric, n_jobs=n_jobs)
        np.testing.assert_array_equal(part, np.array(whole)[:, :count])


@pytest.mark.parametrize("n_columns", [1, 20])
def test_many_equal_rows_are_not_all_refined(engine, n_columns, returns_of):
    kept = returns_of(deduplicated, "first_duplicates")
    X = np.ones((100_000, n_columns), np.float32)
    X[1::2] = -1
    model = gpuknn.NearestNeighbors().fit(X)
    for k in (2, 40):
        found = model.kneighbors(np.zeros((50, n_columns)), k)
        assert (found.indices == np.arange(k)).all()
        assert model._state.index.statistics.deduplicates
        assert len(kept[-1]) <= 4 * k
    assert gpuknn.knn(X[:5000], k=1).indices[:5, 0].tolist() == [2, 3, 0, 1, 0]


def test_rows_are_deduplicated_whichever_group_is_left_out(lib, rng, returns_of):
    kept = returns_of(deduplicated, "first_duplicates")
    X, k = rng.integers(0, 2, (2100, 2)), 3
    index, table = Index.build(lib(X), make_metric("euclidean")), reference.rdist(X, X[:1000])
    for groups in (np.arange(2100) // 700, rng.integers(0, 40, 2100)):
        found = index.nearest(slice(0, 1000), k, RowFilter(groups=index.place.put(groups)))
        allowed = np.where(groups == groups[:1000, None], np.inf, table)
        assert (to_numpy(found.indices) == np.argsort(allowed, stable=True)[:, :k]).all()
        assert index.statistics.deduplicates
        assert kept[-1].shape[0] <= 4 * 2 * k


@pytest.mark.parametrize("k", [1025, 2049, 6000])
def test_large_k(engine, k):
    found = gpuknn.knn(column(range(6000)), column([-1] * 20), k)
    assert (found.indices == np.arange(k)).all()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("n_columns", [64, 77])
def test_long_rows_of_bytes_with_queries_that_are_bytes_and_that_are_not(
    engine, rng, metric, n_columns
):
    X = rng.choice(np.uint8([0, 1, 128, 255]), (500, n_columns))
    queries = np.float32(X[:12, ::-1])
    queries[:4, -1] = [0.5, 256, -1, 1e30]
    assert_exact(gpuknn.knn(X, queries, metric=metric), X, queries, metric)


def _mapped(array, folder):
    np.save(folder / f"{len(array)}.npy", array)
    return np.load(folder / f"{len(array)}.npy", mmap_mode="r")


LAYOUTS = {
    "strided": lambda array, _: np.repeat(array, 2, axis=1)[:, ::2],
    "reversed": lambda array, _: array[::-1, ::-1].copy()[::-1, ::-1],
    "fortran": lambda array, _: np.asfortranarray(array),
    "big-endian": lambda array, _: array.astype(">f4"),
    "unaligned": lambda array, _: np.frombuffer(b"0" + array.tobytes(), "f4", offset=1).reshape(
        array.shape
    ),
    "float16": lambda array, _: array.astype(np.float16),
    "longdouble": lambda array, _: array.astype(np.longdouble),
    "lists": lambda array, _: array.tolist(),
    "mapped": _mapped,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_give_what_a_plain_copy_gives(engine, rng, tmp_path, layout):
    X, queries = (rng.integers(-9, 9, (n, 5)).astype(np.float32) for n in (900, 30))
    given = [LAYOUTS[layout](array, tmp_path) for array in (X, queries)]
    assert_exact(gpuknn.knn(*given), X, queries)
    assert_exact(gpuknn.NearestNeighbors().fit(given[0]).kneighbors(given[1]), X, queries)


@pytest.mark.parametrize("n_rows", [10, 100_000])
def test_overwriting_the_rows_after_fit_changes_nothing(n_rows):
    X = np.arange(4.0 * n_rows).reshape(-1, 4)
    model = gpuknn.NearestNeighbors(1).fit(X)
    X[:] = 0
    assert model.kneighbors([[20, 21, 22, 23]]).indices.tolist() == [[5]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1], [2]], [[0]], 3), "k = 3.*2 training rows"),
        (([[1], [2]], None, 2), "left out of its own"),
        (([[1], [2]], [[0]], 0), "k = 0"),
        ((np.empty((0, 1)), [[0]], 1), "0 sample"),
        (([[1, 2], [3, np.nan]], [[0, 0]], 1), "X contains NaN at row 1, column 1"),
        (([[1, 2]], [[0, 0], [-np.inf, 0]], 1), "queries contains infinity at row 1, column 0"),
        (([[1e200]], [[0]], 1), "overflows"),
        (([[1, 2]], [[0]], 1), "queries has 1 columns"),
        (([1, 2], [[0]], 1), "Reshape"),
        (([[1j]], [[0]], 1), "Complex"),
        ((np.zeros((50_000, 1)), None, 49_999), "more than the limit"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        gpuknn.knn(*arguments)
