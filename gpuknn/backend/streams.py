"""CUDA's side of a `Place`: the stream that work goes on, and uploads from the host."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from .threads import ThreadPool

# A large upload passes through page-locked memory, which CuPy then keeps. One thread cannot copy
# into it as fast as the bus drains it, so several take a small chunk each.
CHUNK_BYTES, _COPYING_THREADS = 2**23, 8


def _torch_stream(ordinal: int) -> Any:
    """torch's current stream on a GPU, if the caller has chosen one."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return None
    stream = torch.cuda.current_stream(ordinal)
    return stream if stream.cuda_stream else None


@contextmanager
def on_callers_stream(ordinal: int) -> Iterator[None]:
    """Make a GPU current for CuPy, with the stream that the caller chose in CuPy or in torch.

    Both libraries reuse freed memory in stream order, so arrays that they share need one stream.
    """
    cuda = import_module("cupy").cuda
    with cuda.Device(ordinal):
        own = cuda.get_current_stream()
        foreign = None if own.ptr else _torch_stream(ordinal)
        if foreign is None:
            yield
            return
        with cuda.Stream.from_external(foreign) as adopted:
            adopted.wait_event(own.record())
            try:
                yield
            finally:
                own.wait_event(adopted.record())


def native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """A dtype that every GPU has, for the same values (or, past float64, the nearest)."""
    return np.dtype(np.float64) if dtype.type is np.longdouble else dtype.newbyteorder("=")


def _start_upload(host: np.ndarray, threads: ThreadPool) -> Callable[[], Any]:
    """Have `threads` copy `host` to the current GPU. The result waits, and gives the array."""
    cupy, pinned = import_module("cupy"), import_module("cupyx").empty_pinned
    target = cupy.empty(host.shape, native(host.dtype))
    chunk_rows = max(1, len(host) * CHUNK_BYTES // max(1, host.nbytes))
    # The memory comes from the caller's stream, where earlier work may still be using it.
    side = cupy.cuda.Stream(non_blocking=True)
    side.wait_event(cupy.cuda.get_current_stream().record())

    def copy(start: int) -> None:
        with cupy.cuda.Device(target.device.id):
            part = host[start : start + chunk_rows]
            staged = pinned(part.shape, target.dtype)
            with np.errstate(over="ignore"):  # The check of the values names an infinity.
                staged[...] = part
            target[start : start + chunk_rows].set(staged, side)
            side.record().synchronize()

    def finished() -> Any:
        list(chunks)
        return target

    chunks = threads.map(copy, range(0, len(host), chunk_rows))
    return finished


@contextmanager
def _copying_threads() -> Iterator[ThreadPool]:
    threads = ThreadPool(_COPYING_THREADS, "gpuknn-upload")
    try:
        yield threads
    finally:
        threads.shutdown(cancel_futures=True)


def upload(host: np.ndarray) -> Any:
    """`host`, in any layout, as a contiguous array on the current GPU, ready for its stream."""
    if host.nbytes <= CHUNK_BYTES:
        with np.errstate(over="ignore"):
            return import_module("cupy").asarray(np.asarray(host, native(host.dtype), order="C"))
    with _copying_threads() as threads:
        return _start_upload(host, threads)()


def upload_ahead(parts: Iterator[np.ndarray]) -> Iterator[Any]:
    """Each of `parts` on the current GPU. While the caller works on one, the next is uploaded."""
    with _copying_threads() as threads:
        arriving = _start_upload(next(parts), threads)
        for following in parts:
            arrived, arriving = arriving(), _start_upload(following, threads)
            yield arrived
            del arrived
        yield arriving()
