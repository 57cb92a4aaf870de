"""Loading and launching a compiled kernel through NVIDIA's driver API, where CuPy is absent.

torch has no public call for this, and Triton's launcher needs a C compiler and Python's headers.
"""

import ctypes
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import POINTER, byref, c_char_p, c_int, c_uint, c_void_p
from functools import cache
from typing import Any

_HANDLE_OUT = POINTER(c_void_p)
#: The arguments of each call, as `cuda.h` declares them. Every call returns a status.
SIGNATURES: dict[str, list[Any]] = {
    "cuGetErrorString": [c_int, POINTER(c_char_p)],
    "cuDeviceGet": [POINTER(c_int), c_int],
    "cuDevicePrimaryCtxRetain": [_HANDLE_OUT, c_int],
    "cuCtxPushCurrent_v2": [c_void_p],
    "cuCtxPopCurrent_v2": [_HANDLE_OUT],
    "cuModuleLoadData": [_HANDLE_OUT, c_char_p],
    "cuModuleGetFunction": [_HANDLE_OUT, c_void_p, c_char_p],
    "cuFuncSetAttribute": [c_void_p, c_int, c_int],
    "cuLaunchKernel": [c_void_p, *7 * [c_uint], c_void_p, POINTER(c_void_p), POINTER(c_void_p)],
}
_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8


@cache
def library() -> Any:
    """The driver, or None if it is not installed. Loading it starts no GPU."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    for name, arguments in SIGNATURES.items():
        getattr(driver, name).argtypes = arguments
    return driver


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(library(), name)(*arguments):
        text = c_char_p()
        library().cuGetErrorString(status, byref(text))
        raise RuntimeError(f"{name}: {text.value.decode() if text.value else status}")


class Function:
    """One kernel of a cubin, loaded on a GPU that torch has started."""

    def __init__(self, ordinal: int, cubin: bytes, name: str, shared_bytes: int) -> None:
        self._context, self._handle, self._shared_bytes = c_void_p(), c_void_p(), shared_bytes
        device, module = c_int(), c_void_p()
        _call("cuDeviceGet", byref(device), ordinal)
        # The primary context is the one that torch allocates in.
        _call("cuDevicePrimaryCtxRetain", byref(self._context), device)
        with self._current():
            _call("cuModuleLoadData", byref(module), cubin)
            _call("cuModuleGetFunction", byref(self._handle), module, name.encode())
            _call("cuFuncSetAttribute", self._handle, _MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes)

    @contextmanager
    def _current(self) -> Iterator[None]:
        # The calling thread may have another GPU's context, or none yet.
        _call("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            _call("cuCtxPopCurrent_v2", byref(c_void_p()))

    def launch(self, grid: Sequence[int], threads: int, values: Sequence[Any], stream: int) -> None:
        """Queue the kernel on `stream`, with a ctypes value for each of its parameters."""
        addresses = (c_void_p * len(values))(*map(ctypes.addressof, values))
        sizes = (*(*grid, 1, 1)[:3], threads, 1, 1, self._shared_bytes)
        with self._current():
            _call("cuLaunchKernel", self._handle, *sizes, stream, addresses, None)
