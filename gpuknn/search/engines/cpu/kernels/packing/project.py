"""The inner loops of `packing.projection`: rows rounded to int16, times a matrix of int16 axes."""

import math
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ...isa import ISA
from ...records import FLOAT32, PROJECTED_LENGTH, STRIDE, TILE_QUERIES, UINT8
from ..llvm import emit
from ..llvm.emit import F32, I8, I16, I32, I64, load, offset, splat, store
from ..llvm.jit import emitted, keep_small, kernel
from ..llvm.pointers import f32s, projection_at
from .pack import PANEL_ROWS, ROUNDER

_FLOATS = ir.VectorType(F32, STRIDE)
_WORDS, _HALVES = ir.VectorType(I32, ISA.lanes), ir.VectorType(I16, 2 * ISA.lanes)
# More than the squares of a row can lose to underflow.
_SMALLEST_SQUARE = 2.0**-110


@emitted(types.float32, *[types.int64] * 6, *[types.float32] * 3)
def _centre(builder: Any, row_type: Any, *operands: Any) -> Any:
    """`Transform.centred` for one row; returns its squared length.

    The operands are the row, one to prefetch, the origin, the number of columns, the output, and
    then the row's factor, the scale and the clip.
    """
    cases = {each: partial(_emit_centring, builder, each, *operands) for each in (UINT8, FLOAT32)}
    return emit.switch(builder, row_type, cases)


def _emit_centring(
    builder: Any, row_type: int, row: Any, ahead: Any, origin: Any, n_columns: Any, out: Any,
    *scalars: Any,
) -> Any:  # fmt: skip
    factor, scale, clip = (splat(builder, value, STRIDE) for value in scalars)

    def write(first: Any, values: Any, totals: list[Any]) -> list[Any]:
        start = builder.mul(first, I64(4))
        emit.prefetch(builder, offset(builder, ahead, builder.mul(first, I64(row_type))))
        values = builder.uitofp(values, _FLOATS) if row_type == UINT8 else values
        centre = load(builder, offset(builder, origin, start), _FLOATS)
        moved = emit.vector_call(builder, "fmuladd", values, factor, builder.fneg(centre))
        moved = emit.larger(builder, builder.fmul(moved, scale), builder.fneg(clip))
        moved = emit.smaller(builder, moved, clip)
        store(builder, moved, offset(builder, out, start))
        return [emit.vector_call(builder, "fmuladd", moved, moved, totals[0])]

    stored = ir.VectorType(I8, STRIDE) if row_type == UINT8 else _FLOATS
    (squares,) = emit.over_row(builder, stored, row, n_columns, [_FLOATS(None)], write)
    return emit.fold(builder, squares, builder.fadd)


@emitted(types.void, *[types.int64] * 3, types.float32)
def _round(builder: Any, values: Any, n_strides: Any, out: Any, scale: Any) -> None:
    scale = splat(builder, scale, STRIDE)

    def write(number: Any, nothing: list[Any]) -> list[Any]:
        some = load(builder, offset(builder, values, builder.mul(number, I64(4 * STRIDE))), _FLOATS)
        raised = emit.vector_call(builder, "fmuladd", some, scale, ROUNDER)
        whole = builder.bitcast(raised, ir.VectorType(I32, STRIDE))
        at = offset(builder, out, builder.mul(number, I64(2 * STRIDE)))
        store(builder, builder.trunc(whole, ir.VectorType(I16, STRIDE)), at)
        return nothing

    emit.loop(builder, n_strides, [], write)


@emitted(types.void, *[types.int64] * 6)
def _multiply(
    builder: Any, codes: Any, n_words: Any, panel: Any, gains: Any, out: Any, out_stride: Any
) -> None:
    """Write a tile of products: `TILE_QUERIES` rows of codes by a panel of axes, times `gains`."""
    if not ISA.int16_pairs:  # Such a CPU projects through BLAS.
        return
    rows = [
        offset(builder, codes, builder.mul(n_words, I64(4 * row))) for row in range(TILE_QUERIES)
    ]

    def add_word(word: Any, totals: list[Any]) -> list[Any]:
        start = offset(builder, panel, builder.mul(word, I64(4 * PANEL_ROWS)))
        axes = [
            load(builder, offset(builder, start, 4 * ISA.lanes * v), _HALVES)
            for v in range(ISA.vectors)
        ]
        products = []
        for row in rows:
            pair = load(builder, offset(builder, row, builder.mul(word, I64(4))), I32)
            pairs = builder.bitcast(splat(builder, pair, ISA.lanes), _HALVES)
            products += [emit.call(builder, ISA.int16_pairs, _WORDS, pairs, each) for each in axes]
        return [builder.add(*pair) for pair in zip(totals, products, strict=True)]

    totals = emit.loop(builder, n_words, [_WORDS(None)] * (TILE_QUERIES * ISA.vectors), add_word)
    for number, total in enumerate(totals):
        row, v = divmod(number, ISA.vectors)
        gain = splat(builder, load(builder, offset(builder, gains, 4 * row), F32), ISA.lanes)
        at = offset(
            builder, offset(builder, out, builder.mul(out_stride, I64(row))), 4 * ISA.lanes * v
        )
        store(builder, builder.fmul(builder.sitofp(total, gain.type), gain), at)


@kernel
def project(
    projection_address: int, rows: int, row_type: int, factors: int, count: int, group: int,
    space: int, out: int, lengths: int,
) -> None:  # fmt: skip
    """Write the products and the centred lengths of `count` rows, `group` at a time.

    `group` is a multiple of `TILE_QUERIES`, and `out` has room for a last tile that is not full.
    """
    keep_small()
    how = projection_at(projection_address)
    n_words, row_bytes, out_bytes = (
        how.n_words,
        row_type * how.n_columns,
        4 * PANEL_ROWS * how.n_panels,
    )
    centred, gains = space, space + 8 * n_words
    codes = gains + 4 * group
    for first in range(0, count, group):
        size = min(group, count - first)
        for i in range(size):
            row, factor = (
                rows + (first + i) * row_bytes,
                f32s(factors)[first + i] if factors else 1.0,
            )
            square = _centre(
                row_type, row, row + row_bytes, how.origin, how.n_columns, centred,
                factor, how.scale, how.clip,
            )  # fmt: skip
            length = math.sqrt(np.float64(square) + _SMALLEST_SQUARE)
            f32s(lengths)[first + i], f32s(gains)[i] = length, length / PROJECTED_LENGTH / how.norm
            _round(
                centred, 2 * n_words // STRIDE, codes + 4 * n_words * i, PROJECTED_LENGTH / length
            )
        for panel in range(how.n_panels):
            for i in range(0, size, TILE_QUERIES):
                _multiply(
                    codes + 4 * n_words * i, n_words, how.axes + 4 * PANEL_ROWS * n_words * panel,
                    gains + 4 * i, out + (first + i) * out_bytes + 4 * PANEL_ROWS * panel,
                    out_bytes,
                )  # fmt: skip
