"""The kernel's main loop: a block of queries traverses the leaves together."""

import math

import numpy as np

from ...records import (
    FANOUT,
    FANOUT_BYTES,
    FEW,
    FRAME_BYTES,
    INT16,
    MAX_LEAF_ROWS,
    N_STRIDES,
    SCRATCH,
    STATE_BYTES,
    TILE_QUERIES,
    WIDE_NODE_LEVELS,
)
from ..filtering import is_left_out
from ..llvm.jit import helper, keep_small, kernel
from ..llvm.pointers import (
    call_at,
    f32s,
    f64s,
    frame_at,
    i32s,
    i64s,
    lowest_bit,
    prefetch,
    scratch_at,
    segment_at,
    state_at,
)
from ..packing.pack import PANEL_ROWS
from .candidates import finish, guess_radius, narrow_to, proven_radius, settle_at
from .ranking import NO_SCORE, bound_on_kth, clear_lowest, note_lowest, within_limit
from .tiles import screen_leaf_at
from .wide_nodes import next_child, open_wide_node

_SCRATCH_FIELDS = SCRATCH.itemsize // 8
_MASKS_PER_QUERY = MAX_LEAF_ROWS // 64
_AHEAD = 8


@helper
def _fetch_query(segment_address: int, call_address: int, number: int) -> None:
    """Prefetch a query. They are sorted by start leaf, an order that the CPU cannot predict."""
    segment, call = segment_at(segment_address), call_at(call_address)
    prefetch(call.upper_bounds + 8 * number)
    prefetch(call.margins + 8 * number)
    prefetch(call.start_leaves + 4 * number)
    prefetch(call.tree_coords + 4 * number * segment.n_tree_coords)
    prefetch(call.packed_codes + 4 * number * segment.code_length)
    prefetch(call.queries + number * segment.n_columns * call.query_type)


@helper
def _fetch_answer(call_address: int, number: int) -> None:
    call = call_at(call_address)
    for place in (0, call.k >> 1, call.k - 1):
        prefetch(call.rdist + 8 * (call.k * number + place))
        prefetch(call.indices + 8 * (call.k * number + place))


@helper
def _start(segment_address: int, call_address: int, address: int, number: int, space: int) -> None:
    """Fill in the state of query `number`."""
    keep_small()
    segment, call, state = segment_at(segment_address), call_at(call_address), state_at(address)
    state.number, state.lowest = number, space if call.guesses else 0
    state.best, state.candidates = space + 4 * FEW, space + 4 * FEW + 16 * (call.k + 1)
    state.upper_bound, state.margin = f64s(call.upper_bounds)[number], f64s(call.margins)[number]
    state.start_leaf = i32s(call.start_leaves)[number] if segment.depth else 0
    for coord in range(segment.n_tree_coords):
        f32s(address + STATE_BYTES)[coord] = f32s(call.tree_coords)[
            number * segment.n_tree_coords + coord
        ]
    packed_codes = address + STATE_BYTES + 4 * segment.n_tree_coords
    for word in range(segment.code_length):
        i32s(packed_codes)[word] = i32s(call.packed_codes)[number * segment.code_length + word]
    if segment.kind >= INT16:
        residual = math.sqrt(f32s(call.residuals)[number])
        state.residual = (residual + segment.residual) * segment.residual_gain
    if call.guesses:
        clear_lowest(state.lowest)
        state.allowance = 3 * proven_radius(segment_address, address, np.float64(0))


@helper
def _restart(segment_address: int, call_address: int, address: int) -> None:
    """Begin a query's walk with nothing found, from the upper bound that it has."""
    segment, call, state = segment_at(segment_address), call_at(call_address), state_at(address)
    is_noted = state.lowest != 0 and call.k <= FEW
    state.trigger = call.gather if is_noted or not segment.depth else call.k + (state.lowest != 0)
    state.n_waiting = state.n_found = state.n_refined = 0
    state.radius, state.row_stop = math.inf, segment.n_rows
    narrow_to(segment_address, address, proven_radius(segment_address, address, state.upper_bound))


