"""Tests that need a real GPU. They skip without one; `tests/gpu/run` insists on one."""

import pytest

import gpuknn
from gpuknn.backend.devices import cuda_status


@pytest.fixture(autouse=True)
def cupy():
    count, problem = cuda_status()
    if not count:
        pytest.skip(problem)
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
def launched(cupy, monkeypatch):
    """Selects the tuned engine and lists its launches, as in tests/cuda but on the GPU."""
    from gpuknn.search.cuda.launch import Launcher

    names, launch = [], Launcher.__call__

    def listing(self, kernel, *arguments, **options):
        names.append(kernel.__name__)
        launch(self, kernel, *arguments, **options)

    monkeypatch.setattr(Launcher, "__call__", listing)
    # With no pool each array is an allocation of its own, whose ends compute-sanitizer knows.
    with cupy.cuda.using_allocator(None), gpuknn.config_context(device="cuda", engine="tuned"):
        yield names
