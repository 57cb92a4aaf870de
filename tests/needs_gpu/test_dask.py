"""Shards on a GPU give the answers of one CPU."""

import dask.array as da
import numpy as np
import pytest

import gpuknn
from gpuknn.backend.place import to_numpy
from gpuknn.distributed import KNeighborsClassifier
from tests.support.cluster import client, cluster, scheduler  # noqa: F401


# Dask imports numba.cuda to send CuPy arrays, and that uses a unit that NumPy has deprecated.
@pytest.mark.filterwarnings("ignore:The 'generic' unit:DeprecationWarning")
@pytest.mark.usefixtures("scheduler")
@pytest.mark.parametrize("blocks", ["numpy", "cupy"])
def test_shards_on_a_gpu(cupy, rng, blocks):
    X, y = rng.normal(size=(6000, 20)).round(1), rng.integers(0, 5, 6000)
    rows = da.from_array(X, chunks=(2500, 20))
    rows = rows.map_blocks(cupy.asarray) if blocks == "cupy" else rows
    model = KNeighborsClassifier(device="cuda").fit(rows, y)
    expected = gpuknn.KNeighborsClassifier(device="cpu").fit(X, y)
    assert "cuda" in model.device_
    for queries, on_host in [(rows[:300], X[:300]), (None, None)]:
        predicted = model.predict(queries).compute()
        np.testing.assert_array_equal(to_numpy(predicted), expected.predict(on_host))
