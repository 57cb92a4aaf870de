"""The kernel: a block of queries on its way through the leaves."""

import math

import numpy as np

from ...records import (
    FAN,
    FAN_BYTES,
    FAN_LEVELS,
    FEW,
    INT16,
    MAX_LEAF_ROWS,
    N_STRIDES,
    SCRATCH,
    STATE_BYTES,
    STEP_BYTES,
    TILE_QUERIES,
)
from ..llvm.jit import helper, keep_small, kernel
from ..llvm.pointers import (
    call_at,
    f32s,
    f64s,
    i32s,
    i64s,
    lowest_bit,
    piece_at,
    prefetch,
    scratch_at,
    state_at,
    step_at,
)
from ..packing.pack import PANEL_ROWS
from .candidates import finish, guess_radius, narrow_to, proven_radius, settle_at
from .ranking import NO_SCORE, bound_on_kth, clear_lowest, note_lowest, within_limit
from .tiles import screen_leaf_at
from .wide_nodes import next_lane, open_fan

_SCRATCH_FIELDS = SCRATCH.itemsize // 8
_MASKS_PER_QUERY = MAX_LEAF_ROWS // 64
_AHEAD = 8


@helper
def _fetch_query(piece_address: int, call_address: int, number: int) -> None:
    """Queries are taken in the order of their homes, which the CPU cannot foresee."""
    piece, call = piece_at(piece_address), call_at(call_address)
    prefetch(call.ceilings + 8 * number)
    prefetch(call.margins + 8 * number)
    prefetch(call.homes + 4 * number)
    prefetch(call.leads + 4 * number * piece.n_leads)
    prefetch(call.words + 4 * number * piece.n_words)
    prefetch(call.queries + number * piece.n_columns * call.query_type)


@helper
def _fetch_answer(call_address: int, number: int) -> None:
    call = call_at(call_address)
    for place in (0, call.k >> 1, call.k - 1):
        prefetch(call.sums + 8 * (call.k * number + place))
        prefetch(call.indices + 8 * (call.k * number + place))


@helper
def _start(piece_address: int, call_address: int, address: int, number: int, space: int) -> None:
    """Fill in the state of query `number`."""
    keep_small()
    piece, call, state = piece_at(piece_address), call_at(call_address), state_at(address)
    state.number, state.lowest = number, space if call.guesses else 0
    state.best, state.candidates = space + 4 * FEW, space + 4 * FEW + 16 * (call.k + 1)
    state.ceiling, state.margin = f64s(call.ceilings)[number], f64s(call.margins)[number]
    state.home = i32s(call.homes)[number] if piece.depth else 0
    for lead in range(piece.n_leads):
        f32s(address + STATE_BYTES)[lead] = f32s(call.leads)[number * piece.n_leads + lead]
    words = address + STATE_BYTES + 4 * piece.n_leads
    for word in range(piece.n_words):
        i32s(words)[word] = i32s(call.words)[number * piece.n_words + word]
    if piece.kind >= INT16:
        residual = math.sqrt(f32s(call.residuals)[number])
        state.residual = (residual + piece.residual) * piece.residual_gain
    if call.guesses:
        clear_lowest(state.lowest)
        state.allowance = 3 * proven_radius(piece_address, address, np.float64(0))


@helper
def _set_out(piece_address: int, call_address: int, address: int) -> None:
    """Begin a query's walk with nothing found, from the ceiling that it has."""
    piece, call, state = piece_at(piece_address), call_at(call_address), state_at(address)
    is_noted = state.lowest != 0 and call.k <= FEW
    state.trigger = call.gather if is_noted or not piece.depth else call.k + (state.lowest != 0)
    state.n_waiting = state.n_found = state.n_refined = 0
    state.radius = math.inf
    narrow_to(piece_address, address, proven_radius(piece_address, address, state.ceiling))


