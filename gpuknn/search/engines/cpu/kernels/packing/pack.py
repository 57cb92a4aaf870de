"""Vectors rounded, if the encoding is an integer one, and written as the tiles read them."""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ...isa import ISA
from ...records import INT8, INT8_MAXIMA, INT16, STRIDE
from ..llvm import emit
from ..llvm.emit import F32, I8, I16, I32, I64, offset, splat
from ..llvm.jit import emitted, kernel
from ..llvm.pointers import coding_at, f32s, i32s

PANEL_ROWS = ISA.panel_rows
_HAS_HALVES = bool(ISA.int8_pairs)

_FLOATS, _INTEGERS = ir.VectorType(F32, STRIDE), ir.VectorType(I32, STRIDE)
# Adding this rounds a small float32 to a whole number, and leaves that in the lowest bits.
ROUNDER = _FLOATS([1.5 * 2**23] * STRIDE)


def _emit_codes(
    builder: Any, element: Any, coordinates: Any, origin: Any,
    width: Any, factor: Any, code_scale: Any,
    code_range: Any, shift: Any, squared: Any, linear: Any, out: Any,
) -> Any:  # fmt: skip
    factor, code_scale, code_range, shift, squared, linear = (
        splat(builder, value, STRIDE)
        for value in (factor, code_scale, code_range, shift, squared, linear)
    )

    def write(first: Any, values: Any, totals: list[Any]) -> list[Any]:
        centre = emit.load(builder, offset(builder, origin, builder.mul(first, I64(4))), _FLOATS)
        moved = emit.vector_call(builder, "fmuladd", values, factor, builder.fneg(centre))
        scaled = emit.larger(builder, builder.fmul(moved, code_scale), builder.fneg(code_range))
        scaled = emit.smaller(builder, scaled, code_range)
        raised = builder.fadd(scaled, ROUNDER)
        rest = builder.fsub(scaled, builder.fsub(raised, ROUNDER))
        whole = builder.trunc(builder.bitcast(raised, _INTEGERS), shift.type)
        coded = builder.trunc(builder.add(whole, shift), ir.VectorType(element, STRIDE))
        emit.store(
            builder, coded, offset(builder, out, builder.mul(first, I64(element.width // 8)))
        )
        terms = emit.pair_products(
            builder, whole, builder.add(builder.and_(whole, squared), linear)
        )
        rests = emit.vector_call(builder, "fmuladd", rest, rest, totals[1])
        return [builder.add(totals[0], terms), rests]

    zeros = [ir.VectorType(I32, STRIDE // 2)(None), _FLOATS(None)]
    terms, rests = emit.over_row(builder, _FLOATS, coordinates, width, zeros, write)
    halves = (range(half, STRIDE // 2, 2) for half in (0, 1))
    sums = [emit.fold(builder, emit.shuffled(builder, terms, half), builder.add) for half in halves]
    return cgutils.make_anonymous_struct(builder, [*sums, emit.fold(builder, rests, builder.fadd)])


@emitted(
    types.Tuple([types.int32, types.int32, types.float32]),
    *[types.int64] * 4, *[types.float32] * 3, *[types.int16] * 3, types.int64,
)  # fmt: skip
def _write_codes(builder: Any, is_wide: Any, *operands: Any) -> Any:
    """Round some columns to integers v, and write `v + shift` in 16 or 8 bits.

    The operands are the columns, an origin padded with zeros, their number, factor, scale, range,
    shift, squared, linear and the output. Returns the sum of `v * ((v & squared) + linear)` in the
    low and in the high halves of 8-bit words, and the squared length of the rounding error.
    """
    cases = {
        0: partial(_emit_codes, builder, I8, *operands),
        1: partial(_emit_codes, builder, I16, *operands),
    }
    return emit.switch(builder, is_wide, cases)


@kernel
def write_codes(
    coding_address: int, vectors: int, factors: int, origin: int, code_scale: int, are_queries: int,
    count: int, out: int, residuals: int,
) -> None:  # fmt: skip
    """Write the integer packed codes of `count` float32 vectors, and their squared residuals.

    A vector is multiplied by its factor, if there are any, moved to `origin`, and multiplied by
    each stage's `code_scale`. Half the squared distance is |x|^2 / 2 + |q|^2 / 2 - q.x, and half
    the Manhattan distance is the sum of max(q, x) - x / 2 - q / 2. The constants hold the terms of
    one vector, rounded down for a row and up for a query, so that no share is negative.

    For products, a query's packed codes hold `query_offset - q`, and a row's constant undoes that
    offset.
    """
    coding = coding_at(coding_address)
    kind, width = coding.kind, coding.width
    squared, linear, shift, sign = -1, -2 * coding.query_offset, 0, 1
    if kind == INT8_MAXIMA:
        squared, linear = 0, -1
    elif are_queries:
        linear, shift, sign = 0, coding.query_offset, -1
    for row in range(count):
        coordinates, packed_codes, residual = (
            vectors + 4 * row * width,
            out + 4 * row * coding.code_length,
            0.0,
        )
        factor, stage, first = f32s(factors)[row] if factors else 1.0, 0, 0
        stage_width, stage_length = coding.first_width, coding.first_length
        while first < width:
            low, high, rest = _write_codes(
                kind == INT16, coordinates + 4 * first, origin + 4 * first,
                min(stage_width, width - first), factor, sign * f32s(code_scale)[stage],
                coding.code_range, shift, squared, linear, packed_codes + 4,
            )  # fmt: skip
            low, high = low + are_queries >> 1, high + are_queries >> 1
            # A query's constant also moves the share to the signed range.
            if _HAS_HALVES and kind >= INT8:
                i32s(packed_codes)[0] = (low & 0xFFFF | high << 16) ^ are_queries * 0x80008000
            else:
                i32s(packed_codes)[0] = low + high ^ are_queries << 31
            residual += rest * f32s(coding.residual_weights)[stage]
            stage, first = stage + 1, first + stage_width
            packed_codes += 4 * stage_length
            stage_width, stage_length = coding.stage_width, coding.stage_length
        f32s(residuals)[row] = residual


@emitted(types.void, *[types.int64] * 6)
def _fill_panel(
    builder: Any, packed_codes: Any, code_length: Any, order: Any, first: Any, last: Any, panel: Any
) -> None:
    """Interleave the rows from `first` on, and repeat row `last` if they do not fill the panel."""

    def start_of(lane: int) -> Any:
        slot = emit.call(builder, "llvm.smin.i64", I64, offset(builder, first, lane), last)

        def listed(_: list[Any]) -> list[Any]:
            row = emit.load(builder, offset(builder, order, builder.mul(slot, I64(4))), I32)
            return [builder.zext(row, I64)]

        (row,) = emit.when(builder, builder.icmp_unsigned("!=", order, I64(0)), [slot], listed)
        return builder.mul(row, code_length)

    starts = [start_of(lane) for lane in range(PANEL_ROWS)]

    def write(word: Any, _: list[Any]) -> list[Any]:
        vector = ir.VectorType(I32, PANEL_ROWS)(None)
        for lane, start in enumerate(starts):
            at = offset(builder, packed_codes, builder.mul(builder.add(start, word), I64(4)))
            vector = builder.insert_element(vector, emit.load(builder, at, I32), I32(lane))
        emit.store(builder, vector, offset(builder, panel, builder.mul(word, I64(4 * PANEL_ROWS))))
        return []

    emit.loop(builder, code_length, [], write)


@kernel
def fill_panels(packed_codes: int, code_length: int, order: int, count: int, panels: int) -> None:
    """Write `count` rows of `packed_codes` as panels: the first, or those that `order` lists."""
    for first in range(0, count, PANEL_ROWS):
        _fill_panel(
            packed_codes, code_length, order, first, count - 1, panels + 4 * first * code_length
        )
