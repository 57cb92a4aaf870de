"""From a query's hits to its answer: what to refine and when, and the list of the best.

A hit waits as the key score << 32 | slot. Once enough are waiting, the k that score best are
refined; that lowers the limit, which then drops most of the others unrefined.

Where scores follow the sums closely, the k-th lowest score is a good guess at that limit, and
refining waits until the end. Nothing rests on the guess: the refined sums must prove it large
enough, or the query is searched again without one.
"""

import math

import numpy as np
from numba import types

from .. import bound
from ..matches import NO_ROW
from .bytewise import byte_sum
from .jit import Routine, helper
from .pointers import bits_float, f64s, float_bits, i32s, i64s, prefetch, u8s
from .ranking import best_first, bucket, insert, merge, rank_pairs
from .records import GAVE_UP, INT16, SQUARES, call_at, piece_at, scratch_at, state_at
from .refine import exact_sum, widen

_LOWEST, _HIGHEST = -(2**31), 2**31 - 1
_SLOT = 2**32 - 1
# Below the infinite gap to an empty box, and above any other.
_LARGEST_GAP = 2.0**127
# Up to this many refined rows are ranked by comparing all pairs; more are sorted and merged.
_SHORT_LIST = 36
_RUN, _CROWDED = 8, 48
_PREFETCH_ROWS, _PREFETCH_BYTES = 4, 1024

screen_radius = helper(bound.screen_radius)


@helper
def proven_radius(piece_address: int, state_address: int, ceiling: float) -> float:
    """How far from the query's point that of a row within `ceiling` can be."""
    piece, margin = piece_at(piece_address), state_at(state_address).margin
    if piece.root == 0.5:  # As a constant, this power becomes a square root.
        return screen_radius(ceiling, margin, piece.gain, piece.floor, 0.5)
    return screen_radius(ceiling, margin, piece.gain, piece.floor, piece.root)


@helper
def narrow_to(piece_address: int, state_address: int, radius: float) -> None:
    """Lower the query's radius, and with it the largest box gap and score that matter."""
    piece, state = piece_at(piece_address), state_at(state_address)
    radius = state.radius = min(radius, state.radius)
    state.box_limit = min(radius * radius if piece.box_kind == SQUARES else radius, _LARGEST_GAP)
    if piece.kind < INT16:
        state.limit = float_bits(state.box_limit)
    else:
        radius = radius * piece.steps + state.residual
        limit = (radius * radius if piece.box_kind == SQUARES else radius) / 2 + piece.n_stages
        state.limit = math.floor(min(limit + piece.lowest_score, _HIGHEST))


@helper
def guess_radius(piece_address: int, state_address: int, score: int) -> float:
    """The radius that refining should prove, once k rows score no more than `score`."""
    piece, gap = piece_at(piece_address), bits_float(score)
    gap = math.sqrt(gap) if piece.kind == SQUARES else gap
    return gap * (1 + (piece.width + 256) * 2.0**-21) + state_at(state_address).allowance


@helper
def _sort_into(best: int, n_found: int, k: int, runs: int, count: int, spare: int) -> None:
    """Sort `count` pairs, and merge them into the best."""
    if n_found + count <= _SHORT_LIST:
        pairs, ranks, kept = i64s(runs), i64s(spare), i64s(best)
        for i in range(2 * n_found):
            pairs[2 * count + i] = kept[i]
        rank_pairs(runs, n_found + count, spare)
        for i in range(n_found + count):
            place = min(ranks[i], k)
            kept[2 * place], kept[2 * place + 1] = pairs[2 * i], pairs[2 * i + 1]
        return
    # Even buckets leave little for an insertion sort to do. Else it sorts short runs, to be merged.
    length = count if bucket(runs, count, spare) <= _CROWDED else _RUN
    pairs, first = i64s(spare), 0
    for i in range(count):
        first = i if i - first == length else first
        insert(runs + 16 * first, i - first, pairs[2 * i], pairs[2 * i + 1])
    while length < count:
        for start in range(0, count, 2 * length):
            n_left = min(length, count - start)
            n_right = min(length, count - start - n_left)
            left = runs + 16 * start
            merge(left, n_left, left + 16 * n_left, n_right, spare + 16 * start, count)
        runs, spare, length = spare, runs, 2 * length
    merge(best, n_found, runs, count, spare, k)
    for i in range(2 * min(k, n_found + count)):
        i64s(best)[i] = i64s(spare)[i]


