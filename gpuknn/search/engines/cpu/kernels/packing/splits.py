"""The inner loops of `tree.split_rows` and `tree.leaf_boxes`, for the CPU kernel's layout."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ...imported import SPREAD_SAMPLE
from ...records import COORD_LANES, FANOUT, FANOUT_BYTES, WIDE_NODE_LEVELS
from ..llvm import emit
from ..llvm.emit import F32, I64
from ..llvm.jit import emitted, helper, keep_small, kernel
from ..llvm.pointers import f32s, i32s, i64s, prefetch
from ..search.ranking import smallest_first

_ROW = 2**32 - 1
_AHEAD = 16


@emitted(types.void, *[types.int64] * 5)
def _bound_rows(
    builder: Any, tree_coords: Any, width: Any, keys: Any, count: Any, box: Any
) -> None:
    """Write, in one lane of a wide node, the box of the rows that `count` keys name."""
    vector = ir.VectorType(F32, COORD_LANES)

    def bound_part(part: Any, _nothing: list[Any]) -> list[Any]:
        first = builder.mul(part, I64(COORD_LANES))
        n_left = emit.call(
            builder, "llvm.smin.i64", I64, builder.sub(width, first), I64(COORD_LANES)
        )

        def include(i: Any, ends: list[Any]) -> list[Any]:
            key = emit.load(builder, builder.add(keys, builder.mul(i, I64(8))), I64)
            start = builder.add(builder.mul(builder.and_(key, I64(_ROW)), width), first)
            coordinates = emit.load(
                builder, builder.add(tree_coords, builder.mul(start, I64(4))), vector
            )
            return [
                emit.smaller(builder, ends[0], coordinates),
                emit.larger(builder, ends[1], coordinates),
            ]

        empty = [vector([sign * np.inf] * COORD_LANES) for sign in (1, -1)]
        lows, highs = emit.loop(builder, count, empty, include)

        def write(coord: Any, _nothing: list[Any]) -> list[Any]:
            at = builder.add(box, builder.mul(builder.add(first, coord), I64(2 * FANOUT_BYTES)))
            for side, ends in enumerate((lows, builder.fneg(highs))):
                end = builder.extract_element(ends, coord)
                emit.store(builder, end, emit.offset(builder, at, side * FANOUT_BYTES))
            return []

        return emit.loop(builder, n_left, [], write)

    emit.loop(
        builder,
        builder.udiv(builder.add(width, I64(COORD_LANES - 1)), I64(COORD_LANES)),
        [],
        bound_part,
    )


@emitted(types.void, *[types.int64] * 3)
def _copy_row(builder: Any, source: Any, width: Any, target: Any) -> None:
    """Copy float32 values, and write zeros after them up to a multiple of `COORD_LANES`."""

    def write(first: Any, values: Any, nothing: list[Any]) -> list[Any]:
        emit.store(builder, values, builder.add(target, builder.mul(first, I64(4))))
        return nothing

    emit.over_row(builder, ir.VectorType(F32, COORD_LANES), source, width, [], write)


@helper
def _widest_coord(tree_coords: int, width: int, keys: int, count: int, spare: int) -> int:
    """The tree coordinate in which sampled pairs of the rows that `count` keys name differ most."""
    keep_small()
    own, spreads, axis = i64s(keys), f32s(spare), 0
    for coord in range(width):
        spreads[coord] = 0
    for i in range(0, count // 2, max(1, count // SPREAD_SAMPLE)):
        a = f32s(tree_coords + 4 * width * (own[i] & _ROW))
        b = f32s(tree_coords + 4 * width * (own[i + count // 2] & _ROW))
        for coord in range(width):
            spreads[coord] += abs(a[coord] - b[coord])
    for coord in range(width):
        axis = coord if spreads[coord] > spreads[axis] else axis
    return axis


@kernel
def split(
    all_coords: int, width: int, rows: int, n_rows: int, leaf_rows: int, depth: int, root: int,
    keeps_axes: int, axes: int, cuts: int, boxes: int, space: int,
) -> None:  # fmt: skip
    """Put the int32 `rows` in the order of a tree of `depth` levels, whose top node is `root`.

    It works on a copy of their tree coordinates, which stays in cache. A key's low half is a row of
    that copy.
    """
    keep_small()
    keys, spare, tree_coords = space, space + 8 * n_rows, space + 8 * n_rows + 4 * width
    for i in range(n_rows):
        prefetch(all_coords + 4 * width * i32s(rows)[min(i + _AHEAD, n_rows - 1)])
        _copy_row(all_coords + 4 * width * i32s(rows)[i], width, tree_coords + 4 * width * i)
        i64s(keys)[i] = i
    for level in range(depth + (boxes != 0)):
        size = leaf_rows << (depth - level)
        for node in range(root << level, root + 1 << level):
            first = (node - (root << level)) * size
            count, start = max(0, min(size, n_rows - first)), keys + 8 * first
            if level == depth:
                box = (
                    boxes
                    + 2 * FANOUT_BYTES * width * (node >> WIDE_NODE_LEVELS)
                    + 4 * (node & FANOUT - 1)
                )
                _bound_rows(tree_coords, width, start, count, box)
            elif count > size // 2:
                if not keeps_axes:
                    i64s(axes)[node] = _widest_coord(tree_coords, width, start, count, spare)
                own, values = i64s(start), tree_coords + 4 * i64s(axes)[node]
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
