"""Whether a job runs on the CPU's kernels. That changes its time, and never its answer."""

from ....backend import HOST, Place, thread_count
from ..self_check import warn_once
from .native.library import Library

#: Loading a library takes about this long. Jobs that should finish sooner do not ask for it.
WORTH_LOADING_NS = 20e6


def repays_kernels(library: Library, job_ns: float, is_dry_run: bool) -> bool:
    """Whether `engine="auto"` should get `library`. Nothing else depends on what ran before.

    `job_ns` is the portable engine's time on one core, for all the queries on these rows so far.
    Compiling waits until the time spent without it, by all processes, would have paid for it.
    """
    if library.is_tried:
        return True
    if job_ns <= WORTH_LOADING_NS:
        return False
    if library.problem(may_compile=False) is not None:
        return True
    seconds = job_ns / 1e9 / thread_count(HOST, None)
    if seconds <= library.compile_seconds and not is_dry_run:
        seconds = library.add_time_without(seconds)
    return seconds > library.compile_seconds


def uses_kernels(
    library: Library,
    place: Place,
    requested: str,
    job_ns: float,
    *,
    is_dry_run: bool = False,
) -> bool:
    """Whether a job runs on `library`, given the `engine` setting.

    If so, the library is now loaded; but a mere estimate under "auto" compiles nothing.
    """
    if not place.is_numpy or requested == "portable":
        return False
    if requested == "tuned":
        library.require()
    elif not repays_kernels(library, job_ns, is_dry_run):
        return False
    if problem := library.problem(may_compile=not is_dry_run):
        warn_once(
            f"gpuknn's {library.name} CPU kernels cannot be used: {problem}. The portable engine "
            "gives the same answers, more slowly. `gpuknn compile` tries again."
        )
    return not problem
