"""Work in blocks: sized to the memory budget, spread over threads, and open to Ctrl-C."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import chain
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from .config import setting
from .ops import take
from .place import Array, Place, place_of
from .progress_bars import progress
from .threads import ThreadPool

Task = TypeVar("Task")
Result = TypeVar("Result")

# Array calls on the host are fastest on blocks that stay in a core's cache.
HOST_BLOCK_BYTES = 2**21
MAX_THREADS = 1024
_BYTES_PER_VALUE = 8 * 8
_SIGNAL_SECONDS = 0.1

_NEVER_STOPPED = np.zeros(1, np.int64)
_stop_flag: ContextVar[Array] = ContextVar("gpuknn_stop", default=_NEVER_STOPPED)
_memory_share: ContextVar[float] = ContextVar("gpuknn_memory_share", default=1.0)


def scratch_bytes() -> int:
    """The part of `max_memory` that the calling code may use."""
    return int(setting("max_memory") * _memory_share.get())


class memory_share:
    """Leave the code inside only `fraction` of the scratch space; the caller holds the rest."""

    def __init__(self, fraction: float) -> None:
        self._fraction = fraction

    def __enter__(self) -> None:
        self._token = _memory_share.set(_memory_share.get() * self._fraction)

    def __exit__(self, *_error: object) -> None:
        _memory_share.reset(self._token)


def spans(total: int, size: int) -> list[slice]:
    """Slices of at most `size` that cover range(total); one empty slice if there is nothing."""
    if total <= max(1, size):
        return [slice(0, total)]
    size = max(1, int(size))
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def block_rows(place: Place, row_bytes: float, threads: int = 1, *, caches: int = 1) -> int:
    """Rows in a block, for array calls that need `row_bytes` of scratch space for each.

    Work that passes over a block only once or twice can take several `caches` of rows at a time.
    """
    budget = scratch_bytes() // threads
    in_cache = budget if place.is_cuda else caches * HOST_BLOCK_BYTES
    return max(1, int(min(budget, in_cache) / row_bytes))


@cache
def _usable_cores() -> int:
    from joblib import cpu_count  # It knows of affinity masks and container quotas.

    return cpu_count()


@cache
def _default_threads() -> int:
    # joblib and Dask set this as they start a worker, to share the cores out.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(int(limit) or 1, _usable_cores()) if limit.isdigit() else _usable_cores()


def thread_count(place: Place, n_jobs: int | None) -> int:
    """Threads to use: None is every core (or `OMP_NUM_THREADS`), and -2 is all but one."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer; got {n_jobs!r}.")
    if not place.is_numpy:
        return 1
    if n_jobs is None:
        return _default_threads()
    return min(n_jobs, MAX_THREADS) if n_jobs > 0 else max(1, _usable_cores() + 1 + n_jobs)


def stop_flag() -> Array:
    """A one-element array that turns non-zero when the running task should give up."""
    return _stop_flag.get()


def raise_if_stopped() -> None:
    """Called between the steps of a long task, since Ctrl-C reaches only the main thread."""
    if _stop_flag.get()[0]:
        raise InterruptedError


class _Workers:
    """The process's thread pool, and its hold on BLAS, which overlapping searches share."""

    def __init__(self) -> None:
        self.pool = ThreadPool(MAX_THREADS, "gpuknn")
        self.lock = threading.Lock()
        self.blas_limit: Any = None

    def reset_after_fork(self) -> None:
        if self.blas_limit is not None:
            self.blas_limit.restore_original_limits()
        _Workers.__init__(self)
        _default_threads.cache_clear()


