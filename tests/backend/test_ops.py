"""Operations that the standard lacks."""

import numpy as np
import pytest

from gpuknn.backend import ops


@pytest.mark.parametrize(("count", "period"), [(1, 4), (3, 16), (5, 16), (4, 64)])
def test_smallest_columns(lib, rng, count, period):
    matrix = rng.integers(0, 40, (7, 128)).astype(np.float32)
    columns = lib.back(ops.smallest_columns(lib(matrix), count, period))
    assert all(len(set(each)) == count for each in columns)
    found = np.sort(np.take_along_axis(matrix, columns, axis=1))
    np.testing.assert_array_equal(found, np.sort(matrix)[:, :count])
