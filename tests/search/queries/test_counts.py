"""The farthest row and the counts within a radius are those of direct float64."""

import numpy as np
import pytest

import gpuknn
from gpuknn.backend.place import to_numpy
from gpuknn.estimators.common.indexing import index_of
from gpuknn.inputs.matrices import stored
from gpuknn.search.queries import scans
from gpuknn.search.queries.counts import map_range_queries
from tests.support.libraries import on_computing_libraries
from tests.support.measures import Measure


def check(X, queries, metric="euclidean", p=2, n_classes=3, lib=np.asarray, given=None):
    """Each radius is exactly some row's distance, or the float just below it."""
    rng, n_queries = np.random.default_rng(1), len(queries)
    codes = rng.integers(0, n_classes, len(X))
    measure = metric if isinstance(metric, Measure) else Measure(metric, p)
    table = measure.distances(X, queries)
    radii = table[np.arange(n_queries), rng.integers(0, len(X), n_queries)]
    radii[::3] = np.nextafter(radii[::3], 0)
    if not measure.has_exact_bits:
        radii *= 1 + 1e-9  # Powers agree to 12 digits only.
    index = index_of(lib(X) if given is None else given, y=measure.y, **measure.options())
    queries = index.check_queries(queries)
    place, xp = index.place, index.place.xp

    def ask(block, ids):
        farthest, counts = block.farthest(), block.counts(xp.take(place.put(radii), ids))
        return xp.concat([farthest[:, None], xp.astype(counts, xp.float64)], axis=1)

    found = to_numpy(
        map_range_queries(index, place.put(codes), n_classes, stored(queries, place), ask)
    )
    np.testing.assert_allclose(
        found[:, 0], table.max(axis=1), rtol=1e-12 * (not measure.has_exact_bits)
    )
    counts = [np.bincount(codes[inside], minlength=n_classes) for inside in table <= radii[:, None]]
    np.testing.assert_array_equal(found[:, 1:], counts)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "chebyshev"])
@pytest.mark.parametrize(("n_columns", "n_classes"), [(2, 3), (33, 50)])
@on_computing_libraries
def test_every_library(lib, rng, metric, n_columns, n_classes):
    X, queries = (rng.normal(size=(n, n_columns)).round(1) for n in (700, 20))
    X[5], X[400], queries[2:4] = 0, 0, 0
    check(X, queries, metric, n_classes=n_classes, lib=lib)


HAZARDS = {
    "plain": lambda rows: rows,
    "far from the origin": lambda rows: (rows + 1e4).astype(np.float32),
    "tiny": lambda rows: rows * 1e-30,
    "huge": lambda rows: rows * 1e30,
    "unequal columns": lambda rows: rows * 10.0 ** np.linspace(-9, 9, rows.shape[1]),
    "outliers": lambda rows: rows * np.where(rows[:, :1] > 1.8, 10 ** (12 * rows[:, :1]), 1),
    "two distant clouds": lambda rows: rows + 1e7 * (rows[:, :1] > 0),
    "whole numbers": lambda rows: (2 * rows + 100).astype(np.uint8),
    "sphere": lambda rows: rows / np.linalg.norm(rows, axis=1, keepdims=True),
    "all equal": lambda rows: rows * 0 + 0.1,
    "all zero": lambda rows: rows * 0,
}


@pytest.mark.parametrize("hazard", HAZARDS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("n_columns", [2, 32])
def test_hazards(rng, hazard, metric, n_columns):
    rows = HAZARDS[hazard](rng.normal(size=(1500, n_columns)))
    check(rows[:1450], rows[1430:], metric)


def mapped_metrics(rng, n_columns):
    factor, weights = rng.normal(size=(n_columns, 2 * n_columns)), 10 ** rng.normal(size=n_columns)
    factor[0] = 0  # as for a constant column
    return [
        Measure("seuclidean", params={"V": weights}),
        Measure("minkowski", 1, {"w": weights}),
        Measure("mahalanobis", params={"VI": factor @ factor.T}),
    ]


@pytest.mark.parametrize("hazard", HAZARDS)
@pytest.mark.parametrize("n_columns", [3, 14])
def test_metrics_with_a_linear_map_are_screened(rng, hazard, n_columns, monkeypatch):
    monkeypatch.delattr(scans.DirectScan, "farthest")
    rows = HAZARDS[hazard](rng.normal(size=(450, n_columns)))
    for measure in mapped_metrics(rng, n_columns):
        check(rows[:430], rows[420:], measure)


def test_haversine_is_screened(rng, monkeypatch):
    monkeypatch.delattr(scans.DirectScan, "farthest")
    rows = rng.uniform(-1.5, 1.5, (900, 2)) * 10.0 ** rng.integers(-6, 1, (900, 1))
    check(rows[:880], rows[870:], Measure("haversine"))


@pytest.mark.parametrize("name", ["gower", "heom", "hvdm", "hamming"])
def test_metrics_that_go_column_by_column(engine, rng, name):
    rows = np.c_[rng.integers(0, 4, 220), rng.normal(size=(220, 18)).round(1)]
    if name != "hamming":
        rows[rng.random(rows.shape) < 0.1] = np.nan
    params = {} if name == "hamming" else {"categorical": [0]}
    measure = Measure(name, params=params).learn(rows[:200], rng.integers(0, 3, 200))
    check(rows[:200], rows[190:], measure)


@pytest.mark.parametrize(
    ("metric", "p"), [("sqeuclidean", 2), *(("minkowski", p) for p in (0.5, 3, 7))]
)
def test_other_powers(rng, metric, p):
    check(rng.normal(size=(900, 4)), rng.normal(size=(30, 4)), metric, p)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_whole_leaves_inside_and_outside(rng, monkeypatch, metric):
    X, queries = rng.random((20_000, 2)).round(3), 0.1 * rng.random((1, 2))
    scored, scores = [], scans.ScreenedScan.scores
    monkeypatch.setattr(
        scans.ScreenedScan, "scores", lambda *a: scored.append(len(a[1]) * 128) or scores(*a)
    )
    check(X, queries, metric)
    assert sum(scored) < len(X) / 2


def test_both_questions_share_one_product(rng, monkeypatch):
    scored, scores = [], scans.ScreenedScan.scores
    monkeypatch.setattr(
        scans.ScreenedScan,
        "scores",
        lambda *a: scored.append(a[0].n_queries * len(a[1])) or scores(*a),
    )
    with gpuknn.config_context(max_memory="10MB"):
        check(rng.normal(size=(8 * 128, 32)), rng.normal(size=(300, 32)))
    assert sum(scored) == 300 * 8


def test_few_pairs_need_their_exact_sum(rng, monkeypatch):
    refined, rdist = [], scans.ScreenedScan.rdist
    monkeypatch.setattr(
        scans.ScreenedScan, "rdist", lambda *a: refined.append(len(a[1])) or rdist(*a)
    )
    check(rng.normal(size=(4000, 64)), rng.normal(size=(20, 64)))
    assert sum(refined) < 20 * 10


@pytest.mark.parametrize("n_columns", [3, 40])
def test_a_small_budget_and_a_mapped_file(rng, tmp_path, n_columns):
    X, queries = rng.normal(size=(4000, n_columns)).round(1), rng.normal(size=(25, n_columns))
    np.save(tmp_path / "X.npy", X)
    with gpuknn.config_context(max_memory="1MB"):
        check(X, queries)
        check(X, queries, "cosine", given=np.load(tmp_path / "X.npy", mmap_mode="r"))