@helper
def _collect(
    piece_address: int, call_address: int, address: int, first_slot: int, scores: int, masks: int
) -> None:
    """Move a query's hits in one leaf to its waiting list, and clear their bits."""
    keep_small()
    piece, call, state = piece_at(piece_address), call_at(call_address), state_at(address)
    keys, n_waiting = i64s(state.candidates), state.n_waiting
    n_rows, groups, is_noted = piece.n_rows, call.groups, state.lowest != 0 and call.k <= FEW
    for part in range((piece.leaf_rows + 63) >> 6):
        bits = i64s(masks)[part]
        i64s(masks)[part] = 0
        if bits == -1 and is_noted and not groups and first_slot + 64 * part + 64 <= n_rows:
            # With no limit yet, most hits can be dropped all at once.
            score = bound_on_kth(scores + 256 * part, call.k, state.candidates + 8 * n_waiting)
            narrow_to(piece_address, address, guess_radius(piece_address, address, score))
            bits = within_limit(scores + 256 * part, state.limit)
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
    if is_noted:
        first = state.n_waiting
        score = note_lowest(state.lowest, state.candidates + 8 * first, n_waiting - first, call.k)
        if score < NO_SCORE:
            narrow_to(piece_address, address, guess_radius(piece_address, address, score))
    state.n_waiting = n_waiting


@helper
def _visit(
    piece_address: int, call_address: int, scratch_address: int, leaf: int, active: int, count: int
) -> None:
    """Screen a leaf for the `count` queries listed at `active`."""
    keep_small()
    piece, scratch = piece_at(piece_address), scratch_at(scratch_address)
    first_slot, states = leaf * piece.leaf_rows, i64s(active)
    panels = piece.panels + 4 * first_slot * piece.n_words
    n_panels = (min(piece.leaf_rows, piece.n_rows - first_slot) + PANEL_ROWS - 1) // PANEL_ROWS
    for spare in range(count, count + TILE_QUERIES - 1):
        states[spare] = scratch.idle
    done = 0
    while done < count:
        height = TILE_QUERIES if count - done > TILE_QUERIES // 2 else 1
        queries_hit = screen_leaf_at(
            piece.screen_leaf, piece.kind, height, piece_address, active + 8 * done,
            STATE_BYTES + 4 * piece.n_leads, panels, n_panels, scratch.scores, scratch.masks,
        )  # fmt: skip
        while queries_hit:
            query = lowest_bit(queries_hit)
            queries_hit &= queries_hit - 1
            address = states[done + query]
            scores = scratch.scores + 4 * MAX_LEAF_ROWS * query
            masks = scratch.masks + 8 * _MASKS_PER_QUERY * query
            _collect(piece_address, call_address, address, first_slot, scores, masks)
            if state_at(address).n_waiting >= state_at(address).trigger:
                settle_at(
                    piece.settle, piece_address, call_address, scratch_address, address, False
                )
        done += height


