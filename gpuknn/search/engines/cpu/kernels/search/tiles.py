"""The screen's inner loops, in vector instructions.

This is the micro-kernel; the package's docstring shows the panels that it reads. A tile keeps the
scores of five queries and one panel in registers, and stores them only if one is within its
query's limit.

Integer vectors come in stages, each a word of constants and then the codes of some columns. A stage
adds its share of the distance to the score, and the tile is abandoned once every score is past its
limit.
"""

from collections.abc import Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types

from ... import records
from ...isa import ISA
from ...records import (
    ABSOLUTES,
    INT8,
    INT8_MAXIMA,
    INT16,
    LARGEST,
    MAX_LEAF_ROWS,
    SQUARES,
    TILE_QUERIES,
)
from ..llvm import emit
from ..llvm.emit import F32, I8, I16, I32, I64, call, load, offset, splat, store, vector_call
from ..llvm.jit import by_address, emitted, kernel

_WORDS = ir.VectorType(I32, ISA.lanes)
_FLOATS = ir.VectorType(F32, ISA.lanes)
_HALVES = ir.VectorType(I16, 2 * ISA.lanes)
_BYTES = ir.VectorType(I8, 4 * ISA.lanes)
_LOWEST = I32(-(2**31))
_VECTOR_BYTES = 4 * ISA.lanes
_PANEL_WORD_BYTES = 4 * ISA.panel_rows

_ACCUMULATORS = dict.fromkeys((SQUARES, ABSOLUTES, LARGEST), _FLOATS)
if ISA.int16_pairs:
    _ACCUMULATORS[INT16] = _WORDS
if ISA.int8_quads or ISA.int8_pairs:
    _ACCUMULATORS[INT8] = _ACCUMULATORS[INT8_MAXIMA] = _HALVES if ISA.int8_pairs else _WORDS


def add_diff(builder: Any, kind: int, total: Any, diff: Any) -> Any:
    if kind == SQUARES:
        return vector_call(builder, "fmuladd", diff, diff, total)
    size = vector_call(builder, "fabs", diff)
    return builder.fadd(total, size) if kind == ABSOLUTES else emit.larger(builder, total, size)


def add_quads(builder: Any, total: Any, query: Any, rows: Any) -> Any:
    # LLVM reads x86's operands as 32-bit words: from version 22 it upgrades them to bytes itself.
    operand = _WORDS if ISA.unsigned_queries else _BYTES
    operands = (builder.bitcast(value, operand) for value in (query, rows))
    return call(builder, ISA.int8_quads, _WORDS, total, *operands)


def _add_word(builder: Any, kind: int, total: Any, query: Any, rows: Any) -> Any:
    operand = _FLOATS if kind < INT16 else _HALVES if kind == INT16 else _BYTES
    query, rows = builder.bitcast(query, operand), builder.bitcast(rows, operand)
    if kind < INT16:
        return add_diff(builder, kind, total, builder.fsub(query, rows))
    if kind == INT8_MAXIMA:
        query, rows = _BYTES([1] * _BYTES.count), vector_call(builder, "smax", query, rows)
    if kind != INT16 and ISA.int8_quads:
        return add_quads(builder, total, query, rows)
    name = ISA.int16_pairs if kind == INT16 else ISA.int8_pairs
    return builder.add(total, call(builder, name, total.type, query, rows))


def _field(builder: Any, record: Any, address: Any, name: str, value_type: Any) -> Any:
    return load(builder, offset(builder, address, record.fields[name][1]), value_type)


def state_field(builder: Any, state: Any, name: str, value_type: Any) -> Any:
    return _field(builder, records.STATE, state, name, value_type)


