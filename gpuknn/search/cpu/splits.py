"""The inner loops of `tree.split_rows` and `tree.leaf_boxes`, for the CPU kernel's layout."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from ...backend.blocks import run_tasks
from ...backend.place import Array
from ..tree import SPREAD_SAMPLE, tree_depth
from . import emit
from .emit import F32, I64
from .fans import FAN, FAN_BYTES, FAN_LEVELS
from .jit import emitted, keep_small, kernel
from .pointers import address, f32s, i32s, i64s
from .ranking import smallest_first

_ROW = 2**32 - 1
_LANES = 8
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


@kernel
def _split(
    leads: int, width: int, n_rows: int, leaf_rows: int, depth: int, keys: int, axes: int,
    cuts: int, boxes: int, spare: int, root: int, root_level: int, last_level: int,
) -> None:  # fmt: skip
    """Halve the nodes under `root` down to `last_level`. A key's low half is its row."""
    keep_small()
    for level in range(root_level, last_level + 1):
        size, below = leaf_rows << (depth - level), level - root_level
        for node in range(root << below, root + 1 << below):
            first = (node - (1 << level)) * size
            count, start = max(0, min(size, n_rows - first)), keys + 8 * first
            own, spreads = i64s(start), f32s(spare)
            if level == depth:
                box = boxes + 2 * FAN_BYTES * width * (node >> FAN_LEVELS) + 4 * (node & FAN - 1)
                _bound_rows(leads, width, start, count, box)
            if level == depth or count <= size // 2:
                continue
            # The lead in which sampled pairs differ most.
            for lead in range(width):
                spreads[lead] = 0
            for i in range(0, count // 2, max(1, count // SPREAD_SAMPLE)):
                a = f32s(leads + 4 * width * (own[i] & _ROW))
                b = f32s(leads + 4 * width * (own[i + count // 2] & _ROW))
                for lead in range(width):
                    spreads[lead] += abs(a[lead] - b[lead])
            axis = 0
            for lead in range(width):
                axis = lead if spreads[lead] > spreads[axis] else axis
            for i in range(count):
                # With its other bits flipped if it is negative, a float orders as an integer.
                row = own[i] & _ROW
                bits = i32s(leads)[row * width + axis]
                own[i] = (bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | row
            smallest_first(start, count, size // 2)
            largest = own[0]
            for i in range(size // 2):
                largest = max(largest, own[i])
            i64s(axes)[node], f32s(cuts)[node] = axis, f32s(leads)[(largest & _ROW) * width + axis]


def build_tree(leads: np.ndarray, leaf_rows: int, threads: int) -> Tree:
    """The tree over float32 `leads`."""
    n_rows, width = leads.shape
    leads = np.concat([leads.ravel(), np.zeros(_LANES, np.float32)])
    depth, keys = tree_depth(n_rows, leaf_rows), np.arange(n_rows)
    axes, cuts = np.zeros(1 << depth, np.int64), np.full(1 << depth, np.inf, np.float32)
    boxes = np.empty((max(1, (2 << depth) // FAN), width, 2, FAN), np.float32)
    boxes[0] = np.inf
    outputs = [address(each) for each in (keys, axes, cuts, boxes)]

    def split(subtree: tuple[int, int, int]) -> None:
        spare = np.empty(width, np.float32)
        _split(address(leads), width, n_rows, leaf_rows, depth, *outputs, address(spare), *subtree)

    # The top levels go one by one, until there are subtrees enough to share out.
    top = min(depth, (min(4 * threads, n_rows // _MIN_THREAD_ROWS) // 2).bit_length())
    for level in range(top + 1):
        subtrees = [
            (node, level, depth if level == top else level)
            for node in range(1 << level, 2 << level)
        ]
        run_tasks(split, subtrees, threads, blas=False)
    for level in range(depth - FAN_LEVELS, 0, -FAN_LEVELS):
        nodes, merged = np.arange(1 << level, 2 << level), boxes[1 << level : 2 << level]
        while half := merged.shape[-1] // 2:
            merged = np.minimum(merged[..., :half], merged[..., half:])
        boxes[nodes // FAN, :, :, nodes % FAN] = merged[..., 0]
    return Tree(keys.astype(np.int32), axes, cuts, boxes)
