"""The screen's inner loops, in vector instructions.

This is the micro-kernel; the package's docstring shows the panels that it reads. A tile keeps the
scores of five queries and one panel in registers, and stores them only if one is within its
query's limit.

Integer vectors come in stages, each a word of constants and then the codes of some columns. A stage
adds its share of the distance to the score, and the tile is abandoned once every score is past its
limit. If only a few of its vectors of scores survive a stage, the rest of the tile would be wasted
work. Those vectors go into a queue instead, and are finished one at a time after the leaf.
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
    QUEUE_LENGTH,
    SCORES_BYTES,
    SQUARES,
    STRIDE,
    TILE_QUERIES,
)
from ..llvm import emit
from ..llvm.emit import F32, I8, I16, I32, I64, call, load, offset, splat, store, vector_call
from ..llvm.jit import by_address, emitted, kernel

_WORDS = ir.VectorType(I32, ISA.lanes)
_FLOATS = ir.VectorType(F32, ISA.lanes)
_HALVES = ir.VectorType(I16, 2 * ISA.lanes)
_BYTES = ir.VectorType(I8, 4 * ISA.lanes)
_LOWEST, _FALSE = I32(-(2**31)), ir.IntType(1)(0)
_VECTOR_BYTES = 4 * ISA.lanes
_PANEL_WORD_BYTES = 4 * ISA.panel_rows
# An entry of the queue is its next stage, and below that the place of its first score.
_PLACE_BITS = 12
# Alone, a vector costs about twice what it does in a tile.
_MOST_QUEUED_SHARE = 0.5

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


def _as_share(builder: Any, total: Any) -> Any:
    """An accumulator as 32-bit integers."""
    if total.type == _HALVES:
        total = call(builder, ISA.int16_pairs, _WORDS, total, _HALVES([1] * _HALVES.count))
    return builder.bitcast(total, _WORDS)


class _Leaf(NamedTuple):
    """The arguments of `screen_leaf`."""

    builder: Any
    kind: int
    segment: Any
    active: Any
    packed_codes: Any
    panels: Any
    n_panels: Any
    scores: Any
    masks: Any

    def field(self, name: str) -> Any:
        # Read where it is used, so that it takes no register.
        return _field(self.builder, records.SEGMENT, self.segment, name, I64)

    def after(self, start: Any, n_words: Any) -> Any:
        return offset(self.builder, start, self.builder.mul(n_words, I64(_PANEL_WORD_BYTES)))

    def added(self, stage: Any, places: list[Any], shares: list[Any]) -> list[Any]:
        """The scores at `places`, plus a later stage's shares at the first stage's scale."""
        builder = self.builder
        bits = load(builder, offset(builder, self.field("shifts"), builder.shl(stage, I64(2))), I32)
        bits = splat(builder, bits, ISA.lanes)
        zero = splat(builder, builder.trunc(self.field("lowest_score"), I32), ISA.lanes)
        scaled = (builder.lshr(builder.sub(share, zero), bits) for share in shares)
        pairs = zip(places, scaled, strict=True)
        return [builder.add(load(builder, at, _WORDS), share) for at, share in pairs]

    def queue_at(self, position: Any) -> Any:
        builder = self.builder
        wrapped = builder.and_(position, I64(QUEUE_LENGTH - 1))
        return offset(
            builder, offset(builder, self.scores, SCORES_BYTES), builder.shl(wrapped, I64(2))
        )

    def enqueue(self, tail: Any, entry: Any, bits: Any) -> Any:
        """Queue `entry` if any of `bits` is set, without a branch; returns the new tail."""
        builder = self.builder
        store(builder, builder.trunc(entry, I32), self.queue_at(tail))
        return builder.add(tail, builder.zext(builder.icmp_unsigned("!=", bits, bits.type(0)), I64))


def _hit_bits(builder: Any, scores: Any, limit: Any) -> Any:
    return builder.bitcast(builder.icmp_signed("<=", scores, limit), ir.IntType(ISA.lanes))


def _is_idle(builder: Any, limit: Any) -> Any:
    """The lowest limit marks a query that wants nothing, not even the lowest score."""
    return builder.icmp_signed("==", builder.extract_element(limit, I32(0)), _LOWEST)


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
        return [at, within, *(_as_share(builder, total) for total in totals)]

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
        builder, panel_bits = self.builder, ir.IntType(ISA.panel_rows)
        start = offset(builder, masks, builder.lshr(self.slot, I64(3)))
        for q, (vectors, limit) in enumerate(self.by_query(scores)):
            mask = panel_bits(0)
            for v, vector in enumerate(vectors):
                bits = _hit_bits(builder, vector, limit)
                shifted = builder.shl(builder.zext(bits, panel_bits), panel_bits(v * ISA.lanes))
                mask = builder.or_(mask, shifted)
            mask = builder.select(_is_idle(builder, limit), panel_bits(0), mask)
            store(builder, mask, offset(builder, start, q * MAX_LEAF_ROWS // 8))
            has_hit = builder.zext(builder.icmp_unsigned("!=", mask, panel_bits(0)), I64)
            queries_hit = builder.or_(queries_hit, builder.shl(has_hit, I64(q)))
        return queries_hit

    def enqueue(self, leaf: _Leaf, scores: list[Any], stage: Any, tail: Any) -> Any:
        """Queue for `stage` each vector of scores that has a hit; returns the new tail."""
        builder = self.builder
        first = builder.or_(builder.shl(stage, I64(_PLACE_BITS)), self.slot)
        for q, (vectors, limit) in enumerate(self.by_query(scores)):
            for v, vector in enumerate(vectors):
                entry = offset(builder, first, q * MAX_LEAF_ROWS + v * ISA.lanes)
                tail = leaf.enqueue(tail, entry, _hit_bits(builder, vector, limit))
        return tail


def _emit_tiles(leaf: _Leaf, height: int) -> list[Any]:
    """Screen each panel as a tile. Returns a bit for each query with a hit, and the queue's end."""
    builder, kind = leaf.builder, leaf.kind
    states = [load(builder, offset(builder, leaf.active, 8 * q), I64) for q in range(height)]
    most_queued = I64(int(_MOST_QUEUED_SHARE * height * ISA.vectors))

    def screen_panel(number: Any, values: list[Any]) -> list[Any]:
        tile = _Tile(builder, kind, states, builder.mul(number, I64(ISA.panel_rows)))
        panel, *found = values
        panel_end = leaf.after(panel, leaf.field("code_length"))

        def screen_stage(values: list[Any]) -> tuple[list[Any], Any]:
            stage, at, within, end, *found = values
            at, within, *totals = tile.shares(end, at, within)
            if kind >= INT16:
                is_later = builder.icmp_signed(">", stage, I64(0))
                totals = emit.when(
                    builder, is_later, totals,
                    lambda shares: leaf.added(stage, tile.places(leaf.scores), shares),
                )  # fmt: skip
            stage, is_last = offset(builder, stage, 1), builder.icmp_unsigned("==", end, panel_end)

            def hand_over(values: list[Any]) -> list[Any]:
                tail = tile.enqueue(leaf, totals, stage, values[0])
                is_crowded = builder.icmp_unsigned(">", builder.sub(tail, values[0]), most_queued)
                return [builder.select(is_crowded, values[0], tail), is_crowded]

            def keep(values: list[Any]) -> list[Any]:
                for total, place in zip(totals, tile.places(leaf.scores), strict=True):
                    store(builder, total, place)
                queries_hit = emit.when(
                    builder, is_last, values[:1],
                    lambda hit: [tile.mark_hits(totals, leaf.masks, *hit)],
                )  # fmt: skip
                if kind < INT16:
                    return queries_hit + values[1:]
                return queries_hit + emit.when(
                    builder, builder.not_(is_last), values[1:], hand_over
                )

            *found, goes_on = emit.when(builder, tile.has_hit(totals), [*found, _FALSE], keep)
            end = leaf.after(end, leaf.field("stage_length"))
            end = call(builder, "llvm.umin.i64", I64, end, panel_end)
            return [stage, at, within, end, *found], goes_on

        first_end = leaf.after(panel, leaf.field("first_length"))
        start = [I64(0), panel, leaf.packed_codes, first_end, *found]
        return [panel_end, *emit.repeat(builder, start, screen_stage)[4:]]

    return emit.loop(builder, leaf.n_panels, [leaf.panels, I64(0), I64(0)], screen_panel)[1:]


