"""The kernels compile for real GPUs, and are launched as their binaries expect."""

import re
from pathlib import Path

import numpy as np
import pytest

from gpuknn.backend.config import config_context
from gpuknn.metrics import make_metric
from gpuknn.search import RowFilter
from gpuknn.search.index import Index
from tests.support.simulated_gpu import mock_cupy

engine = pytest.importorskip("gpuknn.search.engines.cuda.engine")
launch = pytest.importorskip("gpuknn.search.engines.cuda.launch")

# sm_80's tiling also serves the consumer cards, which have the least shared memory.
SHARED_BYTES = {80: 99 * 1024, 90: 227 * 1024}
TENSOR_CORE = {80: r"mma\.sync\S*", 90: r"wgmma\.mma_async\S*"}
OPERANDS = {"float16": r"\.f32\.f16\.f16", "int8": r"\.s32\.s8\.s8"}


class Binary:
    """Stands in for `cupy.RawModule` and its kernel. It runs nothing, but checks each launch."""

    def __init__(self, path):
        assert Path(path).read_bytes().startswith(b"\x7fELF")
        self.ptx = Path(path).with_suffix(".ptx").read_text()

    def get_function(self, name):
        self.parameters = re.search(rf"\.entry {name}\((.*?)\)", self.ptx, re.DOTALL)[1].split(",")
        self.name = name
        return self

    def __call__(self, grid, block, values, shared_mem):
        sizes = [value.itemsize if isinstance(value, np.generic) else 8 for value in values]
        assert sizes == [int(re.search(r"\.[ub](\d+)", p)[1]) // 8 for p in self.parameters]
        assert block == (int(re.search(r"\.reqntid (\d+)", self.ptx)[1]),)
        assert shared_mem == self.max_dynamic_shared_size_bytes


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("triton")


@pytest.mark.slow
@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.parametrize(
    ("metric", "n_columns", "dtype", "k", "encoding"),
    [
        ("seuclidean", 128, np.float32, 10, "float16"),
        ("correlation", 601, np.uint8, 300, "float16"),
        ("euclidean", 300, np.float16, 10, "int8"),
    ],
)
def test_kernels_compile(
    cupy, monkeypatch, cache, architecture, metric, n_columns, dtype, k, encoding
):
    binaries = []

    def load(path):
        binaries.append(Binary(path))
        return binaries[-1]

    monkeypatch.setenv("TRITON_CACHE_DIR", str(cache))
    monkeypatch.setattr(mock_cupy.Device, "compute_capability", str(architecture))
    monkeypatch.setattr(cupy, "RawModule", load, raising=False)
    monkeypatch.setattr(
        engine.CudaEngine, "encodings", lambda *_: (getattr(engine, encoding.upper()),)
    )
    monkeypatch.setattr(engine, "_AMPLE_PROGRAMS", 1)  # These few queries then count as many.
    monkeypatch.setattr(
        "gpuknn.search.engines.cuda.checked.check", lambda *_: None
    )  # Nothing runs.
    launch._loaded.cache_clear()
    X = np.eye(4, n_columns, dtype=dtype)
    with config_context(device="cuda", engine="tuned"), np.errstate(all="ignore"):
        groups = cupy.arange(4) if metric == "correlation" else None
        Index.build(X, make_metric(metric)).learnt().nearest(None, k, RowFilter(groups=groups))
    launch._loaded.cache_clear()

    assert max(b.max_dynamic_shared_size_bytes for b in binaries) <= SHARED_BYTES[architecture]
    ptx = {binary.name: binary.ptx for binary in binaries}
    assert all(f".target sm_{architecture}" in text for text in ptx.values())
    assert re.search(TENSOR_CORE[architecture] + OPERANDS[encoding], ptx["screen"])
    # Only operations that name their rounding are safe from being fused or approximated later.
    arithmetic = set(re.findall(r"\b(?:add|sub|mul|div|sqrt|rcp|fma|mad)\S*\.f64", ptx["refine"]))
    names = ["add", "sub", "mul"] + (["div", "sqrt"] if metric == "correlation" else [])
    assert arithmetic == {f"{name}.rn.f64" for name in names}
    # The refine reads what it has just written, which a non-coherent load could miss.
    assert "ld.global.nc" not in ptx["refine"]
