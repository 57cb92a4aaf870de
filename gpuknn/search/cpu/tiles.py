"""The screen's inner loops, in vector instructions.

Rows are packed in panels: a word of constants for each row, then their first words, their second
words, and so on. A tile keeps the scores of five queries and one panel in registers, and writes
them to memory only if one is within its query's limit.
"""

from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types

from . import emit, jit, records
from .emit import F32, I8, I16, I32, I64, load, offset, splat, store, vector_call
from .isa import ISA
from .jit import emitted
from .records import (
    ABSOLUTES,
    INT8,
    INT8_PAIRS,
    INT16,
    LARGEST,
    MAX_LEAF_ROWS,
    SQUARES,
    TILE_QUERIES,
)

_WORDS = ir.VectorType(I32, ISA.lanes)
_FLOATS = ir.VectorType(F32, ISA.lanes)
_HALVES = ir.VectorType(I16, 2 * ISA.lanes)
_BYTES = ir.VectorType(I8, 4 * ISA.lanes)
_VECTOR_BYTES = 4 * ISA.lanes
_PANEL_WORD_BYTES = 4 * ISA.panel_rows

_ACCUMULATORS = dict.fromkeys((SQUARES, ABSOLUTES, LARGEST), _FLOATS)
if ISA.int16_pairs:
    _ACCUMULATORS[INT16] = _WORDS
if ISA.int8_quads:
    _ACCUMULATORS[INT8] = _WORDS
if ISA.int8_pairs:
    _ACCUMULATORS[INT8_PAIRS] = _HALVES


def add_gap(builder: Any, kind: int, total: Any, gap: Any) -> Any:
    if kind == SQUARES:
        return vector_call(builder, "fmuladd", gap, gap, total)
    size = vector_call(builder, "fabs", gap)
    return builder.fadd(total, size) if kind == ABSOLUTES else emit.larger(builder, total, size)


def add_quads(builder: Any, total: Any, query: Any, rows: Any) -> Any:
    # LLVM reads x86's operands as words: from version 22 it upgrades them to bytes itself.
    operand = _WORDS if ISA.unsigned_queries else _BYTES
    operands = (builder.bitcast(value, operand) for value in (query, rows))
    return emit.call(builder, ISA.int8_quads, _WORDS, total, *operands)


def _add_word(builder: Any, kind: int, total: Any, query: Any, rows: Any) -> Any:
    if kind == INT8:
        return add_quads(builder, total, query, rows)
    operand = {INT16: _HALVES, INT8_PAIRS: _BYTES}.get(kind, _FLOATS)
    query, rows = builder.bitcast(query, operand), builder.bitcast(rows, operand)
    if operand is _FLOATS:
        return add_gap(builder, kind, total, builder.fsub(query, rows))
    name = ISA.int16_pairs if kind == INT16 else ISA.int8_pairs
    return builder.add(total, emit.call(builder, name, total.type, query, rows))


def state_field(builder: Any, state: Any, name: str, value_type: Any) -> Any:
    return load(builder, offset(builder, state, records.STATE.fields[name][1]), value_type)  # type: ignore[index]


def _score(builder: Any, kind: int, total: Any, state: Any) -> Any:
    if kind != INT8_PAIRS:
        return builder.bitcast(total, _WORDS)
    # Each half now holds its columns' share of the squared distance, modulo 2^16. Wrapping
    # around can only lower it, which lets a far row through but never stops a near one.
    constant = splat(builder, state_field(builder, state, "constant", I32), ISA.lanes)
    halves = builder.add(total, builder.bitcast(constant, _HALVES))
    return emit.call(builder, ISA.int16_pairs, _WORDS, halves, _HALVES([1] * _HALVES.count))


def _emit_tile(
    builder: Any, kind: int, states: list[Any], words: Any, panel: Any, n_words: Any
) -> list[list[Any]]:
    """The scores of a panel: for each query, its vectors."""

    def vectors_at(pointer: Any, vector: Any) -> list[Any]:
        return [
            load(builder, offset(builder, pointer, _VECTOR_BYTES * v), vector)
            for v in range(ISA.vectors)
        ]

    def add_next(word: Any, totals: list[Any]) -> list[Any]:
        start = builder.mul(builder.add(word, I64(1)), I64(_PANEL_WORD_BYTES))
        rows = vectors_at(offset(builder, panel, start), _WORDS)
        updated: list[Any] = []
        # The mask changes nothing, but keeps LLVM from advancing a pointer for each query.
        within_state = builder.and_(builder.add(words, builder.mul(word, I64(4))), I64(2**31 - 1))
        for state in states:
            query = splat(
                builder, load(builder, offset(builder, state, within_state), I32), ISA.lanes
            )
            for vector in rows:
                updated.append(_add_word(builder, kind, totals[len(updated)], query, vector))
        return updated

    totals = emit.loop(
        builder, n_words, vectors_at(panel, _ACCUMULATORS[kind]) * len(states), add_next
    )
    return [
        [_score(builder, kind, totals[q * ISA.vectors + v], state) for v in range(ISA.vectors)]
        for q, state in enumerate(states)
    ]


