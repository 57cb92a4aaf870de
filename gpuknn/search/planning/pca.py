"""Principal axes from a sample, as matrices that provably lengthen no vector."""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

import numpy as np

from ...backend import Array, namespace, ops, place_of, run_tasks, spans
from ..screening.bound import spectral_bound

# The multiplications that pay for waking a thread.
_THREAD_PRODUCTS = 10**7
#: Finding this share of all the axes takes as long as finding them all.
WHOLE_SHARE = 0.6


def principal_axes(sample: Array, count: int, threads: int = 1) -> Array:
    """About the `count` directions in which `sample` varies most, first to last: (columns, count).

    Poor axes would only loosen a bound, so one step of subspace iteration is enough.
    """
    xp, (n_rows, n_columns) = namespace(sample), sample.shape
    sample = xp.astype(sample, xp.float32)
    # A few outlying rows must not claim the axes.
    lengths = xp.sqrt(xp.vecdot(sample, sample))
    usual = float(xp.sort(lengths)[n_rows * 9 // 10]) or 1.0
    sample *= (1.0 / ops.at_least(lengths, usual))[:, None]
    threads = min(threads, 1 + math.prod(sample.shape) * count // _THREAD_PRODUCTS)
    parts = [sample[span, :] for span in spans(n_rows, math.ceil(n_rows / threads))]

    def added_up(product: Callable[[Array], Array]) -> Array:
        return sum(run_tasks(product, parts, threads))

    def scatter(vectors: Array) -> Array:
        return vectors.T @ vectors

    def leading(gram: Array) -> Array:
        return xp.flip(xp.linalg.eigh(gram).eigenvectors, axis=1)[:, : min(count, gram.shape[0])]

    if count >= WHOLE_SHARE * n_columns:
        return leading(added_up(scatter))
    seeds = sample[: min(count + 8, n_rows), :].T
    basis = xp.linalg.qr(added_up(lambda part: part.T @ (part @ seeds))).Q
    return basis @ leading(added_up(lambda part: scatter(part @ basis)))


@lru_cache(16)
def _hartley(width: int) -> Array:
    """The discrete Hartley transform, which is orthogonal at any size."""
    angles = 2 * np.pi / width * np.arange(width)
    phases = np.outer(np.arange(width), np.arange(width)) % width
    return ((np.cos(angles) + np.sin(angles)) / math.sqrt(width)).astype(np.float32)[phases]


def evened_out(axes: Array, stage_width: int = 0, first_width: int = 0) -> Array:
    """Columns rotated to share their variance about equally, so that integers cover them well.

    The columns of each stage are rotated among themselves.
    """
    place, width = place_of(axes), axes.shape[1]
    starts = [0, *range(first_width or stage_width or width, width, stage_width or width)]
    xp, parts = place.xp, (axes[:, start:stop] for start, stop in pairwise([*starts, width]))
    rotated = [
        part @ xp.astype(place.put(_hartley(part.shape[1])), axes.dtype, copy=False)
        for part in parts
    ]
    return xp.concat(rotated, axis=1)


def contracting(axes: Array) -> Array:
    """Nearly orthonormal `axes` in float32, shrunk until their spectral norm is at most 1."""
    xp, width = namespace(axes), axes.shape[1]
    wide = xp.astype(axes, xp.float64)
    norm = spectral_bound(wide)
    return xp.astype(wide / (norm * (1 + math.sqrt(width) * 2.0**-22)), xp.float32)
