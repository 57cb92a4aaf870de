"""Finding GPUs: through CuPy where it works, and otherwise through torch."""

import os
import runpy
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from . import driver
from .place import Namespace, Place, cupy_place

_INSTALL = (
    "Install a CUDA build of torch, or gpuknn's 'cuda12' or 'cuda13' extra, as `nvidia-smi` shows "
    "your CUDA version"
)
_CHECK = (
    "Check `nvidia-smi` and CUDA_VISIBLE_DEVICES, and that this process was not forked after CUDA "
    "had started"
)

_working: set[tuple[Namespace, str]] = set()


class Status(NamedTuple):
    """The GPUs that a library sees."""

    n_gpus: int
    problem: str = ""  # why there is none
    is_broken: bool = False  # whether the library is installed but cannot be imported


class Hardware(NamedTuple):
    architecture: int  # 90 for sm_90
    multiprocessors: int


def gist(error: BaseException) -> str:
    """The first line of the innermost cause: CuPy wraps its errors in a page of advice."""
    cause = error.__cause__ or error
    return str(cause).strip().partition("\n")[0] or type(cause).__name__


@cache
def cupy_status() -> Status:
    if find_spec("cupy") is None:
        return Status(0, "CuPy is not installed")
    try:
        cupy = import_module("cupy")
    except ImportError as error:
        return Status(0, f"CuPy cannot be imported ({gist(error)})", is_broken=True)
    try:
        return Status(cupy.cuda.runtime.getDeviceCount(), "CuPy sees no GPU")
    except Exception as error:
        return Status(0, f"CuPy sees no GPU ({gist(error)}). {_CHECK}")


def _is_cuda_build(torch_folder: Path) -> bool:
    return bool(runpy.run_path(str(torch_folder / "version.py"))["cuda"])


@cache
def torch_status() -> Status:
    """Importing torch takes seconds, so its build and the driver are looked at first."""
    spec = find_spec("torch")
    if spec is None or spec.origin is None:
        return Status(0, "torch is not installed")
    try:
        if not _is_cuda_build(Path(spec.origin).parent):
            return Status(0, "this build of torch has no CUDA")
        if driver.library() is None:
            return Status(0, "NVIDIA's driver is not installed")
        torch = import_module("torch")
    except (ImportError, OSError) as error:
        return Status(0, f"torch cannot be imported ({gist(error)})", is_broken=True)
    return Status(torch.cuda.device_count(), f"torch sees no GPU. {_CHECK}")


def cuda_status() -> tuple[int, str]:
    """The number of GPUs that CuPy or else torch sees and, if there is none, why."""
    if count := cupy_status().n_gpus or torch_status().n_gpus:
        return count, ""
    return 0, f"{cupy_status().problem}; {torch_status().problem}. {_INSTALL}"


def _cupy_gpu(ordinal: int | None) -> Place:
    return cupy_place(import_module("cupy").cuda.Device(ordinal).id)


def _torch_gpu(ordinal: int | None) -> Place:
    torch = import_module("torch")
    device = torch.device("cuda", torch.cuda.current_device() if ordinal is None else ordinal)
    return Place(import_module("array_api_compat.torch"), device)


def _started(place: Place) -> Place:
    """`place`, once it has computed. A failure is not remembered: a full GPU may be freed."""
    if (place.xp, place.name) not in _working:
        # A driver is not enough: CuPy also needs the toolkit's compiler, and both need cuBLAS.
        with place.active():
            square = place.full((2, 2), 1.0, place.xp.float64)
            float((square @ square).sum())
        _working.add((place.xp, place.name))
    return place


def cuda_place(ordinal: int | None = None) -> Place:
    """The given GPU, or the current one, in the first library that can compute on it."""
    count, problem = cuda_status()
    if not count:
        raise RuntimeError(f"device='cuda' was asked for, but {problem}; or use device='cpu'.")
    if ordinal is not None and ordinal >= count:
        raise RuntimeError(f"There is no device 'cuda:{ordinal}': CUDA sees {count} GPU(s).")
    failures, name = [], "the current GPU" if ordinal is None else f"cuda:{ordinal}"
    for library, status, gpu in [
        ("CuPy", cupy_status, _cupy_gpu),
        ("torch", torch_status, _torch_gpu),
    ]:
        if status().n_gpus:
            try:
                return _started(gpu(ordinal))
            except Exception as error:
                failures.append(f"{library} cannot compute on {name} ({gist(error)})")
    raise RuntimeError(f"{'; '.join(failures)}. {_CHECK}; or choose another device.")


def hardware(place: Place) -> Hardware:
    """What kind of GPU `place` is on."""
    if place.is_cupy:
        device = place.device
        return Hardware(int(device.compute_capability), device.attributes["MultiProcessorCount"])
    gpu = import_module("torch").cuda.get_device_properties(place.ordinal)
    return Hardware(10 * gpu.major + gpu.minor, gpu.multi_processor_count)


def forget() -> None:
    """Look for GPUs afresh, as a forked child must: it cannot use its parent's."""
    cupy_status.cache_clear()
    torch_status.cache_clear()
    _working.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=forget)
