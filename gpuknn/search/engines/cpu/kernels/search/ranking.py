"""Selecting low scores, with few branches that depend on the data: those would be mispredicted."""

from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ...records import FEW
from ..llvm import emit
from ..llvm.emit import I32, I64
from ..llvm.jit import emitted, helper, keep_small
from ..llvm.pointers import i32s, i64s

_SCORES = ir.VectorType(I32, FEW)
_LANE_NUMBERS = _SCORES(list(range(FEW)))
NO_SCORE = 2**31 - 1
_HIGHEST = _SCORES([NO_SCORE] * FEW)


def _ranks(builder: Any, scores: Any, n_lanes: Any, copy: Any) -> Any:
    """For each score, how many of the first `n_lanes` are lower. They are stored at `copy`."""
    emit.store(builder, scores, copy)

    def compare(lane: Any, ranks: list[Any]) -> list[Any]:
        other = emit.load(builder, builder.add(copy, builder.mul(lane, I64(4))), I32)
        is_above = builder.icmp_signed(">", scores, emit.splat(builder, other, scores.type.count))
        return [builder.sub(ranks[0], builder.sext(is_above, scores.type))]

    return emit.loop(builder, n_lanes, [scores.type(None)], compare)[0]


@emitted(types.void, *[types.int64] * 3)
def _rank_lanes(builder: Any, keys: Any, count: Any, out: Any) -> None:
    """Spread the keys' scores over 32 lanes; write each lane's minimum, then the lanes' ranks.

    It reads up to 31 keys past the end. Scores lose their last five bits to the lane's number,
    which makes the ranks distinct.
    """

    def distribute(batch: Any, lowest: list[Any]) -> list[Any]:
        first = builder.mul(batch, I64(FEW))
        pairs = emit.load(
            builder, builder.add(keys, builder.mul(first, I64(8))), ir.VectorType(I32, 2 * FEW)
        )
        left = emit.splat(builder, builder.trunc(builder.sub(count, first), I32), FEW)
        is_key = builder.icmp_signed("<", _LANE_NUMBERS, left)
        scores = builder.select(
            is_key, emit.shuffled(builder, pairs, range(1, 2 * FEW, 2)), _HIGHEST
        )
        return [emit.vector_call(builder, "smin", lowest[0], scores)]

    n_batches = builder.udiv(builder.add(count, I64(FEW - 1)), I64(FEW))
    lowest = emit.loop(builder, n_batches, [_HIGHEST], distribute)[0]
    lowest = builder.or_(builder.and_(lowest, _SCORES([-FEW] * FEW)), _LANE_NUMBERS)
    ranks = _ranks(builder, lowest, emit.call(builder, "llvm.smin.i64", I64, count, I64(FEW)), out)
    emit.store(builder, ranks, emit.offset(builder, out, 4 * FEW))


@emitted(types.void, types.int64)
def clear_lowest(builder: Any, lowest: Any) -> None:
    emit.store(builder, _HIGHEST, lowest)


def _emit_noting(builder: Any, lanes: int, lowest: Any, keys: Any, count: Any) -> Any:
    vector = ir.VectorType(I32, lanes)
    starts = [emit.offset(builder, lowest, FEW * number) for number in range(4)]
    moved_up = vector([lanes, *range(lanes - 1)])

    def add(number: Any, held: list[Any]) -> list[Any]:
        at = builder.add(keys, builder.add(builder.mul(number, I64(8)), I64(4)))
        score = emit.splat(builder, emit.load(builder, at, I32), lanes)
        before = [builder.shuffle_vector(held[-1], score, moved_up), *held[:-1]]
        raised = (emit.vector_call(builder, "smax", each, score) for each in before)
        return [emit.vector_call(builder, "smin", *pair) for pair in zip(held, raised, strict=True)]

    held = emit.loop(builder, count, [emit.load(builder, at, vector) for at in starts], add)
    for scores, at in zip(held, starts, strict=True):
        emit.store(builder, scores, at)
    return count


