"""The planner's choices on data of each kind, and that the chosen plans are exact."""

from unittest import mock

import numpy as np
import pytest

import gpuknn
from gpuknn.search.engines.cpu.packing.prepare import INTEGERS
from gpuknn.search.planning import segments
from tests.support import reference


def search(X, queries, **parameters):
    """The statistics of the index that answered, after checking some of its answers."""
    model = gpuknn.NearestNeighbors(**parameters).fit(X)
    distances, indices = model.kneighbors(queries)
    expected = reference.knn(X, queries[:4], 5, parameters.get("metric", "euclidean"))
    np.testing.assert_array_equal(distances[:4], expected[0])
    np.testing.assert_array_equal(indices[:4], expected[1])
    return model._state.index.statistics


def low_rank(rng, n_rows, n_columns, rank):
    rows = rng.normal(size=(n_rows, rank)) @ rng.normal(size=(rank, n_columns))
    return (rows + 0.01 * rng.normal(size=rows.shape)).astype(np.float32)


def test_gaussian_rows_get_neither_axes_nor_a_tree(engine, rng, returns_of):
    plans = returns_of(segments, "choose_plan")
    rows = rng.normal(size=(12_000, 64)).astype(np.float32)
    statistics = search(rows[:10_000], rows[10_000:])
    assert (statistics.n_screened_columns, statistics.prunes) == (64, False)
    assert plans[-1].transform.axes is None
    assert statistics.encoding.startswith("int") == (engine == "tuned" and bool(INTEGERS))


def test_low_rank_rows_are_pruned_or_projected(engine, rng):
    rows = low_rank(rng, 18_000, 200, 4)
    statistics = search(rows[:12_000], rows[12_000:])
    assert statistics.prunes or statistics.n_screened_columns < 200


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize("n_columns", [3, 40])
@pytest.mark.parametrize(("algorithm", "prunes"), [("brute", False), ("ball_tree", True)])
def test_the_algorithm_parameter_switches_pruning(
    engine, rng, metric, n_columns, algorithm, prunes
):
    rows = low_rank(rng, 2050, n_columns, 3)
    assert search(rows[:2000], rows[2000:], algorithm=algorithm, metric=metric).prunes == prunes


@pytest.mark.skipif(not any(e.code_range < 128 for e in INTEGERS), reason="needs 8-bit products")
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_long_rows_are_screened_in_bytes_and_in_stages(rng, metric):
    rows = rng.normal(size=(21_000, 300)).astype(np.float32)
    with gpuknn.config_context(engine="tuned", device="cpu"):
        statistics = search(rows[:20_000], rows[20_000:], metric=metric, n_jobs=1)
    assert statistics.encoding.startswith("int8")
    assert (statistics.n_screened_columns, statistics.n_stages) == (300, 3)


@pytest.mark.skipif(not any(e.code_range > 128 for e in INTEGERS), reason="needs 16-bit products")
def test_a_short_job_on_long_rows_makes_no_estimate(rng):
    rows = rng.normal(size=(1020, 2000)).astype(np.float32)
    with (
        gpuknn.config_context(engine="tuned", device="cpu"),
        mock.patch(
            "gpuknn.search.planning.planner.SelectivityEstimate", side_effect=AssertionError
        ),
    ):
        assert search(rows[:1000], rows[1000:]).encoding == "int16"


def test_a_model_in_steady_use_is_prepared_more_thoroughly(engine, rng):
    X = rng.random((20_000, 3))
    model = gpuknn.NearestNeighbors().fit(X)
    first = model.kneighbors(X[:2])
    assert not model._state.index.statistics.prunes
    model.kneighbors(X[:3000])
    assert model._state.index.statistics.prunes
    np.testing.assert_array_equal(model.kneighbors(X[:2]), first)


def test_a_small_budget_cuts_the_rows_into_segments(engine, rng):
    X = rng.integers(0, 50, (20_000, 3))
    with gpuknn.config_context(max_memory="1MB"):
        assert search(X, X[:300], algorithm="kd_tree").n_segments > 1
