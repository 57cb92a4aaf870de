"""Selecting and sorting, with few branches that depend on the data: those would be mispredicted."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from . import emit
from .emit import I32, I64
from .jit import emitted, helper
from .pointers import f64s, i32s, i64s

#: Up to this many keys are ranked by comparing all pairs in vector registers.
_FEW = 32
_SCORES = ir.VectorType(I32, _FEW)
_LANE_NUMBERS = _SCORES(list(range(_FEW)))
_HIGHEST = _SCORES([2**31 - 1] * _FEW)


@emitted(types.void, *[types.int64] * 3)
def _rank_lanes(builder: Any, keys: Any, count: Any, out: Any) -> None:
    """Deal the keys' scores into 32 lanes; write each lane's lowest score, then the lanes' ranks.

    It reads up to 31 keys past the end. Scores lose their last five bits to the lane's number,
    which makes the ranks distinct.
    """

    def deal(turn: Any, lowest: list[Any]) -> list[Any]:
        first = builder.mul(turn, I64(_FEW))
        pairs = emit.load(
            builder, builder.add(keys, builder.mul(first, I64(8))), ir.VectorType(I32, 2 * _FEW)
        )
        left = emit.splat(builder, builder.trunc(builder.sub(count, first), I32), _FEW)
        is_key = builder.icmp_signed("<", _LANE_NUMBERS, left)
        scores = builder.select(
            is_key, emit.shuffled(builder, pairs, range(1, 2 * _FEW, 2)), _HIGHEST
        )
        return [emit.vector_call(builder, "smin", lowest[0], scores)]

    turns = builder.udiv(builder.add(count, I64(_FEW - 1)), I64(_FEW))
    lowest = emit.loop(builder, turns, [_HIGHEST], deal)[0]
    lowest = builder.or_(builder.and_(lowest, _SCORES([-_FEW] * _FEW)), _LANE_NUMBERS)
    emit.store(builder, lowest, out)

    def compare(lane: Any, ranks: list[Any]) -> list[Any]:
        other = emit.load(builder, builder.add(out, builder.mul(lane, I64(4))), I32)
        is_above = builder.icmp_signed(">", lowest, emit.splat(builder, other, _FEW))
        return [builder.sub(ranks[0], builder.sext(is_above, _SCORES))]

    n_lanes = emit.call(builder, "llvm.smin.i64", I64, count, I64(_FEW))
    ranks = emit.loop(builder, n_lanes, [_SCORES(None)], compare)[0]
    emit.store(builder, ranks, emit.offset(builder, out, 4 * _FEW))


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
def best_first(address: int, count: int, k: int, spare: int) -> None:
    """Move about the k best of the keys to the front; if they are few, in about their order.

    This only decides what is refined first. `spare` is room for 512 bytes.
    """
    keys, lowest, ranks = i64s(address), i32s(spare), i32s(spare + 4 * _FEW)
    if count > _FEW and 3 * k <= 2 * _FEW:
        # k lanes hold a score up to the k-th lowest lane's, so the k best keys are within it.
        _rank_lanes(address, count, spare)
        limit = -(2**31)
        for lane in range(_FEW):
            limit = max(limit, lowest[lane] if ranks[lane] < k else limit)
        count = _partition(address, np.int64(0), count, (limit | _FEW - 1) << 32 | 0xFFFFFFFF)
    if count > _FEW:
        smallest_first(address, count, k)
    else:
        _rank_lanes(address, count, spare)
        ordered = i64s(spare + 8 * _FEW)
        for i in range(count):
            ordered[ranks[i]] = keys[i]
        for i in range(count):
            keys[i] = ordered[i]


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


@helper
def bucket(address: int, count: int, out: int) -> int:
    """Deal `count` pairs into as many equal ranges of sums; returns the size of the fullest.

    `out` needs 20 bytes for each pair.
    """
    sums, rows, ends = f64s(address), i64s(address), i32s(out + 16 * count)
    low = high = sums[0]
    for i in range(count):
        low, high, ends[i] = min(low, sums[2 * i]), max(high, sums[2 * i]), 0
    scale = (count - 1) / max(high - low, 1e-290)
    for i in range(count):
        ends[int((sums[2 * i] - low) * scale)] += 1
    total = fullest = 0
    for i in range(count):
        fullest, total, ends[i] = max(fullest, ends[i]), total + ends[i], total
    for i in range(count):
        number = int((sums[2 * i] - low) * scale)
        at = ends[number]
        f64s(out)[2 * at], i64s(out)[2 * at + 1] = sums[2 * i], rows[2 * i + 1]
        ends[number] = at + 1
    return fullest
