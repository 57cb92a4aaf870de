"""What only a GPU can get wrong: streams, memory, precision switches, and other libraries."""

import math
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
import pytest

import gpuknn
from gpuknn.backend.place import place_of, to_numpy
from gpuknn.metrics import make_metric
from gpuknn.search import RowFilter, index
from tests.support import gpu_hazards as hazards


@pytest.fixture
def X(rng):
    return rng.standard_normal((100_000, 32), np.float32)


def assert_as_on_cpu(found, X, queries, k):
    with gpuknn.config_context(engine="auto", max_memory="1GB"):
        expected = gpuknn.knn(X, queries, k, device="cpu")
    for part, exact in zip(found, expected, strict=True):
        np.testing.assert_array_equal(to_numpy(part), exact)


def keep_busy(xp, **options):
    """Queue enough work that whatever fails to wait for it comes too early."""
    square = xp.ones((4096, 4096), **options)
    for _ in range(20):
        square @ square


def run_python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    subprocess.run(command, env=os.environ | environment, check=True, timeout=300)


def test_queries_filled_on_a_stream_of_the_callers(cupy, engine, X):
    with cupy.cuda.Stream(non_blocking=True):
        keep_busy(cupy)
        model = gpuknn.NearestNeighbors().fit(X)
    for _ in range(2):  # The second stream finds rows that the first prepared.
        with cupy.cuda.Stream(non_blocking=True):
            values, queries = cupy.asarray(X[:500] + 1), cupy.zeros((500, 32), np.float32)
            keep_busy(cupy)
            queries += values
            assert_as_on_cpu(model.kneighbors(queries), X, X[:500] + 1, 5)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_tensors_stay_on_the_gpu_and_on_torchs_stream(torch, engine, monkeypatch, X, dtype):
    rows = torch.asarray(X, device="cuda").to(getattr(torch, dtype))
    values = rows.float().cpu().numpy()
    with torch.cuda.stream(torch.cuda.Stream()):
        with monkeypatch.context() as strict:
            strict.setattr(torch.Tensor, "cpu", None)
            model = gpuknn.NearestNeighbors().fit(rows)
            queries = torch.zeros_like(rows[:500])
            keep_busy(torch, device="cuda")
            queries += rows[:500]
            found = model.kneighbors(queries)
        assert (model.engine_, model._state.index.rows.itemsize) == (engine, rows.itemsize)
        assert all(part.device == rows.device for part in found)
        assert_as_on_cpu(found, values, values[:500], 5)


@pytest.mark.parametrize(
    "layout", [lambda a: a[::-1], lambda a: a[::2, 1:], lambda a: a.T.copy().T, lambda a: a[1:, :]]
)
def test_device_arrays_in_any_layout(cupy, engine, X, layout):
    host = np.ascontiguousarray(X[:, :31])
    rows = layout(cupy.asarray(host))
    assert_as_on_cpu(gpuknn.knn(rows, rows[5:300], 5), layout(host), layout(host)[5:300], 5)


def test_rows_beyond_free_memory_are_streamed_through(cupy, engine, rng):
    X = rng.standard_normal((1_000_000, 64), np.float32)
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + X.nbytes * 3 // 4)
    try:
        with gpuknn.config_context(max_memory="64MB"):
            found = gpuknn.knn(X, X[:200] + 1, 10)
    finally:
        pool.set_limit(0)
    assert_as_on_cpu(found, X, X[:200] + 1, 10)


@contextmanager
def peak_bytes(cupy):
    pool, peak = cupy.cuda.MemoryPool(), [0]

    def allocate(size):
        memory = pool.malloc(size)
        peak[0] = max(peak[0], pool.used_bytes())
        return memory

    with cupy.cuda.using_allocator(allocate):
        yield peak


