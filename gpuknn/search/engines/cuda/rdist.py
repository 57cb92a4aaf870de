"""`Metric.rdist` in Triton, to the bit, for one query and a few rows.

`query` points at a (1, 1) block and `rows` at a (rows, 1) block. Columns past the last add zeros.
"""

import triton
import triton.language as tl

from ....metrics import LANES, SMALLEST_RDIST
from .screen import Block, Pointer

_TOTALS = tl.constexpr(LANES)
_SMALLEST_RDIST = tl.constexpr(SMALLEST_RDIST)
# The unroll factor, which keeps several loads in flight.
_UNROLLED = tl.constexpr(4)


@triton.jit
def _columns(start: Block) -> Block:
    return start + tl.arange(0, _TOTALS)[None, :]


@triton.jit
def _fold(totals: Block) -> Block:
    """The last step of `ordered_sum`: (n, 16) -> (n, 1). A sum of two terms has only one order."""
    for level in tl.static_range(1, 5):
        totals = tl.sum(tl.reshape(totals, (totals.shape[0], 2, _TOTALS >> level)), 1)
    return totals


@triton.jit
def _squares(query: Pointer, rows: Pointer, n_columns: Block, weights: Pointer) -> Block:
    totals = tl.zeros((rows.shape[0], _TOTALS), tl.float64)
    for start in range(0, n_columns, _UNROLLED * _TOTALS):
        for step in tl.static_range(_UNROLLED):
            columns = _columns(start + step * _TOTALS)
            present = columns < n_columns
            a = tl.load(query + columns, present, 0).to(tl.float64)
            diffs = a - tl.load(rows + columns, present, 0).to(tl.float64)
            terms = diffs * diffs
            if weights is not None:
                terms *= tl.load(weights + columns, present, 0.0)
            totals += terms
    return _fold(totals)


@triton.jit
def _mapped_squares(query: Pointer, rows: Pointer, n_columns: Block, factor: Pointer) -> Block:
    totals = tl.zeros((rows.shape[0], _TOTALS), tl.float64)
    for start in range(0, n_columns, _TOTALS):
        axes, mapped = _columns(start), tl.zeros((rows.shape[0], _TOTALS), tl.float64)
        for column in range(n_columns):
            diffs = tl.load(query + column).to(tl.float64) - tl.load(rows + column).to(tl.float64)
            mapped += diffs * tl.load(factor + column * n_columns + axes, axes < n_columns, 0.0)
        totals += mapped * mapped
    return _fold(totals)


@triton.jit
def _centre(rows: Pointer, n_columns: Block, CENTRED: tl.constexpr) -> tuple[Block, Block]:
    """What the correlation takes off each row: its first value, and then the mean of the rest."""
    firsts = tl.zeros(rows.shape, tl.float64)
    means = firsts
    if CENTRED:
        firsts, totals = (
            tl.load(rows).to(tl.float64),
            tl.zeros((rows.shape[0], _TOTALS), tl.float64),
        )
        for start in range(0, n_columns, _TOTALS):
            totals += _moved(rows, _columns(start), n_columns, firsts, means)
        means = _fold(totals) / n_columns.to(tl.float64)
    return firsts, means


@triton.jit
def _moved(rows: Pointer, columns: Block, n_columns: Block, firsts: Block, means: Block) -> Block:
    values = tl.load(rows + columns, columns < n_columns, 0).to(tl.float64)
    return tl.where(columns < n_columns, values - firsts - means, 0.0)


@triton.jit
def _angles(query: Pointer, rows: Pointer, n_columns: Block, CENTRED: tl.constexpr) -> Block:
    query_first, query_mean = _centre(query, n_columns, CENTRED)
    firsts, means = _centre(rows, n_columns, CENTRED)
    products = tl.zeros((rows.shape[0], _TOTALS), tl.float64)
    squares, query_squares = products, tl.zeros((1, _TOTALS), tl.float64)
    for start in range(0, n_columns, _UNROLLED * _TOTALS):
        for step in tl.static_range(_UNROLLED):
            columns = _columns(start + step * _TOTALS)
            a = _moved(query, columns, n_columns, query_first, query_mean)
            b = _moved(rows, columns, n_columns, firsts, means)
            products += a * b
            query_squares += a * a
            squares += b * b
    lengths = tl.sqrt(_fold(query_squares) * _fold(squares))
    cosines = _fold(products) / tl.maximum(lengths, tl.full((), _SMALLEST_RDIST, tl.float64))
    return tl.minimum(tl.maximum(1.0 - cosines, 0.0), 2.0)


@triton.jit
def exact_rdist(
    query: Pointer, rows: Pointer, n_columns: Block, parameters: Pointer, FORM: tl.constexpr
) -> Block:
    """The rdist of one query with a vector of rows, for the `Recipe` of `FORM` and `parameters`."""
    query, rows = query + tl.zeros((1, 1), tl.int32), rows[:, None]
    if FORM == "squares":
        rdist = _squares(query, rows, n_columns, parameters)
    elif FORM == "mapped":
        rdist = _mapped_squares(query, rows, n_columns, parameters)
    else:
        rdist = _angles(query, rows, n_columns, FORM == "correlation")
    return tl.reshape(rdist, (rows.shape[0],))
