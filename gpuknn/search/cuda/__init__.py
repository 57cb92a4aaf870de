"""The tuned CUDA engine: an int8 or float16 screen on the tensor cores, and a fused float64 refine.

`engine` and `points` drive the Triton kernels (`pack`, `screen`, `refine`, `sums`); `launch` runs
them through CuPy. This module imports neither library until it is asked whether the engine can run.
"""

from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

from ...backend.devices import cuda_place, cuda_status
from ...backend.place import Array, Place
from ..engine import Plan
from ..frame import Frame
from ..metrics import Correlation, Cosine, Mahalanobis, Metric, Minkowski, Weighted

#: The kernels number the values in a block of points, or in a square map, in 32 bits.
MOST_COLUMNS = 2**15

_OLDEST_ARCHITECTURE = 80


class Recipe(NamedTuple):
    """A metric's sum, as `sums.exact_sums` knows it."""

    form: str
    parameters: Array | None = None  # on the host: a weight for each column, or a square map


def recipe_for(metric: Metric) -> Recipe | None:
    """None unless the metric is Euclidean after a transform, and has a screen."""
    if metric.screen_norm != 2:
        return None
    if type(metric) in (Cosine, Correlation):
        return Recipe("correlation" if type(metric) is Correlation else "cosine")
    if type(metric) is Minkowski and metric.p == 2:
        return Recipe("squares")
    if type(metric) is Weighted and metric.base.p == 2:
        return Recipe("squares", metric.weights)
    return Recipe("mapped", metric.factor) if type(metric) is Mahalanobis else None


def engine_problem(place: Place | None = None) -> str:
    """Why the engine cannot run on the GPU of `place` (or the current one); empty if it can."""
    count, problem = cuda_status()
    return _problem_on((place or cuda_place()).ordinal) if count else problem


@cache
def _problem_on(ordinal: int) -> str:
    place = cuda_place(ordinal)
    architecture = int(place.device.compute_capability)
    if architecture < _OLDEST_ARCHITECTURE:
        return f"it needs an Ampere GPU or later (sm_80), and {place.name} is sm_{architecture}"
    if find_spec("triton") is None:
        return "Triton is not installed. On Linux, gpuknn's 'cuda12' and 'cuda13' extras include it"
    try:
        from .launch import Launcher
        from .points import FLOAT16, Packer

        with place.active():
            row = place.zeros((1, 1), place.xp.float32)
            plan = Plan(Frame(Minkowski(), row[0, :], 1.0), FLOAT16)
            Packer(place, plan, Launcher(place)).queries(row)
            place.wait()
    except Exception as error:
        return f"Triton cannot build a kernel that {place.name} runs ({error})"
    return ""
