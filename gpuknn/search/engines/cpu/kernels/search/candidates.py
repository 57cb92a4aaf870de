"""From a query's hits to its answer: what to refine and when, and the list of the best.

A hit waits as the key score << 32 | slot. Once enough are waiting, the k that score best are
refined; that lowers the limit, which then drops most of the others unrefined.

Where scores follow the reduced distances closely, the k-th lowest score is a good guess at that
limit, and refining waits until the end. Nothing rests on the guess: the refined reduced distances
must prove it large enough, or the query is searched again without one.
"""

import math

import numpy as np

from ... import imported
from ...imported import NO_ROW
from ...records import FEW, GAVE_UP, INT16, SQUARES
from ..exact.refine import BYTE_RECIPES_START, FETCHED_BYTES, exact_rdist, widen
from ..llvm.jit import by_address, helper, keep_small, kernel
from ..llvm.pointers import (
    bits_float,
    call_at,
    f64s,
    float_bits,
    i32s,
    i64s,
    prefetch,
    scratch_at,
    segment_at,
    state_at,
    u8s,
)
from .ranking import best_first, smallest_first
from .sorting import sort_into_at

_LOWEST, _HIGHEST = -(2**31), 2**31 - 1
_SLOT = 2**32 - 1
# Below the infinite distance to an empty box, and above any other.
_LARGEST_BOX_DISTANCE = 2.0**127

screen_radius = helper(imported.screen_radius)


@helper
def proven_radius(segment_address: int, state_address: int, upper_bound: float) -> float:
    """How far from the query's vector that of a row within `upper_bound` can be."""
    segment, margin = segment_at(segment_address), state_at(state_address).margin
    if segment.root == 0.5:  # As a constant, this power becomes a square root.
        return screen_radius(upper_bound, margin, segment.gain, segment.floor, 0.5)
    return screen_radius(upper_bound, margin, segment.gain, segment.floor, segment.root)


@helper
def narrow_to(segment_address: int, state_address: int, radius: float) -> None:
    """Lower the query's radius, and with it the limits on box distances and scores."""
    segment, state = segment_at(segment_address), state_at(state_address)
    radius = state.radius = min(radius, state.radius)
    state.box_limit = min(
        radius * radius if segment.box_kind == SQUARES else radius, _LARGEST_BOX_DISTANCE
    )
    if segment.kind < INT16:
        state.limit = float_bits(state.box_limit)
    else:
        radius = radius * segment.code_scale + state.residual
        limit = (radius * radius if segment.box_kind == SQUARES else radius) / 2 + segment.n_stages
        state.limit = math.floor(min(limit + segment.lowest_score, _HIGHEST))


@helper
def guess_radius(segment_address: int, state_address: int, score: int) -> float:
    """The radius that refining should prove, once k rows score no more than `score`."""
    segment = segment_at(segment_address)
    box_distance = (
        bits_float(score) if segment.kind < INT16 else 2.0 * max(score - segment.lowest_score, 0)
    )
    box_distance = math.sqrt(box_distance) if segment.box_kind == SQUARES else box_distance
    box_distance = (
        box_distance
        if segment.kind < INT16
        else (box_distance + segment.usual_error) / segment.code_scale
    )
    return box_distance * segment.looseness + state_at(state_address).allowance


@helper
def _drop_beyond(address: int, first: int, count: int, limit: int) -> int:
    """Move the keys first..count-1 that are within `limit` to the front, and count them."""
    keep_small()
    keys, n_kept = i64s(address), 0
    for i in range(first, count):
        key = keys[n_kept] = keys[i]
        n_kept += key >> 32 <= limit
    return n_kept


