"""The tuned CUDA engine: an int8 or float16 screen on the tensor cores, and a fused float64 refine.

`engine` and `quantized` drive the Triton kernels (`pack`, `screen`, `refine`, `rdist`) on CuPy's
arrays or torch's, and `launch` runs them. `checked` compares each variant with the portable engine
before its first use, and falls back to that engine. `health` says whether the kernels can run on a
GPU, and `choice` whether a GPU is worth using. Only these last two can be imported without Triton.
"""

from typing import NamedTuple

from ....backend import Array
from ....metrics import Correlation, Cosine, Mahalanobis, Metric, Minkowski, Weighted

#: The kernels number the values in a block of vectors, or in a square map, in 32 bits.
MOST_COLUMNS = 2**15


class KernelError(RuntimeError):
    """A kernel cannot be compiled, loaded or launched."""


class Recipe(NamedTuple):
    """A metric's reduced distance, as `rdist.exact_rdist` knows it."""

    form: str
    parameters: Array | None = None  # on the host: a weight for each column, or a square map


def recipe_for(metric: Metric) -> Recipe | None:
    """None unless the metric is Euclidean after a transform, and has a screen."""
    if metric.screen_norm != 2 or metric.has_embedding_errors:
        return None
    if type(metric) in (Cosine, Correlation):
        return Recipe("correlation" if type(metric) is Correlation else "cosine")
    if type(metric) is Minkowski and metric.p == 2:
        return Recipe("squares")
    if type(metric) is Weighted and metric.base.p == 2:
        return Recipe("squares", metric.weights)
    return Recipe("mapped", metric.factor) if type(metric) is Mahalanobis else None


def has_kernels(metric: Metric) -> bool:
    """Whether the kernels serve `metric`, once it has learnt whatever it must from the rows."""
    if isinstance(metric, Weighted | Mahalanobis):
        return metric.base.p == 2
    return recipe_for(metric) is not None
