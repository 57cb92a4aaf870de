"""The tests that the CUDA engine must pass on any GPU, real or simulated.

A test module takes them by importing them, and its folder's `launched` fixture supplies the GPU.
Triton's interpreter takes a tenth of a second for each query and round, so queries are few.
"""

import numpy as np
import pytest

import gpuknn
from gpuknn.backend.gpus import cuda_place
from gpuknn.backend.place import to_numpy
from gpuknn.metrics import make_metric
from gpuknn.search import RowFilter
from gpuknn.search.engines.base import Plan, QueryBatch
from gpuknn.search.index import Index
from gpuknn.search.planning import segments
from gpuknn.search.screening.transform import Transform, learn_transform
from tests.support import reference
from tests.support.search_cases import random_plan

engine = pytest.importorskip("gpuknn.search.engines.cuda.engine")
Launcher = pytest.importorskip("gpuknn.search.engines.cuda.launch").Launcher


@pytest.fixture(params=[engine.FLOAT16, engine.INT8], ids=lambda encoding: encoding.name)
def encoding(request, monkeypatch):
    """Makes the planner choose each format in turn."""

    def choose(job, _engine):
        metric = job.metric
        return Plan(learn_transform(job.sample(32), metric), request.param, 90.0)

    monkeypatch.setattr(segments, "choose_plan", choose)
    return request.param


def check(launched, X, queries, k, metric="euclidean"):
    found = gpuknn.knn(X, queries, k, metric=metric)
    assert "refine" in launched
    for part, expected in zip(found, reference.knn(X, queries, k, metric), strict=True):
        np.testing.assert_array_equal(part, expected)


@pytest.mark.parametrize(
    ("metric", "n_columns", "dtype"),
    [
        ("euclidean", 3, np.float64),
        ("euclidean", 37, np.float16),
        ("sqeuclidean", 300, np.float64),
        ("cosine", 68, np.float64),
    ],
)
def test_neighbours_have_the_bits_of_direct_float64(
    launched, encoding, rng, metric, n_columns, dtype
):
    X, queries = (rng.normal(size=(n, n_columns)).round(1).astype(dtype) for n in (600, 2))
    X[5] = queries[0] = 0
    check(launched, X, queries, 7, metric)


@pytest.mark.parametrize("metric", ["correlation", "seuclidean", "mahalanobis"])
def test_transformed_metrics_have_the_bits_of_the_portable_engine(launched, rng, metric):
    X, queries = (rng.normal(size=(n, 19)).round(1) * np.arange(1, 20) + 50 for n in (200, 2))
    X[3] = 7
    found = gpuknn.knn(X, queries, 4, metric=metric)
    assert "refine" in launched
    with gpuknn.config_context(device="cpu", engine="portable"):
        np.testing.assert_array_equal(found, gpuknn.knn(X, queries, 4, metric=metric))


