"""The kernel: a block of queries on its way through the leaves."""

import math

from .candidates import finish, set_limits, settle
from .jit import helper, kernel
from .pack import PANEL_ROWS, write_words
from .pointers import f32s, f64s, i32s, i64s, lowest_bit
from .records import (
    INT8_PAIRS,
    INT16,
    MAX_LEAF_ROWS,
    N_STRIDES,
    SCRATCH,
    STATE_BYTES,
    TILE_QUERIES,
    call_at,
    piece_at,
    scratch_at,
    state_at,
)
from .tiles import box_gap, screen_leaf

_SCRATCH_FIELDS = SCRATCH.itemsize // 8
_MASKS_PER_QUERY = MAX_LEAF_ROWS // 64


@helper
def _start(piece_address: int, call_address: int, address: int, number: int, space: int) -> None:
    """Fill in the state of query `number`."""
    piece, call, state = piece_at(piece_address), call_at(call_address), state_at(address)
    state.number, state.trigger = number, call.k if piece.depth else call.gather
    state.best, state.candidates = space, space + 16 * (call.k + 1)
    state.n_waiting = state.n_found = state.n_refined = 0
    state.ceiling, state.margin = f64s(call.ceilings)[number], f64s(call.margins)[number]
    if piece.depth:
        state.home = i32s(call.homes)[number]
    for lead in range(piece.n_leads):
        is_real = lead < piece.lead_width
        value = f32s(call.leads)[number * piece.lead_width + lead] if is_real else 0
        f32s(address + STATE_BYTES)[lead] = value
    point, words = call.points + 4 * number * piece.width, address + STATE_BYTES + 4 * piece.n_leads
    if piece.kind < INT16:
        for column in range(piece.width):
            f32s(words)[column] = f32s(point)[column]
    else:
        _, low, _, high, residual = write_words(
            piece.kind, point, piece.zeros, piece.width, piece.steps, piece.levels, -1,
            piece.query_offset, words,
        )  # fmt: skip
        state.residual, state.base = math.sqrt(residual) + piece.residual, (low + high) / 2
        if piece.kind == INT8_PAIRS:
            # Rounded up, so that no half is negative; then moved to the signed range.
            low, high = (low + 1 >> 1) - 2**15, (high + 1 >> 1) - 2**15
            state.constant, state.base = (low & 0xFFFF) | high << 16, 2**16 - 1
    set_limits(piece_address, address)


@helper
def _collect(
    piece_address: int, call_address: int, address: int, first_slot: int, scores: int, masks: int
) -> None:
    """Move a query's hits in one leaf to its waiting list, and clear their bits."""
    piece, call, state = piece_at(piece_address), call_at(call_address), state_at(address)
    keys, n_waiting = i64s(state.candidates), state.n_waiting
    n_rows, groups = piece.n_rows, call.groups
    for part in range((piece.leaf_rows + 63) >> 6):
        bits = i64s(masks)[part]
        i64s(masks)[part] = 0
        while bits:
            within = 64 * part + lowest_bit(bits)
            bits &= bits - 1
            slot = first_slot + within
            if slot >= n_rows:
                break
            keys[n_waiting] = i32s(scores)[within] << 32 | slot
            if groups:
                row = i32s(piece.order)[slot] if piece.order else slot
                n_waiting -= i64s(groups)[row] == i64s(call.query_groups)[state.number]
            n_waiting += 1
    state.n_waiting = n_waiting


@helper
def _visit(
    piece_address: int, call_address: int, scratch_address: int, leaf: int, active: int, count: int
) -> None:
    """Screen a leaf for the `count` queries listed at `active`."""
    piece, scratch = piece_at(piece_address), scratch_at(scratch_address)
    first_slot, states = leaf * piece.leaf_rows, i64s(active)
    panels = piece.panels + 4 * first_slot * (piece.n_words + 1)
    n_panels = (min(piece.leaf_rows, piece.n_rows - first_slot) + PANEL_ROWS - 1) // PANEL_ROWS
    for spare in range(count, count + TILE_QUERIES - 1):
        states[spare] = scratch.idle
    done = 0
    while done < count:
        height = TILE_QUERIES if count - done > TILE_QUERIES // 2 else 1
        queries_hit = screen_leaf(
            piece.screen_leaf, piece.kind, height, active + 8 * done,
            STATE_BYTES + 4 * piece.n_leads, panels, n_panels,
            piece.n_words, scratch.scores, scratch.masks,
        )  # fmt: skip
        while queries_hit:
            query = lowest_bit(queries_hit)
            queries_hit &= queries_hit - 1
            address = states[done + query]
            scores = scratch.scores + 4 * MAX_LEAF_ROWS * query
            masks = scratch.masks + 8 * _MASKS_PER_QUERY * query
            _collect(piece_address, call_address, address, first_slot, scores, masks)
            if state_at(address).n_waiting >= state_at(address).trigger:
                settle(piece.settle, piece_address, call_address, scratch_address, address, False)
        done += height


