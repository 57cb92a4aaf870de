import numpy as np
import pytest
from scipy.sparse import csr_array

import gpuknn
from tests.support import reference


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine", "manhattan", "chebyshev"])
def test_entries_are_right_to_ten_digits_even_for_close_rows(lib, rng, metric):
    B = 1e4 + rng.normal(size=(60, 20)) * 10.0 ** rng.integers(-2, 3, (60, 1))
    A = np.vstack([B[:5], B[5:10] + 1e-7, rng.normal(size=(5, 20)), np.zeros((1, 20))])
    found = lib.back(gpuknn.pairwise_distances(lib(A), lib(B), metric=metric))
    expected = reference.root(reference.rdist(B, A, metric), metric)
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=0)
    assert found.dtype == np.float64


@pytest.mark.parametrize("scale", [1e-170, 1e-30, 1, 1e30, 1e140])
def test_rows_against_themselves_at_any_scale_and_budget(rng, scale):
    A = rng.normal(size=(700, 3)) * scale
    with gpuknn.config_context(max_memory="1MB"):
        found = gpuknn.pairwise_distances(A)
    np.testing.assert_allclose(found, np.sqrt(reference.rdist(A, A)), rtol=1e-10, atol=0)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_sparse_rows_give_the_dense_result(rng, metric):
    A, B = rng.integers(0, 3, (2, 30, 8)).astype(float)
    expected = reference.root(reference.rdist(B, A, metric), metric)
    for left, right in [(csr_array(A), csr_array(B)), (A, csr_array(B)), (csr_array(A), B)]:
        found = gpuknn.pairwise_distances(left, right, metric=metric)
        np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-15)


def test_no_rows_give_an_empty_table():
    assert gpuknn.pairwise_distances(np.empty((0, 2)), np.ones((3, 2))).shape == (0, 3)


def test_bad_input_is_refused_by_name():
    with pytest.raises(ValueError, match="B contains NaN at row 1, column 0"):
        gpuknn.pairwise_distances([[1.0]], [[1.0], [np.nan]])
    with pytest.raises(ValueError, match="more than the limit"):
        gpuknn.pairwise_distances(np.zeros((50_000, 1)))
