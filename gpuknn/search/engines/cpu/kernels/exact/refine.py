"""Exact float64 reduced distances in vector instructions, with the bits of `metrics.ordered_sum`.

LLVM fuses no multiply and add unless told to, and nothing here tells it to.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ...imported import LANES, SMALLEST_RDIST
from ...recipes import RECIPES
from ...records import FLOAT32, FLOAT64, UINT8
from ..llvm import emit
from ..llvm.emit import F32, F64, I8, I64, call, larger, load, offset, splat, vector_call
from ..llvm.jit import emitted
from .bytewise import byte_rdist

_DOUBLES = ir.VectorType(F64, LANES)
#: About this much of the next rows is on its way from memory while one is summed.
FETCHED_BYTES = 2048
_ELEMENTS = {UINT8: I8, FLOAT32: F32, FLOAT64: F64}


class Pair(NamedTuple):
    """The IR values that a reduced distance is made from."""

    row_type: int
    query: Any  # the address of float64 values, with zeros up to a multiple of sixteen
    row: Any
    n_columns: Any
    parameters: Any  # the address of float64 values
    ahead: Any  # a later row, to be prefetched while this one is summed
    is_first: Any  # whether no row of the list came before this one
    lanes: int = LANES  # fewer if they hold the whole row: the others would only add zeros


def add_up(
    builder: Any,
    pair: Pair,
    terms: Callable[..., list[Any]],
    n_totals: int = 1,
    combine: Any = None,
) -> list[Any]:
    """The totals of `terms(first column, query's values, row's values)`, sixteen at a time.

    Past the last column, both rows read as zeros.
    """
    combine = combine or builder.fadd

    def add_terms(first: Any, values: Any, totals: list[Any]) -> list[Any]:
        if pair.lanes == LANES:
            start = offset(builder, pair.ahead, builder.mul(first, I64(pair.row_type)))
            for line in range(0, pair.row_type * LANES, 64):
                emit.prefetch(builder, offset(builder, start, line))
        added = terms(first, _doubles(builder, pair.query, first, pair.lanes), values)
        return [combine(total, term) for total, term in zip(totals, added, strict=True)]

    zeros = [ir.VectorType(F64, pair.lanes)(None)] * n_totals
    totals = _over_columns(
        builder, pair.row_type, pair.row, pair.n_columns, zeros, add_terms, pair.lanes
    )
    return [emit.fold(builder, total, combine) for total in totals]


def _minkowski(builder: Any, pair: Pair, power: float | None, is_weighted: bool) -> Any:
    """The parameters are the power, which `power=None` reads, and then any weights."""

    def terms(first: Any, query: Any, row: Any) -> list[Any]:
        diff = builder.fsub(query, row)
        term = builder.fmul(diff, diff) if power == 2 else vector_call(builder, "fabs", diff)
        if power is None:
            powers = splat(builder, load(builder, pair.parameters, F64), LANES)
            term = vector_call(builder, "pow", term, powers)
        if is_weighted:
            term = builder.fmul(term, _doubles(builder, offset(builder, pair.parameters, 8), first))
        return [term]

    combine = partial(larger, builder) if power == math.inf else None
    return add_up(builder, pair, terms, combine=combine)[0]


def _short_minkowski(builder: Any, pair: Pair, power: float, lanes: int) -> Any:
    builder.assume(builder.icmp_unsigned("<=", pair.n_columns, I64(lanes)))
    return _minkowski(builder, pair._replace(lanes=lanes), power, is_weighted=False)


def _in_bytes(builder: Any, pair: Pair, power: int) -> Any:
    return byte_rdist(builder, power, pair.query, pair.row, pair.ahead, pair.n_columns)


def _clipped(builder: Any, value: Any, most: float) -> Any:
    return emit.smaller(builder, larger(builder, value, F64(0)), F64(most))


def _cosine(builder: Any, pair: Pair, moved: Any = lambda _first, *rows: rows) -> Any:
    def terms(*values: Any) -> list[Any]:
        query, row = moved(*values)
        return [builder.fmul(query, row), builder.fmul(row, row)]

    def query_terms(*values: Any) -> list[Any]:
        query, _ = moved(*values)
        return [builder.fmul(query, query)]

    kept = cgutils.alloca_once(builder, F64)
    with builder.if_then(pair.is_first):
        builder.store(*add_up(builder, pair, query_terms), kept)
    query_square, (dot, row_square) = builder.load(kept), add_up(builder, pair, terms, 2)
    lengths = call(builder, "llvm.sqrt.f64", F64, builder.fmul(query_square, row_square))
    cosine = builder.fdiv(dot, larger(builder, lengths, F64(SMALLEST_RDIST)))
    return _clipped(builder, builder.fsub(F64(1), cosine), 2)


def _correlation(builder: Any, pair: Pair) -> Any:
    def less(amounts: list[Any], first: Any, *rows: Any) -> list[Any]:
        n_left = splat(builder, builder.sub(pair.n_columns, first), LANES)
        is_column = builder.icmp_signed("<", ir.VectorType(I64, LANES)([*range(LANES)]), n_left)
        pairs = zip(rows, amounts, strict=True)
        moved = (builder.fsub(row, splat(builder, amount, LANES)) for row, amount in pairs)
        return [builder.select(is_column, values, _DOUBLES(None)) for values in moved]

    from_first = partial(less, _column(builder, pair, I64(0)))
    count = builder.sitofp(pair.n_columns, F64)
    means = [builder.fdiv(total, count) for total in add_up(builder, pair, from_first, 2)]
    return _cosine(builder, pair, lambda at, *rows: less(means, at, *from_first(at, *rows)))


def _haversine(builder: Any, pair: Pair) -> Any:
    def half_sine_squared(angles: list[Any]) -> Any:
        sine = call(builder, "llvm.sin.f64", F64, builder.fmul(builder.fsub(*angles), F64(0.5)))
        return builder.fmul(sine, sine)

    latitudes, longitudes = (_column(builder, pair, I64(column)) for column in (0, 1))
    rings = builder.fmul(*(call(builder, "llvm.cos.f64", F64, each) for each in latitudes))
    along_ring = builder.fmul(rings, half_sine_squared(longitudes))
    return _clipped(builder, builder.fadd(half_sine_squared(latitudes), along_ring), 1)


def _mahalanobis(builder: Any, pair: Pair) -> Any:
    """The parameters are the square factor, in strips of sixteen columns."""

    def add_strip(strip: Any, totals: list[Any]) -> list[Any]:
        def add_column(column: Any, mapped: list[Any]) -> list[Any]:
            at = builder.mul(builder.add(builder.mul(strip, pair.n_columns), column), I64(LANES))
            diff = splat(builder, builder.fsub(*_column(builder, pair, column)), LANES)
            factors = _doubles(builder, pair.parameters, at)
            return [builder.fadd(mapped[0], builder.fmul(diff, factors))]

        (mapped,) = emit.loop(builder, pair.n_columns, [_DOUBLES(None)], add_column)
        return [builder.fadd(totals[0], builder.fmul(mapped, mapped))]

    n_strips = builder.udiv(builder.add(pair.n_columns, I64(LANES - 1)), I64(LANES))
    (totals,) = emit.loop(builder, n_strips, [_DOUBLES(None)], add_strip)
    return emit.fold(builder, totals, builder.fadd)


_OTHERS = {
    "Cosine": _cosine,
    "Correlation": _correlation,
    "Haversine": _haversine,
    "Mahalanobis": _mahalanobis,
}


def _recipe(key: Any) -> Callable[[Any, Pair], Any]:
    """What writes the IR of one of `recipes.RECIPES`."""
    match key:
        case (power, is_weighted):
            return partial(_minkowski, power=power, is_weighted=is_weighted)
        case (power, _, lanes):
            return partial(_short_minkowski, power=power, lanes=lanes)
    return _OTHERS[key]


def _doubles(builder: Any, address: Any, first: Any, lanes: int = LANES) -> Any:
    start = offset(builder, address, builder.mul(first, I64(8)))
    return load(builder, start, ir.VectorType(F64, lanes))


def _widened(builder: Any, row_type: int, values: Any, doubles: Any) -> Any:
    if row_type == FLOAT64:
        return values
    return (builder.uitofp if row_type == UINT8 else builder.fpext)(values, doubles)


def _column(builder: Any, pair: Pair, column: Any) -> list[Any]:
    """The query's and the row's value in one column."""
    values = []
    for row_type, row in ((FLOAT64, pair.query), (pair.row_type, pair.row)):
        start = offset(builder, row, builder.mul(column, I64(row_type)))
        values.append(_widened(builder, row_type, load(builder, start, _ELEMENTS[row_type]), F64))
    return values


def _over_columns(
    builder: Any, row_type: int, row: Any, n_columns: Any, state: list[Any], step: Any,
    lanes: int = LANES,
) -> list[Any]:  # fmt: skip
    """`emit.over_row` for a stored row, in float64."""

    def widened(first: Any, values: Any, state: list[Any]) -> list[Any]:
        return step(first, _widened(builder, row_type, values, ir.VectorType(F64, lanes)), state)

    vector = ir.VectorType(_ELEMENTS[row_type], lanes)
    return emit.over_row(builder, vector, row, n_columns, state, widened)


def rdist_function(recipes: Iterable[Callable[[Any, Pair], Any]]) -> Any:
    """For kernels: (recipe number, row type, widened query, pairs, count, columns, parameters).

    Each of the 16-byte pairs starts with the address of a stored row, which becomes its reduced
    distance. There is at least one.
    """

    @emitted(types.int64, *[types.int64] * 7)
    def any_rdist(builder: Any, recipe_number: Any, row_type: Any, *operands: Any) -> Any:
        query, pairs, count, n_columns, parameters = operands

        def write_case(recipe: Callable[[Any, Pair], Any], each: int) -> Any:
            def add_next(cursor: list[Any]) -> tuple[list[Any], Any]:
                later = call(
                    builder, "llvm.umin.i64", I64, offset(builder, cursor[0], distance), last
                )
                row, ahead = load(builder, cursor[0], I64), load(builder, later, I64)
                is_first = builder.icmp_unsigned("==", cursor[0], pairs)
                pair = Pair(each, query, row, n_columns, parameters, ahead, is_first)
                emit.store(builder, recipe(builder, pair), cursor[0])
                following = offset(builder, cursor[0], 16)
                return [following], builder.icmp_unsigned("<=", following, last)

            return emit.repeat(builder, [pairs], add_next)[0]

        last = offset(builder, pairs, builder.mul(builder.sub(count, I64(1)), I64(16)))
        n_fetched = builder.udiv(I64(FETCHED_BYTES), builder.mul(n_columns, row_type))
        distance = builder.mul(builder.add(n_fetched, I64(1)), I64(16))
        cases = {
            16 * number + each: partial(write_case, recipe, each)
            for number, recipe in enumerate(recipes)
            for each in ((UINT8,) if recipe in _BYTE_RECIPES else _ELEMENTS)
        }
        return emit.switch(
            builder, builder.add(builder.mul(recipe_number, I64(16)), row_type), cases
        )

    return any_rdist


#: With a query from `recipes.as_bytes`, the recipe number is this plus the power.
BYTE_RECIPES_START = len(RECIPES) - 1
_BYTE_RECIPES = [partial(_in_bytes, power=power) for power in (1, 2)]
exact_rdist = rdist_function([*map(_recipe, RECIPES), *_BYTE_RECIPES])


@emitted(types.int64, *[types.int64] * 4)
def widen(builder: Any, row_type: Any, row: Any, n_columns: Any, out: Any) -> Any:
    """Write a stored row to `out` in float64, with zeros up to a multiple of sixteen columns."""

    def write(first: Any, values: Any, state: list[Any]) -> list[Any]:
        emit.store(builder, values, offset(builder, out, builder.mul(first, I64(8))))
        return state

    def write_case(each: int) -> Any:
        return _over_columns(builder, each, row, n_columns, [out], write)[0]

    return emit.switch(builder, row_type, {each: partial(write_case, each) for each in _ELEMENTS})
