"""Choosing a GPU and moving arrays to it, against the mock of CuPy."""

import pickle
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest

import gpuknn
from gpuknn.backend import devices, streams
from gpuknn.backend.devices import choose_place, has_room_for
from gpuknn.backend.gpus import Status, cuda_place, cupy_status, torch_status
from gpuknn.backend.place import place_of, to_numpy
from gpuknn.metrics import make_metric
from gpuknn.search.engines import cuda
from gpuknn.search.engines.cuda.choice import faster_gpu
from gpuknn.search.index import Index
from tests.support import gpu_hazards as hazards, reference
from tests.support.simulated_gpu import mock_cupy


def unbacked(n_rows, n_columns, dtype=np.float32):
    return np.broadcast_to(np.zeros(1, dtype), (n_rows, n_columns))


@pytest.mark.parametrize(
    ("shape", "device", "expected"),
    [
        ((10**6, 128), "auto", "cuda:0"),
        ((10**6, 128), "cpu", "cpu"),
        ((5, 2), "cuda", "cuda:0"),
        ((5, 2), "cuda:1", "cuda:1"),
    ],
)
def test_where_host_data_goes(cupy, shape, device, expected):
    assert choose_place(unbacked(*shape), device, cuda_place).name == expected


def test_a_small_job_wakes_no_gpu(cupy):
    gpuknn.knn(np.eye(4), k=1)
    assert cupy_status.cache_info().currsize == torch_status.cache_info().currsize == 0


@pytest.mark.parametrize(
    ("device", "expected"), [("auto", "cuda:1"), ("cuda", "cuda:1"), ("cuda:0", "cuda:0")]
)
def test_device_data_stays_on_its_gpu_unless_told(cupy, device, expected):
    assert choose_place(cuda_place(1).put(np.eye(2)), device).name == expected


@pytest.mark.slow
def test_torchs_cuda_tensors_go_to_cupy_on_their_gpu_or_stay_without_it(cupy, monkeypatch):
    fake = pytest.importorskip("torch._subclasses.fake_tensor")
    with fake.FakeTensorMode():
        tensor = fake.torch.empty((3, 2), device="cuda:1")
    assert [choose_place(tensor, name) for name in ("auto", "cuda")] == 2 * [cuda_place(1)]
    monkeypatch.setattr(devices, "cupy_status", lambda: Status(0, "CuPy is not installed"))
    for name in ("auto", "cuda", "cuda:1"):
        assert choose_place(tensor, name) == place_of(tensor)


def test_a_pickled_model_follows_its_arrays_to_the_current_gpu(cupy):
    model = gpuknn.KNeighborsClassifier(1, device="cuda:1").fit(np.eye(3), [4, 5, 6])
    restored = pickle.loads(pickle.dumps(model))
    assert (restored.device_, restored.predict(np.eye(3)).tolist()) == ("cuda:0", [4, 5, 6])


def test_a_missing_gpu_is_named(cupy):
    with pytest.raises(RuntimeError, match="no device 'cuda:2': CUDA sees 2"):
        gpuknn.knn(np.eye(3), k=1, device="cuda:2")


def test_a_broken_gpu_is_an_error_if_asked_for_and_is_otherwise_passed_over(cupy, monkeypatch):
    def fail():
        raise RuntimeError("cudaErrorInsufficientDriver\nand a page of advice")

    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", fail)
    assert faster_gpu((10**6, 128), make_metric("euclidean"), None) is None
    with pytest.raises(RuntimeError, match=r"\(cudaErrorInsufficientDriver\)\. Check `nvidia-smi`"):
        gpuknn.knn(np.eye(3), k=1, device="cuda")


@pytest.mark.parametrize("fitted_on", ["cpu", "cuda:0", "cuda:1"])
@pytest.mark.parametrize("asked_from", ["cpu", "cuda:0", "cuda:1"])
def test_results_come_back_where_the_query_was(cupy, rng, fitted_on, asked_from):
    X, y, queries = rng.normal(size=(600, 20)), rng.integers(0, 3, 600), rng.normal(size=(20, 20))
    model = gpuknn.KNeighborsClassifier(1, device=fitted_on).fit(X, y)
    asking = choose_place(queries, asked_from)
    answers = [model.predict(asking.put(queries)), *model.kneighbors(asking.put(queries))]
    distances, indices = reference.knn(X, queries, 1)
    assert model.device_ == fitted_on
    for found, expected in zip(answers, [y[indices[:, 0]], distances, indices], strict=True):
        assert place_of(found) == asking
        np.testing.assert_array_equal(to_numpy(found), expected)


@pytest.mark.parametrize("chunk_bytes", [100, 10**6])
@pytest.mark.parametrize(
    "layout", [np.asfortranarray, np.flipud, lambda a: a.astype(">f4"), np.longdouble]
)
def test_uploads_are_contiguous_and_come_in_bounded_chunks(cupy, monkeypatch, layout, chunk_bytes):
    monkeypatch.setattr(streams, "CHUNK_BYTES", chunk_bytes)
    host = layout(np.arange(303.0).reshape(101, 3))
    uploaded = cuda_place().put(host)
    assert uploaded.flags.c_contiguous
    np.testing.assert_array_equal(uploaded.get(), host)
    assert max(entry[1] for entry in mock_cupy.log if entry[0] == "upload") <= chunk_bytes


