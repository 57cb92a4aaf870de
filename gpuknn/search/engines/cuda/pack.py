"""The Triton kernel that turns rows into vectors for the tensor cores, in one pass."""

import triton
import triton.language as tl

from ....metrics import SMALLEST_RDIST
from .screen import Block, Pointer

#: A program's rows, and the columns in each iteration. Vectors are padded to a multiple of those.
PACKED_ROWS, PACKED_COLUMNS = tl.constexpr(32), tl.constexpr(32)
HALF_SMALLEST = tl.constexpr(2.0**-14)

_SMALLEST_RDIST = tl.constexpr(SMALLEST_RDIST)


@triton.jit
def _inverse_lengths(rows: Pointer, n_columns: int) -> Block:
    """The factors of `Cosine.embed`."""
    totals = tl.zeros((PACKED_ROWS, PACKED_COLUMNS), tl.float64)
    for start in range(0, n_columns, PACKED_COLUMNS):
        columns = start + tl.arange(0, PACKED_COLUMNS)[None, :]
        values = tl.load(rows + columns, columns < n_columns, 0).to(tl.float64)
        totals += values * values
    return 1.0 / tl.sqrt(tl.maximum(tl.sum(totals, 1), tl.full((), _SMALLEST_RDIST, tl.float64)))


@triton.jit
def pack(
    rows: Pointer, order: Pointer, centre: Pointer, limits: Pointer,
    vectors: Pointer, offsets: Pointer, residuals: Pointer,
    n_rows: int, n_columns: int, width: int, UNIT: tl.constexpr,
) -> None:  # fmt: skip
    """Centre, scale, clip and round the `rows` that `order` lists (or all) into `vectors`.

    With `UNIT`, rows are brought to length 1 first. `limits` holds the scale and the largest
    coordinate. `offsets` gets |vector|^2 / 2, rounded down if it holds integers, and `residuals`
    how far rounding moved each vector.
    """
    slots = tl.program_id(0).to(tl.int64) * PACKED_ROWS + tl.arange(0, PACKED_ROWS)
    is_real = slots < n_rows
    chosen = tl.minimum(slots, n_rows - 1)
    if order is not None:
        chosen = tl.load(order + chosen)
    rows += chosen[:, None] * n_columns
    if UNIT:
        factors = _inverse_lengths(rows, n_columns)[:, None]
    scale, largest = tl.load(limits), tl.load(limits + 1)
    squares = tl.zeros((PACKED_ROWS, PACKED_COLUMNS), tl.float64)
    removed = squares
    for start in range(0, width, PACKED_COLUMNS):
        columns = start + tl.arange(0, PACKED_COLUMNS)[None, :]
        values = tl.load(rows + columns, columns < n_columns, 0).to(tl.float64)
        if UNIT:
            values *= factors
        values = (values - tl.load(centre + columns, columns < n_columns, 0.0)) * scale
        values = tl.minimum(tl.maximum(values, -largest), largest)
        if vectors.dtype.element_ty == tl.int8:
            rounded = tl.floor(values + 0.5).to(tl.int8)
        else:
            # What tensor cores do with subnormal numbers is unspecified, so they get none.
            rounded = tl.where(tl.abs(values) < HALF_SMALLEST, 0.0, values).to(tl.float16)
        tl.store(vectors + slots[:, None] * width + columns, rounded, is_real[:, None])
        kept = rounded.to(tl.float64)
        squares += kept * kept
        removed += (values - kept) * (values - kept)
    tl.store(offsets + slots, (tl.sum(squares, 1) * 0.5).to(offsets.dtype.element_ty), is_real)
    tl.store(residuals + slots, tl.sqrt(tl.sum(removed, 1)).to(tl.float32), is_real)
