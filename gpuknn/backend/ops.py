"""Operations that the Array API lacks: a portable form, and a library's own call where faster."""

import math
import os
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module

import numpy as np

from .place import Array, Namespace, Place, namespace, place_of, to_numpy

# A weighted tally takes this many terms in one step, at the square of it in scratch space.
_TERMS_AT_ONCE = 16


def take(array: Array, ids: Array) -> Array:
    """`array[ids]` along the first axis, for non-negative `ids` of any shape."""
    if isinstance(array, np.ndarray):
        # np.take would first copy the whole of a strided array.
        return array.take(ids, axis=0) if array.flags.c_contiguous else array[ids]
    place = place_of(array)
    if place.is_cupy:
        return array.take(ids, axis=0)
    xp = place.xp
    taken = xp.take(array, xp.reshape(ids, (-1,)), axis=0)
    return xp.reshape(taken, (*ids.shape, *array.shape[1:]))


def as_dtype(array: Array, dtype: object) -> Array:
    """`astype` without a copy, and without the cost of a call, where none is needed."""
    return array if array.dtype == dtype else namespace(array).astype(array, dtype)


def _cells(place: Place, columns: Array, width: int) -> Array:
    """Where `columns` (rows, any) lie in a flattened table of the given width."""
    n_rows = columns.shape[0]
    return columns if n_rows == 1 else columns + place.arange(0, n_rows * width, width)[:, None]


def select(array: Array, rows: Array | slice) -> Array:
    """`take`, or a view for a slice."""
    return array[rows, ...] if isinstance(rows, slice) else take(array, rows)


def take_in_rows(matrix: Array, columns: Array) -> Array:
    """`matrix[i, columns[i, j]]`, for `columns` of shape (rows, any)."""
    place = place_of(matrix)
    if place.is_numpy or place.is_cupy:
        return matrix.take(_cells(place, columns, matrix.shape[1]))
    return place.xp.take_along_axis(matrix, columns, axis=1)


def put(array: Array, ids: Array, values: Array) -> None:
    """`array[ids] = values` along the first axis, where a repeated id gets any of its values."""
    place = place_of(array)
    if place.is_numpy or place.is_cupy or place.is_torch:
        array[ids] = values
    elif ids.shape[0]:
        xp, targets = place.xp, place.arange(array.shape[0])
        order = xp.argsort(ids)
        nearest = take(order, at_most(xp.searchsorted(take(ids, order), targets), ids.shape[0] - 1))
        is_set = xp.reshape(take(ids, nearest) == targets, (-1,) + (1,) * (array.ndim - 1))
        array[...] = xp.where(is_set, take(values, nearest), array)


def flatnonzero(mask: Array) -> Array:
    """Positions of the true entries of the flattened `mask`."""
    if isinstance(mask, np.ndarray):
        return mask.ravel().nonzero()[0]
    xp = namespace(mask)
    return xp.nonzero(xp.reshape(mask, (-1,)))[0]


def busy_groups(mask: Array) -> tuple[Array, int]:
    """The groups of the flattened `mask` that hold a true entry, and the size of a group.

    The mask is contiguous, and 8 divides its size.
    """
    if not place_of(mask).is_cupy:
        return flatnonzero(mask), 1
    # CuPy's `nonzero` is slow for each entry, so it looks at eight flags as one number.
    return mask.reshape(-1).view(np.int64).nonzero()[0], 8


def run_numbers(is_first: Array) -> Array:
    """For each entry, the number of its run, given a mask of where runs start."""
    xp = namespace(is_first)
    return xp.cumulative_sum(xp.astype(is_first, xp.int64)) - 1


def bincount(codes: Array, length: int, repeats: Array | None = None) -> Array:
    """How often each of 0..length-1 occurs in the vector `codes`, each entry `repeats` times."""
    place = place_of(codes)
    if place.is_numpy:
        return np.bincount(codes, repeats, length).astype(np.int64, copy=False)
    xp = place.xp
    if place.is_cupy:
        # CuPy's `bincount` waits twice, and its `add.at` takes no signed 64-bit integers.
        counts = place.zeros(length, xp.uint64)
        xp.add.at(counts, codes, 1 if repeats is None else xp.astype(repeats, xp.uint64))
        return counts.view(xp.int64)
    if place.is_torch:
        # torch's `bincount` waits for the GPU, and adds weights as floats.
        ones = place.full(codes.shape, 1, xp.int64) if repeats is None else repeats
        as_int64 = (xp.astype(part, xp.int64, copy=False) for part in (codes, ones))
        return place.zeros(length, xp.int64).index_add_(0, *as_int64)
    order = xp.argsort(codes)
    edges = xp.searchsorted(xp.astype(take(codes, order), xp.int64), place.arange(length + 1))
    if repeats is not None:
        edges = take(xp.cumulative_sum(take(repeats, order), include_initial=True), edges)
    return edges[1:] - edges[:-1]


