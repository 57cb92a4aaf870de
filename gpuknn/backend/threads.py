"""A thread pool that still takes work after the main thread has ended."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any


class ThreadPool(ThreadPoolExecutor):
    """Python closes its pools when the main thread ends, though other threads may run for long.

    From then on each task gets a new thread. Where Python refuses those too, as it does in
    `atexit` handlers since 3.12, the caller's thread runs the task.
    """

    def __init__(self, n_threads: int, name: str) -> None:
        super().__init__(n_threads, name)
        self._n_threads, self._late_threads = n_threads, set[threading.Thread]()

    def submit(self, task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future, unclaimed = Future[Any](), threading.Lock()
        work = partial(task, *args, **kwargs)

        def run_once() -> None:
            # A pool that fails to start a thread raises, yet keeps the task in its queue.
            if unclaimed.acquire(blocking=False) and future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except BaseException as error:
                    future.set_exception(error)

        try:
            super().submit(run_once)
        except RuntimeError:
            if not self._start_late_thread(run_once):
                run_once()
        return future

    def _start_late_thread(self, run: Callable[[], None]) -> bool:
        if sys.is_finalizing() or len(self._late_threads) >= self._n_threads:
            return False

        def run_and_leave() -> None:
            run()
            self._late_threads.discard(thread)

        self._late_threads.add(thread := threading.Thread(target=run_and_leave))
        try:
            thread.start()
        except RuntimeError:
            self._late_threads.discard(thread)
            return False
        return True

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        super().shutdown(wait, cancel_futures=cancel_futures)
        for thread in self._late_threads.copy() if wait else ():
            thread.join()