def _emit_leaf(
    builder: Any, kind: int, height: int, active: Any, words: Any, panels: Any, n_panels: Any,
    n_words: Any, scores: Any, masks: Any,
) -> Any:  # fmt: skip
    states = [load(builder, offset(builder, active, 8 * q), I64) for q in range(height)]
    panel_bytes = builder.mul(builder.add(n_words, I64(1)), I64(_PANEL_WORD_BYTES))
    lane_bits, panel_bits = ir.IntType(ISA.lanes), ir.IntType(ISA.panel_rows)

    def screen_panel(number: Any, hit: list[Any]) -> list[Any]:
        panel = offset(builder, panels, builder.mul(number, panel_bytes))
        tile = _emit_tile(builder, kind, states, words, panel, n_words)
        limits = [
            splat(builder, state_field(builder, state, "limit", I32), ISA.lanes) for state in states
        ]
        beyond = (
            builder.icmp_signed(">", reduce(partial(vector_call, builder, "smin"), vectors), limit)
            for vectors, limit in zip(tile, limits, strict=True)
        )
        all_beyond = builder.bitcast(reduce(builder.and_, beyond), lane_bits)
        before, queries_hit = builder.block, hit[0]
        with builder.if_then(builder.icmp_unsigned("!=", all_beyond, lane_bits(-1)), likely=False):
            for q, (vectors, limit) in enumerate(zip(tile, limits, strict=True)):
                slot = builder.add(builder.mul(number, I64(ISA.panel_rows)), I64(q * MAX_LEAF_ROWS))
                mask = panel_bits(0)
                for v, vector in enumerate(vectors):
                    at = offset(builder, builder.mul(slot, I64(4)), _VECTOR_BYTES * v)
                    store(builder, vector, offset(builder, scores, at))
                    bits = builder.bitcast(builder.icmp_signed("<=", vector, limit), lane_bits)
                    shifted = builder.shl(builder.zext(bits, panel_bits), panel_bits(v * ISA.lanes))
                    mask = builder.or_(mask, shifted)
                store(builder, mask, offset(builder, masks, builder.lshr(slot, I64(3))))
                has_hit = builder.zext(builder.icmp_unsigned("!=", mask, panel_bits(0)), I64)
                queries_hit = builder.or_(queries_hit, builder.shl(has_hit, I64(q)))
            after = builder.block
        merged = builder.phi(I64)
        merged.add_incoming(hit[0], before)
        merged.add_incoming(queries_hit, after)
        return [merged]

    return emit.loop(builder, n_panels, [I64(0)], screen_panel)[0]


@emitted(types.int64, *[types.int64] * 9)
def _emit_screen(builder: Any, kind: Any, height: Any, *operands: Any) -> Any:
    cases = {
        8 * each + rows: partial(_emit_leaf, builder, each, rows, *operands)
        for each in _ACCUMULATORS
        for rows in (1, TILE_QUERIES)
    }
    return emit.switch(builder, builder.add(builder.mul(kind, I64(8)), height), cases)


def _screen_leaf(
    kind: int, height: int, active: int, words: int, panels: int, n_panels: int, n_words: int,
    scores: int, masks: int,
) -> int:  # fmt: skip
    """Screen a leaf for `height` queries, one or a whole tile; returns a bit for each with a hit.

    `active` lists the queries' states, whose words start `words` bytes in. `scores` and `masks`
    hold a score and a bit for each query and each of MAX_LEAF_ROWS rows; the bits start clear.
    """
    return _emit_screen(kind, height, active, words, panels, n_panels, n_words, scores, masks)


SCREEN_LEAF = jit.Routine(_screen_leaf, types.int64)
screen_leaf = SCREEN_LEAF.call