def order_of_appearance(codes: Array, n_classes: int) -> Array:
    """The classes 0..n_classes-1 as first met in the vector `codes`. Absent ones come last."""
    xp, n_rows, sizes = namespace(codes), codes.shape[0], bincount(codes, n_classes)
    starts = at_most(xp.cumulative_sum(sizes) - sizes, n_rows - 1)
    first_rows = take(argsort_codes(codes, n_classes), starts)
    return xp.argsort(xp.where(sizes > 0, first_rows, n_rows), stable=True)


def numbered_as_met(codes: Array, n_classes: int | None = None) -> Array:
    """`codes` with the classes numbered as first met, so that their names cannot matter."""
    xp = namespace(codes)
    return take(xp.argsort(order_of_appearance(codes, n_classes or int(xp.max(codes)) + 1)), codes)


def argsort_codes(codes: Array, n_classes: int) -> Array:
    """The stable order of a vector of `codes`. NumPy sorts short integers in linear time."""
    xp = namespace(codes)
    return xp.argsort(xp.astype(codes, xp.int16) if n_classes < 2**15 else codes, stable=True)


def tally(slots: Array, weights: Array | None, width: int) -> Array:
    """Per row, the float64 total of `weights` (or ones) in each of `width` slots.

    Terms are added from left to right. A GPU scans in another order, so its last bits may differ.
    """
    place = place_of(slots)
    xp, (n_rows, n_terms) = place.xp, slots.shape
    cells = _cells(place, slots, width)
    if place.is_numpy:
        flat = None if weights is None else weights.ravel()
        counted = np.bincount(cells.ravel(), flat, n_rows * width)
        return counted.astype(np.float64, copy=False).reshape(n_rows, width)
    if weights is None:
        totals = xp.astype(bincount(xp.reshape(cells, (-1,)), n_rows * width), xp.float64)
    else:
        totals = place.zeros(n_rows * width, xp.float64)
        for first in range(0, n_terms, _TERMS_AT_ONCE):
            # Each term's slot gets its total so far, and then those of these terms that it has.
            some = slice(first, min(first + _TERMS_AT_ONCE, n_terms))
            is_same = cells[:, some, None] == cells[:, None, some]
            terms = xp.where(is_same, weights[:, some, None], 0.0)
            terms = xp.concat([take(totals, cells[:, None, some]), terms], axis=1)
            reached = xp.cumulative_sum(terms, axis=1)[:, -1, :]
            put(totals, xp.reshape(cells[:, some], (-1,)), xp.reshape(reached, (-1,)))
    return xp.reshape(totals, (n_rows, width))


def add_in_order(strips: Array) -> Array:
    """The float64 sum over the last axis but one, added from first to last."""
    if isinstance(strips, np.ndarray) and strips.shape[-1] > 1 and strips.strides[-1] == 8:
        # NumPy adds pairwise only along the axis that is fastest in memory.
        return np.add.reduce(strips, axis=-2, dtype=np.float64)
    place = place_of(strips)
    totals = place.zeros((*strips.shape[:-2], strips.shape[-1]), place.xp.float64)
    for number in range(strips.shape[-2]):
        totals += strips[..., number, :]
    return totals


def argpartition(matrix: Array, count: int) -> Array:
    """Column numbers that put the `count` smallest entries of each row first, in any order."""
    place = place_of(matrix)
    if place.is_numpy or place.is_cupy:
        return place.xp.argpartition(matrix, count - 1, axis=1)
    return place.xp.argsort(matrix, axis=1)


