"""The CUDA engine on the mock of CuPy, with its kernels in Triton's interpreter."""

import pytest
from scipy.stats import binom, poisson

from gpuknn.metrics import make_metric
from gpuknn.search.index import Index
from tests.support.cuda_contract import *  # noqa: F403
from tests.support.simulated_gpu import mock_cupy

rounds = pytest.importorskip("gpuknn.search.engines.cuda.rounds")


@pytest.mark.parametrize("k", [5, 10, 200, 4096])
@pytest.mark.parametrize("share", [1e-6, 1e-3, 0.05, 0.4, 1])
def test_a_guess_is_seldom_short_and_never_far_too_long(k, share):
    rank = rounds.guessed_rank(k, share)
    assert rank == k or binom.sf(rank - 1, k, share) < 1e-6
    assert rank <= poisson.isf(1e-9, k * share) + 2


def test_a_small_search_waits_for_the_gpu_only_at_its_end(launched, cupy, rng):
    index = Index.build(rng.normal(size=(700, 4)), make_metric("euclidean"))
    index.prepare(10**7, 10)
    mock_cupy.counts.clear()
    launched.clear()
    index.nearest(cupy.zeros((1, 4)), 10)
    assert launched == ["pack", *2 * ["screen", "refine"]]
    assert mock_cupy.counts["waits"] == 1
    assert mock_cupy.counts["calls"] <= 20
