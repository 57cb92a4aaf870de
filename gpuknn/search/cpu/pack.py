"""Points rounded, if the encoding is an integer one, and written as the tiles read them."""

from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from . import emit
from .emit import F32, I8, I16, I32, I64, offset, splat
from .isa import ISA
from .jit import emitted, kernel
from .pointers import i32s
from .records import INT8_PAIRS, INT16, piece_at

PANEL_ROWS = ISA.panel_rows
#: `write_words` writes this many columns at a time, so its output needs that much room to spare.
STRIDE = 16

_FLOATS, _INTEGERS = ir.VectorType(F32, STRIDE), ir.VectorType(I32, STRIDE)
# Adding and removing this rounds a small float32 to a whole number.
_ROUNDER = _FLOATS([1.5 * 2**23] * STRIDE)


def _emit_words(
    builder: Any, element: Any, point: Any, origin: Any, width: Any, steps: Any,
    levels: Any, sign: Any, shift: Any, out: Any,
) -> Any:  # fmt: skip
    steps, levels, sign, shift = (splat(builder, v, STRIDE) for v in (steps, levels, sign, shift))

    def write(first: Any, values: Any, totals: list[Any]) -> list[Any]:
        centre = emit.load(builder, offset(builder, origin, builder.mul(first, I64(4))), _FLOATS)
        scaled = builder.fmul(builder.fsub(values, centre), steps)
        scaled = emit.larger(builder, scaled, builder.fneg(levels))
        scaled = emit.smaller(builder, scaled, levels)
        rounded = builder.fsub(builder.fadd(scaled, _ROUNDER), _ROUNDER)
        whole, rest = builder.fptosi(rounded, _INTEGERS), builder.fsub(scaled, rounded)
        coded = builder.add(builder.mul(whole, sign), shift)
        at = offset(builder, out, builder.mul(first, I64(element.width // 8)))
        emit.store(builder, builder.trunc(coded, ir.VectorType(element, STRIDE)), at)
        return [
            builder.add(totals[0], whole),
            builder.add(totals[1], builder.mul(whole, whole)),
            builder.fadd(totals[2], builder.fmul(rest, rest)),
        ]

    zeros = [_INTEGERS(None), _INTEGERS(None), _FLOATS(None)]
    sums, squares, rests = emit.over_row(builder, _FLOATS, point, width, zeros, write)
    halves = ([lane for lane in range(STRIDE) if lane // 2 % 2 == half] for half in (0, 1))
    results = [
        builder.sext(emit.fold(builder, emit.shuffled(builder, total, lanes), builder.add), I64)
        for lanes in halves
        for total in (sums, squares)
    ]
    return cgutils.make_anonymous_struct(
        builder, [*results, emit.fold(builder, rests, builder.fadd)]
    )


@emitted(
    types.Tuple([types.int64] * 4 + [types.float32]),
    *[types.int64] * 4, types.float32, types.float32, types.int32, types.int32, types.int64,
)  # fmt: skip
def write_words(builder: Any, kind: Any, *operands: Any) -> Any:
    """Round a point to integers v, and write `shift + sign * v` in 16 or 8 bits.

    The operands are the point, an origin padded with zeros, the width, steps, levels, sign, shift
    and the output. Returns the sum of v and of v^2 in the low halves of 8-bit words, the same in
    the high halves, and the squared length of what rounding removed.
    """
    is_wide = builder.zext(builder.icmp_signed("==", kind, I64(INT16)), I64)
    cases = {
        0: partial(_emit_words, builder, I8, *operands),
        1: partial(_emit_words, builder, I16, *operands),
    }
    return emit.switch(builder, is_wide, cases)


@kernel
def pack_rows(
    piece_address: int, points: int, origin: int, scale: float, first: int, count: int, spare: int
) -> float:
    """Write `count` float32 points to the panels, from slot `first` on.

    For integers, they are first moved to `origin` and scaled, as `Frame.centred` would.

    A query's words hold `query_offset - q`, so a row starts from |x|^2 / 2 less what that offset
    will add. Rounding the half down keeps the score a lower bound. Returns the largest squared
    residual.
    """
    piece, largest = piece_at(piece_address), 0.0
    kind, n_words = piece.kind, piece.n_words
    for row in range(count):
        panel, lane = (first + row) // PANEL_ROWS, (first + row) % PANEL_ROWS
        out = i32s(piece.panels + 4 * (panel * (n_words + 1) * PANEL_ROWS + lane))
        words = points + 4 * row * piece.width
        if kind >= INT16:
            low, low_square, high, high_square, residual = write_words(
                kind, words, origin, piece.width, scale * piece.steps, piece.levels, 1, 0, spare
            )
            low = (low_square >> 1) - piece.query_offset * low
            high = (high_square >> 1) - piece.query_offset * high
            out[0] = (low & 0xFFFF) | high << 16 if kind == INT8_PAIRS else low + high
            words, largest = spare, max(largest, residual)
        for word in range(n_words):
            out[(word + 1) * PANEL_ROWS] = i32s(words)[word]
    return largest