def smallest_columns(matrix: Array, count: int, period: int) -> Array:
    """The columns of each row's `count` smallest entries, in any order. `period` divides the width.

    Columns a period apart form a group, and those entries lie in the groups with the least minima.
    """
    place, (n_rows, width) = place_of(matrix), matrix.shape
    if 4 * count > period or width < 4 * period:
        return argpartition(matrix, count)[:, :count]
    xp, shape = place.xp, (n_rows, width // period, period)
    groups = argpartition(xp.min(xp.reshape(matrix, shape), axis=1), count)[:, :count]
    columns = groups[:, None, :] + place.arange(0, width, period)[:, None]
    columns = xp.reshape(columns, (n_rows, -1))
    return take_in_rows(columns, argpartition(take_in_rows(matrix, columns), count)[:, :count])


def lexsort(keys: Sequence[Array]) -> Array:
    """The stable order of vectors `keys`, most significant first."""
    xp = namespace(keys[0])
    order = xp.argsort(keys[-1], stable=True)
    for key in reversed(keys[:-1]):
        order = take(order, xp.argsort(take(key, order), stable=True))
    return order


@cache
def _exact_widening(cupy: Namespace) -> Callable[[Array, Array], Array]:
    def widen(values: Array, bits: Array) -> Array:
        wide = values.astype(np.float64)
        subnormal = (bits & np.int32(2**23 - 1)).astype(np.float64) * np.float64(2.0**-149)
        return cupy.where(wide == np.float64(0), cupy.copysign(subnormal, wide), wide)

    return cupy.fuse(widen)


def unflushed(array: Array) -> Array:
    """`array`, widened if its library would read its smallest values as 0, as CuPy's float32."""
    place = place_of(array)
    if not (place.is_cupy and array.dtype == np.float32):
        return array
    return _exact_widening(import_module("cupy"))(array, array.view(np.int32))


def sqrt(array: Array) -> Array:
    """The correctly rounded root, which torch's CPU kernel misses by a bit now and then."""
    place = place_of(array)
    if place.is_torch and place.device.type == "cpu":
        return place.put(np.sqrt(to_numpy(array)))
    return place.xp.sqrt(array)


def divide(array: Array, divisor: float) -> Array:
    """The correctly rounded quotient. On a GPU, torch multiplies by a number's reciprocal."""
    place = place_of(array)
    return array / (place.full((), divisor, array.dtype) if place.is_torch else divisor)


def contiguous(array: Array) -> Array:
    """A NumPy, CuPy or torch array in C order, copied only if it must be."""
    if place_of(array).is_torch:
        return array.contiguous()
    return array if array.flags.c_contiguous else array.copy(order="C")


def _scalar(place: Place, value: float, like: Array) -> Array:
    """`value` in a form that `minimum` takes: a 0-d array would cost CuPy one more launch."""
    return value if place.is_numpy or place.is_cupy else place.full((), value, like.dtype)


def at_most(array: Array, limit: float) -> Array:
    place = place_of(array)
    return place.xp.minimum(array, _scalar(place, limit, array))


def at_least(array: Array, limit: float) -> Array:
    place = place_of(array)
    return place.xp.maximum(array, _scalar(place, limit, array))


def clip_in_place(array: Array, limit: float) -> None:
    """Bring every entry of `array` into [-limit, limit]."""
    if isinstance(array, np.ndarray) or place_of(array).is_cupy:
        array.clip(-limit, limit, out=array)
    else:
        array[...] = at_most(at_least(array, -limit), limit)


def pad_rows(array: Array, n_rows: int, value: float) -> Array:
    """`array` lengthened to `n_rows` along the first axis."""
    if array.shape[0] == n_rows:
        return array
    place = place_of(array)
    filler = place.full((n_rows - array.shape[0], *array.shape[1:]), value, array.dtype)
    return place.xp.concat([array, filler])


def scattering_stride(total: int) -> int:
    """A step that visits all of range(total), modulo `total`, and is well spread at every stage."""
    stride = max(1, int(total * (math.sqrt(5) - 1) / 2))
    while math.gcd(stride, total) != 1:
        stride += 1
    return stride


def scattered_order(place: Place, total: int, count: int) -> Array:
    """The first `count` numbers of a fixed shuffle of range(total)."""
    return place.arange(min(count, total)) * scattering_stride(total) % total


def float32_products_are_ieee(place: Place) -> bool:
    """Whether a float32 matmul keeps float32 precision, rather than TF32's or bfloat16's."""
    if place.is_cupy:
        # The second is read by cuBLAS itself, whatever CuPy asks for.
        switches = ("CUPY_TF32", "NVIDIA_TF32_OVERRIDE")
        return all(os.environ.get(name, "0") in ("", "0") for name in switches)
    # torch's precision follows global switches and autocast, which can change after `fit`.
    return not place.is_torch
