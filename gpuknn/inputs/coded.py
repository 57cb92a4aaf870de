"""Any table as a coded matrix: numbers as they are, categories as codes, and NaN where missing."""

from typing import Any

import numpy as np

from ..backend import Array, place_of
from .columns import (
    UNSEEN,
    Categories,
    as_table,
    blank_categories,
    encode,
    has_plain_numbers,
    is_frame,
    is_numeric,
    read_columns,
)
from .encoder import MOST_CATEGORIES
from .mapped import MappedRows, is_read_only_map
from .matrices import (
    as_matrix,
    check_has_rows,
    check_shape,
    check_values,
    check_width,
    checked_copy,
)
from .sparse import is_sparse

_MOST_KNOWN_CATEGORIES = 2**15


class _AnyNumber:
    """The `ValueRules` of a coded matrix: its variances must not overflow."""

    allows_missing, has_row_checks = True, False

    def largest_value(self, n_columns: int) -> float:
        return 1e140

    def check_rows(self, rows: Array, name: str, first_row: int) -> None:
        """No row is refused as a whole."""


def _needs_no_coding(data: Any) -> bool:
    if is_frame(data):
        return has_plain_numbers(data)
    is_boolean = type(data) is np.ndarray and data.dtype == bool
    return is_boolean or is_numeric(data) or is_sparse(data)  # `as_matrix` refuses sparse rows.


def coded_training_rows(data: Any, threads: int, *, copy: bool) -> tuple[Array, Categories]:
    """A user's checked rows, and the categories that their codes stand for. A map stays on disk."""
    if _needs_no_coding(data):
        matrix = as_matrix(data, "X")
        categories: Categories = (None,) * matrix.shape[1]
    else:
        columns = read_columns(check_shape(as_table(data), "X"))
        matrix, found = encode(columns, blank_categories(columns, None), "X", extend=True)
        categories, copy = tuple(map(_drop_rare, matrix.T, found)), False
    check_has_rows(matrix, "X")
    if is_read_only_map(matrix):
        matrix, copy = MappedRows.of(matrix), False
    with place_of(matrix).active():
        if copy:
            return checked_copy(matrix, _AnyNumber(), "X", threads), categories
        check_values(matrix, _AnyNumber(), "X", threads)
    return matrix, categories


def _drop_rare(codes: Array, known: tuple[Any, ...] | None) -> tuple[Any, ...] | None:
    """Of many categories, those met once, such as names and ids, become unseen in `codes`."""
    if known is None or len(known) <= MOST_CATEGORIES:
        return known
    is_present = ~np.isnan(codes)
    counts = np.bincount(old := codes[is_present].astype(np.int64))
    kept = np.argsort(-counts, kind="stable")[:_MOST_KNOWN_CATEGORIES]
    kept = kept[counts[kept] > 1]
    new = np.full(len(known), UNSEEN)
    new[kept] = np.arange(len(kept))
    codes[is_present] = new[old]
    return tuple(known[code] for code in kept)


def coded_rows(data: Any, categories: Categories, threads: int) -> Array:
    """A user's checked rows, in the codes of the training rows."""
    if _needs_no_coding(data) and all(known is None for known in categories):
        matrix = as_matrix(data, "X")
        check_width(matrix.shape[1], len(categories), "X")
    else:
        columns = read_columns(check_shape(as_table(data), "X"))
        check_width(len(columns), len(categories), "X")
        matrix = encode(columns, categories, "X", extend=False)[0]
    with place_of(matrix).active():
        check_values(matrix, _AnyNumber(), "X", threads)
    return matrix
