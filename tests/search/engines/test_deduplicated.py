"""Finding the duplicates of rows, in one share and in several."""

import numpy as np
import pytest

from gpuknn.backend import runs_of_duplicates
from gpuknn.search.engines import deduplicated


@pytest.fixture(params=[1, 2, 7])
def threads(request, monkeypatch):
    monkeypatch.setattr("gpuknn.backend.duplicates._MIN_SHARE_ROWS", 10)
    return request.param


@pytest.mark.parametrize("n_values", [1, 3, 30])
def test_each_run_holds_all_the_duplicates_of_a_row(rng, threads, n_values):
    rows = rng.integers(0, n_values, (500, 2)).astype(np.float32)
    order, is_first = runs_of_duplicates(rows, threads)
    runs = [run.tolist() for run in np.split(order, np.flatnonzero(is_first)[1:])]
    duplicates = [
        np.flatnonzero((rows == row).all(axis=1)).tolist() for row in np.unique(rows, axis=0)
    ]
    assert sorted(runs) == sorted(duplicates)


@pytest.mark.parametrize("k", [1, 2, 7, 16, 600])
def test_the_first_k_duplicates_are_kept(rng, threads, k):
    rows = rng.geometric(0.3, (500, 2)).astype(np.float32)
    kept = [i for i, row in enumerate(rows) if (rows[:i] == row).all(axis=1).sum() < k]
    assert deduplicated.first_duplicates(rows, k, None, threads).tolist() == kept


def test_missing_values_are_equal_to_each_other(threads):
    rows = np.tile([[np.nan, 1], [1, np.nan], [1, 1], [np.nan, np.nan]], (20, 1))
    assert deduplicated.first_duplicates(rows, 2, None, threads).tolist() == list(range(8))
