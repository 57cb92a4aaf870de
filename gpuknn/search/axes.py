"""Principal axes from a sample, as matrices that provably lengthen no vector."""

import math

from ..backend import ops
from ..backend.place import Array, namespace, place_of


def principal_axes(sample: Array, count: int) -> Array:
    """About the `count` directions in which `sample` varies most, first to last: (columns, count).

    Poor axes would only loosen a bound, so one step of subspace iteration is enough.
    """
    xp, n_columns = namespace(sample), sample.shape[1]
    sample = xp.astype(sample, xp.float32)
    # A few wild rows must not claim the axes.
    lengths = xp.sqrt(xp.vecdot(sample, sample))
    usual = float(xp.sort(lengths)[sample.shape[0] * 9 // 10]) or 1.0
    sample *= (1.0 / ops.at_least(lengths, usual))[:, None]
    basis = None
    if count < 0.7 * n_columns:
        basis = xp.linalg.qr(sample.T @ (sample @ sample[: count + 8, :].T)).Q
        sample = sample @ basis
    axes = xp.flip(xp.linalg.eigh(sample.T @ sample).eigenvectors, axis=1)[:, :count]
    return axes if basis is None else basis @ axes


def evened_out(axes: Array) -> Array:
    """Columns rotated to share their variance about equally, so that integers cover them well."""
    place, width = place_of(axes), axes.shape[1]
    xp = place.xp
    # The discrete Hartley transform is orthogonal at any size.
    counts = xp.astype(place.arange(width), xp.float64)
    angles = (2 * math.pi / width) * counts[:, None] * counts
    return axes @ xp.astype((xp.cos(angles) + xp.sin(angles)) / math.sqrt(width), axes.dtype)


def contracting(axes: Array) -> Array:
    """Nearly orthonormal `axes` in float32, shrunk until their spectral norm is at most 1."""
    xp, width = namespace(axes), axes.shape[1]
    wide = xp.astype(axes, xp.float64)
    # No eigenvalue of the Gram matrix exceeds its largest absolute row sum (Gershgorin).
    norm = math.sqrt(float(xp.max(xp.sum(xp.abs(wide.T @ wide), axis=1))))
    return xp.astype(wide / (norm * (1 + math.sqrt(width) * 2.0**-22)), xp.float32)
