"""Wide nodes: the eight nodes three levels under a node of the tree, whose boxes fill a vector.

Wide node f holds nodes 8f to 8f + 7 as (tree coordinates, 2, 8) float32 values: for each tree
coordinate, their lows and their negated highs. An empty node's are all infinite.
"""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ...records import ABSOLUTES, FANOUT, FANOUT_BYTES, LARGEST, SQUARES, STATE_BYTES
from ..llvm import emit
from ..llvm.emit import F32, I8, I32, I64, larger, load, offset, splat, store
from ..llvm.jit import emitted
from .tiles import add_diff, state_field

_BOX_DISTANCES, _PRIORITIES = ir.VectorType(F32, FANOUT), ir.VectorType(I32, FANOUT)
_LANES, _NEVER = _PRIORITIES(list(range(FANOUT))), _PRIORITIES([2**31 - 1] * FANOUT)


def _box_distances(
    builder: Any, kind: int, tree_coords: Any, boxes: Any, n_tree_coords: Any
) -> Any:
    """The distances (squared for SQUARES) from a query's tree coordinates to the boxes."""

    def add_coord(coord: Any, total: list[Any]) -> list[Any]:
        value = load(builder, offset(builder, tree_coords, builder.mul(coord, I64(4))), F32)
        coordinates = splat(builder, value, FANOUT)
        start = offset(builder, boxes, builder.mul(coord, I64(2 * FANOUT_BYTES)))
        low, high = (
            load(builder, offset(builder, start, at), _BOX_DISTANCES) for at in (0, FANOUT_BYTES)
        )
        outside = larger(builder, builder.fsub(low, coordinates), builder.fadd(high, coordinates))
        return [add_diff(builder, kind, total[0], larger(builder, outside, _BOX_DISTANCES(None)))]

    return emit.loop(builder, n_tree_coords, [_BOX_DISTANCES(None)], add_coord)[0]


def _emit_open(
    builder: Any, kind: int, boxes: Any, n_tree_coords: Any,
    first_node: Any, height: Any, listed: Any,
    count: Any, box_distances: Any, priorities: Any,
) -> Any:  # fmt: skip
    nodes = builder.add(splat(builder, builder.trunc(first_node, I32), FANOUT), _LANES)
    nowhere = _BOX_DISTANCES([float("inf")] * FANOUT)

    def measure(number: Any, values: list[Any]) -> list[Any]:
        total, is_reached, n_kept = values
        state = load(builder, offset(builder, listed, builder.mul(number, I64(8))), I64)
        own = _box_distances(
            builder, kind, offset(builder, state, STATE_BYTES), boxes, n_tree_coords
        )
        start = builder.lshr(
            state_field(builder, state, "start_leaf", I32), builder.trunc(height, I32)
        )
        is_start = builder.icmp_signed("==", nodes, splat(builder, start, FANOUT))
        away = builder.select(is_start, nowhere, own)
        store(builder, away, offset(builder, box_distances, builder.mul(n_kept, I64(FANOUT_BYTES))))
        store(builder, state, offset(builder, listed, builder.mul(n_kept, I64(8))))
        limit = splat(builder, state_field(builder, state, "box_limit", F32), FANOUT)
        reaches = builder.bitcast(builder.fcmp_ordered("<=", away, limit), I8)
        is_kept = builder.zext(builder.icmp_unsigned("!=", reaches, I8(0)), I64)
        return [
            builder.fadd(total, own),
            builder.or_(is_reached, reaches),
            builder.add(n_kept, is_kept),
        ]

    total, reached, n_kept = emit.loop(
        builder, count, [_BOX_DISTANCES(None), I8(0), I64(0)], measure
    )
    is_reached = builder.bitcast(reached, ir.VectorType(ir.IntType(1), FANOUT))
    order = builder.or_(
        builder.and_(builder.bitcast(total, _PRIORITIES), _PRIORITIES([-FANOUT] * FANOUT)), _LANES
    )
    store(builder, builder.select(is_reached, order, _NEVER), priorities)
    return cgutils.make_anonymous_struct(
        builder, [n_kept, builder.zext(builder.ctpop(reached), I64)]
    )


@emitted(types.Tuple([types.int64] * 2), *[types.int64] * 9)
def open_wide_node(builder: Any, kind: Any, *operands: Any) -> Any:
    """Measure the listed queries against a wide node's boxes, and keep those that reach any.

    Returns the number of queries kept, and of children reached.

    The operands are the boxes, the number of tree coordinates, the first child, its height above
    the leaves, the list of states and its length; then two outputs, the distances to the boxes and
    the priorities for `next_child`. A query skips the ancestor of its start leaf, which it has
    already searched.
    """
    kinds = (SQUARES, ABSOLUTES, LARGEST)
    cases = {each: partial(_emit_open, builder, each, *operands) for each in kinds}
    return emit.switch(builder, kind, cases)


@emitted(types.int64, types.int64)
def next_child(builder: Any, address: Any) -> Any:
    """Take the next child of a wide node: the reached one nearest to the queries on average."""
    priorities = load(builder, address, _PRIORITIES)
    first = emit.call(builder, f"llvm.vector.reduce.smin.v{FANOUT}i32", I32, priorities)
    is_first = builder.icmp_signed("==", priorities, splat(builder, first, FANOUT))
    store(builder, builder.select(is_first, _NEVER, priorities), address)
    return builder.zext(builder.and_(first, I32(FANOUT - 1)), I64)
