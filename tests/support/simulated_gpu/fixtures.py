"""Fixtures that stand in for a GPU. Where there is a real one, tests/needs_gpu takes over."""

import sys
from contextlib import contextmanager
from importlib.util import find_spec

import pytest

import gpuknn
from gpuknn.backend import gpus
from gpuknn.search.engines.cuda import health
from gpuknn.search.engines.self_check import warn_once
from tests.support.simulated_gpu import mock_cupy, mock_torch


@contextmanager
def _afresh():
    def forget():
        gpus.forget()
        health.problems.clear()
        warn_once.cache_clear()

    if find_spec("cupy") is not None or gpus.torch_status().n_gpus:
        pytest.skip("CuPy itself, or a real GPU, is here")
    forget()
    yield
    forget()


@pytest.fixture
def cupy(monkeypatch):
    """The mock, installed as CuPy. It cannot load a kernel, so the engine is the portable one."""
    with _afresh(), gpuknn.config_context(engine="portable"):
        for name, module in mock_cupy.MODULES.items():
            monkeypatch.setitem(sys.modules, name, module)
        mock_cupy.counts.clear()
        mock_cupy.log.clear()
        yield mock_cupy.cupy


@pytest.fixture
def torch_gpu():
    """No CuPy, and a torch whose tensors count as being on a GPU."""
    with _afresh(), mock_torch.pretending(pytest.importorskip("torch")) as pretence:
        yield pretence


@pytest.fixture
def library(cupy):
    """The library that has the GPU. A module overrides this to run on torch."""


@pytest.fixture
def interpreted(library, monkeypatch):
    """Selects the tuned CUDA engine, interpreted, and lists the kernels that it launches."""
    pytest.importorskip("triton")
    from gpuknn.search.engines.cuda import checked
    from tests.support.simulated_gpu.interpreter import interpreting

    names = []
    monkeypatch.setattr(checked, "_passed", set())
    with interpreting(names), gpuknn.config_context(device="cuda", engine="tuned"):
        yield names


@pytest.fixture
def launched(interpreted, monkeypatch):
    """The same without the first-use checks, which take the interpreter seconds each."""
    monkeypatch.setattr("gpuknn.search.engines.cuda.checked.check", lambda *_: None)
    return interpreted
