"""The row filter, as every kernel applies it."""

import numpy as np

from ..scans.base import Limits
from .llvm.jit import helper
from .llvm.pointers import i64s


@helper
def is_left_out(groups: int, row: int, query_groups: int, query: int) -> bool:
    """Whether the query may not see the row. Both lists are addresses; 0 leaves no row out."""
    return groups != 0 and i64s(groups)[row] == i64s(query_groups)[query]


@helper
def is_left_out_by(limits: Limits, row: int, query: int) -> bool:
    """`is_left_out` for the scans, which hold arrays."""
    groups = np.int64(limits.groups.ctypes.data) if len(limits.groups) else 0
    return is_left_out(groups, row, np.int64(limits.query_groups.ctypes.data), query)
