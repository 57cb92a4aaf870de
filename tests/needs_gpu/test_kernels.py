"""The kernels on real hardware: the shared contract, and every variant of each."""

import numpy as np
import pytest

import gpuknn
from gpuknn.backend.place import to_numpy
from gpuknn.metrics import make_metric
from gpuknn.search import RowFilter
from gpuknn.search.index import Index
from tests.support.cuda_contract import *  # noqa: F403


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "seuclidean"])
@pytest.mark.parametrize(
    ("n_columns", "dtype", "k"),
    [
        (1, np.float64, 1),
        (24, np.uint8, 16),
        (63, np.float32, 17),
        (128, np.float32, 10),
        (128, np.float64, 257),
        (130, np.float32, 200),
        (768, np.float32, 1025),
    ],
)
def test_many_programs_give_the_bits_of_the_cpu(
    launched, encoding, rng, metric, n_columns, dtype, k
):
    X, queries = (
        (rng.random((n, n_columns)) * 9).round(1).astype(dtype)
        for n in (9001, 301 if k > 16 else 1100)
    )
    found = gpuknn.knn(X, queries, k, metric=metric)
    assert "refine" in launched
    expected = gpuknn.knn(X, queries, k, metric=metric, device="cpu")
    for part, exact in zip(found, expected, strict=True):
        np.testing.assert_array_equal(part, exact)


def test_tensor_cores_add_as_precisely_as_the_bound_assumes(launched, rng):
    # Long sums of positive terms, whose truncations all err the same way, decide each self-match.
    X = np.abs(rng.normal(size=(1024, 4096))) * rng.choice([-1, 1], (1024, 1))
    X[:, 0] *= 50
    distances, indices = gpuknn.knn(X, X, 1)
    assert not distances.any()
    np.testing.assert_array_equal(indices[:, 0], np.arange(1024))


def test_far_queries_and_large_groups_among_many(launched, encoding, rng):
    X, groups = rng.standard_normal((60_000, 48), np.float32), rng.integers(0, 3, 60_000)
    X[:, 0] += 9 * groups
    X[:1500:100] *= 10.0 ** rng.uniform(1, 5, (15, 1))

    def answer(device):
        index = Index.build(X, make_metric("euclidean"), device=device)
        yield from index.nearest(slice(0, 1500), 10)
        yield from index.nearest(slice(0, 1500), 3, RowFilter(groups=index.place.put(groups)))

    for part, exact in zip(answer("cuda"), answer("cpu"), strict=True):
        np.testing.assert_array_equal(to_numpy(part), exact)
