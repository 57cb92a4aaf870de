"""Exact float64 sums in vector instructions, with the bits of `metrics.ordered_sum`.

LLVM fuses no multiply and add unless told to, and nothing here tells it to.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ..metrics import LANES, SMALLEST_SUM, Cosine, Metric, Minkowski
from . import jit
from .jit import F32, F64, I8, I64, emitted, larger, load, offset, splat, vector_call
from .records import FLOAT32, FLOAT64, UINT8

_DOUBLES = ir.VectorType(F64, LANES)
_ELEMENTS = {UINT8: I8, FLOAT32: F32, FLOAT64: F64}


def _only(_builder: Any, total: Any) -> Any:
    return total


@dataclass(frozen=True)
class Recipe:
    """A sum, as functions that write IR. Past the last column, both rows read as zeros."""

    #: (builder, query, row, address of the parameters) -> one vector for each running total.
    terms: Callable[..., list[Any]]
    n_totals: int = 1
    takes_largest: bool = False
    #: (builder, *totals) -> the sum.
    finish: Callable[..., Any] = _only


def _squares(builder: Any, query: Any, row: Any, _parameters: Any) -> list[Any]:
    gap = builder.fsub(query, row)
    return [builder.fmul(gap, gap)]


def _absolutes(builder: Any, query: Any, row: Any, _parameters: Any) -> list[Any]:
    return [vector_call(builder, "fabs", builder.fsub(query, row))]


def _powers(builder: Any, query: Any, row: Any, parameters: Any) -> list[Any]:
    power = splat(builder, load(builder, parameters, F64), LANES)
    return [vector_call(builder, "pow", *_absolutes(builder, query, row, parameters), power)]


def _products(builder: Any, query: Any, row: Any, _parameters: Any) -> list[Any]:
    return [builder.fmul(query, row), builder.fmul(query, query), builder.fmul(row, row)]


def _cosine_distance(builder: Any, product: Any, query_square: Any, row_square: Any) -> Any:
    lengths = jit.call(builder, "llvm.sqrt.f64", F64, builder.fmul(query_square, row_square))
    cosine = builder.fdiv(product, larger(builder, lengths, F64(SMALLEST_SUM)))
    distance = larger(builder, builder.fsub(F64(1), cosine), F64(0))
    return jit.smaller(builder, distance, F64(2))


_RECIPES = {
    "squares": Recipe(_squares),
    "absolutes": Recipe(_absolutes),
    "largest": Recipe(_absolutes, takes_largest=True),
    "powers": Recipe(_powers),
    "cosine": Recipe(_products, 3, finish=_cosine_distance),
}


def recipe_for(metric: Metric) -> tuple[int, np.ndarray] | None:
    """The kernel's number for the metric's sum, and its parameters; None if it has none."""
    if type(metric) is Minkowski:
        name = {2: "squares", 1: "absolutes", math.inf: "largest"}.get(metric.p, "powers")
        return list(_RECIPES).index(name), np.array([metric.p])
    if type(metric) is Cosine:
        return list(_RECIPES).index("cosine"), np.empty(0)
    return None


def _over_columns(
    builder: Any, row_type: int, row: Any, n_columns: Any, state: list[Any], step: Any
) -> list[Any]:
    """`jit.over_row` for a stored row, sixteen float64 values at a time."""

    def widened(first: Any, values: Any, state: list[Any]) -> list[Any]:
        if row_type != FLOAT64:
            values = (builder.uitofp if row_type == UINT8 else builder.fpext)(values, _DOUBLES)
        return step(first, values, state)

    vector = ir.VectorType(_ELEMENTS[row_type], LANES)
    return jit.over_row(builder, vector, row, n_columns, state, widened)


def _emit_sum(
    builder: Any,
    recipe: Recipe,
    row_type: int,
    query: Any,
    row: Any,
    n_columns: Any,
    parameters: Any,
) -> Any:
    combine = partial(larger, builder) if recipe.takes_largest else builder.fadd

    def add_terms(first: Any, values: Any, totals: list[Any]) -> list[Any]:
        own = load(builder, offset(builder, query, builder.mul(first, I64(8))), _DOUBLES)
        terms = recipe.terms(builder, own, values, parameters)
        return [combine(total, term) for total, term in zip(totals, terms, strict=True)]

    zeros = [_DOUBLES(None)] * recipe.n_totals
    totals = _over_columns(builder, row_type, row, n_columns, zeros, add_terms)
    return recipe.finish(builder, *(jit.fold(builder, total, combine) for total in totals))


@emitted(types.float64, *[types.int64] * 6)
def exact_sum(builder: Any, sum_kind: Any, row_type: Any, *operands: Any) -> Any:
    """The sum for (widened query, stored row, number of columns, parameters)."""
    cases = {
        16 * number + each: partial(_emit_sum, builder, recipe, each, *operands)
        for number, recipe in enumerate(_RECIPES.values())
        for each in _ELEMENTS
    }
    return jit.switch(builder, builder.add(builder.mul(sum_kind, I64(16)), row_type), cases)


@emitted(types.int64, *[types.int64] * 4)
def widen(builder: Any, row_type: Any, row: Any, n_columns: Any, out: Any) -> Any:
    """Write a stored row to `out` in float64, with zeros up to a multiple of sixteen columns."""

    def write(first: Any, values: Any, state: list[Any]) -> list[Any]:
        jit.store(builder, values, offset(builder, out, builder.mul(first, I64(8))))
        return state

    def emit(each: int) -> Any:
        return _over_columns(builder, each, row, n_columns, [out], write)[0]

    return jit.switch(builder, row_type, {each: partial(emit, each) for each in _ELEMENTS})
