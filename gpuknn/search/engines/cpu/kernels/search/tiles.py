"""The screen's inner loops, in vector instructions.

This is the micro-kernel; the package's docstring shows the panels that it reads. A tile keeps the
scores of five queries and one panel in registers, and stores them only if one is within its
query's limit.

Integer vectors come in stages, each a word of constants and then the codes of some columns. A stage
adds its share of the distance to the score, and the tile is abandoned once every score is past its
limit. If only some of its vectors of scores survive the first stage, the rest of the tile would be
wasted work. Those vectors go into a queue instead, and are finished one at a time after the leaf.
"""

from collections.abc import Callable, Iterator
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
# A tile goes on whole if more than this share of its vectors survive.
_MOST_QUEUED_SHARE = 0.8
_UNROLLED_WORDS = STRIDE // 4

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

    def rescaler(self, stage: Any) -> Callable[[Any], Any]:
        """What brings a later stage's share to the first stage's scale."""
        builder = self.builder
        bits = load(builder, offset(builder, self.field("shifts"), builder.shl(stage, I64(2))), I32)
        bits = splat(builder, bits, ISA.lanes)
        zero = splat(builder, builder.trunc(self.field("lowest_score"), I32), ISA.lanes)
        return lambda share: builder.lshr(builder.sub(share, zero), bits)

    def queue_at(self, position: Any) -> Any:
        """An entry holds the byte offsets of a vector's scores and, above them, of its rows."""
        queue = offset(self.builder, self.scores, SCORES_BYTES)
        return offset(self.builder, queue, self.builder.shl(position, I64(3)))


def _is_set(builder: Any, bits: Any) -> Any:
    return builder.icmp_unsigned("!=", bits, bits.type(0))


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

    def enqueue(self, leaf: _Leaf, scores: list[Any], panel: Any, count: Any) -> Any:
        """Queue each vector of scores that has a hit; returns the new length of the queue."""
        builder = self.builder
        rows = builder.shl(builder.sub(panel, leaf.panels), I64(32))
        first = builder.add(rows, builder.shl(self.slot, I64(2)))
        for q, (vectors, limit) in enumerate(self.by_query(scores)):
            for v, vector in enumerate(vectors):
                shift = 4 * MAX_LEAF_ROWS * q + _VECTOR_BYTES * v * (1 + 2**32)
                # Without a branch: an entry that is not counted is overwritten.
                store(builder, offset(builder, first, shift), leaf.queue_at(count))
                has_hit = _is_set(builder, _hit_bits(builder, vector, limit))
                count = builder.add(count, builder.zext(has_hit, I64))
        return count


def _emit_tiles(leaf: _Leaf, height: int) -> list[Any]:
    """Screen each panel as a tile. Returns a bit for each query hit, and the number queued."""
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
            is_later = builder.icmp_signed(">", stage, I64(0))
            is_last = builder.icmp_unsigned("==", end, panel_end)

            def add_earlier(shares: list[Any]) -> list[Any]:
                rescale, pairs = leaf.rescaler(stage), zip(places, shares, strict=True)
                return [
                    builder.add(load(builder, at, _WORDS), rescale(share)) for at, share in pairs
                ]

            def hand_over(values: list[Any]) -> list[Any]:
                count = tile.enqueue(leaf, totals, panel, values[0])
                is_crowded = builder.icmp_unsigned(">", builder.sub(count, values[0]), most_queued)
                return [builder.select(is_crowded, values[0], count), is_crowded]

            def keep(values: list[Any]) -> list[Any]:
                for total, place in zip(totals, places, strict=True):
                    store(builder, total, place)
                queries_hit = emit.when(
                    builder, is_last, values[:1],
                    lambda hit: [tile.mark_hits(totals, leaf.masks, *hit)],
                )  # fmt: skip
                if kind < INT16:
                    return queries_hit + values[1:]
                may_queue = builder.not_(builder.or_(is_last, is_later))
                going_on = [values[1], builder.not_(is_last)]
                return queries_hit + emit.when(builder, may_queue, going_on, hand_over)

            places = tile.places(leaf.scores)
            if kind >= INT16:
                totals = emit.when(builder, is_later, totals, add_earlier)
            *found, goes_on = emit.when(builder, tile.has_hit(totals), [*found, _FALSE], keep)
            end = leaf.after(end, leaf.field("stage_length"))
            end = call(builder, "llvm.umin.i64", I64, end, panel_end)
            return [offset(builder, stage, 1), at, within, end, *found], goes_on

        first_end = leaf.after(panel, leaf.field("first_length"))
        start = [I64(0), panel, leaf.packed_codes, first_end, *found]
        return [panel_end, *emit.repeat(builder, start, screen_stage)[4:]]

    return emit.loop(builder, leaf.n_panels, [leaf.panels, I64(0), I64(0)], screen_panel)[1:]