@helper
def _drop_beyond(address: int, first: int, count: int, limit: int) -> int:
    """Move the keys first..count-1 that are within `limit` to the front, and count them."""
    keys, n_kept = i64s(address), 0
    for i in range(first, count):
        key = keys[n_kept] = keys[i]
        n_kept += key >> 32 <= limit
    return n_kept


def _settle(
    piece_address: int, call_address: int, scratch_address: int, state_address: int, is_last: int
) -> int:
    """Refine the query's most promising hits, or all that can matter if these are its last.

    Returns the number that still wait.
    """
    piece, call, state = piece_at(piece_address), call_at(call_address), state_at(state_address)
    scratch, k, keys, best = scratch_at(scratch_address), call.k, i64s(state.candidates), state.best
    row_bytes, n_waiting, n_found = piece.n_columns * piece.row_type, state.n_waiting, state.n_found
    # Long rows stay where they are; short ones are kept in slot order.
    places = 0 if piece.rows_by_slot else piece.order
    in_bytes = call.byte_power != 0 and u8s(call.are_bytes)[state.number] != 0
    wanted = k
    if state.lowest:
        n_waiting = _drop_beyond(state.candidates, np.int64(0), n_waiting, state.limit)
        if 2 * n_waiting <= call.gather:
            wanted = n_waiting if is_last else 0
    if n_waiting and wanted and not in_bytes:
        source = call.queries + state.number * piece.n_columns * call.query_type
        widen(call.query_type, source, piece.n_columns, scratch.query)
    while n_waiting and wanted:
        count, n_new = min(wanted, n_waiting), 0
        if count < n_waiting:
            best_first(state.candidates, n_waiting, count, scratch.spare)
        for i in range(0 if piece.rows_by_slot else -_PREFETCH_ROWS, count):
            if not piece.rows_by_slot and i + _PREFETCH_ROWS < count:
                slot = keys[i + _PREFETCH_ROWS] & _SLOT
                start = piece.rows + (i32s(places)[slot] if places else slot) * row_bytes
                for byte in range(0, min(row_bytes + 63, _PREFETCH_BYTES), 64):
                    prefetch(start + byte)
            if i < 0:
                continue
            slot = keys[i] & _SLOT
            row = i32s(piece.order)[slot] if piece.order else slot
            start = piece.rows + (row if places else slot) * row_bytes
            if in_bytes:
                query = call.byte_queries + state.number * call.byte_stride
                value = byte_sum(call.byte_power, query, start, piece.n_columns)
            else:
                value = exact_sum(
                    piece.exact_sum, piece.sum_kind, piece.row_type, scratch.query, start,
                    piece.n_columns, piece.parameters,
                )  # fmt: skip
            f64s(scratch.runs)[2 * n_new], i64s(scratch.runs)[2 * n_new + 1] = value, row
            n_new += value <= state.ceiling
        if n_new:
            _sort_into(best, n_found, k, scratch.runs, n_new, scratch.spare)
            n_found = min(n_found + n_new, k)
        if n_found == k:
            state.ceiling = f64s(best)[2 * k - 2]
        state.n_refined += count
        radius = proven_radius(piece_address, state_address, state.ceiling)
        narrow_to(piece_address, state_address, radius)
        n_waiting = _drop_beyond(state.candidates, count, n_waiting, state.limit)
        if is_last:
            wanted = max(k, n_waiting // 4)
        else:
            wanted = n_waiting if 4 * n_waiting > call.capacity else 0
    state.n_waiting, state.n_found, state.trigger = n_waiting, n_found, 2 * n_waiting + call.gather
    if state.n_refined > call.max_refined:
        state.limit, state.box_limit, state.n_waiting = _LOWEST, -1, 0
    return state.n_waiting


SETTLE = Routine(_settle, types.int64)
settle = SETTLE.call


@helper
def finish(call_address: int, state_address: int) -> None:
    """Write out the query's best rows, and padding."""
    call, state = call_at(call_address), state_at(state_address)
    start = 8 * call.k * state.number
    sums, rows = f64s(call.sums + start), i64s(call.indices + start)
    for place in range(call.k):
        is_found = place < state.n_found
        sums[place] = f64s(state.best)[2 * place] if is_found else np.inf
        rows[place] = i64s(state.best)[2 * place + 1] if is_found else NO_ROW
    if state.n_refined > call.max_refined:
        rows[0] = GAVE_UP
