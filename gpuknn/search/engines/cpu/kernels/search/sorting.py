"""The ordering rule on the CPU, for lists of (rdist, row) pairs: by rdist, then by row.

Reduced distances are not negative, so their bits order as integers; adding the carry of the rows'
comparison applies the whole rule without a branch.
"""

from typing import Any

from llvmlite import ir
from numba import types

from ...records import PAIRS_AT_ONCE, SHORT_LIST
from ..llvm import emit
from ..llvm.emit import I64
from ..llvm.jit import by_address, emitted, helper, keep_small, kernel
from ..llvm.pointers import f64s, i32s, i64s

_RUN, _CROWDED = 8, 48


@emitted(types.void, *[types.int64] * 3)
def _rank_pairs(builder: Any, pairs: Any, count: Any, out: Any) -> None:
    """Write the int64 rank of each of `count` (rdist, row) pairs, by comparing it with all others.

    It reads and writes up to `PAIRS_AT_ONCE` entries past the end.
    """
    vector, parts = ir.VectorType(I64, 4), range(0, PAIRS_AT_ONCE, 4)

    def at(array: Any, number: Any, size: int, shift: int) -> Any:
        return emit.offset(builder, builder.add(array, builder.mul(number, I64(size))), shift)

    def rank_some(batch: Any, _nothing: list[Any]) -> list[Any]:
        starts = (at(pairs, batch, 16 * PAIRS_AT_ONCE, 16 * part) for part in parts)
        fours = [emit.load(builder, start, ir.VectorType(I64, 8)) for start in starts]
        own = [
            [emit.shuffled(builder, four, range(half, 8, 2)) for half in (0, 1)] for four in fours
        ]

        def compare(other: Any, ranks: list[Any]) -> list[Any]:
            halves = (emit.load(builder, at(pairs, other, 16, shift), I64) for shift in (0, 8))
            its_rdist, its_row = (emit.splat(builder, half, 4) for half in halves)
            raised = []
            for (rdist, rows), rank in zip(own, ranks, strict=True):
                carry = builder.zext(builder.icmp_signed(">", rows, its_row), vector)
                follows = builder.icmp_signed(">", builder.add(rdist, carry), its_rdist)
                raised.append(builder.add(rank, builder.zext(follows, vector)))
            return raised

        ranks = emit.loop(builder, count, [vector(None)] * len(parts), compare)
        for part, rank in zip(parts, ranks, strict=True):
            emit.store(builder, rank, at(out, batch, 8 * PAIRS_AT_ONCE, 8 * part))
        return []

    n_batches = builder.udiv(builder.add(count, I64(PAIRS_AT_ONCE - 1)), I64(PAIRS_AT_ONCE))
    emit.loop(builder, n_batches, [], rank_some)


@helper
def _merge(left: int, n_left: int, right: int, n_right: int, out: int, limit: int) -> None:
    """Merge two ascending lists of (rdist, row) pairs into `out`, up to `limit` pairs."""
    keep_small()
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
def _bucket(address: int, count: int, out: int) -> int:
    """Bucket-sort `count` pairs by rdist, in twice as many buckets; returns the fullest's size.

    `out` needs 24 bytes for each pair.
    """
    keep_small()
    rdist, rows, ends = f64s(address), i64s(address), i32s(out + 16 * count)
    low = high = rdist[0]
    for i in range(count):
        low, high, i64s(out + 16 * count)[i] = min(low, rdist[2 * i]), max(high, rdist[2 * i]), 0
    scale = (2 * count - 1) / max(high - low, 1e-290)
    for i in range(count):
        ends[int((rdist[2 * i] - low) * scale)] += 1
    total = fullest = 0
    for i in range(2 * count):
        fullest, total, ends[i] = max(fullest, ends[i]), total + ends[i], total
    for i in range(count):
        number = int((rdist[2 * i] - low) * scale)
        at = ends[number]
        f64s(out)[2 * at], i64s(out)[2 * at + 1] = rdist[2 * i], rows[2 * i + 1]
        ends[number] = at + 1
    return fullest


@kernel
def sort_into(best: int, n_found: int, k: int, runs: int, count: int, spare: int) -> int:
    """Merge the `count` pairs at `runs` into a list of the k best, and return its new length.

    The list has room for one pair more. `runs` and `spare` each have `room_for(max(k, count))`.
    """
    keep_small()
    if not count:
        return n_found
    n_kept = min(k, n_found + count)
    if n_found + count <= SHORT_LIST:
        pairs, ranks, kept = i64s(runs), i64s(spare), i64s(best)
        for i in range(2 * n_found):
            pairs[2 * count + i] = kept[i]
        _rank_pairs(runs, n_found + count, spare)
        for i in range(n_found + count):
            place = min(ranks[i], k)
            kept[2 * place], kept[2 * place + 1] = pairs[2 * i], pairs[2 * i + 1]
        return n_kept
    # Even buckets leave little for an insertion sort to do. Else it sorts short runs, to be merged.
    length = count if _bucket(runs, count, spare) <= _CROWDED else _RUN
    is_direct = length == count <= k and not n_found
    runs = best if is_direct else runs
    pairs, first, highest = i64s(spare), 0, -1
    for i in range(count):
        first = i if i - first == length else first
        value, row = pairs[2 * i], pairs[2 * i + 1]
        if value > highest:  # Most are, and they need no comparison with what was just stored.
            i64s(runs)[2 * i], i64s(runs)[2 * i + 1], highest = value, row, value
        else:
            insert(runs + 16 * first, i - first, value, row)
    if is_direct:
        return n_kept
    while length < count:
        for start in range(0, count, 2 * length):
            n_left = min(length, count - start)
            n_right = min(length, count - start - n_left)
            left = runs + 16 * start
            _merge(left, n_left, left + 16 * n_left, n_right, spare + 16 * start, count)
        runs, spare, length = spare, runs, 2 * length
    _merge(best, n_found, runs, count, spare, k)
    for i in range(2 * n_kept):
        i64s(best)[i] = i64s(spare)[i]
    return n_kept


sort_into_at = by_address(sort_into)
