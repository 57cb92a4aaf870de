"""The run-time device switch: which place computes, given the data and the user's wish."""

from functools import cache
from importlib import import_module

import array_api_compat as compat

from .config import check_device, setting
from .place import HOST, Array, Place, place_of

# Below this many values, starting CUDA takes longer than the CPU takes to answer.
MIN_VALUES_FOR_GPU = 2**25


@cache
def cuda_status() -> tuple[int, str]:
    """The number of GPUs that CuPy can use and, if there is none, why."""
    try:
        cupy = import_module("cupy")
    except ImportError as error:
        return 0, (
            f"CuPy cannot be imported ({str(error).strip().splitlines()[0]}). Install gpuknn's "
            "'cuda12' or 'cuda13' extra (cupy-cuda12x or cupy-cuda13x), to match your driver"
        )
    try:
        count = cupy.cuda.runtime.getDeviceCount()
        # A driver alone is not enough: CuPy also needs the toolkit's compiler and cuBLAS.
        square = cupy.ones((2, 2))
        float((square @ square).sum())
    except Exception as error:
        return 0, f"CuPy cannot run on a GPU ({error}). Check the NVIDIA driver and CUDA toolkit"
    return count, ""


def cuda_place(ordinal: int | None = None) -> Place:
    """CuPy on the given GPU, or on the current one."""
    count, problem = cuda_status()
    if not count:
        raise RuntimeError(f"device='cuda' was asked for, but {problem}; or use device='cpu'.")
    if ordinal is not None and ordinal >= count:
        raise RuntimeError(f"There is no device 'cuda:{ordinal}': CUDA sees {count} GPU(s).")
    xp = import_module("array_api_compat.cupy")
    return Place(xp, xp.cuda.Device(ordinal))


def choose_place(data: Array, device: str | None) -> Place:
    """The place that computes for the training matrix `data`."""
    device = setting("device") if device is None else check_device(device)
    source = place_of(data)
    if device.startswith("cuda:"):
        return cuda_place(int(device.removeprefix("cuda:")))
    if source.is_cuda and device != "cpu" and (source.is_cupy or source.is_torch):
        if source.is_torch and cuda_status()[0]:
            return cuda_place(source.device.index)
        return source
    if device == "cuda":
        return cuda_place()
    on_host = source.name == "cpu"
    is_large = data.shape[0] * data.shape[1] >= MIN_VALUES_FOR_GPU
    if device == "auto" and on_host and is_large and cuda_status()[0]:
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
        return float("inf")
    with place.active():
        return (
            place.device.mem_info[0] + import_module("cupy").get_default_memory_pool().free_bytes()
        )