@helper
def _descend(
    piece_address: int, call_address: int, scratch_address: int, root: int, count: int
) -> None:
    """Visit the leaves under `root`, each with those of the listed queries that reach its box."""
    piece, scratch = piece_at(piece_address), scratch_at(scratch_address)
    # Each entry is a node, the list of the queries that reached its parent, and their number.
    stack, top = i64s(scratch.stack), 3
    stack[0], stack[1], stack[2] = root, scratch.lists, count
    while top and not i64s(scratch.stop)[0]:
        top -= 3
        node, source, count = stack[top], stack[top + 1], stack[top + 2]
        active, n_active, box = (
            source + scratch.list_bytes,
            0,
            piece.boxes + 8 * piece.n_leads * node,
        )
        for i in range(count):
            address = i64s(active)[n_active] = i64s(source)[i]
            gap = box_gap(piece.box_kind, address + STATE_BYTES, box, piece.n_leads)
            n_active += gap <= state_at(address).box_limit
        if not n_active or f32s(box)[0] > f32s(box)[piece.n_leads]:
            continue
        if node >> piece.depth:
            _visit(
                piece_address,
                call_address,
                scratch_address,
                node - (1 << piece.depth),
                active,
                n_active,
            )
            continue
        leads = f32s(i64s(active)[n_active >> 1] + STATE_BYTES)
        nearer = 2 * node + (leads[i64s(piece.axes)[node]] > f32s(piece.cuts)[node])
        stack[top], stack[top + 1], stack[top + 2] = nearer ^ 1, active, n_active
        stack[top + 3], stack[top + 4], stack[top + 5] = nearer, active, n_active
        top += 6


@helper
def _set_up(layout: int, space: int, stop: int) -> int:
    """Lay out a thread's scratch space, and return its address."""
    address = (space + 63) & -64
    for field in range(_SCRATCH_FIELDS):
        i64s(address)[field] = i64s(layout)[field] + (field >= N_STRIDES) * address
    scratch = scratch_at(address)
    scratch.stop = stop
    for word in range((scratch.scores - scratch.idle) >> 3):
        i64s(scratch.idle)[word] = 0
    # The idle state fills up a tile. No score is as low as its limit.
    state_at(scratch.idle).limit = -(2**31)
    return address


@kernel
def search(
    piece_address: int,
    call_address: int,
    layout: int,
    space: int,
    stop: int,
    first: int,
    count: int,
) -> None:
    """Answer `count` queries, from place `first` of the call's sequence."""
    scratch_address = _set_up(layout, space, stop)
    piece, call, scratch = (
        piece_at(piece_address),
        call_at(call_address),
        scratch_at(scratch_address),
    )
    states, size, listed = scratch.states, scratch.state_bytes, i64s(scratch.lists)
    for i in range(count):
        number = i64s(call.sequence)[first + i] if call.sequence else first + i
        listed[i] = states + i * size
        _start(
            piece_address, call_address, listed[i], number, scratch.spaces + i * scratch.space_bytes
        )
    if not piece.depth:
        # In a scattered order, so that the first limits are good even if the rows came sorted.
        for turn in range(piece.n_leaves):
            if not i64s(scratch.stop)[0]:
                leaf = turn * piece.leaf_stride % piece.n_leaves
                _visit(piece_address, call_address, scratch_address, leaf, scratch.lists, count)
    # Outwards from home: the leaf, its sibling, its parent's sibling, and so on. Queries come
    # sorted by home, so those that share the next subtree are consecutive.
    for turn in range(piece.depth + 1 if piece.depth else 0):
        height, i = max(turn - 1, 0), 0
        while i < count:
            node, n_listed = state_at(states + i * size).home >> height, 0
            while i < count and state_at(states + i * size).home >> height == node:
                listed[n_listed] = states + i * size
                i, n_listed = i + 1, n_listed + 1
            _descend(piece_address, call_address, scratch_address, node ^ (turn > 0), n_listed)
    for i in range(count):
        settle(piece.settle, piece_address, call_address, scratch_address, states + i * size, True)
        finish(call_address, states + i * size)


@kernel
def locate(piece_address: int, leads: int, count: int, homes: int) -> None:
    """Write the node of the leaf that each query falls in."""
    piece = piece_at(piece_address)
    for query in range(count):
        node = 1
        for _ in range(piece.depth):
            lead = f32s(leads)[query * piece.lead_width + i64s(piece.axes)[node]]
            node = 2 * node + (lead > f32s(piece.cuts)[node])
        i32s(homes)[query] = node