def _emit_queue(leaf: _Leaf, queries_hit: Any, tail: Any) -> Any:
    """Take each queued vector through its next stage, until none is left. Returns `queries_hit`.

    Breadth first, so that whether a vector survives is data rather than a branch to mispredict.
    """
    builder, kind, accumulator = leaf.builder, leaf.kind, _ACCUMULATORS[leaf.kind]
    unrolled = STRIDE // 4
    first_length, stage_length, code_length = map(
        leaf.field, ("first_length", "stage_length", "code_length")
    )

    def finish_stage(values: list[Any]) -> tuple[list[Any], Any]:
        head, tail, queries_hit = values
        entry = builder.zext(load(builder, leaf.queue_at(head), I32), I64)
        stage, place = (f(entry, I64(1 << _PLACE_BITS)) for f in (builder.udiv, builder.urem))
        query, slot = (f(place, I64(MAX_LEAF_ROWS)) for f in (builder.udiv, builder.urem))
        panel, lane = (f(slot, I64(ISA.panel_rows)) for f in (builder.udiv, builder.urem))
        state = load(builder, offset(builder, leaf.active, builder.shl(query, I64(3))), I64)
        word = builder.add(first_length, builder.mul(offset(builder, stage, -1), stage_length))
        end = call(builder, "llvm.umin.i64", I64, builder.add(word, stage_length), code_length)
        rows = offset(builder, leaf.panels, builder.shl(lane, I64(2)))
        rows = leaf.after(rows, builder.mul(panel, code_length))
        codes = offset(builder, state, leaf.packed_codes)

        def operands(word: Any, ahead: int) -> tuple[Any, Any]:
            at = offset(builder, offset(builder, codes, builder.shl(word, I64(2))), 4 * ahead)
            vector = offset(builder, leaf.after(rows, word), _PANEL_WORD_BYTES * ahead)
            return splat(builder, load(builder, at, I32), ISA.lanes), load(builder, vector, _WORDS)

        def add_next(values: list[Any]) -> tuple[list[Any], Any]:
            word, total = values
            for ahead in range(unrolled):
                total = _add_word(builder, kind, total, *operands(word, ahead))
            word = offset(builder, word, unrolled)
            return [word, total], builder.icmp_unsigned("<", word, end)

        total = builder.add(*(builder.bitcast(each, accumulator) for each in operands(word, 0)))
        _, total = emit.repeat(builder, [offset(builder, word, 1), total], add_next)
        kept_at = offset(builder, leaf.scores, builder.shl(place, I64(2)))
        (scores,) = leaf.added(stage, [kept_at], [_as_share(builder, total)])
        store(builder, scores, kept_at)
        limit = splat(builder, state_field(builder, state, "limit", I32), ISA.lanes)
        bits = builder.zext(_hit_bits(builder, scores, limit), I64)
        last_bits = builder.select(builder.icmp_unsigned("==", end, code_length), bits, I64(0))
        tail = leaf.enqueue(
            tail, offset(builder, entry, 1 << _PLACE_BITS), builder.xor(bits, last_bits)
        )

        def mark(values: list[Any]) -> list[Any]:
            wanted = builder.select(_is_idle(builder, limit), I64(0), bits)
            number, shift = (f(place, I64(64)) for f in (builder.udiv, builder.urem))
            at = offset(builder, leaf.masks, builder.shl(number, I64(3)))
            store(builder, builder.or_(load(builder, at, I64), builder.shl(wanted, shift)), at)
            has_hit = builder.zext(builder.icmp_unsigned("!=", wanted, I64(0)), I64)
            return [builder.or_(values[0], builder.shl(has_hit, query))]

        is_hit = builder.icmp_unsigned("!=", last_bits, I64(0))
        (queries_hit,) = emit.when(builder, is_hit, [queries_hit], mark)
        head = offset(builder, head, 1)
        return [head, tail, queries_hit], builder.icmp_unsigned("!=", head, tail)

    return emit.when(
        builder, builder.icmp_unsigned("!=", tail, I64(0)), [queries_hit],
        lambda hit: emit.repeat(builder, [I64(0), tail, *hit], finish_stage)[2:],
    )[0]  # fmt: skip


def _emit_leaf(builder: Any, kind: int, height: int, *operands: Any) -> Any:
    leaf = _Leaf(builder, kind, *operands)
    queries_hit, tail = _emit_tiles(leaf, height)
    return queries_hit if kind < INT16 else _emit_queue(leaf, queries_hit, tail)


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
