"""Searches that begin after the main thread has ended."""

import subprocess
import sys
import threading

import pytest

from gpuknn.backend.threads import ThreadPool

SERVE = """
import atexit, threading
import gpuknn

def serve():
    if threading.current_thread() is not threading.main_thread():
        threading.main_thread().join()
    import numpy as np
    with gpuknn.config_context(engine="portable", max_memory="1MB"):
        X = np.arange(40_000.0).reshape(-1, 2)
        model = gpuknn.KNeighborsClassifier(1, n_jobs=2).fit(X, np.arange(20_000))
        print(model.predict(X[:600]).sum())
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "last_line", ["threading.Thread(target=serve).start()", "atexit.register(serve)"]
)
def test_the_first_search_may_come_after_the_scripts_last_line(last_line):
    result = subprocess.run(
        [sys.executable, "-c", SERVE + last_line], capture_output=True, text=True
    )
    assert (result.stdout.strip(), result.stderr) == (str(sum(range(600))), "")


def test_a_closed_pool_still_runs_tasks_side_by_side():
    pool, barrier = ThreadPool(3, "test"), threading.Barrier(3, timeout=60)
    pool.shutdown()
    assert sorted(pool.map(lambda _: barrier.wait(), range(3))) == [0, 1, 2]


def test_a_task_runs_once_if_no_thread_can_start(monkeypatch):
    def refuse(_thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    pool, runs = ThreadPool(2, "test"), []
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        pool.submit(runs.append, 1).result()
        with pytest.raises(ZeroDivisionError):
            pool.submit(divmod, 1, 0).result()
    pool.submit(runs.append, 2).result()
    pool.shutdown()
    assert runs == [1, 2]
