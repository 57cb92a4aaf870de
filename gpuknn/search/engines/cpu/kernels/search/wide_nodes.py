"""Fans: the eight nodes three levels under a node of the tree, whose boxes fill a vector.

Fan f holds nodes 8f to 8f + 7 as (leads, 2, 8) float32 values: for each lead, their lows and their
negated highs. An empty node's are all infinite.
"""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ...records import ABSOLUTES, FAN, FAN_BYTES, LARGEST, SQUARES, STATE_BYTES
from ..llvm import emit
from ..llvm.emit import F32, I8, I32, I64, larger, load, offset, splat, store
from ..llvm.jit import emitted
from .tiles import add_gap, state_field

_GAPS, _TURNS = ir.VectorType(F32, FAN), ir.VectorType(I32, FAN)
_LANES, _NEVER = _TURNS(list(range(FAN))), _TURNS([2**31 - 1] * FAN)


def _box_gaps(builder: Any, kind: int, leads: Any, boxes: Any, n_leads: Any) -> Any:
    """The distances (squared for SQUARES) from a query's leads to the boxes."""

    def add_lead(lead: Any, total: list[Any]) -> list[Any]:
        value = load(builder, offset(builder, leads, builder.mul(lead, I64(4))), F32)
        point = splat(builder, value, FAN)
        start = offset(builder, boxes, builder.mul(lead, I64(2 * FAN_BYTES)))
        low, high = (load(builder, offset(builder, start, at), _GAPS) for at in (0, FAN_BYTES))
        outside = larger(builder, builder.fsub(low, point), builder.fadd(high, point))
        return [add_gap(builder, kind, total[0], larger(builder, outside, _GAPS(None)))]

    return emit.loop(builder, n_leads, [_GAPS(None)], add_lead)[0]


def _emit_open(
    builder: Any, kind: int, boxes: Any, n_leads: Any, first_node: Any, height: Any, listed: Any,
    count: Any, gaps: Any, turns: Any,
) -> Any:  # fmt: skip
    nodes = builder.add(splat(builder, builder.trunc(first_node, I32), FAN), _LANES)
    nowhere = _GAPS([float("inf")] * FAN)

    def measure(number: Any, values: list[Any]) -> list[Any]:
        total, is_reached, n_kept = values
        state = load(builder, offset(builder, listed, builder.mul(number, I64(8))), I64)
        own = _box_gaps(builder, kind, offset(builder, state, STATE_BYTES), boxes, n_leads)
        home = builder.lshr(state_field(builder, state, "home", I32), builder.trunc(height, I32))
        is_home = builder.icmp_signed("==", nodes, splat(builder, home, FAN))
        away = builder.select(is_home, nowhere, own)
        store(builder, away, offset(builder, gaps, builder.mul(n_kept, I64(FAN_BYTES))))
        store(builder, state, offset(builder, listed, builder.mul(n_kept, I64(8))))
        limit = splat(builder, state_field(builder, state, "box_limit", F32), FAN)
        reaches = builder.bitcast(builder.fcmp_ordered("<=", away, limit), I8)
        is_kept = builder.zext(builder.icmp_unsigned("!=", reaches, I8(0)), I64)
        return [
            builder.fadd(total, own),
            builder.or_(is_reached, reaches),
            builder.add(n_kept, is_kept),
        ]

    total, reached, n_kept = emit.loop(builder, count, [_GAPS(None), I8(0), I64(0)], measure)
    is_reached = builder.bitcast(reached, ir.VectorType(ir.IntType(1), FAN))
    order = builder.or_(builder.and_(builder.bitcast(total, _TURNS), _TURNS([-FAN] * FAN)), _LANES)
    store(builder, builder.select(is_reached, order, _NEVER), turns)
    return cgutils.make_anonymous_struct(
        builder, [n_kept, builder.zext(builder.ctpop(reached), I64)]
    )


@emitted(types.Tuple([types.int64] * 2), *[types.int64] * 9)
def open_fan(builder: Any, kind: Any, *operands: Any) -> Any:
    """Keep the listed queries that reach a node of a fan, and write their gaps to its boxes.

    Returns their number, and that of the nodes reached.

    The operands are the boxes, the number of leads, the first node, its height above the leaves,
    the list of states, their number, the gaps, and the turns for `next_lane`. A query has been
    through the node that holds its home already, and so never reaches it.
    """
    kinds = (SQUARES, ABSOLUTES, LARGEST)
    cases = {each: partial(_emit_open, builder, each, *operands) for each in kinds}
    return emit.switch(builder, kind, cases)


@emitted(types.int64, types.int64)
def next_lane(builder: Any, address: Any) -> Any:
    """Take the reached node that is nearest to the queries, on average, from a fan's turns."""
    turns = load(builder, address, _TURNS)
    first = emit.call(builder, f"llvm.vector.reduce.smin.v{FAN}i32", I32, turns)
    is_first = builder.icmp_signed("==", turns, splat(builder, first, FAN))
    store(builder, builder.select(is_first, _NEVER, turns), address)
    return builder.zext(builder.and_(first, I32(FAN - 1)), I64)
