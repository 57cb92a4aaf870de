"""How training rows are copied and stored."""

from threading import Thread

import numpy as np
import pytest

import gpuknn
from gpuknn.backend.growth import appended
from gpuknn.estimators.common.indexing import index_of
from gpuknn.search.building import extended, learnt


@pytest.mark.parametrize(
    ("given", "odd_value", "stored"),
    [
        (np.float32, 255, np.uint8),
        (np.int64, 3, np.uint8),
        (np.float32, 256, np.float32),
        (np.int64, -1, np.float64),
        (np.float64, 0.1, np.float64),
    ],
)
def test_large_tables_are_narrowed_only_if_no_value_changes(rng, given, odd_value, stored):
    X = rng.integers(0, 256, (11_000, 100)).astype(given)
    X[-2, 5] = odd_value
    rows = index_of(X, "euclidean").rows
    assert rows.dtype == stored
    np.testing.assert_array_equal(rows, X)


def test_narrowed_rows_are_still_checked_and_widen_as_they_grow():
    X = np.zeros((11_000, 100))
    model = gpuknn.NearestNeighbors(1).fit(X).partial_fit(np.full((1, 100), -0.1))
    assert model.kneighbors(np.full((1, 100), -0.1)).distances.item() == 0
    X[9_001, 3] = np.inf
    with pytest.raises(ValueError, match="infinity at row 9001, column 3"):
        model.fit(X)


def test_appending_reuses_room_but_never_changes_an_earlier_array():
    start = appended(np.arange(99), np.array([99]))
    first, second = appended(start, np.array([-1])), appended(start, np.array([-2]))
    assert np.shares_memory(start, first)
    assert (len(start), first[-1], second[-1]) == (100, -1, -2)


def test_two_threads_that_append_to_one_array_each_get_their_own_rows():
    start, results = appended(np.arange(99), np.array([99])), {}

    class Overtaken:
        """Rows that are read only once another thread has appended."""

        dtype = start.dtype

        def __len__(self):
            return 1

        def __array__(self, dtype=None, copy=None):
            other = Thread(target=lambda: results.update(other=appended(start, np.array([-2]))))
            other.start()
            other.join()
            return np.array([-1])

    assert (appended(start, Overtaken())[-1], results["other"][-1]) == (-1, -2)


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "hvdm"])
def test_building_a_longer_index_leaves_the_shorter_as_it_was(rng, metric):
    X, y = rng.integers(0, 4, (60, 3)) * 1.0, np.arange(60) // 20
    params = {"categorical": [0]} if metric == "hvdm" else None
    index = learnt(extended(index_of(X[:30], metric, 2, params, y=y[:30]), X[30:40]), y[:40])
    rows, before = index.rows.copy(), index.nearest(None, 5)
    longer = [learnt(extended(index, more), y[:45]) for more in (X[40:45], X[50:55] + 9)]
    np.testing.assert_array_equal(index.rows, rows)
    np.testing.assert_array_equal(index.nearest(None, 5), before)
    np.testing.assert_array_equal(longer[0].rows[:, 1:], X[:45, 1:])