def test_the_next_part_is_uploaded_on_its_own_stream_during_work_on_this_one(cupy):
    parts, place = [np.full((2, 2), number) for number in range(3)], cuda_place(1)
    with place.active(), cupy.cuda.Stream() as callers:
        for number, part in enumerate(place.prefetched(parts)):
            np.testing.assert_array_equal(part.get(), parts[number])
            # The following upload needs no further call to get it going.
            wait_until(lambda n=number: len(mock_cupy.log) == 3 * min(n + 2, 3))
    for start in (0, 3, 6):
        side = mock_cupy.log[start][2]
        assert side not in (0, callers.ptr)
        code_scale = [("order", callers.ptr, side), ("upload", 32, side), ("synchronize", side)]
        assert mock_cupy.log[start : start + 3] == code_scale


def wait_until(is_done):
    deadline = time.monotonic() + 20
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.mark.parametrize(("cupys", "torchs", "used"), [(0, 0, 0), (0, 7, 7), (5, 7, 5), (5, 0, 5)])
def test_work_goes_on_the_stream_that_the_caller_chose(cupy, monkeypatch, cupys, torchs, used):
    stream = SimpleNamespace(cuda_stream=torchs, __cuda_stream__=lambda: (0, torchs))
    torch_cuda = SimpleNamespace(is_initialized=lambda: True, current_stream=lambda _gpu: stream)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=torch_cuda))
    with cupy.cuda.Stream(ptr=cupys):
        with streams.on_callers_stream(1), streams.on_callers_stream(1):
            assert (cupy.cuda.Device().id, cupy.cuda.get_current_stream().ptr) == (1, used)
        assert (cupy.cuda.Device().id, cupy.cuda.get_current_stream().ptr) == (0, cupys)
    assert mock_cupy.log == ([("order", 0, 7), ("order", 7, 0)] if used != cupys else [])


def test_room_counts_prepared_rows_scratch_space_and_the_pools_limit(cupy, monkeypatch):
    monkeypatch.setattr(mock_cupy.pool, "get_limit", lambda: 4 * 10**9)
    place = cuda_place()
    assert has_room_for(place, unbacked(10**6, 128))
    assert not has_room_for(place, unbacked(4 * 10**7, 2))  # Each is padded to 32 columns.
    assert not has_room_for(place, unbacked(10**6, 512, np.uint8))
    monkeypatch.setattr(mock_cupy.pool, "used_bytes", lambda: 2 * 10**9)
    assert not has_room_for(place, unbacked(10**6, 128))
    assert devices.free_bytes(place) == 2 * 10**9


def test_auto_takes_the_kernel_for_the_metrics_that_it_serves(launched):
    def engine_for(requested, metric="euclidean"):
        with gpuknn.config_context(engine=requested):
            return gpuknn.NearestNeighbors(metric=metric).fit(np.eye(3)).engine_

    assert [engine_for("auto"), engine_for("portable")] == ["tuned", "portable"]
    assert engine_for("tuned", "manhattan") == "portable"
    assert gpuknn.NearestNeighbors().fit(np.eye(2, cuda.MOST_COLUMNS + 1)).engine_ == "portable"


@pytest.mark.parametrize("source", ["numpy", "torch"])
def test_rows_beyond_free_memory_are_streamed_through(cupy, monkeypatch, rng, source):
    monkeypatch.setattr(mock_cupy.pool, "get_limit", lambda: 2 * 10**6)
    X, queries = rng.normal(size=(8000, 16)).astype(np.float32), rng.normal(size=(5, 16))
    with gpuknn.config_context(device="cuda:1", max_memory="1MB"):
        model = gpuknn.NearestNeighbors().fit(pytest.importorskip(source).asarray(X))
        found = model.kneighbors(queries)
    for part, expected in zip(found, reference.knn(X, queries, 5), strict=True):
        np.testing.assert_array_equal(part, expected)
    on_side_streams = [entry[1] for entry in mock_cupy.log if entry[0] == "upload" and entry[2]]
    assert sum(on_side_streams) == X.nbytes
    assert max(on_side_streams) < X.nbytes / 3


def test_what_a_model_keeps_is_complete_before_another_stream_can_use_it(cupy, rng):
    X = cupy.asarray(rng.normal(size=(600, 20)))
    with cupy.cuda.Stream(ptr=5):
        index = Index.build(X, make_metric("euclidean"))
    assert mock_cupy.log[-1] == ("synchronize", 5)
    with cupy.cuda.Stream(ptr=6):
        index.prepare(100, 1)
    assert mock_cupy.log[-1] == ("synchronize", 6)


def test_a_model_saved_on_a_gpu_loads_on_any_device(cupy, rng, tmp_path):
    X, y = rng.normal(size=(300, 4)), rng.integers(0, 3, 300)
    model = gpuknn.KNeighborsClassifier(class_weight="balanced")
    gpuknn.save(model.fit(*map(cuda_place(1).put, (X, y))), tmp_path / "model.npz")
    for device in ("cpu", "cuda:0", "cuda:1"):
        loaded = gpuknn.load(tmp_path / "model.npz", device=device)
        assert loaded.device_ == device
        np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("metric", hazards.METRICS)
def test_subnormal_float32_values_count(cupy, rng, metric):
    with gpuknn.config_context(engine="portable"):
        hazards.check_subnormal_values(rng, metric)
