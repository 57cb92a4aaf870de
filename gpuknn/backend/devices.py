"""The run-time device switch: which place computes, given the data and the user's wish."""

import math
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

import array_api_compat as compat

from .config import check_device, setting
from .gpus import cuda_place, cupy_status
from .place import HOST, Array, Place, is_bfloat16_tensor, place_of

#: What a GPU holds for even the shortest row: it is padded for the tensor cores, and numbered.
PADDING_BYTES = 128


def choose_place(
    data: Array, device: str | None, faster_gpu: Callable[[], Place | None] = lambda: None
) -> Place:
    """The place that computes for the training matrix `data`.

    Under "auto", host rows go to the `faster_gpu`, if there is one.
    """
    device = setting("device") if device is None else check_device(device)
    source = place_of(data)
    if source.is_cuda and device in ("auto", "cuda", source.name):
        stays_on_torch = source.is_torch and (is_bfloat16_tensor(data) or not cupy_status().n_gpus)
        if source.is_cupy or stays_on_torch:
            return source
        # CuPy, or else torch, shares the memory. A GPU that was asked for raises below.
        with suppress(RuntimeError):
            return cuda_place(source.ordinal)
        if device == "cuda":
            device = source.name
    if device.startswith("cuda"):
        return cuda_place(None if device == "cuda" else int(device.removeprefix("cuda:")))
    on_host = source.name == "cpu"
    if device == "auto" and on_host and (gpu := faster_gpu()):
        return gpu
    if not (source.is_numpy or (source.has_float64 and compat.is_writeable_array(data))):
        return HOST
    if on_host:
        # NumPy shares the memory and has the kernels, so only the portable engine stays put.
        return source if setting("engine") == "portable" else HOST
    return source if device == "auto" and setting("engine") != "tuned" else HOST


def free_bytes(place: Place) -> float:
    """Memory that new arrays can take on a GPU; unlimited elsewhere."""
    if place.is_torch and place.is_cuda:
        cuda, gpu = import_module("torch").cuda, place.ordinal
        return cuda.mem_get_info(gpu)[0] + cuda.memory_reserved(gpu) - cuda.memory_allocated(gpu)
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