@helper
def _descend(
    piece_address: int, call_address: int, scratch_address: int, node: int, height: int, count: int
) -> None:
    """Visit the leaves under `node`, each with those of the listed queries that reach its box."""
    keep_small()
    piece, scratch = piece_at(piece_address), scratch_at(scratch_address)
    # Each open fan has a step on the stack, a list of queries, and their gaps to its boxes.
    level, active = -1, scratch.lists
    while not i64s(scratch.stop)[0]:
        below = height - FAN_LEVELS * (level + 1)
        if count and not below:
            leaf = node - (1 << piece.depth) if piece.depth else node
            _visit(piece_address, call_address, scratch_address, leaf, active, count)
        elif count:
            level += 1
            step = scratch.stack + STEP_BYTES * level
            step_at(step).node = node
            step_at(step).count, step_at(step).n_lanes = open_fan(
                piece.box_kind, piece.boxes + 2 * FAN_BYTES * piece.n_leads * node, piece.n_leads,
                FAN * node, below - FAN_LEVELS, active, count,
                scratch.gaps + level * scratch.list_bytes * (FAN_BYTES // 8), step,
            )  # fmt: skip
        while level >= 0 and not step_at(scratch.stack + STEP_BYTES * level).n_lanes:
            level -= 1
        if level < 0:
            return
        step = scratch.stack + STEP_BYTES * level
        lane, source = next_lane(step), scratch.lists + level * scratch.list_bytes
        gaps = f32s(scratch.gaps + level * scratch.list_bytes * (FAN_BYTES // 8) + 4 * lane)
        node, active, count = FAN * step_at(step).node + lane, source + scratch.list_bytes, 0
        step_at(step).n_lanes -= 1
        for i in range(step_at(step).count):
            address = i64s(active)[count] = i64s(source)[i]
            count += gaps[FAN * i] <= state_at(address).box_limit


@helper
def _walk(piece_address: int, call_address: int, scratch_address: int, count: int) -> None:
    """Take the `count` queries of the scratch space's roll through every leaf that can matter."""
    keep_small()
    piece, scratch = piece_at(piece_address), scratch_at(scratch_address)
    roll, listed = i64s(scratch.roll), i64s(scratch.lists)
    # Outwards from home: the leaf, the rest of its fan, the rest of the fan above, and so on.
    # Queries come sorted by home, so those that share the next node are consecutive. Without a
    # tree, all go to each leaf.
    for turn in range((piece.depth - 1) // FAN_LEVELS + 2 if piece.depth else piece.n_leaves):
        height, i = FAN_LEVELS * turn if piece.depth else 0, 0
        while i < count:
            node, n_listed = state_at(roll[i]).home >> height, 0
            while i < count and state_at(roll[i]).home >> height == node:
                listed[n_listed] = roll[i]
                i, n_listed = i + 1, n_listed + 1
            if not piece.depth:
                # In a scattered order, so that the first limits are good even if rows came sorted.
                node = turn * piece.leaf_stride % piece.n_leaves
            _descend(piece_address, call_address, scratch_address, node, height, n_listed)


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
    # The idle state fills up a tile. The tiles give it no hits.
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
    last: int,
    block: int,
) -> None:
    """Answer places first..last-1 of the call's sequence, `block` queries at a time."""
    keep_small()
    scratch_address = _set_up(layout, space, stop)
    piece, call, scratch = (
        piece_at(piece_address),
        call_at(call_address),
        scratch_at(scratch_address),
    )
    roll = i64s(scratch.roll)
    for start in range(first, last, block):
        count = min(block, last - start)
        for i in range(count):
            number = i64s(call.sequence)[start + i] if call.sequence else start + i
            if call.sequence and start + i + _AHEAD < last:
                _fetch_query(piece_address, call_address, i64s(call.sequence)[start + i + _AHEAD])
            roll[i] = scratch.states + i * scratch.state_bytes
            _start(
                piece_address,
                call_address,
                roll[i],
                number,
                scratch.spaces + i * scratch.space_bytes,
            )
        while count:
            for i in range(count):
                _set_out(piece_address, call_address, roll[i])
            _walk(piece_address, call_address, scratch_address, count)
            n_walked, count = count, 0
            for i in range(n_walked):
                address, state = roll[i], state_at(roll[i])
                _fetch_answer(call_address, state_at(roll[min(i + 2, n_walked - 1)]).number)
                settle_at(piece.settle, piece_address, call_address, scratch_address, address, True)
                needed = proven_radius(piece_address, address, state.ceiling)
                if state.lowest and state.radius < needed:
                    # Its guess was too low, so it walks again without one.
                    roll[count], count, state.lowest = address, count + 1, 0
                else:
                    finish(call_address, address)


@kernel
def locate(piece_address: int, leads: int, count: int, homes: int) -> None:
    """Write the node of the leaf that each query falls in."""
    piece = piece_at(piece_address)
    for query in range(count):
        node = 1
        for _ in range(piece.depth):
            lead = f32s(leads)[query * piece.n_leads + i64s(piece.axes)[node]]
            node = 2 * node + (lead > f32s(piece.cuts)[node])
        i32s(homes)[query] = node