@helper
def _collect(
    segment_address: int, call_address: int, address: int, first_slot: int, scores: int, masks: int
) -> None:
    """Move a query's hits in one leaf to its waiting list, and clear their bits."""
    keep_small()
    segment, call, state = segment_at(segment_address), call_at(call_address), state_at(address)
    keys, n_waiting = i64s(state.candidates), state.n_waiting
    n_rows, groups, is_noted = segment.n_rows, call.groups, state.lowest != 0 and call.k <= FEW
    for part in range((segment.leaf_rows + 63) >> 6):
        bits = i64s(masks)[part]
        i64s(masks)[part] = 0
        if bits == -1 and is_noted and not groups and first_slot + 64 * part + 64 <= n_rows:
            # With no limit yet, most hits can be dropped all at once.
            score = bound_on_kth(scores + 256 * part, call.k, state.candidates + 8 * n_waiting)
            narrow_to(segment_address, address, guess_radius(segment_address, address, score))
            bits = within_limit(scores + 256 * part, state.limit)
        while bits:
            within = 64 * part + lowest_bit(bits)
            bits &= bits - 1
            slot = first_slot + within
            if slot >= n_rows:
                break
            keys[n_waiting] = i32s(scores)[within] << 32 | slot
            if groups:
                row = i32s(segment.order)[slot] if segment.order else slot
                n_waiting -= is_left_out(groups, row, call.query_groups, state.number)
            n_waiting += 1
    if is_noted:
        first = state.n_waiting
        score = note_lowest(state.lowest, state.candidates + 8 * first, n_waiting - first, call.k)
        if score < NO_SCORE:
            narrow_to(segment_address, address, guess_radius(segment_address, address, score))
    state.n_waiting = n_waiting


@helper
def _visit(
    segment_address: int,
    call_address: int,
    scratch_address: int,
    leaf: int,
    active: int,
    count: int,
) -> None:
    """Screen a leaf for the `count` queries listed at `active`."""
    keep_small()
    segment, scratch = segment_at(segment_address), scratch_at(scratch_address)
    first_slot, states = leaf * segment.leaf_rows, i64s(active)
    panels = segment.panels + 4 * first_slot * segment.code_length
    n_panels = (min(segment.leaf_rows, segment.n_rows - first_slot) + PANEL_ROWS - 1) // PANEL_ROWS
    for spare in range(count, count + TILE_QUERIES - 1):
        states[spare] = scratch.idle
    done = 0
    while done < count:
        height = TILE_QUERIES if count - done > TILE_QUERIES // 2 else 1
        queries_hit = screen_leaf_at(
            segment.screen_leaf, segment.kind, height, segment_address, active + 8 * done,
            STATE_BYTES + 4 * segment.n_tree_coords, panels, n_panels,
            scratch.scores, scratch.masks,
        )  # fmt: skip
        while queries_hit:
            query = lowest_bit(queries_hit)
            queries_hit &= queries_hit - 1
            address = states[done + query]
            scores = scratch.scores + 4 * MAX_LEAF_ROWS * query
            masks = scratch.masks + 8 * _MASKS_PER_QUERY * query
            _collect(segment_address, call_address, address, first_slot, scores, masks)
            if state_at(address).n_waiting >= state_at(address).trigger:
                settle_at(
                    segment.settle, segment_address, call_address, scratch_address, address, False
                )
        done += height


