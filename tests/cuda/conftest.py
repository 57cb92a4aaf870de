"""Fixtures that stand in for a GPU. Where CuPy is installed, tests/gpu takes their place."""

import sys
from importlib.util import find_spec

import pytest

import gpuknn
from gpuknn.backend.devices import cuda_status
from gpuknn.search import cuda
from tests.cuda import mock_cupy


@pytest.fixture
def cupy(monkeypatch):
    """The mock, installed as CuPy."""
    if find_spec("cupy") is not None:
        pytest.skip("CuPy itself is installed")
    for name, module in mock_cupy.MODULES.items():
        monkeypatch.setitem(sys.modules, name, module)
    mock_cupy.counts.clear()
    mock_cupy.log.clear()
    cuda_status.cache_clear()
    yield mock_cupy.cupy
    cuda_status.cache_clear()
    cuda._problem_on.cache_clear()


@pytest.fixture
def launched(cupy):
    """Selects the tuned CUDA engine, interpreted, and lists the kernels that it launches."""
    pytest.importorskip("triton")
    from tests.cuda.interpreter import interpreting

    names = []
    with interpreting(names), gpuknn.config_context(device="cuda", engine="tuned"):
        yield names
