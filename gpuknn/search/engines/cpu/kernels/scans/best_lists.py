"""What the scans share: finding the next row to refine, and each query's list of the best."""

import numpy as np

from ......backend import Array
from ...imported import LANES
from ...scans.base import BestLists, WriteOut
from ..llvm.jit import helper, kernel
from ..llvm.pointers import double_bits, f64s, i64s
from ..llvm.unpacking import unpacker
from ..search.sorting import insert, sort_into_at

_STRETCH = 128
_write_out_at = unpacker(WriteOut)


@helper
def folded(totals: Array) -> float:
    """Finish `ordered_sum` from its running totals, and clear them."""
    width = LANES
    while width > 1:
        width //= 2
        for lane in range(width):
            totals[lane] += totals[lane + width]
            totals[lane + width] = 0.0
    total, totals[0] = totals[0], 0.0
    return total


@helper
def next_within(values: Array, limit: float, start: int, stop: int) -> int:
    """The first position from `start` whose value is at most `limit`, or else `stop`."""
    while start + _STRETCH <= stop:
        # With no early exit, this loop compiles to vector instructions.
        stretch, any_within = values[start : start + _STRETCH], False
        for i in range(len(stretch)):
            any_within |= stretch[i] <= limit
        if any_within:
            break
        start += _STRETCH
    while start < stop and values[start] > limit:
        start += 1
    return start


@helper
def _merge_gathered(lists: BestLists, q: int) -> None:
    pairs, counts, k = lists.pairs[q], lists.counts[q], lists.k
    runs, spare = np.int64(lists.work[0].ctypes.data), np.int64(lists.work[1].ctypes.data)
    for i in range(counts[1]):
        i64s(runs)[2 * i], i64s(runs)[2 * i + 1] = pairs[k + 1 + i, 0], pairs[k + 1 + i, 1]
    best = np.int64(pairs.ctypes.data)
    counts[0], counts[1] = (
        sort_into_at(lists.sort_into, best, counts[0], k, runs, counts[1], spare),
        0,
    )


@helper
def offer(lists: BestLists, q: int, upper_bound: float, value: float, row: int) -> float:
    """Let a row into query q's list; returns the new upper bound."""
    if not value <= upper_bound:
        return upper_bound
    pairs, counts, k = lists.pairs[q], lists.counts[q], lists.k
    if lists.batch:
        pairs[k + 1 + counts[1], 0], pairs[k + 1 + counts[1], 1] = double_bits(value), row
        counts[1] += 1
        if counts[1] == lists.batch:
            _merge_gathered(lists, q)
    else:
        insert(np.int64(pairs.ctypes.data), counts[0], double_bits(value), row)
        counts[0] = min(counts[0] + 1, k)
    return f64s(np.int64(pairs.ctypes.data))[2 * k - 2] if counts[0] == k else upper_bound


@helper
def is_closed(lists: BestLists, q: int, first: int) -> bool:
    """Whether no row from `first` on can enter query q's list."""
    last = lists.pairs[q, lists.k - 1]
    return lists.counts[q, 0] == lists.k and last[0] == 0 and last[1] < first


@kernel
def write_out(arguments: int) -> None:
    lists, all_rdist, indices = _write_out_at(arguments)
    for q in range(len(lists.pairs)):
        _merge_gathered(lists, q)
        rdist = f64s(np.int64(lists.pairs[q].ctypes.data))
        for place in range(lists.counts[q, 0]):
            all_rdist[q, place], indices[q, place] = rdist[2 * place], lists.pairs[q, place, 1]
