"""The run-time device switch: which place computes, given the data and the user's wish."""

import math
import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec

import array_api_compat as compat

from .config import check_device, setting
from .place import HOST, Array, Place, cupy_place, place_of

# Starting CUDA takes over a second. With fewer values than this, two cores answer 10,000 queries
# in that time; with fewer columns, their tree skips nearly every row.
MIN_VALUES_FOR_GPU, MIN_COLUMNS_FOR_GPU = 2**25, 16

#: What a GPU holds for even the shortest row: it is padded for the tensor cores, and numbered.
PADDING_BYTES = 128

_INSTALL = "Install gpuknn's 'cuda12' or 'cuda13' extra, as `nvidia-smi` shows your CUDA version"


def _gist(error: Exception) -> str:
    """The first line of the innermost cause: CuPy wraps its errors in a page of advice."""
    cause = error.__cause__ or error
    return str(cause).strip().partition("\n")[0] or type(cause).__name__


@cache
def cuda_status() -> tuple[int, str]:
    """The number of GPUs that CuPy can use and, if there is none, why."""
    if find_spec("cupy") is None:
        return 0, f"CuPy is not installed. {_INSTALL}"
    try:
        cupy = import_module("cupy")
    except ImportError as error:
        return 0, f"CuPy cannot be imported ({_gist(error)}). {_INSTALL}"
    try:
        count = cupy.cuda.runtime.getDeviceCount()
        # A driver alone is not enough: CuPy also needs the toolkit's compiler and cuBLAS.
        square = cupy.ones((2, 2))
        float((square @ square).sum())
    except Exception as error:
        return 0, (
            f"CuPy cannot run on a GPU ({_gist(error)}). Check `nvidia-smi` and "
            "CUDA_VISIBLE_DEVICES, and that this process was not forked after CUDA had started"
        )
    return count, ""


if hasattr(os, "register_at_fork"):
    # A child cannot use its parent's GPU, so `device="auto"` must ask again.
    os.register_at_fork(after_in_child=cuda_status.cache_clear)


def cuda_place(ordinal: int | None = None) -> Place:
    """CuPy on the given GPU, or on the current one."""
    count, problem = cuda_status()
    if not count:
        raise RuntimeError(f"device='cuda' was asked for, but {problem}; or use device='cpu'.")
    if ordinal is not None and ordinal >= count:
        raise RuntimeError(f"There is no device 'cuda:{ordinal}': CUDA sees {count} GPU(s).")
    return cupy_place(import_module("cupy").cuda.Device(ordinal).id)


def _gains_from_gpu(data: Array) -> bool:
    n_rows, n_columns = data.shape
    return n_columns >= MIN_COLUMNS_FOR_GPU and n_rows * n_columns >= MIN_VALUES_FOR_GPU


def choose_place(data: Array, device: str | None) -> Place:
    """The place that computes for the training matrix `data`."""
    device = setting("device") if device is None else check_device(device)
    source = place_of(data)
    if source.is_cuda and device in ("auto", "cuda", source.name):
        # CuPy shares the memory and has the kernels. Without it, torch can compute for itself.
        if source.is_cupy or (source.is_torch and not cuda_status()[0]):
            return source
        if cuda_status()[0]:
            return cuda_place(source.ordinal)
    if device.startswith("cuda"):
        return cuda_place(None if device == "cuda" else int(device.removeprefix("cuda:")))
    on_host = source.name == "cpu"
    if device == "auto" and on_host and _gains_from_gpu(data) and cuda_status()[0]:
        return cuda_place()
    if not (source.is_numpy or (source.has_float64 and compat.is_writeable_array(data))):
        return HOST
    if on_host:
        # NumPy shares the memory and has the kernels, so only the portable engine stays put.
        return source if setting("engine") == "portable" else HOST
    return source if device == "auto" and setting("engine") != "tuned" else HOST


def free_bytes(place: Place) -> float:
    """Memory that new arrays can take on a GPU; unlimited elsewhere."""
    if not place.is_cupy:
        return math.inf
    with place.active():
        pool = place.xp.get_default_memory_pool()
        allowed = (pool.get_limit() or math.inf) - pool.used_bytes()
        return min(place.device.mem_info[0] + pool.free_bytes(), allowed)


def has_room_for(place: Place, matrix: Array) -> bool:
    """Whether `place` can hold a host matrix, its stored and prepared forms, and scratch space."""
    row_bytes = matrix.shape[1] * max(3 * matrix.dtype.itemsize, 9) + PADDING_BYTES
    return matrix.shape[0] * row_bytes + setting("max_memory") <= free_bytes(place)
