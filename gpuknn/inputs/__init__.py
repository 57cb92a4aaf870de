"""Checking what users pass as rows: matrices, data frames, sparse rows and mapped files."""

from .coded import coded_rows, coded_training_rows
from .columns import (
    UNSEEN,
    Categories,
    as_table,
    blank_categories,
    check_column_names,
    column_names,
    decoded_table,
    encode,
    is_frame,
    is_numeric,
    read_columns,
)
from .encoder import MOST_CATEGORIES, SCALINGS, TableEncoder, commonest
from .mapped import MappedRows, is_read_only_map
from .matrices import (
    RowsOf,
    as_matrix,
    check_has_rows,
    check_shape,
    check_sparse_values,
    check_values,
    check_width,
    checked_copy,
    row_length,
    stored,
    take_rows,
)
from .sparse import DenseOnDemand, as_csr, is_sparse

__all__ = [
    "MOST_CATEGORIES",
    "SCALINGS",
    "UNSEEN",
    "Categories",
    "DenseOnDemand",
    "MappedRows",
    "RowsOf",
    "TableEncoder",
    "as_csr",
    "as_matrix",
    "as_table",
    "blank_categories",
    "check_column_names",
    "check_has_rows",
    "check_shape",
    "check_sparse_values",
    "check_values",
    "check_width",
    "checked_copy",
    "coded_rows",
    "coded_training_rows",
    "column_names",
    "commonest",
    "decoded_table",
    "encode",
    "is_frame",
    "is_numeric",
    "is_read_only_map",
    "is_sparse",
    "read_columns",
    "row_length",
    "stored",
    "take_rows",
]
