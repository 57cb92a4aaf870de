"""Sums of rows of bytes, such as images, in integers: exact in any order, and far faster."""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ...backend.place import Array
from ..metrics import Metric, Minkowski
from . import emit
from .emit import I8, I16, I32
from .jit import emitted

_STRIDE = 32
_BYTES, _SHORTS = ir.VectorType(I8, _STRIDE), ir.VectorType(I16, _STRIDE)
# Shorter rows gain nothing, and the squares of longer ones could overflow 32 bits.
_FEWEST_COLUMNS, _MOST_COLUMNS = 64, 2**15


def byte_power(metric: Metric, rows: Array) -> int:
    """The power, 1 or 2, with which `byte_sum` serves these rows; 0 if it does not."""
    fits = rows.dtype == np.uint8 and _FEWEST_COLUMNS <= rows.shape[1] <= _MOST_COLUMNS
    return int(metric.p) if fits and type(metric) is Minkowski and metric.p in (1, 2) else 0


def as_bytes(queries: Array) -> tuple[Array, Array]:
    """The queries as bytes, padded with zeros, and a mask of those that this leaves unchanged."""
    n_queries, n_columns = queries.shape
    narrow = np.zeros((n_queries, n_columns + -n_columns % _STRIDE), np.uint8)
    with np.errstate(invalid="ignore"):
        narrow[:, :n_columns] = queries
    return narrow, (narrow[:, :n_columns] == queries).all(axis=1)


def _emit_sum(builder: Any, power: int, query: Any, row: Any, n_columns: Any) -> Any:
    wide = ir.VectorType(I32, _STRIDE)

    def add_terms(first: Any, values: Any, totals: list[Any]) -> list[Any]:
        own = emit.load(builder, emit.offset(builder, query, first), _BYTES)
        gaps = builder.sub(builder.zext(own, _SHORTS), builder.zext(values, _SHORTS))
        signs = builder.or_(builder.ashr(gaps, _SHORTS([15] * _STRIDE)), _SHORTS([1] * _STRIDE))
        terms = builder.mul(
            builder.sext(gaps, wide), builder.sext(gaps if power == 2 else signs, wide)
        )
        # LLVM knows this pattern of neighbouring products as one instruction.
        pairs = (emit.shuffled(builder, terms, range(at, _STRIDE, 2)) for at in (0, 1))
        return [builder.add(totals[0], builder.add(*pairs))]

    zeros = [ir.VectorType(I32, _STRIDE // 2)(None)]
    (totals,) = emit.over_row(builder, _BYTES, row, n_columns, zeros, add_terms)
    return builder.sitofp(emit.fold(builder, totals, builder.add), emit.F64)


@emitted(types.float64, *[types.int64] * 4)
def byte_sum(builder: Any, power: Any, *operands: Any) -> Any:
    """The sum for (power, query from `as_bytes`, row, number of columns)."""
    return emit.switch(
        builder, power, {p: partial(_emit_sum, builder, p, *operands) for p in (1, 2)}
    )