@pytest.mark.parametrize(
    "distort",
    [
        lambda rows: (rows + 1e4).astype(np.float32),
        lambda rows: rows * 1e-30,
        lambda rows: rows * 1e30,
        lambda rows: rows * 10.0 ** np.arange(-4, 4),
        lambda rows: rows * np.where(np.arange(len(rows)) % 50, 1, 1e9)[:, None],
        lambda rows: rows * 1e-4 + np.sign(rows[:, :1]),
    ],
    ids=["far", "tiny", "huge", "unequal", "outliers", "beyond float16"],
)
def test_awkward_scales(launched, encoding, rng, distort):
    check(launched, distort(rng.normal(size=(200, 8))), distort(rng.normal(size=(2, 8))), 3)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_any_plan_is_exact(launched, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(segments, "choose_plan", random_plan(rng))
    X, queries = (rng.normal(size=(n, 40)) / np.arange(1, 41) for n in (300, 2))
    check(launched, X, queries, 3, ["euclidean", "cosine"][seed % 2])


@pytest.mark.slow
def test_bytes_meet_queries_outside_their_range(launched, encoding, rng):
    X = rng.integers(0, 256, (200, 5), np.uint8)
    check(launched, X, np.array([[-1e6, 0.5, 300, 2, 1], X[7]]), 4)


@pytest.mark.slow
def test_more_hits_than_any_buffer_holds(launched):
    # Every row is a hit and ties with the rest, so the list and the pool fill up again and again.
    X = np.tile([[1.0], [-1.0]], (400, 1))
    check(launched, X, np.zeros((1, 1)), 3)


@pytest.mark.slow
@pytest.mark.parametrize("k", [40, 300])
def test_large_k(launched, rng, k):
    check(launched, rng.normal(size=(700, 4)), rng.normal(size=(1, 4)), k)


@pytest.mark.slow
def test_a_query_that_a_guess_leaves_short_is_asked_again(launched, rng, monkeypatch):
    monkeypatch.setattr(
        "gpuknn.search.engines.cuda.rounds.guessed_rank", lambda k, share: k if share == 1 else 1
    )
    check(launched, rng.normal(size=(256, 4)), rng.normal(size=(2, 4)), 130)
    assert launched.count("refine") == 4


@pytest.mark.slow
@pytest.mark.parametrize("n_far", [1, 3])
def test_queries_that_int8_cannot_place_are_asked_again_in_float16(
    launched, rng, monkeypatch, n_far
):
    monkeypatch.setattr(engine, "_SPARE_HITS", 150)
    monkeypatch.setattr(engine, "_LOOSEST", 1)
    monkeypatch.setattr(engine, "_FEW_QUERIES", 1)
    X, queries = rng.normal(size=(700, 4)), rng.normal(size=(3, 4))
    queries[:n_far] *= 30
    plan = Plan(
        learn_transform(X, make_metric("euclidean")).moved_to(cuda_place()), engine.INT8, 60.0
    )
    segment = engine.CudaSegment(cuda_place().put(X), plan, Launcher(cuda_place()))
    batch = QueryBatch(*map(cuda_place().put, (queries, np.full(3, np.inf))))
    found = segment.nearest(batch, 2, None, lambda _: None)
    np.testing.assert_array_equal(to_numpy(found.indices), reference.knn(X, queries, 2)[1])
    assert launched.count("pack") == 4  # the rows and the queries, in each format
    assert segment.tiles.packer.is_integer == (n_far == 1)


def test_upper_bounds_and_groups_leave_places_empty(launched, encoding, rng):
    X, groups = rng.integers(0, 6, (300, 3)), rng.integers(0, 3, 300)
    upper_bounds = np.array([0.0, 2.0, np.inf])
    found = Index.build(X, make_metric("euclidean")).nearest(
        slice(0, 3),
        30,
        RowFilter(groups=cuda_place().put(groups)),
        cuda_place().put(upper_bounds),
    )
    table = reference.rdist(X, X[:3])
    table[(table > upper_bounds[:, None]) | (groups == groups[:3, None])] = np.inf
    order = np.argsort(table, axis=1, kind="stable")[:, :30]
    rdist = np.take_along_axis(table, order, axis=1)
    np.testing.assert_array_equal(to_numpy(found.rdist), rdist)
    np.testing.assert_array_equal(to_numpy(found.indices), np.where(rdist < np.inf, order, -1))


def test_rows_are_left_out_of_their_own_neighbours(launched):
    check(launched, np.array([[2], [2], [2], [9]]), None, 1)


@pytest.mark.slow
def test_long_runs_and_several_blocks(launched, rng, monkeypatch):
    monkeypatch.setattr(engine, "_AMPLE_PROGRAMS", 1)
    monkeypatch.setattr(engine, "_MOST_QUERIES", 1)
    X, queries = rng.normal(size=(9000, 2)), rng.normal(size=(2, 2))
    check(launched, np.asfortranarray(X), queries, 2)


@pytest.mark.parametrize(
    ("metric", "n_columns", "scale", "most_passed"),
    [
        ("euclidean", 2, 1, 1.3),
        ("euclidean", 130, 1, 1.3),
        ("cosine", 16, 1, 1.3),
        ("euclidean", 3, 2e-6, np.inf),  # some coordinates become zero
        ("euclidean", 3, 2e3, np.inf),  # some are clipped
    ],
)
def test_the_screen_passes_every_row_within_an_upper_bound(
    launched, encoding, rng, metric, n_columns, scale, most_passed
):
    """Each query's upper bound is exactly some row's reduced distance, and only the screen runs."""
    X = rng.normal(size=(128, n_columns)) * scale
    # Far queries, close ones and near duplicates, in more than one block.
    noise = rng.normal(size=(300, n_columns)) * 10.0 ** rng.integers(-6, 1, (300, 1))
    queries = X[rng.integers(0, 128, 300)] + noise * scale
    table = reference.rdist(X, queries, metric)
    upper_bounds = np.sort(table, axis=1)[np.arange(300), rng.integers(0, 4, 300)]

    put = cuda_place().put
    transform = Transform(make_metric(metric), put(np.zeros(n_columns)), 1.0)
    code_scale = 120.0 if metric == "cosine" else 35.0
    launcher, passed = Launcher(cuda_place()), np.zeros((300, 128), bool)
    segment = engine.CudaSegment(put(X), Plan(transform, encoding, code_scale), launcher)

    def launch(kernel, grid, *arguments, **options):
        if kernel.__name__ != "refine":
            return launcher(kernel, grid, *arguments, **options)
        given = dict(zip(kernel.arg_names, arguments, strict=False))
        bitmasks, slots = (
            to_numpy(given["bitmasks"] * given["summaries"]).reshape(300, 4),
            np.arange(128),
        )
        bits = bitmasks[:, slots // 2 % 4] >> (slots // 8 * 2 + slots % 2) & 1
        passed[:, to_numpy(segment.order)] = bits

    segment.launch = launch
    segment.nearest(QueryBatch(put(queries), put(upper_bounds)), 1, None, lambda _: None)
    wanted = table <= upper_bounds[:, None]
    assert passed[wanted].all()
    assert passed.sum() < most_passed * (3 if encoding.code_range else 1) * wanted.sum()
