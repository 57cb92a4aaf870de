"""How training rows are copied and stored."""

import numpy as np
import pytest

import gpuknn
from gpuknn.estimators.common.indexing import index_of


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
