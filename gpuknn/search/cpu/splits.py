"""The inner loops of `tree.split_rows` and `tree.leaf_boxes`, for the CPU kernel's layout."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from ...backend import ops
from ...backend.blocks import run_tasks
from ...backend.place import HOST, Array
from ..tree import SPREAD_SAMPLE, tree_depth
from . import emit
from .emit import F32, I64
from .fans import FAN, FAN_BYTES, FAN_LEVELS
from .jit import emitted, helper, keep_small, kernel
from .pointers import address, f32s, i32s, i64s, prefetch
from .ranking import smallest_first

_ROW = 2**32 - 1
_LANES = 8
_AHEAD = 16
_CACHED_BYTES = 400_000
# The medians of fewer rows than this are too far off.
_MIN_HAND_PART = 256
_MIXER = 0x9E3779B1
# Fewer rows than this are split sooner than a thread wakes.
_MIN_THREAD_ROWS = 2000


class Tree(NamedTuple):
    order: Array  # (rows,) int32
    axes: Array  # (2 ** depth,) int64
    cuts: Array  # (2 ** depth,) float32
    boxes: Array  # (fans, leads, 2, FAN)


@emitted(types.void, *[types.int64] * 5)
def _bound_rows(builder: Any, leads: Any, width: Any, keys: Any, count: Any, box: Any) -> None:
    """Write, in one lane of a fan, the box of the rows that `count` keys name."""
    vector = ir.VectorType(F32, _LANES)

    def bound_part(part: Any, _nothing: list[Any]) -> list[Any]:
        first = builder.mul(part, I64(_LANES))
        n_left = emit.call(builder, "llvm.smin.i64", I64, builder.sub(width, first), I64(_LANES))

        def include(i: Any, ends: list[Any]) -> list[Any]:
            key = emit.load(builder, builder.add(keys, builder.mul(i, I64(8))), I64)
            start = builder.add(builder.mul(builder.and_(key, I64(_ROW)), width), first)
            point = emit.load(builder, builder.add(leads, builder.mul(start, I64(4))), vector)
            return [emit.smaller(builder, ends[0], point), emit.larger(builder, ends[1], point)]

        empty = [vector([sign * np.inf] * _LANES) for sign in (1, -1)]
        lows, highs = emit.loop(builder, count, empty, include)

        def write(lead: Any, _nothing: list[Any]) -> list[Any]:
            at = builder.add(box, builder.mul(builder.add(first, lead), I64(2 * FAN_BYTES)))
            for side, ends in enumerate((lows, builder.fneg(highs))):
                end = builder.extract_element(ends, lead)
                emit.store(builder, end, emit.offset(builder, at, side * FAN_BYTES))
            return []

        return emit.loop(builder, n_left, [], write)

    emit.loop(
        builder, builder.udiv(builder.add(width, I64(_LANES - 1)), I64(_LANES)), [], bound_part
    )


@emitted(types.void, *[types.int64] * 3)
def _copy_row(builder: Any, source: Any, width: Any, target: Any) -> None:
    """Copy float32 values, and write zeros after them up to a multiple of `_LANES`."""

    def write(first: Any, values: Any, nothing: list[Any]) -> list[Any]:
        emit.store(builder, values, builder.add(target, builder.mul(first, I64(4))))
        return nothing

    emit.over_row(builder, ir.VectorType(F32, _LANES), source, width, [], write)


@helper
def _widest_lead(leads: int, width: int, keys: int, count: int, spare: int) -> int:
    """The lead in which sampled pairs of the rows that `count` keys name differ most."""
    keep_small()
    own, spreads, axis = i64s(keys), f32s(spare), 0
    for lead in range(width):
        spreads[lead] = 0
    for i in range(0, count // 2, max(1, count // SPREAD_SAMPLE)):
        a = f32s(leads + 4 * width * (own[i] & _ROW))
        b = f32s(leads + 4 * width * (own[i + count // 2] & _ROW))
        for lead in range(width):
            spreads[lead] += abs(a[lead] - b[lead])
    for lead in range(width):
        axis = lead if spreads[lead] > spreads[axis] else axis
    return axis


@kernel
def _split(
    all_leads: int, width: int, rows: int, n_rows: int, leaf_rows: int, depth: int, root: int,
    keeps_axes: int, axes: int, cuts: int, boxes: int, space: int,
) -> None:  # fmt: skip
    """Put the int32 `rows` in the order of a tree of `depth` levels, whose top node is `root`.

    It works on a copy of their leads, which stays in cache. A key's low half is a row of that copy.
    """
    keep_small()
    keys, spare, leads = space, space + 8 * n_rows, space + 8 * n_rows + 4 * width
    for i in range(n_rows):
        prefetch(all_leads + 4 * width * i32s(rows)[min(i + _AHEAD, n_rows - 1)])
        _copy_row(all_leads + 4 * width * i32s(rows)[i], width, leads + 4 * width * i)
        i64s(keys)[i] = i
    for level in range(depth + (boxes != 0)):
        size = leaf_rows << (depth - level)
        for node in range(root << level, root + 1 << level):
            first = (node - (root << level)) * size
            count, start = max(0, min(size, n_rows - first)), keys + 8 * first
            if level == depth:
                box = boxes + 2 * FAN_BYTES * width * (node >> FAN_LEVELS) + 4 * (node & FAN - 1)
                _bound_rows(leads, width, start, count, box)
            elif count > size // 2:
                if not keeps_axes:
                    i64s(axes)[node] = _widest_lead(leads, width, start, count, spare)
                own, values = i64s(start), leads + 4 * i64s(axes)[node]
                for i in range(count):
                    # With its other bits flipped if it is negative, a float orders as an integer.
                    row = own[i] & _ROW
                    bits = i32s(values)[row * width]
                    own[i] = (bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | row
                middle = smallest_first(start, count, size // 2)
                f32s(cuts)[node] = f32s(values)[(middle & _ROW) * width]
    for i in range(n_rows):
        i64s(keys)[i] = i32s(rows)[i64s(keys)[i] & _ROW]
    for i in range(n_rows):
        i32s(rows)[i] = i64s(keys)[i]


def _arrange(
    leads: Array, tree: Tree, leaf_rows: int, depth: int, root: int = 1, keeps_axes: bool = False
) -> None:
    """`_split` for the rows of `tree.order`; the leaves get boxes if the tree has any."""
    n_rows, width = len(tree.order), leads.shape[1]
    space = np.empty(n_rows * (2 + width) + width + _LANES, np.float32)
    _split(
        address(leads), width, address(tree.order), n_rows, leaf_rows, depth, root, int(keeps_axes),
        *map(address, (tree.axes, tree.cuts, tree.boxes, space)),
    )  # fmt: skip


def _split_top(leads: Array, tree: Tree, part_rows: int, depth: int, threads: int) -> Array:
    """Split the top `depth` levels, into parts of `part_rows`: (hands, parts, rows), -1 for none.

    The rows are dealt into hands, and each is halved at its own medians, along the same axes. The
    medians of fair samples agree closely; where they differ, two boxes just overlap a little.
    """
    n_rows, n_parts = len(leads), 1 << depth
    wanted = min(max(threads, n_rows // _cached_rows(leads)), max(1, part_rows // _MIN_HAND_PART))
    n_hands = 1 << wanted.bit_length() - 1
    hands = np.empty((n_hands, n_parts * part_rows // n_hands), np.int32)
    pilot = ops.scattered_order(HOST, n_rows, n_rows * SPREAD_SAMPLE // part_rows).astype(np.int32)
    _arrange(leads, Tree(pilot, tree.axes, tree.cuts, None), SPREAD_SAMPLE, depth)

    def split_hand(hand: int) -> None:
        rows = np.arange(hand, n_rows, n_hands, dtype=np.int32)
        # Each whole round starts at another hand, lest the rows repeat with the same period.
        rounds = rows[: n_rows // n_hands]
        rounds ^= (rounds.view(np.uint32) // n_hands * _MIXER >> 16).view(np.int32) & n_hands - 1
        cuts = tree.cuts if hand == 0 else np.empty(n_parts, np.float32)
        _arrange(leads, Tree(rows, tree.axes, cuts, None), part_rows // n_hands, depth, 1, True)
        hands[hand, : len(rows)], hands[hand, len(rows) :] = rows, -1

    run_tasks(split_hand, range(n_hands), threads, blas=False)
    return hands.reshape(n_hands, n_parts, -1)


def _cached_rows(leads: Array) -> int:
    return max(1, _CACHED_BYTES // (8 + leads[0].nbytes))


def build_tree(leads: np.ndarray, leaf_rows: int, threads: int) -> Tree:
    """The tree over float32 `leads`: its top levels, and then the parts under them, one by one."""
    n_rows, width = leads.shape
    depth = tree_depth(n_rows, leaf_rows)
    axes, cuts = np.zeros(1 << depth, np.int64), np.full(1 << depth, np.inf, np.float32)
    boxes = np.empty((max(1, (2 << depth) // FAN), width, 2, FAN), np.float32)
    boxes[0] = np.inf
    tree = Tree(np.empty(n_rows, np.int32), axes, cuts, boxes)
    n_parts = max(min(4 * threads, n_rows // _MIN_THREAD_ROWS), n_rows // _cached_rows(leads))
    top = min(depth, (n_parts // 2).bit_length())
    part_rows = leaf_rows << depth - top
    hands = (
        _split_top(leads, tree, part_rows, top, threads) if top else np.arange(n_rows)[None, None]
    )

    def split_part(part: int) -> None:
        rows, dealt = tree.order[part * part_rows :][:part_rows], hands[:, part].ravel()
        rows[:] = dealt if len(rows) == len(dealt) else dealt[dealt >= 0]
        _arrange(leads, tree._replace(order=rows), leaf_rows, depth - top, (1 << top) + part)

    run_tasks(split_part, range(1 << top), threads, blas=False)
    for level in range(depth - FAN_LEVELS, 0, -FAN_LEVELS):
        nodes, merged = np.arange(1 << level, 2 << level), boxes[1 << level : 2 << level]
        while half := merged.shape[-1] // 2:
            merged = np.minimum(merged[..., :half], merged[..., half:])
        boxes[nodes // FAN, :, :, nodes % FAN] = merged[..., 0]
    return tree