@pytest.mark.parametrize("k", [10, 1000])
def test_scratch_space_stays_under_max_memory(cupy, engine, X, k):
    model, queries = gpuknn.NearestNeighbors().fit(X), cupy.asarray(X[: 20_000 // math.isqrt(k)])
    model._state.index.prepare(10**7, k)
    with gpuknn.config_context(max_memory="50MB"), peak_bytes(cupy) as peak:
        found = model.kneighbors(queries, k)
    assert peak[0] - sum(part.nbytes for part in found) <= 50 * 10**6


def test_short_rows_and_groups_stay_under_max_memory(cupy, rng, monkeypatch):
    X, groups = rng.standard_normal((1_500_000, 2), np.float32), cupy.arange(1_500_000) % 9
    with gpuknn.config_context(max_memory="20MB", device="cuda"):
        held = index.Index.build(X, make_metric("euclidean"))
        held.prepare(10**7, 3)
        monkeypatch.setattr(index, "has_room_for", lambda *_: False)
        streamed = index.Index.build(X, make_metric("euclidean"))
        for each in (held, streamed):
            with peak_bytes(cupy) as peak:
                each.nearest(slice(0, 4000), 3, RowFilter(groups=groups))
            assert peak[0] <= 20 * 10**6


def test_threads_on_their_own_streams_share_a_model(cupy, engine, X):
    model = gpuknn.NearestNeighbors().fit(X)

    def ask(k):
        with cupy.cuda.Stream(non_blocking=True):
            return model.kneighbors(X[:300], k)

    with ThreadPoolExecutor(8) as threads:
        for k, found in enumerate(threads.map(ask, range(1, 9)), start=1):
            assert_as_on_cpu(found, X, X[:300], k)


def test_a_second_gpu(cupy, engine, X):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("there is one GPU")
    found = gpuknn.NearestNeighbors(device="cuda:1").fit(X).kneighbors(cupy.asarray(X[:300]))
    assert place_of(found[0]).name == "cuda:0"
    assert_as_on_cpu(found, X, X[:300], 5)


def test_equal_rows_and_a_large_offset(engine, X):
    for rows in (np.ones_like(X), X + np.float32(1e4)):
        assert_as_on_cpu(gpuknn.knn(rows, rows[:2000], 10), rows, rows[:2000], 10)


@pytest.mark.parametrize("switch", ["CUPY_TF32", "NVIDIA_TF32_OVERRIDE"])
def test_tf32_changes_no_answer(engine, switch):
    code = """if True:
        import sys, numpy as np, gpuknn
        rng = np.random.default_rng(0)
        X = (rng.normal(size=(200_000, 8)) @ rng.normal(size=(8, 512))).astype(np.float32)
        expected = gpuknn.knn(X, X[:3000], 10, device="cpu")
        gpuknn.set_config(engine=sys.argv[1])
        assert all(map(np.array_equal, gpuknn.knn(X, X[:3000], 10, device="cuda"), expected))
    """
    run_python(code, engine, **{switch: "1"})


def test_a_model_saved_on_a_gpu_loads_without_one(cupy, engine, X, tmp_path):
    model = gpuknn.KNeighborsClassifier().fit(cupy.asarray(X), cupy.arange(len(X)) % 7)
    gpuknn.save(model, tmp_path / "model.npz")
    np.savez(tmp_path / "answers.npz", queries=X[:100] + 1, labels=model.predict(X[:100] + 1))
    code = """if True:
        import sys, numpy as np, gpuknn
        answers = np.load(sys.argv[1] + "/answers.npz")
        model = gpuknn.load(sys.argv[1] + "/model.npz")
        assert (model.predict(answers["queries"]) == answers["labels"]).all()
    """
    run_python(code, tmp_path, CUDA_VISIBLE_DEVICES="", GPUKNN_DEVICE="auto")


def test_a_small_job_starts_no_gpu():
    code = """if True:
        import sys, numpy as np, gpuknn
        gpuknn.KNeighborsClassifier().fit(np.eye(120, 4), np.arange(120) % 3).predict(np.eye(1, 4))
        assert not {"cupy", "torch", "triton"} & sys.modules.keys()
    """
    run_python(code, GPUKNN_DEVICE="auto")


def test_torch_alone_runs_the_kernels_from_any_thread_with_no_c_compiler(torch):
    code = """if True:
        import sys, warnings, numpy as np, torch, gpuknn
        from concurrent.futures import ThreadPoolExecutor
        from gpuknn.search.engines.self_check import SlowEngineWarning
        warnings.simplefilter("error", SlowEngineWarning)
        X, y = np.random.default_rng(0).normal(size=(20_000, 16)).round(1), np.arange(20_000) % 7
        expected = gpuknn.KNeighborsClassifier(device="cpu").fit(X, y).kneighbors(X[:99])
        for rows, device in [(torch.asarray(X, device="cuda"), "auto"), (X, "cuda")]:
            model = gpuknn.KNeighborsClassifier(device=device).fit(rows, y)
            for found in ThreadPoolExecutor(4).map(model.kneighbors, 4 * [X[:99]]):
                np.testing.assert_array_equal(found, expected)
            assert (model.device_, model.engine_) == ("cuda:0", "tuned")
        assert "cupy" not in sys.modules
    """
    paths = [str(Path(__file__).with_name("without_cupy")), os.environ.get("PYTHONPATH", "")]
    run_python(code, PYTHONPATH=os.pathsep.join(paths), CC="false")


@pytest.mark.parametrize("metric", ["euclidean", "correlation", "seuclidean", "mahalanobis"])
def test_the_first_use_check_passes(X, metric):
    with gpuknn.config_context(engine="tuned"):
        found, expected = (
            gpuknn.knn(X, X[:1500], 5, metric=metric, device=device) for device in ("cuda", "cpu")
        )
    np.testing.assert_array_equal(found, expected)


def test_ctrl_c_stops_a_long_search(cupy, engine, monkeypatch):
    rows = cupy.random.default_rng(0).standard_normal((4_000_000, 128), np.float32)
    model = gpuknn.NearestNeighbors().fit(rows)
    model._state.index.prepare(len(rows), 5)
    before = model.kneighbors(rows[:3])
    timer = threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT))
    answered = []
    monkeypatch.setattr(index, "progress", lambda *_: nullcontext(answered.append))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.kneighbors()
    assert sum(answered) < len(rows) / 4
    assert all(map(cupy.array_equal, model.kneighbors(rows[:3]), before))


def test_a_forked_child_uses_the_cpu():
    code = """if True:
        import os, numpy as np, gpuknn
        from gpuknn.search.engines.cuda import choice
        choice.MIN_VALUES_FOR_GPU = 1
        X = np.eye(100, 32)
        model = gpuknn.NearestNeighbors().fit(X)
        expected = model.kneighbors(X)[1]
        assert model.device_ == "cuda:0"
        if not (child := os.fork()):
            model = gpuknn.NearestNeighbors().fit(X)
            os._exit(int(model.device_ != "cpu" or (model.kneighbors(X)[1] != expected).any()))
        assert os.waitpid(child, 0)[1] == 0
    """
    run_python(code, GPUKNN_DEVICE="auto")


@pytest.mark.parametrize("metric", hazards.METRICS)
def test_subnormal_float32_values_count(engine, rng, metric):
    hazards.check_subnormal_values(rng, metric)
