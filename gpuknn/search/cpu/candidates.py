"""From a query's hits to its answer: what to refine and when, and the heap of the best.

A hit waits as the key score << 32 | slot. Once enough are waiting, the k that score best are
refined; that lowers the limit, which then drops most of the others unrefined.
"""

import math

import numpy as np

from .. import bound
from ..matches import NO_ROW
from .jit import f64s, float_bits, helper, i32s, i64s, prefetch
from .records import GAVE_UP, INT16, SQUARES, call_at, piece_at, state_at
from .refine import exact_sum, widen

_LOWEST, _HIGHEST = -(2**31), 2**31 - 1
_SLOT = 2**32 - 1
_PREFETCH_BYTES = 512

screen_radius = helper(bound.screen_radius)


@helper
def set_limits(piece_address: int, state_address: int) -> None:
    """Turn the query's ceiling into the largest box gap and score that can still matter."""
    piece, state = piece_at(piece_address), state_at(state_address)
    radius = screen_radius(state.ceiling, state.margin, piece.gain, piece.floor, piece.root)
    state.box_limit = radius * radius if piece.box_kind == SQUARES else radius
    if piece.kind < INT16:
        state.limit = float_bits(state.box_limit)
    else:
        radius = radius * piece.steps + state.residual
        limit = radius * radius / 2 - state.base
        state.limit = math.floor(limit) + 1 if limit < _HIGHEST - 1 else _HIGHEST


@helper
def _smallest_first(address: int, count: int, k: int) -> None:
    """Quickselect on distinct keys, with no branch that depends on a key."""
    keys, low, high = i64s(address), 0, count - 1
    while low < high:
        middle = (low + high) >> 1
        a, b, c = keys[low], keys[middle], keys[high]
        at = middle if (a < b) == (b < c) else low if (b < a) == (a < c) else high
        pivot = keys[at]
        keys[at] = keys[high]
        border = low
        for i in range(low, high):
            key = keys[i]
            keys[i] = keys[border]
            keys[border] = key
            border += key < pivot
        keys[high] = keys[border]
        keys[border] = pivot
        if border > k:
            high = border - 1
        elif border < k - 1:
            low = border + 1
        else:
            return


@helper
def _sink(sums: int, rows: int, size: int, node: int, value: int, row: int) -> None:
    """Place (value, row) at or below `node` in a heap with the worst on top.

    Sums are not negative, so their bits order as integers; adding the carry of the rows'
    comparison applies the whole ordering rule without a branch.
    """
    values, numbers = i64s(sums), i64s(rows)
    child = 2 * node + 1
    while child < size:
        other = child + (child + 1 < size)
        child += values[other] + (numbers[other] > numbers[child]) > values[child]
        if values[child] + (numbers[child] > row) <= value:
            break
        values[node], numbers[node] = values[child], numbers[child]
        node, child = child, 2 * child + 1
    values[node], numbers[node] = value, row


@helper
def _heapify(sums: int, rows: int, size: int) -> None:
    for node in range(size // 2 - 1, -1, -1):
        _sink(sums, rows, size, node, i64s(sums)[node], i64s(rows)[node])


@helper
def settle(
    piece_address: int, call_address: int, state_address: int, query: int, is_last: bool
) -> None:
    """Refine the query's most promising hits, or all that can matter if these are its last."""
    piece, call, state = piece_at(piece_address), call_at(call_address), state_at(state_address)
    k, keys, n_waiting = call.k, i64s(state.candidates), state.n_waiting
    sums, rows = call.sums + 8 * k * state.number, call.indices + 8 * k * state.number
    row_bytes, n_found = piece.n_columns * piece.row_type, state.n_found
    source = call.queries + state.number * piece.n_columns * call.query_type
    widen(call.query_type, source, piece.n_columns, query)
    count = min(k, n_waiting)
    while count:
        if count < n_waiting:
            _smallest_first(state.candidates, n_waiting, count)
        for i in range(count):
            slot = keys[i] & _SLOT
            keys[i] = i32s(piece.order)[slot] if piece.order else slot
            for byte in range(0, min(row_bytes, _PREFETCH_BYTES), 64):
                prefetch(piece.rows + keys[i] * row_bytes + byte)
        for i in range(count):
            row = keys[i]
            value = exact_sum(
                piece.sum_kind, piece.row_type, query, piece.rows + row * row_bytes,
                piece.n_columns, piece.parameters,
            )  # fmt: skip
            if value > state.ceiling:
                continue
            if n_found < k:
                f64s(sums)[n_found], i64s(rows)[n_found] = value, row
                n_found += 1
                if n_found < k:
                    continue
                _heapify(sums, rows, k)
            elif value < state.ceiling or row < i64s(rows)[0]:
                f64s(sums)[0] = value
                _sink(sums, rows, k, np.int64(0), i64s(sums)[0], row)
            state.ceiling = f64s(sums)[0]
        state.n_refined += count
        set_limits(piece_address, state_address)
        n_kept = 0
        for i in range(count, n_waiting):
            keys[n_kept] = keys[i]
            n_kept += keys[i] >> 32 <= state.limit
        n_waiting = n_kept
        if is_last:
            count = n_waiting if n_waiting < 4 * k + 16 else n_waiting // 4
        else:
            count = n_waiting if 4 * n_waiting > call.capacity else 0
    state.n_waiting, state.n_found, state.trigger = n_waiting, n_found, 2 * n_waiting + call.batch
    if state.n_refined > call.max_refined:
        state.limit, state.box_limit, state.n_waiting = _LOWEST, -1, 0


@helper
def finish(call_address: int, state_address: int) -> None:
    """Sort the query's heap, and pad it."""
    call, state = call_at(call_address), state_at(state_address)
    sums, rows = call.sums + 8 * call.k * state.number, call.indices + 8 * call.k * state.number
    values, numbers = i64s(sums), i64s(rows)
    if state.n_found < call.k:
        _heapify(sums, rows, state.n_found)
    for last in range(state.n_found - 1, 0, -1):
        value, row = values[last], numbers[last]
        values[last], numbers[last] = values[0], numbers[0]
        _sink(sums, rows, last, np.int64(0), value, row)
    for place in range(state.n_found, call.k):
        f64s(sums)[place], numbers[place] = np.inf, NO_ROW
    if state.n_refined > call.max_refined:
        numbers[0] = GAVE_UP