_workers = _Workers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.reset_after_fork)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread, which it needs when our own threads fill the cores."""
    # The thread that sets the limit must lift it: threadpoolctl 3.8 ignores any other.
    with _workers.lock:
        if is_holder := _workers.blas_limit is None:
            _workers.blas_limit = _blas().limit(limits=1)
    try:
        yield
    finally:
        if is_holder:
            with _workers.lock:
                _workers.blas_limit.restore_original_limits()
                _workers.blas_limit = None


def _runs(n_tasks: int, threads: int) -> list[range]:
    """Consecutive tasks for a thread to claim at once, ever fewer so that all finish together.

    Threads that filled neighbouring blocks of a new array would each clear the same huge page.
    """
    runs, start = [], 0
    while start < n_tasks:
        runs.append(range(start, start + max(1, (n_tasks - start) // (3 * threads))))
        start = runs[-1].stop
    return runs


def run_tasks(
    work: Callable[[Task], Result],
    tasks: Sequence[Task],
    threads: int,
    *,
    blas: bool = True,
    long: bool = False,
) -> list[Result]:
    """`[work(task) for task in tasks]` on up to `threads` threads, which share the scratch space.

    `blas=False` says that `work` makes no matrix product. `long` says that it stays in compiled
    code for long, watching `stop_flag`; the calling thread then only waits, to hear Ctrl-C.
    """
    if _stop_flag.get() is not _NEVER_STOPPED:
        return [work(task) for task in tasks]
    if len(tasks) <= 1 and not long:
        # Once woken, BLAS's threads spin for a while, on the cores that ours will need next.
        with single_threaded_blas() if blas and threads > 1 else nullcontext():
            return [work(task) for task in tasks]
    threads = min(threads, len(tasks))
    results: list[Any] = [None] * len(tasks)
    runs = iter(_runs(len(tasks), threads))
    stop = np.zeros(1, np.int64)

    def drain() -> None:
        _stop_flag.set(stop)
        try:
            with memory_share(1 / threads):
                for number in chain.from_iterable(runs):
                    raise_if_stopped()
                    results[number] = work(tasks[number])
        except InterruptedError:
            if not stop[0]:
                raise
        except BaseException:
            stop[0] = 1
            raise

    with single_threaded_blas() if blas else nullcontext():
        helpers: list[Future[None]] = []
        try:
            for _ in range(threads if long else threads - 1):
                helpers.append(_workers.pool.submit(copy_context().run, drain))
            if not long:
                copy_context().run(drain)
            # A signal ends no wait on Windows, nor anywhere once polars has set its own handler.
            while wait(helpers, _SIGNAL_SECONDS).not_done:
                pass
            for helper in helpers:
                helper.result()
        finally:
            stop[0] = 1
            wait(helpers)
    return results


class _Joined:
    """Collects the arrays, or tuples of arrays, that blocks of rows give.

    Each part goes straight into the result, so no second copy of it is ever held.
    """

    def __init__(self, n_rows: int) -> None:
        self.n_rows, self.lock = n_rows, threading.Lock()
        self.result: Any = None

    def add(self, block: slice, part: Any) -> None:
        if block.stop - block.start == self.n_rows:
            self.result = part
            return
        with self.lock:
            if self.result is None:
                self.result = self._empty_like(part)
        is_tuple = isinstance(part, tuple)
        for whole, array in (
            zip(self.result, part, strict=True) if is_tuple else [(self.result, part)]
        ):
            whole[block, ...] = array

    def _empty_like(self, part: Any) -> Any:
        if isinstance(part, tuple):
            return getattr(part, "_make", tuple)(map(self._empty_like, part))
        return place_of(part).empty((self.n_rows, *part.shape[1:]), part.dtype)


def fill_blocks(
    compute: Callable[[slice], Any], blocks: Sequence[slice], threads: int = 1, *, blas: bool = True
) -> Any:
    """Join what `compute` gives for each of `blocks`. For engines, which size their own."""
    if len(blocks) == 1 and not (blas and threads > 1):
        return compute(blocks[0])
    joined = _Joined(blocks[-1].stop)
    run_tasks(lambda block: joined.add(block, compute(block)), blocks, threads, blas=blas)
    return joined.result


def map_blocks(
    compute: Callable[..., Any],
    *arrays: Array | None,
    width: int = 1,
    threads: int = 1,
    searches: bool = False,
    label: str | None = None,
    place: Place | None = None,
) -> Any:
    """`compute(*arrays)`, a block of rows at a time, so that it stays within the memory budget.

    `compute` gives an array, or a tuple of them, with one row for each row that it is given. It
    may hold about eight float64 arrays of `width` values a row, and runs with `place` (by default,
    that of the first array) active. None among the later `arrays` is passed on as it is.

    Blocks fit a core's cache and are spread over `threads`. If `compute` itself `searches`, they
    are as large as half the budget allows, and leave the other half and all the threads to the
    search. Those blocks advance a progress bar called `label`.
    """
    n_rows, row_bytes = arrays[0].shape[0], _BYTES_PER_VALUE * width  # type: ignore[union-attr]
    place = place or place_of(arrays[0])

    def on(block: slice) -> Any:
        return compute(*(None if each is None else _rows(each, block) for each in arrays))

    with place.active():
        if not searches:
            # Threads take turns at the GIL between array calls, so theirs must be longer ones.
            size = block_rows(place, row_bytes, 4 * threads, caches=1 if threads == 1 else 4)
            return fill_blocks(on, spans(n_rows, size), threads, blas=False)
        joined, blocks = _Joined(n_rows), spans(n_rows, scratch_bytes() // (2 * row_bytes))
        bar = progress(label, n_rows, "queries") if label and len(blocks) > 1 else nullcontext()
        with bar as advance, memory_share(0.5):
            for block in blocks:
                joined.add(block, on(block))
                if advance:
                    advance(block.stop - block.start)
        return joined.result


def compacted(matrix: Array, rows: Array) -> Array:
    """The ascending `rows` of `matrix`. If a copy would exceed the budget, they move up in it."""
    blocks = spans(rows.shape[0], scratch_bytes() // (16 * matrix.shape[1]))
    if len(blocks) == 1:
        return take(matrix, rows)
    for block in blocks:
        matrix[block, :] = take(matrix, rows[block])
    return matrix[: rows.shape[0], :]


def _rows(array: Array, block: slice) -> Array:
    # The standard wants every axis indexed, and the package's lazy matrices take no ellipsis.
    return array[block, :] if len(array.shape) == 2 else array[block, ...]