@emitted(types.int64, *[types.int64] * 4)
def note_lowest(builder: Any, lowest: Any, keys: Any, count: Any, k: Any) -> Any:
    """Insert the scores of `count` keys into a sorted list of the `FEW` lowest; returns its k-th.

    Rank r is in lane r // 4 of vector r % 4, so moving every score up a rank takes one shuffle.
    That is quicker in the short vectors that a small k can do with.
    """
    cases = {n: partial(_emit_noting, builder, 4 << n, lowest, keys, count) for n in (0, 1)}
    rank = builder.sub(k, I64(1))
    emit.switch(builder, builder.lshr(rank, I64(4)), cases)
    start = builder.add(lowest, builder.mul(builder.and_(rank, I64(3)), I64(FEW)))
    kth = emit.load(builder, builder.add(start, builder.and_(rank, I64(-4))), I32)
    return builder.sext(kth, I64)


def _emit_bounding(builder: Any, lanes: int, scores: Any, k: Any, spare: Any) -> Any:
    vector = ir.VectorType(I32, lanes)
    starts = (emit.offset(builder, scores, 4 * first) for first in range(0, 64, lanes))
    parts = [emit.load(builder, start, vector) for start in starts]
    lowest = reduce(partial(emit.vector_call, builder, "smin"), parts)
    ranks = _ranks(builder, lowest, I64(lanes), spare)
    is_early = builder.icmp_signed("<", ranks, emit.splat(builder, builder.trunc(k, I32), lanes))
    early = builder.select(is_early, lowest, vector([-NO_SCORE] * lanes))
    return builder.sext(emit.call(builder, f"llvm.vector.reduce.smax.v{lanes}i32", I32, early), I64)


@emitted(types.int64, *[types.int64] * 3)
def bound_on_kth(builder: Any, scores: Any, k: Any, spare: Any) -> Any:
    """A cheap upper bound on the k-th lowest of 64 scores. k is at most `FEW`.

    It is the k-th lowest of the lanes' minima, since k lanes each hold a score no higher.
    """
    cases = {n: partial(_emit_bounding, builder, 16 << n, scores, k, spare) for n in (0, 1)}
    return emit.switch(builder, builder.zext(builder.icmp_signed(">", k, I64(12)), I64), cases)


@emitted(types.int64, types.int64, types.int32)
def within_limit(builder: Any, address: Any, limit: Any) -> Any:
    """A bit for each of 64 scores that is at most `limit`."""
    scores = emit.load(builder, address, ir.VectorType(I32, 64))
    return builder.bitcast(builder.icmp_signed("<=", scores, emit.splat(builder, limit, 64)), I64)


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
def smallest_first(address: int, count: int, k: int) -> int:
    """Move the k smallest of `count` distinct int64 keys to the front (quickselect).

    Returns the k-th or the next. k is at least 1, and below `count`.
    """
    keys, low, high, seed, pivot = i64s(address), 0, count, count, 0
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
    return pivot


@helper
def best_first(address: int, count: int, k: int, spare: int) -> None:
    """Move about the k best of the keys to the front; if they are few, in about their order.

    This only decides what is refined first. `spare` is room for 512 bytes.
    """
    keep_small()
    keys, lowest, ranks = i64s(address), i32s(spare), i32s(spare + 4 * FEW)
    if count > FEW and 3 * k <= 2 * FEW:
        # The k-th lowest of the lanes' minima bounds the k best keys, as in `bound_on_kth`.
        _rank_lanes(address, count, spare)
        limit = -(2**31)
        for lane in range(FEW):
            limit = max(limit, lowest[lane] if ranks[lane] < k else limit)
        count = _partition(address, np.int64(0), count, (limit | FEW - 1) << 32 | 0xFFFFFFFF)
    if count > FEW:
        smallest_first(address, count, k)
    else:
        _rank_lanes(address, count, spare)
        ordered = i64s(spare + 8 * FEW)
        for i in range(count):
            ordered[ranks[i]] = keys[i]
        for i in range(count):
            keys[i] = ordered[i]
