"""The search by distance / scale."""

import numpy as np
import pytest

from gpuknn.backend import to_numpy
from gpuknn.estimators import index_of
from gpuknn.search import NO_ROW, ScaledIndex
from tests.support.measures import Measure


@pytest.mark.parametrize("keeps_copies", [False, True])
@pytest.mark.parametrize(("metric", "k"), [("euclidean", 1), ("manhattan", 4), ("cosine", 300)])
def test_equals_dividing_every_distance(lib, rng, metric, k, keeps_copies):
    X, queries = (rng.integers(-3, 4, (n, 6)).astype(np.float64) for n in (300, 20))
    scales = rng.choice([0, 0.5, 0.9, 1, 1, 1.05, 1.1, 1.19, 1.7], 300)
    index, measure = index_of(lib(X), metric), Measure(metric)
    with index.place.active():
        scaled = ScaledIndex(index, index.place.put(scales), keeps_copies)
        found = scaled.nearest(index.check_queries(lib(queries)), index.place.arange(5, 20), k)
    quotients, rows = map(to_numpy, found)
    table = np.full((15, 301), np.inf)  # The last column stands for NO_ROW.
    distances = measure.root(measure.rdist(X, queries[5:]))
    np.divide(distances, scales, out=table[:, :-1], where=scales > 0)
    np.testing.assert_array_equal(quotients, np.sort(table)[:, :k])
    np.testing.assert_array_equal(quotients, np.take_along_axis(table, rows, axis=1))
    assert all(len(set(each)) == len(each) for each in (line[line != NO_ROW] for line in rows))


def test_spare_places_hold_the_rows_that_tie_with_the_kth(rng):
    X, queries = (rng.integers(-2, 3, (n, 4)).astype(np.float64) for n in (400, 50))
    scales = rng.choice([0.5, 1, 1.1, 2], 400)
    found = ScaledIndex(index_of(X, "euclidean"), scales).nearest(queries, np.arange(50), 3, 2)
    expected = np.sort(np.sqrt(Measure("euclidean").rdist(X, queries)) / scales)[:, :5]
    is_needed = expected <= expected[:, 2:3]
    assert 0 < is_needed[:, -1].sum() < is_needed[:, 3].sum() < 50
    np.testing.assert_array_equal(found.rdist[is_needed], expected[is_needed])
    assert (found.rdist >= expected).all()


def test_a_far_row_of_large_scale_is_found_behind_many_nearer_ones():
    X, scales = 100 + np.arange(2000.0)[:, None] / 1000, np.ones(2000)
    scales[-1] = 1.1
    found = ScaledIndex(index_of(X, "euclidean"), scales).nearest(X[:1] * 0, np.arange(1), 2)
    assert found.indices.tolist() == [[1999, 0]]


def test_quotients_that_overflow_still_rank_before_padding():
    index, scales = index_of(np.array([[1e100], [0]]), "euclidean"), np.array([1e-300, 1e-300])
    assert ScaledIndex(index, scales).nearest(
        np.zeros((1, 1)), np.arange(1), 3
    ).indices.tolist() == [[1, 0, NO_ROW]]
