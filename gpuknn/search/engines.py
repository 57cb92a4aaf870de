"""Which engine serves a job."""

import sys

from ..backend.place import Place
from . import cuda
from .cuda.health import describe_gpus, use_kernels
from .engine import Engine
from .metrics import Metric
from .portable import PortableEngine

# Loading the CPU kernel takes half a second, or a few seconds to compile it once per machine.
# Jobs that the portable engine should finish sooner than this do not ask for it.
_WORTH_LOADING_NS = 20e6


def _portable_ns(n_queries: int, n_rows: int, n_columns: int) -> float:
    per_query = min(20_000, 50 * n_rows) + n_rows * (0.5 + 0.025 * n_columns)
    return n_queries * per_query + 2 * n_rows * n_columns


def wants_cpu_kernel(place: Place, wish: str, portable_ns: float, is_loaded: bool = False) -> bool:
    """Whether a job should run in compiled CPU code, given the `engine` setting."""
    if not place.is_numpy or wish == "portable":
        return False
    return wish == "tuned" or is_loaded or portable_ns > _WORTH_LOADING_NS


def _wants_cuda_kernel(place: Place, metric: Metric, wish: str) -> bool:
    if not place.is_cuda or wish == "portable" or cuda.recipe_for(metric) is None:
        return False
    return use_kernels(place, wish)


def choose_engine(
    place: Place, metric: Metric, wish: str, n_queries: int, shape: tuple[int, int]
) -> Engine:
    """The engine for `n_queries` on training rows of `shape`, given the `engine` setting."""
    is_loaded = f"{__package__}.cpu.engine" in sys.modules
    if wants_cpu_kernel(place, wish, _portable_ns(n_queries, *shape), is_loaded):
        from .cpu.engine import CpuEngine

        if (engine := CpuEngine()).encodings(metric):
            return engine
    if shape[1] <= cuda.MOST_COLUMNS and _wants_cuda_kernel(place, metric, wish):
        from .cuda.checked import CheckedEngine

        return CheckedEngine(place, wish)
    return PortableEngine(place)


def describe_engines() -> dict[str, str]:
    """A line for each engine: what it uses here, or why it cannot run."""
    from .cpu.isa import ISA

    return {
        "portable": "Array API calls, on any device",
        "tuned CPU": f"Numba, {ISA.name}",
        **describe_gpus(),
    }
