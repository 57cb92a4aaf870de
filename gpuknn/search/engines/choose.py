"""The table of engines, and which of them serves a job."""

from collections.abc import Callable
from typing import NamedTuple

from ...inputs import is_sparse
from ..job import Job
from . import cuda
from .base import Engine
from .brute import BruteForceEngine
from .cpu.choice import uses_kernels
from .cpu.native.library import DENSE, LIBRARIES
from .cpu.recipes import recipe_for
from .cpu.scans.base import ScanEngine, ScanSegment
from .cuda.health import describe_gpus, use_kernels
from .portable import PortableEngine
from .precomputed import PrecomputedEngine

# Up to this many terms (queries x rows x columns), computing them all beats preparing.
_BRUTE_FORCE_TERMS = 100_000
# Ranking a pair takes as long as this many terms. The kernels do that far faster.
_TERMS_PER_PAIR = 16
# One column of one pair, by brute force.
_TERM_NS = 5.0
# Up to this many columns, a tree spares the portable engine about this share of its pairs.
_PRUNED_COLUMNS, _PRUNED_SHARE = 12, 0.75


class Offer(NamedTuple):
    """One line of `ENGINES`."""

    supports: Callable[[Job], bool]  # whether it can search these rows, by this metric, there
    #: The engine, or None if it cannot run here or the job would not repay loading it. The second
    #: argument marks a dry run, which compiles nothing.
    start: Callable[[Job, bool], Engine | None]


def _can_screen(job: Job) -> bool:
    return job.metric.screen_norm is not None and not is_sparse(job.rows)


def _portable_ns(job: Job) -> float:
    """A rough time for the job without kernels, on one core."""
    if not _can_screen(job):
        return _TERM_NS * job.n_terms
    pair_ns = 0.5 + job.n_columns * (0.025 if job.metric.screen_norm == 2 else 0.4)
    pair_ns *= 1 - _PRUNED_SHARE * (job.n_columns <= _PRUNED_COLUMNS)
    query_ns = min(20_000, 50 * job.n_rows) + job.n_rows * pair_ns
    return job.n_queries * query_ns + 2 * job.n_rows * job.n_columns


def _cuda_supports(job: Job) -> bool:
    is_narrow = job.n_columns <= cuda.MOST_COLUMNS
    return job.place.is_cuda and is_narrow and cuda.recipe_for(job.metric) is not None


def _start_cuda(job: Job, _is_dry_run: bool) -> Engine | None:
    if job.requested_engine == "portable" or not use_kernels(job.place, job.requested_engine):
        return None
    from .cuda.checked import CheckedEngine

    return CheckedEngine(job.place, job.requested_engine)


def _cpu_supports(job: Job) -> bool:
    return job.place.is_numpy and _can_screen(job) and recipe_for(job.metric) is not None


def _start_cpu(job: Job, is_dry_run: bool) -> Engine | None:
    requested, job_ns = job.requested_engine, _portable_ns(job)
    n_terms = job.n_terms + _TERMS_PER_PAIR * job.n_queries * job.n_rows
    if requested == "auto" and n_terms < _BRUTE_FORCE_TERMS:
        return None
    if not uses_kernels(DENSE, job.place, requested, job_ns, is_dry_run=is_dry_run):
        return None
    from .cpu.engine import CpuEngine

    return CpuEngine()


def _scan_for(job: Job) -> type[ScanSegment] | None:
    """The CPU kernel for rows that have no screen of the common kind, if there is one."""
    if not job.place.is_numpy or job.streamed or _can_screen(job):
        return None
    from .cpu.scans import SCANS

    return next((scan for scan in SCANS if scan.supports(job.metric, job.rows)), None)


def _start_scan(job: Job, is_dry_run: bool) -> Engine | None:
    scan, requested, job_ns = _scan_for(job), job.requested_engine, _portable_ns(job)
    assert scan is not None
    is_used = uses_kernels(scan.library, job.place, requested, job_ns, is_dry_run=is_dry_run)
    return ScanEngine(scan, job.metric) if is_used else None


def _start_portable(job: Job, _is_dry_run: bool) -> Engine | None:
    is_tiny = job.requested_engine == "auto" and job.n_terms < _BRUTE_FORCE_TERMS
    return None if is_tiny else PortableEngine(job.place)


#: The first engine that supports a job and starts for it serves it.
ENGINES = (
    Offer(lambda job: job.metric.is_precomputed, lambda job, _: PrecomputedEngine(job.metric)),
    Offer(_cuda_supports, _start_cuda),
    Offer(_cpu_supports, _start_cpu),
    Offer(lambda job: _scan_for(job) is not None, _start_scan),
    Offer(_can_screen, _start_portable),
    Offer(lambda _: True, lambda job, _: BruteForceEngine(job.metric)),
)


def choose_engine(job: Job, *, is_dry_run: bool = False) -> Engine:
    started = (offer.start(job, is_dry_run) for offer in ENGINES if offer.supports(job))
    return next(engine for engine in started if engine is not None)


def describe_engines() -> dict[str, str]:
    """A line for each engine: what it uses here, or why it cannot run."""
    from .cpu.isa import ISA

    kernels = ", ".join(f"{name} kernels {each.describe()}" for name, each in LIBRARIES.items())
    return {
        "portable": "Array API calls, on any device",
        "tuned CPU": f"{ISA.name}; {kernels}",
        **describe_gpus(),
    }
