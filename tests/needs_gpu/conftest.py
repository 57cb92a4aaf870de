"""Tests that need a real GPU. They skip without one; `tests/needs_gpu/run` insists on one."""

from contextlib import nullcontext

import pytest

import gpuknn
from gpuknn.backend.gpus import cuda_place, cuda_status


@pytest.fixture(autouse=True)
def gpu():
    count, problem = cuda_status()
    if not count:
        pytest.skip(problem)


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this build of torch has no CUDA")
    return torch


@pytest.fixture(params=["portable", "tuned"])
def engine(request):
    with gpuknn.config_context(engine=request.param, device="cuda"):
        yield request.param


@pytest.fixture
def launched(monkeypatch):
    """Selects the tuned engine and lists its launches, as the simulated GPU does."""
    from gpuknn.search.engines.cuda.launch import Launcher

    names, launch = [], Launcher.__call__

    def listing(self, kernel, *arguments, **options):
        names.append(kernel.__name__)
        launch(self, kernel, *arguments, **options)

    monkeypatch.setattr(Launcher, "__call__", listing)
    # The first-use checks would add launches of their own. test_hazards.py has them run.
    monkeypatch.setattr("gpuknn.search.engines.cuda.checked.check", lambda *_: None)
    place = cuda_place()
    # With no pool each array is an allocation of its own, whose ends compute-sanitizer knows.
    unpooled = place.xp.cuda.using_allocator(None) if place.is_cupy else nullcontext()
    with unpooled, gpuknn.config_context(device="cuda", engine="tuned"):
        yield names
