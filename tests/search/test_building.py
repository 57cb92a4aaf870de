"""Building an index from another."""

import numpy as np
import pytest

from gpuknn.estimators.common.indexing import index_of


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "hvdm"])
def test_building_a_longer_index_leaves_the_shorter_as_it_was(rng, metric):
    X, y = rng.integers(0, 4, (60, 3)) * 1.0, np.arange(60) // 20
    params = {"categorical": [0]} if metric == "hvdm" else None
    index = index_of(X[:30], metric, 2, params, y=y[:30]).extended(X[30:40]).learnt(y[:40])
    rows, before = index.rows.copy(), index.nearest(None, 5)
    longer = [index.extended(more).learnt(y[:45]) for more in (X[40:45], X[50:55] + 9)]
    np.testing.assert_array_equal(index.rows, rows)
    np.testing.assert_array_equal(index.nearest(None, 5), before)
    np.testing.assert_array_equal(longer[0].rows[:, 1:], X[:45, 1:])
