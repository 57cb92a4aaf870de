"""The large HVDM models that gpuknn 0.2.0 saved, and could not open."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuknn
from tests.storage.catalog import VERSION_2
from tests.storage.narrowed import KINDS, fitted, table


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("kind", KINDS)
def test_they_open_and_answer_as_a_new_fit_does(kind, dtype, mmap, engine, tmp_path):
    path = VERSION_2 / f"narrowed_{kind}_{dtype}.gpuknn"
    with np.load(path) as arrays:
        assert any(
            arrays[name].dtype == dtype and arrays[name].ndim == 2 for name in arrays.files[1:]
        )
    loaded, new = gpuknn.load(path, mmap=mmap), fitted(kind, dtype)
    gpuknn.save(loaded, tmp_path / "again")
    for model in (loaded, gpuknn.load(tmp_path / "again")):
        assert_array_equal(model.kneighbors(table(dtype)), new.kneighbors(table(dtype)))
        # Bytes lost the classes, which only a classifier with all its rows can restore.
        if kind != "nearest" or dtype == "float32":
            assert_array_equal(model.kneighbors(), new.kneighbors())