def _emit_share(leaf: _Leaf, codes: Any, rows: Any, n_words: Any) -> Any:
    """One stage of one query for one vector of rows. `n_words` may be a Python integer."""
    builder, kind, accumulator = leaf.builder, leaf.kind, _ACCUMULATORS[leaf.kind]

    def operands(codes: Any, rows: Any, word: int) -> tuple[Any, Any]:
        query = splat(builder, emit.load_near(builder, codes, 4 * word, I32), ISA.lanes)
        return query, emit.load_near(builder, rows, _PANEL_WORD_BYTES * word, _WORDS)

    def add_words(total: Any, codes: Any, rows: Any, count: int) -> Any:
        for word in range(1, 1 + count):
            total = _add_word(builder, kind, total, *operands(codes, rows, word))
        return total

    def add_next(values: list[Any]) -> tuple[list[Any], Any]:
        total, codes, rows = values
        total = add_words(total, codes, rows, _UNROLLED_WORDS)
        codes = offset(builder, codes, 4 * _UNROLLED_WORDS)
        rows = offset(builder, rows, _PANEL_WORD_BYTES * _UNROLLED_WORDS)
        return [total, codes, rows], builder.icmp_unsigned("!=", codes, end)

    total = builder.add(*(builder.bitcast(each, accumulator) for each in operands(codes, rows, 0)))
    if isinstance(n_words, int):
        return _as_share(builder, add_words(total, codes, rows, n_words))
    end = offset(builder, codes, builder.shl(n_words, I64(2)))
    return _as_share(builder, emit.repeat(builder, [total, codes, rows], add_next)[0])


def _entry(leaf: _Leaf, position: Any) -> tuple[Any, Any, Any]:
    """An entry of the queue, the byte offset of its scores, and the number of its query."""
    builder = leaf.builder
    entry = load(builder, leaf.queue_at(position), I64)
    place = builder.and_(entry, I64(2**32 - 1))
    return entry, place, builder.udiv(place, I64(4 * MAX_LEAF_ROWS))


def _state_of(leaf: _Leaf, query: Any) -> tuple[Any, Any]:
    """The address of a query's state, and its limit."""
    builder = leaf.builder
    state = load(builder, offset(builder, leaf.active, builder.shl(query, I64(3))), I64)
    return state, splat(builder, state_field(builder, state, "limit", I32), ISA.lanes)


