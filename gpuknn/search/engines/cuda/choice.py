"""Whether `device="auto"` sends host rows to a GPU."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ....backend import HOST, Place, gpus, ops, setting, thread_count
from ....metrics import Metric
from ..self_check import warn_once
from . import MOST_COLUMNS, has_kernels
from .health import use_kernels

# Starting CUDA takes over a second. With fewer values than this, two cores answer 10,000 queries
# in that time; with fewer columns, their tree skips nearly every row.
MIN_VALUES_FOR_GPU, MIN_COLUMNS_FOR_GPU = 2**25, 16
# Importing torch takes a few seconds more.
_IMPORTING_TORCH = 4

# The cores of the CPU kernel that one multiprocessor is worth on the portable engine. An H100's 132
# are twice as fast as 16 cores; other GPUs' have as little as half its arithmetic.
_CORES_IN_A_MULTIPROCESSOR = 0.125
# The CPU kernel's speed, as a multiple of the portable engine's on the same cores.
_CPU_KERNEL_GAIN = 4
# These GPUs make float64 products at least half as fast as float32 ones; the others, 1/32 or less.
_FAST_FLOAT64 = frozenset({60, 70, 80, 90, 100})

_values_in_all: ContextVar[int] = ContextVar("gpuknn_values_in_all", default=0)


@contextmanager
def as_part_of(n_values: int) -> Iterator[None]:
    """Judge the rows indexed inside by the size of the set that they are a shard of."""
    token = _values_in_all.set(n_values)
    try:
        yield
    finally:
        _values_in_all.reset(token)


def faster_gpu(shape: tuple[int, int], metric: Metric, n_jobs: int | None) -> Place | None:
    """The current GPU, if the engine that would run there should beat the CPU on these rows."""
    n_values, n_columns = max(shape[0] * shape[1], _values_in_all.get()), shape[1]
    is_large = n_columns >= MIN_COLUMNS_FOR_GPU and n_values >= MIN_VALUES_FOR_GPU
    # Without kernels, a GPU passes over its memory several times for each column of each pair.
    if not (is_large and has_kernels(metric)):
        return None
    may_ask_torch = "torch" in sys.modules or n_values >= _IMPORTING_TORCH * MIN_VALUES_FOR_GPU
    if (place := _working_gpu(may_ask_torch)) is None:
        return None
    requested = setting("engine")
    if requested != "portable" and n_columns <= MOST_COLUMNS and use_kernels(place, "auto"):
        return place
    cores = thread_count(HOST, n_jobs) / (_CPU_KERNEL_GAIN if requested == "portable" else 1)
    return place if requested != "tuned" and _portable_cores(place) > cores else None


def _working_gpu(may_ask_torch: bool) -> Place | None:
    statuses = [gpus.cupy_status()]
    if may_ask_torch and not statuses[0].n_gpus:
        statuses.append(gpus.torch_status())
    problems = [f"{status.problem}." for status in statuses if status.is_broken]
    if statuses[-1].n_gpus:
        try:
            return gpus.cuda_place()
        except RuntimeError as error:
            problems.append(str(error))
    if problems:
        warn_once(f"device='auto' uses the CPU, because {' '.join(problems)}")
    return None


def _portable_cores(place: Place) -> float:
    """How many cores of the CPU kernel the portable engine is worth in `place`."""
    architecture, multiprocessors = gpus.hardware(place)
    cores = multiprocessors * _CORES_IN_A_MULTIPROCESSOR
    if ops.float32_products_are_ieee(place):
        return cores
    return cores / (2 if architecture in _FAST_FLOAT64 else 32)
