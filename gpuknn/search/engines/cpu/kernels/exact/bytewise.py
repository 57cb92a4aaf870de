"""Reduced distances of uint8 rows, such as images, in integers: exact in any order, and faster."""

from typing import Any

from llvmlite import ir

from ..llvm import emit
from ..llvm.emit import I8, I16, I32, I64

_STRIDE = 32
_BYTES, _SHORTS = ir.VectorType(I8, _STRIDE), ir.VectorType(I16, _STRIDE // 2)


def _shorts(value: int) -> Any:
    return _SHORTS([value] * _SHORTS.count)


def byte_rdist(builder: Any, power: int, query: Any, row: Any, ahead: Any, n_columns: Any) -> Any:
    """Write the IR of the rdist for a query from `as_bytes`, which also fetches the row `ahead`."""

    def diffs_from(first: Any) -> Any:
        emit.prefetch(builder, emit.offset(builder, ahead, first))
        pair = [emit.load(builder, emit.offset(builder, at, first), _BYTES) for at in (query, row)]
        return builder.sub(*(emit.vector_call(builder, end, *pair) for end in ("umax", "umin")))

    def added(totals: Any, diffs: Any) -> Any:
        both = builder.bitcast(diffs, _SHORTS)
        halves = builder.and_(both, _shorts(255)), builder.lshr(both, _shorts(8))
        factors = (
            [(each, each) for each in halves]
            if power == 2
            else [(builder.add(*halves), _shorts(1))]
        )
        for pair in factors:
            totals = builder.add(totals, emit.pair_products(builder, *pair))
        return totals

    def add_next(number: Any, totals: list[Any]) -> list[Any]:
        return [added(totals[0], diffs_from(builder.mul(number, I64(_STRIDE))))]

    n_whole, rest = builder.udiv(n_columns, I64(_STRIDE)), builder.urem(n_columns, I64(_STRIDE))
    (totals,) = emit.loop(builder, n_whole, [ir.VectorType(I32, _STRIDE // 4)(None)], add_next)
    # The last columns come with some that were added already: few CPUs have masked loads of bytes.
    n_left = emit.splat(builder, builder.trunc(rest, I8), _STRIDE)
    is_new = builder.icmp_signed("<", _BYTES(list(reversed(range(_STRIDE)))), n_left)
    last = diffs_from(builder.sub(n_columns, I64(_STRIDE)))
    totals = added(totals, builder.select(is_new, last, _BYTES(None)))
    return builder.sitofp(emit.fold(builder, totals, builder.add), emit.F64)