def _emit_pass(leaf: _Leaf, stage: Any, word: Any, first: Any, live: Any, n_words: Any) -> Any:
    """Take the queue's entries `first + i`, for each bit i of `live`, through one stage.

    Returns the bits of the survivors. As a branch, survival would be mispredicted; as the address
    of a store, it would hold up the next entry's loads.
    """
    builder, rescale = leaf.builder, leaf.rescaler(stage)
    rows = leaf.after(leaf.panels, word)
    codes = offset(builder, leaf.packed_codes, builder.shl(word, I64(2)))

    def screen(number: Any, survivors: Any) -> Any:
        entry, place, query = _entry(leaf, builder.add(first, number))
        (state, limit), at = _state_of(leaf, query), offset(builder, leaf.scores, place)
        own_rows = offset(builder, rows, builder.lshr(entry, I64(32)))
        share = _emit_share(leaf, offset(builder, state, codes), own_rows, n_words)
        scores = builder.add(load(builder, at, _WORDS), rescale(share))
        store(builder, scores, at)
        survives = _is_set(builder, _hit_bits(builder, scores, limit))
        return builder.or_(survivors, builder.shl(builder.zext(survives, I64), number))

    return emit.over_bits(builder, live, I64(0), screen)


def _emit_marks(leaf: _Leaf, first: Any, live: Any, queries_hit: Any) -> Any:
    """`_Tile.mark_hits` for the entries that have survived every stage."""
    builder = leaf.builder

    def mark(number: Any, queries_hit: Any) -> Any:
        _, place, query = _entry(leaf, builder.add(first, number))
        _, limit = _state_of(leaf, query)
        scores = load(builder, offset(builder, leaf.scores, place), _WORDS)
        bits = builder.zext(_hit_bits(builder, scores, limit), I64)
        bits = builder.select(_is_idle(builder, limit), I64(0), bits)
        slot = builder.lshr(place, I64(2))
        at = offset(builder, leaf.masks, builder.shl(builder.udiv(slot, I64(64)), I64(3)))
        shifted = builder.shl(bits, builder.urem(slot, I64(64)))
        store(builder, builder.or_(load(builder, at, I64), shifted), at)
        return builder.or_(
            queries_hit, builder.shl(builder.zext(_is_set(builder, bits), I64), query)
        )

    return emit.over_bits(builder, live, queries_hit, mark)


def _emit_queue(leaf: _Leaf, queries_hit: Any, count: Any) -> Any:
    """Finish the `count` queued vectors, 64 at a time. Returns `queries_hit` with theirs."""
    builder, code_length = leaf.builder, leaf.field("code_length")
    # The usual length of a stage, 32 principal axes, gets unrolled code of its own.
    usual = 16 if leaf.kind == INT16 else 8

    def finish(number: Any, queries_hit: list[Any]) -> list[Any]:
        first = builder.mul(number, I64(64))
        n_entries = call(builder, "llvm.umin.i64", I64, builder.sub(count, first), I64(64))

        def next_stage(values: list[Any]) -> tuple[list[Any], Any]:
            live, stage, word = values
            end = builder.add(word, leaf.field("stage_length"))
            end = call(builder, "llvm.umin.i64", I64, end, code_length)
            n_words = offset(builder, builder.sub(end, word), -1)
            emit_pass = partial(_emit_pass, leaf, stage, word, first, live)
            is_usual = builder.zext(builder.icmp_unsigned("==", n_words, I64(usual)), I64)
            cases = {0: partial(emit_pass, n_words), 1: partial(emit_pass, usual)}
            live = emit.switch(builder, is_usual, cases)
            has_more = builder.icmp_unsigned("!=", end, code_length)
            return [live, offset(builder, stage, 1), end], builder.and_(
                _is_set(builder, live), has_more
            )

        live = builder.lshr(I64(-1), builder.sub(I64(64), n_entries))
        live = emit.repeat(builder, [live, I64(1), leaf.field("first_length")], next_stage)[0]
        return [_emit_marks(leaf, first, live, *queries_hit)]

    return emit.loop(
        builder, builder.udiv(offset(builder, count, 63), I64(64)), [queries_hit], finish
    )[0]


def _emit_leaf(builder: Any, kind: int, height: int, *operands: Any) -> Any:
    leaf = _Leaf(builder, kind, *operands)
    if kind < INT16:
        return _emit_tiles(leaf, height)[0]
    return _emit_queue(leaf, *_emit_tiles(leaf, height))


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
