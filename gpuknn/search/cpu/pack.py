"""Points rounded, if the encoding is an integer one, and written as the tiles read them."""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from . import emit
from .emit import F32, I8, I16, I32, I64, offset, splat
from .isa import ISA
from .jit import Routine, emitted, kernel
from .pointers import f32s, i32s
from .records import INT8, INT8_MAXIMA, INT16, piece_at

PANEL_ROWS = ISA.panel_rows
_HAS_HALVES = bool(ISA.int8_pairs)
#: Points are written this many columns at a time, so their output needs that much room to spare.
STRIDE = 16

_FLOATS, _INTEGERS = ir.VectorType(F32, STRIDE), ir.VectorType(I32, STRIDE)
# Adding and removing this rounds a small float32 to a whole number.
_ROUNDER = _FLOATS([1.5 * 2**23] * STRIDE)


def _emit_words(
    builder: Any, element: Any, point: Any, origin: Any, width: Any, steps: Any, levels: Any,
    shift: Any, squared: Any, linear: Any, out: Any,
) -> Any:  # fmt: skip
    steps, levels, shift, squared, linear = (
        splat(builder, value, STRIDE) for value in (steps, levels, shift, squared, linear)
    )

    def write(first: Any, values: Any, totals: list[Any]) -> list[Any]:
        centre = emit.load(builder, offset(builder, origin, builder.mul(first, I64(4))), _FLOATS)
        scaled = builder.fmul(builder.fsub(values, centre), steps)
        scaled = emit.larger(builder, scaled, builder.fneg(levels))
        scaled = emit.smaller(builder, scaled, levels)
        rounded = builder.fsub(builder.fadd(scaled, _ROUNDER), _ROUNDER)
        whole, rest = builder.fptosi(rounded, _INTEGERS), builder.fsub(scaled, rounded)
        coded = builder.trunc(builder.add(whole, shift), ir.VectorType(element, STRIDE))
        emit.store(
            builder, coded, offset(builder, out, builder.mul(first, I64(element.width // 8)))
        )
        term = builder.mul(whole, builder.add(builder.and_(whole, squared), linear))
        rests = emit.vector_call(builder, "fmuladd", rest, rest, totals[1])
        return [builder.add(totals[0], term), rests]

    zeros = [_INTEGERS(None), _FLOATS(None)]
    terms, rests = emit.over_row(builder, _FLOATS, point, width, zeros, write)
    halves = ([lane for lane in range(STRIDE) if lane // 2 % 2 == half] for half in (0, 1))
    sums = [emit.fold(builder, emit.shuffled(builder, terms, half), builder.add) for half in halves]
    return cgutils.make_anonymous_struct(builder, [*sums, emit.fold(builder, rests, builder.fadd)])


@emitted(
    types.Tuple([types.int32, types.int32, types.float32]),
    *[types.int64] * 4, *[types.float32] * 2, *[types.int32] * 3, types.int64,
)  # fmt: skip
def _write_words(builder: Any, is_wide: Any, *operands: Any) -> Any:
    """Round some columns to integers v, and write `v + shift` in 16 or 8 bits.

    The operands are the columns, an origin padded with zeros, their number, steps, levels, shift,
    squared, linear and the output. Returns the sum of `v * ((v & squared) + linear)` in the low and
    in the high halves of 8-bit words, and the squared length of what rounding removed.
    """
    cases = {
        0: partial(_emit_words, builder, I8, *operands),
        1: partial(_emit_words, builder, I16, *operands),
    }
    return emit.switch(builder, is_wide, cases)


def _write_point(
    piece_address: int, point: int, origin: int, steps: int, is_query: int, out: int
) -> float:
    """Write a float32 point's integer words, and return the squared length of its residual.

    `steps` has each stage's multiplier. Half the squared distance is |x|^2 / 2 + |q|^2 / 2 - q.x,
    and half the Manhattan distance is the sum of max(q, x) - x / 2 - q / 2. The constants hold the
    terms of one point, rounded down for a row and up for a query, so that no share is negative.

    For products, a query's words hold `query_offset - q`, and a row's constant undoes that offset.
    """
    piece, residual = piece_at(piece_address), 0.0
    kind, stage, first = piece.kind, 0, 0
    squared, linear, shift, sign = -1, -2 * piece.query_offset, 0, 1
    if kind == INT8_MAXIMA:
        squared, linear = 0, -1
    elif is_query:
        linear, shift, sign = 0, piece.query_offset, -1
    while first < piece.width:
        low, high, rest = _write_words(
            kind == INT16, point + 4 * first, origin + 4 * first,
            min(piece.stage_width, piece.width - first), sign * f32s(steps)[stage], piece.levels,
            shift, squared, linear, out + 4,
        )  # fmt: skip
        low, high = low + is_query >> 1, high + is_query >> 1
        # A query's constant also moves the share to the signed range.
        if _HAS_HALVES and kind >= INT8:
            i32s(out)[0] = (low + (is_query << 15) & 0xFFFF) | high + (is_query << 15) << 16
        else:
            i32s(out)[0] = low + high + (is_query << 31)
        residual += rest * f32s(piece.residual_weights)[stage]
        stage, first, out = stage + 1, first + piece.stage_width, out + 4 * piece.stage_words
    return residual


WRITE_POINT = Routine(_write_point, types.float64)
write_point = WRITE_POINT.call


@emitted(types.void, *[types.int64] * 5)
def _interleave(
    builder: Any, rows: Any, stride: Any, n_rows: Any, n_words: Any, panel: Any
) -> None:
    """Turn rows that lie `stride` words apart into a panel, filled up with the last of them."""
    last, words = builder.sub(n_rows, I64(1)), ir.VectorType(I32, PANEL_ROWS)
    lanes = (emit.call(builder, "llvm.smin.i64", I64, I64(n), last) for n in range(PANEL_ROWS))
    starts = [builder.mul(lane, stride) for lane in lanes]

    def write(word: Any, _: list[Any]) -> list[Any]:
        vector = words(None)
        for lane, start in enumerate(starts):
            at = offset(builder, rows, builder.mul(builder.add(start, word), I64(4)))
            vector = builder.insert_element(vector, emit.load(builder, at, I32), I32(lane))
        emit.store(builder, vector, offset(builder, panel, builder.mul(word, I64(4 * PANEL_ROWS))))
        return []

    emit.loop(builder, n_words, [], write)


@kernel
def pack_rows(
    piece_address: int, points: int, origin: int, steps: int, first: int, count: int, spare: int
) -> float:
    """Write `count` float32 points to the panels, from slot `first` on, where a panel starts.

    For integers, they are first moved to `origin` and multiplied by `steps`. `spare` has room for
    a panel of rows that are STRIDE words longer. Returns the largest squared residual.
    """
    piece, largest = piece_at(piece_address), 0.0
    n_words, width = piece.n_words, piece.width
    for start in range(0, count, PANEL_ROWS):
        n_lanes, words, stride = min(PANEL_ROWS, count - start), points + 4 * start * width, width
        if piece.kind >= INT16:
            stride = n_words + STRIDE
            for lane in range(n_lanes):
                residual = write_point(
                    piece.write_point, piece_address, words + 4 * lane * width, origin, steps, 0,
                    spare + 4 * lane * stride,
                )  # fmt: skip
                largest = max(largest, residual)
            words = spare
        _interleave(words, stride, n_lanes, n_words, piece.panels + 4 * (first + start) * n_words)
    return largest
