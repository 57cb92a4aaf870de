"""Whether the kernels can run on each GPU, and saying so when they cannot."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec

from ....backend import Namespace, Place, cuda_place, cuda_status, gist, hardware
from ..self_check import Disagreement, warn_once
from . import KernelError

_OLDEST_ARCHITECTURE = 80

#: For each library and GPU that has been checked, why the kernels cannot run; empty if they can.
problems: dict[tuple[Namespace, str], str] = {}


def engine_problem(place: Place) -> str:
    """Why the kernels cannot run in `place`; empty if they can. The first call tries them."""
    key = place.xp, place.name
    if key not in problems:
        problems.setdefault(key, _first_problem(place))
    return problems[key]


def _first_problem(place: Place) -> str:
    if not (place.is_cupy or (place.is_torch and import_module("torch").version.cuda)):
        return "they need CuPy, or a CUDA build of torch"
    if (architecture := hardware(place).architecture) < _OLDEST_ARCHITECTURE:
        return f"they need an Ampere GPU or later (sm_80), and {place.name} is sm_{architecture}"
    if find_spec("triton") is None:
        return "Triton is not installed. On Linux, torch and gpuknn's CUDA extras bring it"
    try:
        _import_triton()
        from .checked import check_first_use

        check_first_use(place)
    except (KernelError, Disagreement) as error:
        return str(error)
    except Exception as error:
        return f"their check failed ({type(error).__name__}: {gist(error)})"
    return ""


def _import_triton() -> None:
    """Import Triton so that it binds to its own LLVM. Binding to TensorFlow's is fatal."""
    if "triton" in sys.modules or "tensorflow" not in sys.modules:
        return
    if os.environ.get("LD_PRELOAD"):
        # Deep binding would also bypass a preloaded allocator, and then free its memory wrongly.
        raise KernelError("with LD_PRELOAD set, Triton must be imported before TensorFlow")
    flags = sys.getdlopenflags()
    sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
    try:
        import_module("triton")
    finally:
        sys.setdlopenflags(flags)


def use_kernels(place: Place, requested: str) -> bool:
    """Whether the kernels can run. If not, that is an error under "tuned", and else a warning."""
    if not (problem := engine_problem(place)):
        return True
    message = f"The CUDA kernels cannot run on {place.name}: {problem}."
    if requested == "tuned":
        raise RuntimeError(f"{message} Use engine='auto' rather than engine='tuned'.")
    warn_once(f"{message} Searches will be slower, with the same answers.")
    return False


def retire(place: Place, problem: str) -> None:
    """Use no kernel in `place` again in this process."""
    problems[place.xp, place.name] = problem


def describe_gpus() -> dict[str, str]:
    """A line for each GPU: the result of the kernels' check there."""
    count, problem = cuda_status()
    if not count:
        return {"tuned CUDA": f"unavailable: {problem}"}
    return {f"tuned cuda:{ordinal}": _describe(ordinal) for ordinal in range(count)}


def _describe(ordinal: int) -> str:
    try:
        place = cuda_place(ordinal)
    except RuntimeError as error:
        return f"unavailable: {error}"
    if problem := engine_problem(place):
        return f"unavailable: {problem}"
    library, architecture = "CuPy" if place.is_cupy else "torch", hardware(place).architecture
    return f"Triton on {library}, sm_{architecture}; agrees with the portable engine"
