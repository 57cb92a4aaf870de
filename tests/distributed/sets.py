"""A small training set with everything that makes sharding hard."""

import dask.array as da
import numpy as np

# Uneven, empty, and smaller than k; and more than merge in one step.
CHUNKS = (0, 3, 70, 1, 0, 41, 2, 30, 9, 4, 20, 20, 0)


def hard_set(seed=0):
    """Rows on a coarse grid, so that ties cross shards; sorted by class, so shards lack some."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 4, (sum(CHUNKS), 3)) * 0.1
    y = np.array(["ant", "bee", "cat", "dog"])[np.sort(rng.integers(0, 4, len(X)))]
    return X, y, rng.integers(-1, 5, (37, 3)) * 0.1


def sharded(array, chunks=CHUNKS):
    return da.from_array(array, chunks=(chunks, *array.shape[1:]))


def assert_same(lazy, expected):
    assert isinstance(lazy, da.Array)
    assert lazy.dtype == expected.dtype
    np.testing.assert_array_equal(lazy.compute(), expected, strict=True)


def assert_same_shares(found, expected):
    """Shards add up the weights of tied rows in another order."""
    found = np.asarray(found)
    np.testing.assert_allclose(found, expected, rtol=1e-13, strict=True)
    np.testing.assert_array_equal(found.argmax(axis=1), expected.argmax(axis=1))
