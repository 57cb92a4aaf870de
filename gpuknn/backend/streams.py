"""CUDA's side of a `Place`: the stream that work goes on, and uploads from the host."""

import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

# CuPy stages an upload in page-locked memory, which it then keeps. Small chunks bound that
# memory, and let the host stage one while another crosses the bus.
CHUNK_BYTES = 2**25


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


def _native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """A dtype that every GPU has, for the same values (or, past float64, the nearest)."""
    return np.dtype(np.float64) if dtype.type is np.longdouble else dtype.newbyteorder("=")


def _fill(target: Any, host: np.ndarray) -> Any:
    cupy, size = import_module("cupy"), max(1, CHUNK_BYTES * len(host) // max(1, host.nbytes))
    for start in range(0, len(host), size):
        chunk = np.asarray(host[start : start + size], target.dtype, order="C")
        target[start : start + size] = cupy.asarray(chunk)
    return target


def upload(host: np.ndarray) -> Any:
    """`host`, in any layout, as a contiguous array on the current GPU and stream."""
    cupy, dtype = import_module("cupy"), _native(host.dtype)
    if host.nbytes <= CHUNK_BYTES:
        return cupy.asarray(np.asarray(host, dtype, order="C"))
    return _fill(cupy.empty(host.shape, dtype), host)


def upload_ahead(parts: Iterator[np.ndarray]) -> Iterator[Any]:
    """Each of `parts` on the current GPU. While the caller works on one, the next is uploaded."""
    cupy = import_module("cupy")
    ordinal, side = cupy.cuda.Device().id, cupy.cuda.Stream(non_blocking=True)

    def fill(target: Any, host: np.ndarray, is_unused: Any) -> Any:
        with cupy.cuda.Device(ordinal), side:
            side.wait_event(is_unused)
            try:
                return _fill(target, host)
            finally:
                side.synchronize()

    def start(host: np.ndarray) -> Future[Any]:
        # The memory comes from the caller's stream, where earlier work may still be using it.
        target = cupy.empty(host.shape, _native(host.dtype))
        return thread.submit(fill, target, host, cupy.cuda.get_current_stream().record())

    with ThreadPoolExecutor(1, "gpuknn-upload") as thread:
        arriving = start(next(parts))
        for following in parts:
            arrived, arriving = arriving.result(), start(following)
            yield arrived
            del arrived
        yield arriving.result()
