"""How gpuknn behaves in a process: threads, forks, interrupts, memory, imports and caches."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import gpuknn
from gpuknn.search import index

on_posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def run_python(code):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_threads_share_a_model_and_leave_blas_as_found(engine, rng):
    X, queries = rng.normal(size=(4000, 20)), rng.normal(size=(600, 20))
    model, before = gpuknn.NearestNeighbors().fit(X), threadpool_info()
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda k: model.kneighbors(queries, k), range(1, 9)))
    serial = np.array(gpuknn.knn(X, queries, 8, n_jobs=1))
    for k, answer in enumerate(answers, 1):
        np.testing.assert_array_equal(answer, serial[:, :, :k])
    assert threadpool_info()[: len(before)] == before


@on_posix
def test_a_forked_child_searches_too(engine, rng):
    X = rng.normal(size=(3000, 8))
    expected = gpuknn.knn(X, n_jobs=2).indices

    def search_again():
        os._exit(int((gpuknn.knn(X, n_jobs=2).indices != expected).any()))

    child = multiprocessing.get_context("fork").Process(target=search_again, daemon=True)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.slow
@on_posix
def test_ctrl_c_ends_a_long_search(engine, rng, request, monkeypatch):
    # A shell ignores the signal in its background jobs, and polars restarts what it interrupts.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    signal.siginterrupt(signal.SIGINT, False)
    X = rng.standard_normal((300_000, 64), np.float32)
    model = gpuknn.NearestNeighbors(metric="manhattan", n_jobs=2).fit(X)
    before = model.kneighbors(X[:3])
    timer = threading.Timer(0.7, os.kill, (os.getpid(), signal.SIGINT))
    request.addfinalizer(timer.cancel)
    answered = []
    monkeypatch.setattr(index, "progress", lambda *_: nullcontext(answered.append))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.kneighbors(X[:100_000])
    assert sum(answered) < 50_000
    np.testing.assert_array_equal(model.kneighbors(X[:3]), before)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "n_queries", "k", "n_classes"),
    [((60_000, 3), 2000, 5, 60_000), ((20_000, 100), 500, 10, 2), ((3000, 20), 1000, 500, 10)],
)
def test_scratch_space_stays_under_max_memory(engine, rng, shape, n_queries, k, n_classes):
    X, y = rng.normal(size=shape), rng.integers(0, n_classes, shape[0])
    model = gpuknn.KNeighborsClassifier(k, weights="distance")
    model.fit(X[:3000], y[:3000]).predict(X[:300])  # Imports and compilation are not scratch.
    with gpuknn.config_context(max_memory="8MB"):
        tracemalloc.start()
        predicted = model.fit(X, y).predict(X[:n_queries])
        held, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak - held < 8e6
    assert (predicted == y[:n_queries]).all()


@pytest.mark.slow
def test_a_small_job_loads_nothing_heavy():
    loaded = run_python("""
import sys, gpuknn
heavy = ["numba", "llvmlite", "cupy", "triton", "torch", "dask", "python_calamine", "matplotlib"]
print([name for name in [*heavy, "sklearn", "pandas"] if name in sys.modules])
rows = [[row, row % 7, 1, 2] for row in range(120)]
model = gpuknn.KNeighborsClassifier().fit(rows, [row // 40 for row in range(120)])
print(model.predict(rows[-1:]), model.engine_, [name for name in heavy if name in sys.modules])
""")
    assert loaded.splitlines() == ["[]", "[2] portable []"]


@pytest.mark.slow
def test_a_second_process_loads_the_kernels_without_numba():
    code = """
import sys, numpy as np, gpuknn
gpuknn.set_config(engine="{}", device="cpu")
model = gpuknn.NearestNeighbors(1).fit(np.arange(30_000.0)[:, None])
print(model.kneighbors().indices[5, 0], model.engine_, "numba" in sys.modules)
print("gpuknn.search.engines.cpu.native.child" in sys.modules)
"""
    assert run_python(code.format("tuned")).splitlines()[0] == "4 tuned False"
    assert run_python(code.format("auto")).splitlines() == ["4 tuned False", "False"]


@pytest.mark.slow
def test_help_needs_no_extra():
    hidden = "import sys; sys.modules.update(matplotlib=None, distributed=None)"
    assert "audit_labels" in run_python(f"{hidden}; import gpuknn; help(gpuknn)")
