"""Turning what users pass into checked matrices of real numbers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..backend import (
    HOST,
    Array,
    Place,
    block_rows,
    computable,
    is_foreign_array,
    namespace,
    ops,
    place_of,
    run_tasks,
    spans,
)
from .columns import has_plain_numbers, is_frame, numeric_matrix
from .mapped import MappedRows
from .sparse import DenseOnDemand, is_sparse

_HALVES = ("float16", "bfloat16")
_FITS_FLOAT32 = ("int8", "int16", "uint16", *_HALVES, "float32")
_STORED = frozenset(map(np.dtype, (np.uint8, np.float32, np.float64)))
_FEW_VALUES = 4096
_WORTH_NARROWING = 10**6


class ValueRules(Protocol):
    """What the checks ask of a metric."""

    @property
    def allows_missing(self) -> bool: ...

    @property
    def has_row_checks(self) -> bool: ...

    def largest_value(self, n_columns: int) -> float: ...

    def check_rows(self, rows: Array, name: str, first_row: int) -> None: ...


def row_length(matrix: Array) -> int:
    """The number of values stored for a typical row."""
    while isinstance(matrix, RowsOf):
        matrix = matrix.matrix
    return 1 + matrix.nnz // max(1, matrix.shape[0]) if is_sparse(matrix) else matrix.shape[1]


def take_rows(matrix: Array, ids: Array) -> Array:
    """`ops.take`, for sparse matrices too."""
    is_dense = not (is_sparse(matrix) or isinstance(matrix, DenseOnDemand))
    return ops.take(matrix, ids) if is_dense else matrix[ids]


def as_matrix(data: Any, name: str) -> Array:
    """`data` as a two-dimensional real array of its own library, copied only if it must be."""
    if type(data) is np.ndarray and data.dtype.kind in "fiub":
        return check_shape(data, name)
    if isinstance(data, DenseOnDemand | MappedRows):
        return data
    if is_sparse(data):
        raise TypeError(f"{name} is sparse, which is not supported here. Pass a dense array.")
    if is_foreign_array(data):
        return check_shape(computable(data), name)
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise ValueError(f"{name} has masked values. Fill them in or drop their rows.")
    if is_frame(data) and not has_plain_numbers(data):
        return check_shape(numeric_matrix(data, name), name)
    return check_shape(_as_numbers(data, name), name)


def check_shape(matrix: Any, name: str) -> Any:
    """Pass an array, frame or sparse matrix that is real and has rows by at least one column."""
    shape = tuple(matrix.shape)
    if len(shape) != 2:
        raise ValueError(
            f"Found array with dim {len(shape)}, of shape {shape}, but {name} must be a 2D array "
            "of rows by columns. Reshape your data: reshape(-1, 1) for one column, reshape(1, -1) "
            "for one row."
        )
    if not is_frame(matrix) and "complex" in _dtype_name(matrix):
        raise ValueError(f"Complex data not supported: {name} must hold real numbers.")
    if shape[1] == 0:
        raise ValueError(
            f"Found array with 0 feature(s) (shape={shape}) while a minimum of 1 is required. "
            f"{name} has no columns."
        )
    return matrix


def check_has_rows(matrix: Array, name: str) -> None:
    if matrix.shape[0] == 0:
        raise ValueError(
            f"Found array with 0 sample(s) (shape={tuple(matrix.shape)}) while a minimum of 1 is "
            f"required. {name} has no training rows."
        )


def check_width(n_columns: int, n_expected: int, name: str) -> None:
    if n_columns != n_expected:
        raise ValueError(
            f"{name} has {n_columns} columns, but the training rows have {n_expected}. Pass the "
            "same columns, in the same order."
        )


def _as_numbers(data: Any, name: str) -> Array:
    try:
        array = np.asarray(data)
        if array.dtype.kind in "USTMmV":
            raise ValueError(f"its dtype is {array.dtype}")
        return array.astype(np.float64) if array.dtype.kind == "O" else array
    except (TypeError, ValueError) as error:
        if isinstance(error, ValueError) and (table := np.array(data, object)).ndim == 2:
            numeric_matrix(table, name)  # This names the columns that hold text.
        raise type(error)(f"{name} must be a table of numbers: {error}") from error


def _dtype_name(array: Array) -> str:
    if isinstance(array, np.ndarray):
        return array.dtype.type.__name__
    return str(array.dtype).rpartition(".")[2]


def stored(rows: Array, place: Place) -> Array:
    """`rows` in `place`, contiguous, as uint8 or float32 if its dtype fits, else float64.

    Sparse rows stay as they are, and so do 16-bit floats anywhere but in NumPy, whose kernels
    cannot read them.
    """
    if type(rows) is np.ndarray and place.is_numpy:
        if rows.dtype in _STORED and rows.flags.c_contiguous and rows.flags.aligned:
            return rows
    elif is_sparse(rows):
        return rows
    rows, xp = place.put(rows), place.xp
    name = _dtype_name(rows)
    if name in _HALVES and not place.is_numpy:
        return rows
    dtype = xp.float32 if name in _FITS_FLOAT32 else xp.float64
    dtype = xp.uint8 if name in ("bool", "uint8") else dtype
    if place.is_numpy:
        rows = np.ascontiguousarray(rows, dtype)
        return rows if rows.flags.aligned else rows.copy()
    return xp.astype(rows, dtype, copy=False)


def _check_values(values: Array, limit: float, name: str, locate: Callable[[int], Any]) -> None:
    """Refuse a value beyond `limit`, whose position `locate` turns into a row and a column."""
    xp = namespace(values)
    if 0 in values.shape:
        return
    if xp is np and values.size <= _FEW_VALUES:  # Setting up a reduction would take longer.
        least, most = values.item(values.argmin()), values.item(values.argmax())
    else:
        least, most = xp.min(values), xp.max(values)
    if -limit <= float(least) <= float(most) <= limit:
        return
    flat = xp.astype(xp.reshape(values, (-1,)), xp.float64)
    position = int(ops.flatnonzero(~(xp.abs(flat) <= limit))[0])
    value, where = float(flat[position]), "at row {}, column {}".format(*locate(position))
    if np.isfinite(value):
        raise ValueError(
            f"{name} contains {value:g} {where}; beyond {limit:.3g}, this metric overflows "
            "float64. Scale the data down."
        )
    if np.isnan(value):
        raise ValueError(
            f"{name} contains NaN {where}. Fill in such values, drop their rows, or use a metric "
            "that takes gaps: 'gower', 'heom', 'hvdm' or 'nan_euclidean'."
        )
    raise ValueError(f"{name} contains infinity {where}. Replace such values or drop their rows.")


def _check_block(rows: Array, metric: ValueRules, name: str, first_row: int) -> None:
    xp, width = namespace(rows), rows.shape[1]
    values = xp.where(xp.isnan(rows), xp.zeros_like(rows), rows) if metric.allows_missing else rows
    limit = metric.largest_value(width)
    _check_values(values, limit, name, lambda at: divmod(first_row * width + at, width))
    metric.check_rows(rows, name, first_row)


def check_sparse_values(matrix: Any, metric: ValueRules, name: str) -> None:
    """`check_values` for a CSR matrix."""

    def locate(position: int) -> tuple[Any, Any]:
        return np.searchsorted(matrix.indptr, position, "right") - 1, matrix.indices[position]

    _check_values(matrix.data, metric.largest_value(matrix.shape[1]), name, locate)
    # The metrics that take sparse rows look at no more than each row's extremes.
    extremes = np.zeros((matrix.shape[0], 2))
    if (filled := np.flatnonzero(np.diff(matrix.indptr))).size:
        for side, extreme in enumerate((np.minimum, np.maximum)):
            extremes[filled, side] = extreme.reduceat(matrix.data, matrix.indptr[filled])
    metric.check_rows(extremes, name, 0)


def _blocks(matrix: Array, threads: int) -> list[slice]:
    size = block_rows(place_of(matrix), 20 * matrix.shape[1], threads, caches=3)
    return spans(matrix.shape[0], size)


def _check_blocks(
    matrix: Array, load: Callable[[slice], Array], metric: ValueRules, name: str, threads: int
) -> None:
    """Check the stored form that `load` gives of each block of `matrix`."""

    def problem(block: slice) -> ValueError | None:
        try:
            _check_block(load(block), metric, name, block.start)
        except ValueError as error:
            return error
        return None

    # Threads meet faults in any order; the message must name the first.
    threads = threads if place_of(matrix) is HOST else 1
    for error in run_tasks(problem, _blocks(matrix, threads), threads, blas=False):
        if error is not None:
            raise error


def _is_beyond_doubt(matrix: Array, metric: ValueRules) -> bool:
    """Whether every value of this dtype can be measured."""
    is_whole = matrix.dtype.kind in "biu" and not metric.has_row_checks
    return is_whole and 256.0**matrix.dtype.itemsize <= metric.largest_value(matrix.shape[1])


def check_values(matrix: Array, metric: ValueRules, name: str, threads: int) -> None:
    """Refuse values that `metric` cannot measure, naming the first."""
    if isinstance(matrix, np.ndarray | MappedRows):
        if math.prod(matrix.shape) <= _FEW_VALUES:
            return _check_block(stored(matrix, HOST), metric, name, 0)
        if _is_beyond_doubt(matrix, metric):
            return None
    place = place_of(matrix)
    return _check_blocks(matrix, lambda rows: stored(matrix[rows, :], place), metric, name, threads)


def _narrow_copy(matrix: Array, threads: int) -> Array | None:
    """A copy in a smaller dtype than the stored form, if one holds every value exactly."""
    sample = stored(matrix[ops.scattered_order(HOST, len(matrix), 64)], HOST)
    with np.errstate(all="ignore"):
        smaller = (each for each in (np.uint8, np.float32) if each().itemsize < sample.itemsize)
        dtype = next((each for each in smaller if (sample.astype(each) == sample).all()), None)
        if dtype is None:
            return None
        rows, is_exact = np.empty(matrix.shape, dtype), True

        def copy(block: slice) -> None:
            nonlocal is_exact
            if is_exact:
                rows[block] = matrix[block]
                if not (rows[block] == matrix[block]).all():
                    is_exact = False

        run_tasks(copy, _blocks(matrix, threads), threads, blas=False)
    return rows if is_exact else None


def checked_copy(matrix: Array, metric: ValueRules, name: str, threads: int) -> Array:
    """A private copy of `matrix` in a stored form, checked while each block is in cache."""
    # Pixels and counts often come as floats. Less memory is faster to fill and to refine from.
    is_large = isinstance(matrix, np.ndarray) and matrix.size > _WORTH_NARROWING
    if is_large and (rows := _narrow_copy(matrix, threads)) is not None:
        check_values(rows, metric, name, threads)
        return rows
    place = place_of(matrix)
    rows = place.empty(matrix.shape, stored(matrix[:1, :], place).dtype)

    def copied(block: slice) -> Array:
        rows[block, :] = stored(matrix[block, :], place)
        return rows[block, :]

    _check_blocks(matrix, copied, metric, name, threads)
    return rows


@dataclass(frozen=True)
class RowsOf:
    """Some rows of a checked matrix in any place. Only a block of them is ever gathered."""

    matrix: Array
    chosen: Array | slice  # their numbers, in any place

    @classmethod
    def of(cls, matrix: "Array | RowsOf", chosen: Array | slice) -> "RowsOf":
        """The `chosen` rows of a matrix, which may itself be some rows of another."""
        if not isinstance(matrix, RowsOf):
            return cls(matrix, chosen)
        rows = matrix.chosen
        if not isinstance(rows, slice):
            return cls(matrix.matrix, ops.select(rows, chosen))
        if not isinstance(chosen, slice):
            return cls(matrix.matrix, chosen + rows.start)
        return cls(matrix.matrix, slice(chosen.start + rows.start, chosen.stop + rows.start))

    @property
    def shape(self) -> tuple[int, int]:
        rows = self.chosen
        count = rows.stop - rows.start if isinstance(rows, slice) else rows.shape[0]
        return count, self.matrix.shape[1]

    def __getitem__(self, key: tuple[slice, slice]) -> Array:
        block, rows = key[0], self.chosen
        if isinstance(rows, slice):
            return self.matrix[rows.start + block.start : rows.start + block.stop, :]
        with (home := place_of(self.matrix)).active():
            return take_rows(self.matrix, home.put(rows[block]))
