"""The CUDA engine on torch alone, with CPU tensors in the GPU's place."""

import re
import subprocess
import sys
from ctypes import c_int32, c_uint64

import numpy as np
import pytest

import gpuknn
from gpuknn.backend import devices, driver
from gpuknn.backend.gpus import cuda_place
from gpuknn.search.engines.choose import describe_engines
from tests.support import reference
from tests.support.cuda_contract import (  # noqa: F401
    check,
    encoding,
    test_a_query_that_a_guess_leaves_short_is_asked_again,
    test_any_plan_is_exact,
    test_bytes_meet_queries_outside_their_range,
    test_queries_that_int8_cannot_place_are_asked_again_in_float16,
    test_rows_are_left_out_of_their_own_neighbours,
    test_transformed_metrics_have_the_bits_of_the_portable_engine,
    test_upper_bounds_and_groups_leave_places_empty,
)
from tests.support.simulated_gpu import mock_torch

torch = pytest.importorskip("torch")
launch = pytest.importorskip("gpuknn.search.engines.cuda.launch")


@pytest.fixture
def library(torch_gpu):
    pass


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_strided_tensors_are_classified_where_they_are(launched, rng, dtype):
    rows = torch.asarray(rng.normal(size=(9, 200))).to(getattr(torch, dtype)).requires_grad_().T
    values, y = rows.detach().double().numpy(), rng.integers(0, 3, 200)
    model = gpuknn.KNeighborsClassifier(3, device="auto").fit(rows, torch.asarray(y))
    found = model.predict_proba(rows[:4:2])
    assert (model.device_, model.engine_, launched[-1]) == ("cuda:0", "tuned", "refine")
    assert model._state.index.rows.dtype == rows.dtype
    expected = gpuknn.KNeighborsClassifier(3, device="cpu").fit(values, y)
    np.testing.assert_array_equal(found.numpy(), expected.predict_proba(values[:4:2]))


@pytest.mark.parametrize("layout", [np.flipud, lambda a: a.astype(">f4"), np.longdouble])
def test_host_rows_in_any_layout(launched, rng, layout):
    check(launched, layout(rng.normal(size=(100, 5))), rng.normal(size=(1, 5)), 2)


def test_rows_beyond_free_memory_are_streamed_through(launched, monkeypatch, rng):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _gpu: (10**6, 2**36))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _gpu: 500)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _gpu: 200)
    assert devices.free_bytes(cuda_place()) == 10**6 + 300
    X, queries = rng.normal(size=(700, 64)), rng.normal(size=(1, 64))
    with gpuknn.config_context(max_memory="1MB"):
        model = gpuknn.NearestNeighbors().fit(X)
        np.testing.assert_array_equal(model.kneighbors(queries), reference.knn(X, queries, 5))
    assert model._state.index.streamed
    assert launched.count("pack") == 4  # the rows and the query, for each of two segments


def test_info_names_the_library(launched):
    assert describe_engines()["tuned cuda:0"].startswith("Triton on torch, sm_90; agrees")


@pytest.mark.slow
def test_a_real_binary_reaches_the_driver_as_its_ptx_expects(torch_gpu, monkeypatch, tmp_path):
    from gpuknn.search.engines.cuda.pack import pack

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    launches = []

    def read(call):
        ptx = next(tmp_path.glob("*/pack.ptx")).read_text()
        bits = re.findall(r"\.param \.[ub](\d+)", re.search(r"\.entry pack\((.*?)\)", ptx, re.S)[1])
        kinds = [c_uint64 if size == "64" else c_int32 for size in bits]
        values = [kind.from_address(call.parameters[n]).value for n, kind in enumerate(kinds)]
        launches.append((call, values, int(re.search(r"\.reqntid (\d+)", ptx)[1])))

    torch_gpu.driver.on_launch = read
    rows, *arrays = (torch.zeros(8, dtype=torch.float32) for _ in range(6))
    launch._loaded.cache_clear()
    launch.Launcher(cuda_place())(pack, (3,), rows, None, *arrays, 70, np.int64(5), 32, UNIT=False)
    launch._loaded.cache_clear()
    [(call, values, threads)] = launches
    assert values[:9] == [array.data_ptr() for array in (rows, *arrays)] + [70, 5, 32]
    assert set(values[9:]) == {0}
    assert (call.grid, call.block, call.stream) == ((3, 1, 1), (threads, 1, 1), mock_torch.STREAM)
    assert (torch_gpu.driver.name, torch_gpu.driver.contexts) == ("pack", [])


def test_the_driver_allows_large_shared_memory_and_names_its_errors(torch_gpu):
    launches = []
    torch_gpu.driver.on_launch = launches.append
    driver.Function(0, b"\x7fELF", "screen", 10**5).launch((2, 7), 128, [], 0)
    assert launches[0][:4] == ((2, 7, 1), (128, 1, 1), 10**5, None)
    with pytest.raises(RuntimeError, match="cuFuncSetAttribute: invalid argument"):
        driver.Function(0, b"\x7fELF", "screen", 10**6)
    assert not torch_gpu.driver.contexts


def test_no_distance_or_mean_divides_a_tensor_by_a_number(torch_gpu, monkeypatch, rng):
    """On a GPU, torch would multiply by the reciprocal, as it is made to here."""
    divide = torch.Tensor.__truediv__
    monkeypatch.setattr(
        torch.Tensor,
        "__truediv__",
        lambda a, b: divide(a, b) if isinstance(b, torch.Tensor) else a * (1 / b),
    )
    X, y = rng.integers(0, 3, (200, 49)) * 1.1, rng.normal(size=200)
    for metric in ("correlation", "hamming", "russellrao", "gower", "nan_euclidean"):
        with gpuknn.config_context(engine="portable"):
            found, expected = (
                gpuknn.KNeighborsRegressor(7, metric=metric, device=device).fit(X, y)
                for device in ("cuda", "cpu")
            )
            np.testing.assert_array_equal(found.kneighbors(X), expected.kneighbors(X), metric)
            np.testing.assert_array_equal(found.predict(X), expected.predict(X), metric)


def test_autocast_changes_no_answer(torch_gpu, rng):
    X = (1 + rng.random((600, 900))).astype(np.float32) * (rng.random((600, 900)) < 0.9)
    expected = gpuknn.knn(X, X[:40], 5, metric="cosine", device="cpu")
    with torch.autocast("cpu"), gpuknn.config_context(engine="portable"):
        found = gpuknn.knn(X, X[:40], 5, metric="cosine", device="cuda")
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(("build", "has_driver"), [(None, True), ("13.0", False), ("13.0", True)])
def test_torch_is_imported_only_if_it_may_find_a_gpu(tmp_path, build, has_driver):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch" / "__init__.py").write_text("class cuda: device_count = lambda: 0")
    (tmp_path / "torch" / "version.py").write_text(f"cuda = {build!r}")
    code = f"""if True:
        import sys
        sys.path.insert(0, {str(tmp_path)!r})
        sys.modules["cupy"] = None
        from gpuknn.backend import driver
        from gpuknn.search.engines.cuda.choice import faster_gpu
        from gpuknn.metrics import Minkowski
        driver.library = lambda: {has_driver} or None
        for n_rows in (2**19, 2**20):
            assert faster_gpu((n_rows, 128), Minkowski(), None) is None
            print("torch" in sys.modules)
    """
    printed = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert printed == ["False", str(bool(build) and has_driver)]