class _Tile(NamedTuple):
    """Some queries and one panel. Their vectors are listed query by query."""

    builder: Any
    kind: int
    states: list[Any]
    slot: Any  # of the panel's first row, within the leaf

    def operands(self, at: Any, within: Any) -> Iterator[tuple[Any, Any]]:
        """For each vector of scores: the word `within` the query's state, and the rows' `at`."""
        builder = self.builder
        rows = [
            load(builder, offset(builder, at, _VECTOR_BYTES * v), _WORDS)
            for v in range(ISA.vectors)
        ]
        for state in self.states:
            query = splat(builder, load(builder, offset(builder, state, within), I32), ISA.lanes)
            yield from ((query, vector) for vector in rows)

    def shares(self, end: Any, at: Any, within: Any) -> list[Any]:
        """Where the next stage starts, and the scores that the panel from `at` to `end` gives."""
        builder, kind, accumulator = self.builder, self.kind, _ACCUMULATORS[self.kind]

        def following(at: Any, within: Any) -> list[Any]:
            # The mask changes nothing, but keeps LLVM from advancing a pointer for each query.
            masked = builder.and_(offset(builder, within, 4), I64(2**32 - 1))
            return [offset(builder, at, _PANEL_WORD_BYTES), masked]

        def add_next(values: list[Any]) -> tuple[list[Any], Any]:
            pairs = zip(values[2:], self.operands(*values[:2]), strict=True)
            totals = [_add_word(builder, kind, total, *operands) for total, operands in pairs]
            at, within = following(*values[:2])
            return [at, within, *totals], builder.icmp_unsigned("!=", at, end)

        totals = [accumulator(None)] * (len(self.states) * ISA.vectors)
        if kind >= INT16:
            totals = [
                builder.add(*(builder.bitcast(constant, accumulator) for constant in constants))
                for constants in self.operands(at, within)
            ]
            at, within = following(at, within)
        at, within, *totals = emit.repeat(builder, [at, within, *totals], add_next)
        if accumulator is _HALVES:
            ones = _HALVES([1] * _HALVES.count)
            totals = [call(builder, ISA.int16_pairs, _WORDS, total, ones) for total in totals]
        return [at, within, *(builder.bitcast(total, _WORDS) for total in totals)]

    def places(self, scores: Any) -> list[Any]:
        """Where each vector of scores is kept."""
        start = offset(self.builder, scores, self.builder.mul(self.slot, I64(4)))
        return [
            offset(self.builder, start, 4 * MAX_LEAF_ROWS * q + _VECTOR_BYTES * v)
            for q in range(len(self.states))
            for v in range(ISA.vectors)
        ]

    def by_query(self, vectors: list[Any]) -> Iterator[tuple[list[Any], Any]]:
        """Each query's vectors, and its limit."""
        for q, state in enumerate(self.states):
            limit = splat(self.builder, state_field(self.builder, state, "limit", I32), ISA.lanes)
            yield vectors[q * ISA.vectors : (q + 1) * ISA.vectors], limit

    def has_hit(self, scores: list[Any]) -> Any:
        builder, lane_bits = self.builder, ir.IntType(ISA.lanes)
        beyond = (
            builder.icmp_signed(">", reduce(partial(vector_call, builder, "smin"), vectors), limit)
            for vectors, limit in self.by_query(scores)
        )
        all_beyond = builder.bitcast(reduce(builder.and_, beyond), lane_bits)
        return builder.icmp_unsigned("!=", all_beyond, lane_bits(-1))

    def mark_hits(self, scores: list[Any], masks: Any, queries_hit: Any) -> Any:
        """Set the bits of the rows within their limits, and of the queries that have any."""
        builder, lane_bits = self.builder, ir.IntType(ISA.lanes)
        panel_bits = ir.IntType(ISA.panel_rows)
        start = offset(builder, masks, builder.lshr(self.slot, I64(3)))
        for q, (vectors, limit) in enumerate(self.by_query(scores)):
            mask = panel_bits(0)
            for v, vector in enumerate(vectors):
                bits = builder.bitcast(builder.icmp_signed("<=", vector, limit), lane_bits)
                shifted = builder.shl(builder.zext(bits, panel_bits), panel_bits(v * ISA.lanes))
                mask = builder.or_(mask, shifted)
            # The lowest limit marks a query that wants nothing, not even the lowest score.
            is_idle = builder.icmp_signed("==", builder.extract_element(limit, I32(0)), _LOWEST)
            mask = builder.select(is_idle, panel_bits(0), mask)
            store(builder, mask, offset(builder, start, q * MAX_LEAF_ROWS // 8))
            has_hit = builder.zext(builder.icmp_unsigned("!=", mask, panel_bits(0)), I64)
            queries_hit = builder.or_(queries_hit, builder.shl(has_hit, I64(q)))
        return queries_hit


def _emit_leaf(
    builder: Any, kind: int, height: int, segment: Any, active: Any, packed_codes: Any, panels: Any,
    n_panels: Any, scores: Any, masks: Any,
) -> Any:  # fmt: skip
    states = [load(builder, offset(builder, active, 8 * q), I64) for q in range(height)]

    def field(name: str) -> Any:
        # Read where it is used, so that it takes no register.
        return _field(builder, records.SEGMENT, segment, name, I64)

    def after(start: Any, length: str) -> Any:
        return offset(builder, start, builder.mul(field(length), I64(_PANEL_WORD_BYTES)))

    def screen_panel(number: Any, values: list[Any]) -> list[Any]:
        tile = _Tile(builder, kind, states, builder.mul(number, I64(ISA.panel_rows)))
        panel, queries_hit = values
        panel_end = after(panel, "code_length")

        def screen_stage(values: list[Any]) -> tuple[list[Any], Any]:
            queries_hit, stage, *start = values

            def add_earlier(shares: list[Any]) -> list[Any]:
                bits = load(
                    builder, offset(builder, field("shifts"), builder.mul(stage, I64(4))), I32
                )
                bits = splat(builder, bits, ISA.lanes)
                zero = splat(builder, builder.trunc(field("lowest_score"), I32), ISA.lanes)
                scaled = (builder.lshr(builder.sub(share, zero), bits) for share in shares)
                pairs = zip(tile.places(scores), scaled, strict=True)
                return [builder.add(load(builder, at, _WORDS), share) for at, share in pairs]

            def keep(queries_hit: list[Any]) -> list[Any]:
                for total, at in zip(totals, tile.places(scores), strict=True):
                    store(builder, total, at)
                return emit.when(
                    builder, is_last, queries_hit, lambda hit: [tile.mark_hits(totals, masks, *hit)]
                )

            end = panel_end
            if kind >= INT16:
                end = call(builder, "llvm.umin.i64", I64, after(start[0], "stage_length"), end)
            at, within, *totals = tile.shares(end, *start)
            if kind >= INT16:
                is_later = builder.icmp_signed(">", stage, I64(0))
                totals = emit.when(builder, is_later, totals, add_earlier)
            has_hit, is_last = tile.has_hit(totals), builder.icmp_unsigned("==", end, panel_end)
            (queries_hit,) = emit.when(builder, has_hit, [queries_hit], keep)
            goes_on = builder.and_(has_hit, builder.not_(is_last))
            return [queries_hit, offset(builder, stage, 1), at, within], goes_on

        return [
            panel_end,
            emit.repeat(builder, [queries_hit, I64(0), panel, packed_codes], screen_stage)[0],
        ]

    return emit.loop(builder, n_panels, [panels, I64(0)], screen_panel)[1]


@emitted(types.int64, *[types.int64] * 9)
def _emit_screen(builder: Any, kind: Any, height: Any, *operands: Any) -> Any:
    cases = {
        8 * each + rows: partial(_emit_leaf, builder, each, rows, *operands)
        for each in _ACCUMULATORS
        for rows in (1, TILE_QUERIES)
    }
    return emit.switch(builder, builder.add(builder.mul(kind, I64(8)), height), cases)


@kernel
def screen_leaf(
    kind: int, height: int, segment: int, active: int,
    packed_codes: int, panels: int, n_panels: int,
    scores: int, masks: int,
) -> int:  # fmt: skip
    """Screen a leaf for `height` queries, one or a whole tile; returns a bit for each with a hit.

    `active` lists the queries' states, whose packed codes start `packed_codes` bytes in. `scores`
    and `masks` hold a score and a bit for each query and each of MAX_LEAF_ROWS rows; the bits start
    clear.
    """
    return _emit_screen(
        kind, height, segment, active, packed_codes, panels, n_panels, scores, masks
    )


screen_leaf_at = by_address(screen_leaf)