@kernel
def refine(
    segment_address: int, call_address: int, scratch_address: int, state_address: int, count: int
) -> int:
    """Measure the first `count` waiting hits exactly; returns how many are within the upper bound.

    Those go to the scratch space's runs, as (reduced distance, row) pairs.
    """
    keep_small()
    segment, call, state = (
        segment_at(segment_address),
        call_at(call_address),
        state_at(state_address),
    )
    scratch, keys, n_columns = (
        scratch_at(scratch_address),
        i64s(state.candidates),
        segment.n_columns,
    )
    rows, row_type, order, kind = (
        segment.rows,
        segment.row_type,
        segment.order,
        segment.recipe_number,
    )
    query, runs, upper_bound, n_within = scratch.query, scratch.runs, state.upper_bound, 0
    # Long rows stay where they are; short ones are kept in slot order.
    by_slot, row_bytes = segment.rows_by_slot, n_columns * row_type
    power = call.byte_power if call.byte_power and u8s(call.are_bytes)[state.number] else 0
    if power:
        kind, query = BYTE_RECIPES_START + power, call.byte_queries + state.number * n_columns
    else:
        source = call.queries + state.number * n_columns * call.query_type
        widen(call.query_type, source, n_columns, query)
    for i in range(count):
        slot = keys[i] & _SLOT
        row = i32s(order)[slot] if order else slot
        start = rows + (slot if by_slot else row) * row_bytes
        i64s(runs)[2 * i], i64s(runs)[2 * i + 1] = start, row
        prefetch(start)
        # `exact_rdist` prefetches the later rows as it goes.
        for byte in range(64, min(row_bytes, FETCHED_BYTES - i * row_bytes), 64):
            prefetch(start + byte)
    exact_rdist(kind, row_type, query, runs, count, n_columns, segment.parameters)
    for i in range(count):
        value, row = f64s(runs)[2 * i], i64s(runs)[2 * i + 1]
        f64s(runs)[2 * n_within], i64s(runs)[2 * n_within + 1] = value, row
        n_within += value <= upper_bound
    return n_within


refine_at = by_address(refine)


@kernel
def settle(
    segment_address: int, call_address: int, scratch_address: int, state_address: int, is_last: int
) -> int:
    """Refine the query's most promising hits, or all that can matter if these are its last.

    Returns the number that still wait.
    """
    keep_small()
    segment, call, state = (
        segment_at(segment_address),
        call_at(call_address),
        state_at(state_address),
    )
    scratch, k, best = scratch_at(scratch_address), call.k, state.best
    n_waiting, n_found = state.n_waiting, state.n_found
    wanted = k
    if state.lowest:
        if FEW < k < n_waiting:
            score = smallest_first(state.candidates, n_waiting, k) >> 32
            narrow_to(
                segment_address, state_address, guess_radius(segment_address, state_address, score)
            )
        if k < n_waiting:
            n_waiting = _drop_beyond(state.candidates, np.int64(0), n_waiting, state.limit)
        if 2 * (n_waiting - k) <= call.gather:
            wanted = n_waiting if is_last else 0
    while n_waiting and wanted:
        count = min(wanted, n_waiting, call.most_at_once)
        if count < n_waiting:
            best_first(state.candidates, n_waiting, count, scratch.spare)
        n_new = refine_at(
            segment.refine, segment_address, call_address, scratch_address, state_address, count
        )
        n_found = sort_into_at(
            segment.sort_into, best, n_found, k, scratch.runs, n_new, scratch.spare
        )
        if n_found == k:
            state.upper_bound = f64s(best)[2 * k - 2]
        state.n_refined += count
        if is_last and count == n_waiting:
            n_waiting = 0
            break
        radius = proven_radius(segment_address, state_address, state.upper_bound)
        narrow_to(segment_address, state_address, radius)
        n_waiting = _drop_beyond(state.candidates, count, n_waiting, state.limit)
        if is_last:
            wanted = max(k, n_waiting // 4)
        else:
            wanted = n_waiting if 4 * n_waiting > call.capacity else 0
    state.n_waiting, state.n_found = n_waiting, n_found
    state.trigger = (1 if state.lowest else 2) * n_waiting + call.gather
    if n_found == k and state.upper_bound == 0:
        # Nothing is nearer than 0, and ties go to the earlier row.
        state.row_stop = min(state.row_stop, i64s(best)[2 * k - 1] + 1)
    if state.n_refined > scratch.max_refined and not is_last:
        state.limit, state.box_limit, state.n_waiting, state.row_stop = _LOWEST, -1, 0, 0
    return state.n_waiting


settle_at = by_address(settle)


@helper
def finish(call_address: int, state_address: int) -> None:
    """Write out the query's best rows, and padding."""
    call, state = call_at(call_address), state_at(state_address)
    start = 8 * call.k * state.number
    rdist, rows = f64s(call.rdist + start), i64s(call.indices + start)
    best, n_found = state.best, state.n_found
    for place in range(n_found):
        rdist[place], rows[place] = f64s(best)[2 * place], i64s(best)[2 * place + 1]
    for place in range(n_found, call.k):
        rdist[place], rows[place] = np.inf, NO_ROW
    if not state.row_stop:
        rdist[0] = GAVE_UP