@helper
def _descend(
    segment_address: int,
    call_address: int,
    scratch_address: int,
    node: int,
    height: int,
    count: int,
) -> None:
    """Visit the leaves under `node`, each with those of the listed queries that reach its box."""
    keep_small()
    segment, scratch = segment_at(segment_address), scratch_at(scratch_address)
    # Depth first. Each level has a stack frame, a list of queries, and their box distances.
    level, active = -1, scratch.lists
    while not i64s(scratch.stop)[0]:
        below = height - WIDE_NODE_LEVELS * (level + 1)
        if count and not below:
            leaf = node - (1 << segment.depth) if segment.depth else node
            _visit(segment_address, call_address, scratch_address, leaf, active, count)
        elif count:
            level += 1
            frame = scratch.stack + FRAME_BYTES * level
            frame_at(frame).node = node
            frame_at(frame).count, frame_at(frame).n_children = open_wide_node(
                segment.box_kind, segment.boxes + 2 * FANOUT_BYTES * segment.n_tree_coords * node,
                segment.n_tree_coords,
                FANOUT * node, below - WIDE_NODE_LEVELS, active, count,
                scratch.box_distances + level * scratch.list_bytes * (FANOUT_BYTES // 8), frame,
            )  # fmt: skip
        while level >= 0 and not frame_at(scratch.stack + FRAME_BYTES * level).n_children:
            level -= 1
        if level < 0:
            return
        frame = scratch.stack + FRAME_BYTES * level
        lane, source = next_child(frame), scratch.lists + level * scratch.list_bytes
        box_distances = f32s(
            scratch.box_distances + level * scratch.list_bytes * (FANOUT_BYTES // 8) + 4 * lane
        )
        node, active, count = FANOUT * frame_at(frame).node + lane, source + scratch.list_bytes, 0
        frame_at(frame).n_children -= 1
        for i in range(frame_at(frame).count):
            address = i64s(active)[count] = i64s(source)[i]
            count += box_distances[FANOUT * i] <= state_at(address).box_limit


@helper
def _walk(segment_address: int, call_address: int, scratch_address: int, count: int) -> None:
    """Take the `count` pending queries through every leaf that can matter."""
    keep_small()
    segment, scratch = segment_at(segment_address), scratch_at(scratch_address)
    call = call_at(call_address)
    pending, listed = i64s(scratch.pending), i64s(scratch.lists)
    # Bottom up: the start leaf, then its siblings, then its parent's siblings, and so on. Queries
    # are sorted by start leaf, so those that share an ancestor are consecutive. Without a tree,
    # all queries visit every leaf.
    for sweep in range(
        (segment.depth - 1) // WIDE_NODE_LEVELS + 2 if segment.depth else segment.n_leaves
    ):
        height, i = WIDE_NODE_LEVELS * sweep if segment.depth else 0, 0
        # Near the start leaf many rows are rightly hits, so a tree's allowance runs a level ahead.
        n_leaves = FANOUT << height if segment.depth else sweep + 1
        n_met = min(n_leaves * segment.leaf_rows, segment.n_rows)
        scratch.max_refined = call.max_refined + int(call.max_refined_share * n_met)
        # In a scattered order, so that the first limits are good even if rows came sorted.
        leaf = 0 if segment.depth else sweep * segment.leaf_stride % segment.n_leaves
        while i < count:
            ancestor, n_listed = state_at(pending[i]).start_leaf >> height, 0
            while i < count and state_at(pending[i]).start_leaf >> height == ancestor:
                listed[n_listed] = pending[i]
                n_listed += state_at(pending[i]).row_stop > leaf * segment.leaf_rows
                i += 1
            node = ancestor if segment.depth else leaf
            _descend(segment_address, call_address, scratch_address, node, height, n_listed)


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
    # A dummy query that pads the last tile. With this limit it has no hits.
    state_at(scratch.idle).limit = -(2**31)
    return address


@kernel
def search(
    segment_address: int,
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
    segment, call, scratch = (
        segment_at(segment_address),
        call_at(call_address),
        scratch_at(scratch_address),
    )
    pending = i64s(scratch.pending)
    for start in range(first, last, block):
        count = min(block, last - start)
        for i in range(count):
            number = i64s(call.sequence)[start + i] if call.sequence else start + i
            if call.sequence and start + i + _AHEAD < last:
                _fetch_query(segment_address, call_address, i64s(call.sequence)[start + i + _AHEAD])
            pending[i] = scratch.states + i * scratch.state_bytes
            _start(
                segment_address,
                call_address,
                pending[i],
                number,
                scratch.spaces + i * scratch.space_bytes,
            )
        while count:
            for i in range(count):
                _restart(segment_address, call_address, pending[i])
            _walk(segment_address, call_address, scratch_address, count)
            n_walked, count = count, 0
            for i in range(n_walked):
                address, state = pending[i], state_at(pending[i])
                _fetch_answer(call_address, state_at(pending[min(i + 2, n_walked - 1)]).number)
                settle_at(
                    segment.settle, segment_address, call_address, scratch_address, address, True
                )
                needed = proven_radius(segment_address, address, state.upper_bound)
                if state.lowest and state.radius < needed and state.row_stop:
                    # Its guess was too low, so it walks again without one.
                    pending[count], count, state.lowest = address, count + 1, 0
                else:
                    finish(call_address, address)


@kernel
def locate(segment_address: int, tree_coords: int, count: int, start_leaves: int) -> None:
    """Write the node of the leaf that each query falls in."""
    segment = segment_at(segment_address)
    for query in range(count):
        node = 1
        for _ in range(segment.depth):
            coord = f32s(tree_coords)[query * segment.n_tree_coords + i64s(segment.axes)[node]]
            node = 2 * node + (coord > f32s(segment.cuts)[node])
        i32s(start_leaves)[query] = node
