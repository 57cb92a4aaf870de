"""A mapped file, and Dask workers. It needs Linux, 16 GB of memory and 4 GB of temporary disk."""

import multiprocessing
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gpuknn

from .harness import Bench, gaussian, timed

K, N_COLUMNS, N_QUERIES = 10, 64, 10_000
MAPPED_ROWS, CLUSTER_ROWS, SHARD_ROWS = 15_625_000, 2_000_000, 500_000
MB = 10**6


class Run(NamedTuple):
    seconds: float
    peak_mb: float  # of this process's private memory
    predicted: np.ndarray


def measure(work: Callable[[], np.ndarray]) -> Run:
    import psutil

    process, done, samples = psutil.Process(), threading.Event(), []

    def watch() -> None:
        while not samples or not done.wait(0.01):
            memory = process.memory_info()
            samples.append(memory.rss - memory.shared)  # The pages of mapped files count as shared.

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        seconds, predicted = timed(work, most=1)
    finally:
        done.set()
        watcher.join()
    return Run(seconds, max(samples) / MB, predicted)


def queries() -> np.ndarray:
    return np.random.default_rng(1).standard_normal((N_QUERIES, N_COLUMNS), np.float32)


def classify(X: Any, y: Any, classifier: Any = None, **params: Any) -> np.ndarray:
    return (classifier or gpuknn.KNeighborsClassifier)(K, **params).fit(X, y).predict(queries())


def classify_file(folder: Path, is_mapped: bool) -> Run:
    classify(*gaussian(50_000, N_COLUMNS, 0)[:2])  # Compiling is not timed.
    X = np.load(folder / "X.npy", mmap_mode="r" if is_mapped else None)
    y = np.load(folder / "y.npy")
    with gpuknn.config_context(max_memory="256MB" if is_mapped else None):
        # A Dask cluster leaves OMP_NUM_THREADS=1 in the environment that this process inherits.
        return measure(lambda: classify(X, y, n_jobs=-1))


def in_new_process(*call: Any) -> Run:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(*call).result()


def mapped_file(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, rng = Path(name), np.random.default_rng(0)
        X = np.lib.format.open_memmap(folder / "X.npy", "w+", np.float32, (MAPPED_ROWS, N_COLUMNS))
        rng.standard_normal(dtype=np.float32, out=X)
        X.flush()
        np.save(folder / "y.npy", rng.integers(0, 10, MAPPED_ROWS))
        title = f"A {X.nbytes / 1e9:.2g} GB file in the page cache, {MAPPED_ROWS:,} x {N_COLUMNS}"
        del X
        loaded, mapped = (in_new_process(classify_file, folder, maps) for maps in (False, True))
    bench.table(title, "rows are", "seconds", "ratio", "private MB")
    for label, run in (("in memory", loaded), ("mapped, max_memory=256MB", mapped)):
        ratio, correct = (
            run.seconds / loaded.seconds,
            np.array_equal(run.predicted, loaded.predicted),
        )
        bench.row(label, run.seconds, ratio, f"{run.peak_mb:,.0f}", correct=correct)


def on_workers(n_rows: int, shard_rows: int = SHARD_ROWS) -> tuple[Any, Any]:
    """Gaussian rows and labels, made and held by the workers."""
    import dask
    import dask.array as da
    from distributed import wait

    rng = da.random.default_rng(0)
    X = rng.standard_normal((n_rows, N_COLUMNS), dtype=np.float32, chunks=(shard_rows, -1))
    arrays = dask.persist(X, rng.integers(0, 10, n_rows, chunks=shard_rows))
    wait(arrays)
    return arrays


def agrees_with_numpy(X: Any, y: Any, predicted: np.ndarray, n_checked: int = 2) -> bool:
    """Whether the first predictions are winners among neighbours found by plain subtraction."""
    for query, label in zip(queries()[:n_checked].astype(np.float64), predicted, strict=False):
        nearest = ((X - query) ** 2).sum(axis=1).argtopk(-K).compute()
        votes = np.bincount(y[np.sort(nearest)].compute(), minlength=10)
        if votes[label] != votes.max():
            return False
    return True


def sent_mb(client: Any) -> float:
    """All that the workers have sent one another."""
    totals = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
    return sum(totals.values()) / MB


def on_cluster(client: Any, X: Any, y: Any) -> tuple[Run, float]:
    """The run, and the megabytes that passed between workers."""
    from gpuknn.distributed import KNeighborsClassifier

    before = sent_mb(client)
    return measure(lambda: classify(X, y, KNeighborsClassifier)), sent_mb(client) - before


@contextmanager
def two_workers() -> Iterator[Any]:
    from distributed import Client, LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **loopback
    )
    with cluster, Client(cluster) as client:
        on_cluster(client, *on_workers(100_000, 25_000))  # Importing and compiling are not timed.
        yield client


def workers_and_threads(bench: Bench) -> None:
    with two_workers() as client:
        X, y = on_workers(CLUSTER_ROWS)
        spread, _ = on_cluster(client, X, y)
        X, y = X.compute(), y.compute()
    classify(X[:50_000], y[:50_000])
    single = measure(lambda: classify(X, y, n_jobs=2))
    correct = np.array_equal(spread.predicted, single.predicted)
    bench.table(f"Dask, {CLUSTER_ROWS:,} x {N_COLUMNS}", "setup", "seconds", "ratio")
    for label, run in (("1 process of 2 threads", single), ("2 workers of 1 thread", spread)):
        bench.row(label, run.seconds, run.seconds / single.seconds, correct=correct)


def ten_times_the_rows(bench: Bench) -> None:
    title = f"Dask, 2 workers of 1 thread, shards of {SHARD_ROWS:,} x {N_COLUMNS}"
    bench.table(title, "rows", "seconds", "ratio", "client's private MB", "MB between workers")
    with two_workers() as client:
        first = None
        for n_rows in (CLUSTER_ROWS, 10 * CLUSTER_ROWS):
            X, y = on_workers(n_rows)
            run, sent = on_cluster(client, X, y)
            first = first or run
            cells = (run.seconds, run.seconds / first.seconds, f"{run.peak_mb:,.0f}", sent)
            bench.row(f"{n_rows:,}", *cells, correct=agrees_with_numpy(X, y, run.predicted))
            del X, y


def run(bench: Bench) -> None:
    # The client's memory is measured first, before this process has held any rows.
    cases = {"tenfold": ten_times_the_rows, "workers": workers_and_threads, "mapped": mapped_file}
    for name, case in cases.items():
        if bench.wants(name):
            case(bench)
