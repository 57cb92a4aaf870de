"""`map_blocks`."""

import threading

import numpy as np
import pytest

import gpuknn
from gpuknn.backend import map_blocks, run_tasks, scratch_bytes
from gpuknn.search import Matches

BUDGET = 2**20


@pytest.mark.parametrize("options", [{}, {"threads": 3}, {"searches": True}])
@pytest.mark.parametrize("n_rows", [0, 1, 5000])
def test_blocks_join_into_the_whole_answer(options, n_rows):
    rows, table, sizes = np.arange(n_rows), np.arange(3.0 * n_rows).reshape(-1, 3), []

    def compute(rows, nothing, table):
        assert nothing is None
        sizes.append(len(rows))
        return Matches(table * rows[:, None], rows + 1)

    with gpuknn.config_context(max_memory=BUDGET):
        found = map_blocks(compute, rows, None, table, width=100, **options)
    assert max(sizes) * 100 * 64 <= BUDGET
    np.testing.assert_array_equal(found.rdist, table * rows[:, None])
    np.testing.assert_array_equal(found.indices, rows + 1)


def test_a_search_inside_gets_half_the_budget_and_its_threads():
    meeting = threading.Barrier(2, timeout=60)

    def search(rows):
        run_tasks(lambda _: meeting.wait(), [0, 1], threads=2)
        return np.full(len(rows), scratch_bytes())

    with gpuknn.config_context(max_memory=BUDGET):
        budgets = map_blocks(search, np.arange(200), width=100, searches=True)
    assert set(budgets) == {BUDGET // 2}
