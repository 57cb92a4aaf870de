"""Data that defeats a plain screen gets exact answers, and still has few of its pairs refined."""

from unittest import mock

import numpy as np
import pytest

import gpuknn
from gpuknn.metrics import make_metric
from gpuknn.search import NO_ROW, Index, RowFilter
from gpuknn.search.engines import portable
from gpuknn.search.engines.cpu import retries
from gpuknn.search.engines.cpu.scans.hamming import _choose_planes
from tests.support.cliffs import CASES, make

K = 5


def assert_exact(X, queries, metric, found, count=12):
    measure = make_metric(metric).learn(X, None)
    table = np.vstack([measure.table(queries[i : i + 1], X) for i in range(count)])
    indices = np.argsort(table, axis=1, kind="stable")[:, :K]
    np.testing.assert_array_equal(found.indices[:count], indices)
    expected = measure.to_distances(np.take_along_axis(table, indices, axis=1))
    np.testing.assert_array_equal(found.distances[:count], expected)


def awkward(case, n_rows, n_queries):
    _, metric, (_, n_columns, _), _ = case
    return *make(case, (n_rows, min(n_columns, 70), n_queries)), metric


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}, {case[1]}")
def test_awkward_data_is_exact_and_hardly_a_query_goes_unscreened(case):
    X, queries, metric = awkward(case, 12_000, 400)
    with (
        gpuknn.config_context(engine="tuned", device="cpu"),
        mock.patch.object(retries, "launch", wraps=retries.launch) as launch,
    ):
        assert_exact(X, queries, metric, gpuknn.knn(X, queries, K, metric=metric))
    # A retry with no limit, in the integers that have failed once, may refine every row.
    unlimited = [
        len(batch.rows)
        for packed, batch, _, _, patience, _ in (call.args for call in launch.call_args_list)
        if patience == 1 and packed.plan.encoding.code_range
    ]
    assert sum(unlimited) <= 15


@pytest.mark.parametrize(
    "name", ["-999999 in 30% of one column", "a column near 100,000", "four one-hot columns"]
)
def test_the_portable_engine_refines_few_pairs_too(name):
    X, queries, metric = awkward(next(case for case in CASES if case[0] == name), 6000, 100)
    with (
        gpuknn.config_context(engine="portable", device="cpu"),
        mock.patch.object(portable, "pair_rdist", wraps=portable.pair_rdist) as refine,
    ):
        assert_exact(X, queries, metric, gpuknn.knn(X, queries, K, metric=metric))
    assert 0 < sum(len(call.args[2]) for call in refine.call_args_list) < 100 * len(queries)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_queries_without_direction_get_the_first_rows_that_they_may(rng, metric):
    X, groups = np.float32(rng.normal(size=(6000, 20))), np.arange(6000) % 3
    queries, bounds = np.zeros((4, 20), np.float32), np.array([np.inf, 1, 1, 0.9999999])
    row_filter = RowFilter(groups=groups, query_groups=np.array([0, 0, 1, 0]))
    with (
        gpuknn.config_context(engine="tuned", device="cpu"),
        mock.patch.object(retries, "launch", side_effect=AssertionError),
    ):
        found = Index.build(X, make_metric(metric)).nearest(queries, 3, row_filter, bounds)
    assert found.indices.tolist() == [[1, 2, 4], [1, 2, 4], [0, 2, 3], [NO_ROW] * 3]
    assert (found.rdist[:3] == 1).all()


def test_a_second_packing_serves_later_queries_of_its_kind(rng):
    X, queries = np.float32(rng.normal(size=(20_000, 32))), np.float32(rng.normal(size=(900, 32)))
    with gpuknn.config_context(engine="tuned", device="cpu"):
        model = gpuknn.NearestNeighbors(n_neighbors=K).fit(X)
        model.kneighbors(queries + 50)
        with mock.patch.object(retries, "PackedRows", side_effect=AssertionError):
            found = model.kneighbors(queries[:20] + 50)
    assert_exact(X, queries + 50, "euclidean", gpuknn.Neighbors(*found))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize(("values", "most_planes"), [([0, 1], 1), ([3, 7], 1), ([0, 1, 2, 3], 3)])
def test_hamming_keeps_few_bit_planes(rng, dtype, values, most_planes):
    assert len(_choose_planes(rng.choice(values, (500, 40)).astype(dtype))) <= most_planes


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_hamming_counts_values_that_no_plane_or_dtype_tells_apart(rng, dtype):
    X = rng.choice([-0.0, 0.0, 1.0], (3000, 67)).astype(dtype)
    X[rng.integers(3000, size=40), rng.integers(67, size=40)] = 129
    queries = rng.choice([-0.0, 0.0, 1.0, 1 + 1e-12, 0.5, 257, 1e60], (12, 67))
    queries[:6] = np.where(X[:6] == 0, -X[:6].astype(float), X[:6])
    with gpuknn.config_context(engine="tuned", device="cpu"):
        assert_exact(X, queries, "hamming", gpuknn.knn(X, queries, K, metric="hamming"))
