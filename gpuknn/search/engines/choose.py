"""Which engine serves a job."""

from ...backend import Place
from ...metrics import Metric
from . import cuda
from .base import Engine
from .cpu.choice import uses_kernels
from .cpu.native.library import DENSE, LIBRARIES
from .cpu.recipes import recipe_for
from .cuda.health import describe_gpus, use_kernels
from .portable import PortableEngine

# Up to this many columns, a tree spares the portable engine about this share of its pairs.
_PRUNED_COLUMNS, _PRUNED_SHARE = 12, 0.75


def _portable_ns(metric: Metric, n_queries: int, n_rows: int, n_columns: int) -> float:
    """A rough time for the portable engine, on one core."""
    pair_ns = 0.5 + n_columns * (0.025 if metric.screen_norm == 2 else 0.4)
    pair_ns *= 1 - _PRUNED_SHARE * (n_columns <= _PRUNED_COLUMNS)
    return n_queries * (min(20_000, 50 * n_rows) + n_rows * pair_ns) + 2 * n_rows * n_columns


def _wants_cuda_kernel(place: Place, metric: Metric, requested: str) -> bool:
    if not place.is_cuda or requested == "portable" or cuda.recipe_for(metric) is None:
        return False
    return use_kernels(place, requested)


def choose_engine(
    place: Place,
    metric: Metric,
    requested: str,
    n_queries: int,
    shape: tuple[int, int],
    *,
    is_dry_run: bool = False,
) -> Engine:
    """The engine for `n_queries` on training rows of `shape`, given the `engine` setting."""
    job_ns = _portable_ns(metric, n_queries, *shape)
    has_kernel = place.is_numpy and metric.screen_norm is not None and recipe_for(metric)
    if has_kernel and uses_kernels(DENSE, place, requested, job_ns, is_dry_run=is_dry_run):
        from .cpu.engine import CpuEngine

        return CpuEngine()
    if shape[1] <= cuda.MOST_COLUMNS and _wants_cuda_kernel(place, metric, requested):
        from .cuda.checked import CheckedEngine

        return CheckedEngine(place, requested)
    return PortableEngine(place)


def describe_engines() -> dict[str, str]:
    """A line for each engine: what it uses here, or why it cannot run."""
    from .cpu.isa import ISA

    kernels = ", ".join(f"{name} kernels {each.describe()}" for name, each in LIBRARIES.items())
    return {
        "portable": "Array API calls, on any device",
        "tuned CPU": f"{ISA.name}; {kernels}",
        **describe_gpus(),
    }
