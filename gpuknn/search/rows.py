"""Turning what users pass into checked matrices of real numbers."""

import mmap
import sys
from typing import Any

import numpy as np

from ..backend import ops
from ..backend.blocks import block_rows, fill_blocks, run_tasks, spans
from ..backend.place import HOST, Array, Place, is_foreign_array, namespace, place_of
from .metrics import Metric

_FITS_FLOAT32 = ("int8", "int16", "uint16", "float16", "float32")


def is_sparse(data: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and not isinstance(data, np.ndarray) and sparse.issparse(data)


def row_length(matrix: Array) -> int:
    """The number of values stored for a typical row."""
    return 1 + matrix.nnz // max(1, matrix.shape[0]) if is_sparse(matrix) else matrix.shape[1]


def as_matrix(data: Any, name: str) -> Array:
    """`data` as a two-dimensional real array of its own library, copied only if it must be."""
    if is_sparse(data):
        raise TypeError(f"{name} is sparse, which is not supported here. Pass a dense array.")
    if is_foreign_array(data):
        matrix = place_of(data).put(data)
    elif np.ma.is_masked(data) if hasattr(data, "_mask") else False:
        raise ValueError(f"{name} has masked values. Fill them in or drop their rows.")
    else:
        matrix = _as_numbers(data, name)
    if matrix.ndim != 2:
        raise ValueError(
            f"{name} must be a 2D array of rows by columns; got shape {tuple(matrix.shape)}. "
            "Reshape your data: reshape(-1, 1) for one column, reshape(1, -1) for one row."
        )
    if "complex" in _dtype_name(matrix):
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    if matrix.shape[1] == 0:
        raise ValueError(
            f"{name} has 0 feature(s) (shape={tuple(matrix.shape)}) while a minimum of 1 is "
            "required."
        )
    return matrix


def _as_numbers(data: Any, name: str) -> Array:
    try:
        array = np.asarray(data)
        if array.dtype.kind in "USMm":
            raise ValueError(f"its dtype is {array.dtype}")
        return array.astype(np.float64) if array.dtype.kind == "O" else array
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must be a table of numbers: {error}") from error


def _dtype_name(array: Array) -> str:
    if isinstance(array, np.ndarray):
        return array.dtype.type.__name__
    return str(array.dtype).rpartition(".")[2]


def is_read_only_map(array: Array) -> bool:
    """Whether `array` views a file that was mapped read-only."""
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap) and memoryview(array).readonly


def stored(rows: Array, place: Place) -> Array:
    """`rows` in `place`, contiguous, as uint8 or float32 if its dtype fits, else float64."""
    rows, xp = place.put(rows), place.xp
    name = _dtype_name(rows)
    dtype = xp.float32 if name in _FITS_FLOAT32 else xp.float64
    dtype = xp.uint8 if name in ("bool", "uint8") else dtype
    if place.is_numpy:
        rows = np.ascontiguousarray(rows, dtype)
        return rows if rows.flags.aligned else rows.copy()
    return xp.astype(rows, dtype, copy=False)


def _check_block(rows: Array, metric: Metric, name: str, first_row: int) -> None:
    xp, limit = namespace(rows), metric.largest_value(rows.shape[1])
    if rows.shape[0] and not -limit <= float(xp.min(rows)) <= float(xp.max(rows)) <= limit:
        is_bad = ~(xp.abs(xp.astype(rows, xp.float64)) <= limit)
        row, column = divmod(int(ops.flatnonzero(is_bad)[0]), rows.shape[1])
        value, where = float(rows[row, column]), f"at row {first_row + row}, column {column}"
        if np.isfinite(value):
            raise ValueError(
                f"{name} contains {value:g} {where}; beyond {limit:.3g}, this metric overflows "
                "float64. Scale the data down."
            )
        raise ValueError(
            f"{name} contains {'NaN' if np.isnan(value) else 'infinity'} {where}. "
            "Fill in such values or drop their rows."
        )
    metric.check_rows(rows, name, first_row)


def _blocks(matrix: Array, threads: int) -> list[slice]:
    size = block_rows(place_of(matrix), 8 * matrix.shape[1], threads)
    return spans(matrix.shape[0], size)


def _checked_block(matrix: Array, block: slice, metric: Metric, name: str) -> Array:
    rows = stored(matrix[block, :], place_of(matrix))
    _check_block(rows, metric, name, block.start)
    return rows


def check_values(matrix: Array, metric: Metric, name: str, threads: int) -> None:
    """Refuse values that `metric` cannot measure, naming the first."""

    def problem(block: slice) -> ValueError | None:
        try:
            _checked_block(matrix, block, metric, name)
        except ValueError as error:
            return error
        return None

    threads = threads if place_of(matrix) is HOST else 1
    for error in run_tasks(problem, _blocks(matrix, threads), threads, blas=False):
        if error is not None:
            raise error


def checked_copy(matrix: Array, metric: Metric, name: str, threads: int) -> Array:
    """A private copy of `matrix` in its stored form, checked while each block is in cache."""
    threads = threads if place_of(matrix) is HOST else 1
    blocks = _blocks(matrix, threads)
    try:
        rows = fill_blocks(
            lambda block: _checked_block(matrix, block, metric, name), blocks, threads, blas=False
        )
    except ValueError:
        # Threads meet faults in any order; the message must name the first.
        check_values(matrix, metric, name, threads)
        raise
    return namespace(rows).asarray(rows, copy=True) if len(blocks) == 1 else rows
