"""Selecting and sorting, with few branches that depend on the data: those would be mispredicted."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from . import jit
from .jit import I32, I64, emitted, helper, i64s

_FEW = 16
_FEW_SCORES = ir.VectorType(I32, _FEW)


@emitted(types.int32, *[types.int64] * 3)
def _kth_score(builder: Any, keys: Any, count: Any, k: Any) -> Any:
    """The k-th smallest high half of `keys`, for k up to 16: an insertion sort in registers."""

    def insert(i: Any, best: list[Any]) -> list[Any]:
        score = jit.load(
            builder, builder.add(keys, builder.add(builder.shl(i, I64(3)), I64(4))), I32
        )
        scores = jit.splat(builder, score, _FEW)
        lanes = _FEW_SCORES([_FEW, *range(_FEW - 1)])
        pushed = jit.vector_call(
            builder, "smax", builder.shuffle_vector(best[0], scores, lanes), scores
        )
        return [jit.vector_call(builder, "smin", best[0], pushed)]

    best = jit.loop(builder, count, [_FEW_SCORES([2**31 - 1] * _FEW)], insert)[0]
    return builder.extract_element(best, builder.sub(k, I64(1)))


@helper
def _partition(address: int, low: int, high: int, pivot: int) -> int:
    """Move the keys below `pivot` to the front of low..high-1, and return where they end."""
    keys, border = i64s(address), low
    for i in range(low, high):
        key = keys[i]
        keys[i] = keys[border]
        keys[border] = key
        border += key < pivot
    return border


@helper
def smallest_first(address: int, count: int, k: int) -> None:
    """Move the k smallest of `count` distinct int64 keys to the front (quickselect)."""
    keys, low, high, seed = i64s(address), 0, count, count
    while low < k < high:
        # Pivots from fixed places would be slow on some orders, such as that of sorted tables.
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        size = high - low
        a, b = keys[low + (seed * size >> 31)], keys[low + ((seed & 0xFFFF) * size >> 16)]
        c = keys[low + (size >> 1)]
        pivot = max(min(a, b), min(max(a, b), c))
        border = _partition(address, low, high, pivot + (seed >> 30))
        if border <= k:
            low = border
        else:
            high = border


@helper
def best_first(address: int, count: int, k: int) -> int:
    """Move the k keys with the best scores to the front, or more if they tie; returns how many."""
    if count <= k:
        return count
    if k <= _FEW:
        return _partition(
            address, np.int64(0), count, _kth_score(address, count, k) << 32 | 0xFFFFFFFF
        )
    smallest_first(address, count, k)
    return k


@helper
def merge(left: int, n_left: int, right: int, n_right: int, out: int, limit: int) -> None:
    """Merge two ascending lists of (sum, row) pairs into `out`, up to `limit` pairs.

    Sums are not negative, so their bits order as integers; adding the carry of the rows'
    comparison applies the whole ordering rule without a branch.
    """
    left_end, right_end = left + 16 * n_left, right + 16 * n_right
    end = out + 16 * min(limit, n_left + n_right)
    while out < end and left < left_end and right < right_end:
        a, b = i64s(left), i64s(right)
        step = 16 * (a[0] + (a[1] > b[1]) > b[0])
        source = i64s(left + (right - left) * (step >> 4))
        i64s(out)[0], i64s(out)[1] = source[0], source[1]
        left, right, out = left + 16 - step, right + step, out + 16
    rest = i64s(left if left < left_end else right)
    for i in range((end - out) >> 3):
        i64s(out)[i] = rest[i]


@helper
def insert(address: int, count: int, value: int, row: int) -> None:
    """Add a pair to the ascending list of `count` pairs."""
    pairs = i64s(address)
    while count and pairs[2 * count - 2] + (pairs[2 * count - 1] > row) > value:
        pairs[2 * count], pairs[2 * count + 1] = pairs[2 * count - 2], pairs[2 * count - 1]
        count -= 1
    pairs[2 * count], pairs[2 * count + 1] = value, row
