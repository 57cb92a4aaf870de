"""The inner loops of `scans.ratios`."""

from functools import partial
from typing import Any

import numpy as np

from ...imported import LANES, LARGEST_RDIST
from ...scans.ratios import KINDS, Search
from ..exact.refine import Pair, add_up, rdist_function
from ..filtering import is_left_out_by
from ..llvm.emit import F64, splat, vector_call
from ..llvm.jit import kernel
from ..llvm.pointers import i64s
from ..llvm.unpacking import unpacker
from .best_lists import offer


def _ratio(builder: Any, top: Any, bottom: Any, otherwise: Any = None) -> Any:
    zero = bottom.type(None)
    is_defined = builder.fcmp_ordered(">", bottom, zero)
    return builder.select(is_defined, builder.fdiv(top, bottom), otherwise or zero)


def _sizes(builder: Any, _first: Any, query: Any, row: Any) -> list[Any]:
    """|a - b|, |a| and |b|."""
    return [vector_call(builder, "fabs", each) for each in (builder.fsub(query, row), query, row)]


def _canberra(builder: Any, pair: Pair) -> Any:
    def terms(*values: Any) -> list[Any]:
        diff, *sizes = _sizes(builder, *values)
        return [_ratio(builder, diff, builder.fadd(*sizes))]

    return add_up(builder, pair, terms)[0]


def _bray_curtis(builder: Any, pair: Pair) -> Any:
    diffs, *sizes = add_up(builder, pair, partial(_sizes, builder), 3)
    return _ratio(builder, diffs, builder.fadd(*sizes))


def _nan_euclidean(builder: Any, pair: Pair) -> Any:
    def terms(_first: Any, query: Any, row: Any) -> list[Any]:
        diff, zeros = builder.fsub(query, row), row.type(None)
        is_missing = builder.fcmp_unordered("uno", diff, diff)
        square = builder.select(is_missing, zeros, builder.fmul(diff, diff))
        return [square, builder.select(is_missing, splat(builder, F64(1), LANES), zeros)]

    squares, n_missing = add_up(builder, pair, terms, 2)
    n_columns = builder.sitofp(pair.n_columns, F64)
    n_present = builder.fsub(n_columns, n_missing)
    return _ratio(builder, builder.fmul(squares, n_columns), n_present, F64(LARGEST_RDIST))


_RECIPES = {"Canberra": _canberra, "BrayCurtis": _bray_curtis, "NanEuclidean": _nan_euclidean}
_exact_rdist = rdist_function([_RECIPES[kind.__name__] for kind in KINDS])
_search_at = unpacker(Search)


@kernel
def search(arguments: int) -> None:
    stored, queries, limits, lists, pairs = _search_at(arguments)
    kind, start, row_type, n_rows, n_columns = stored
    upper_bounds, tile = limits.upper_bounds, np.int64(pairs.ctypes.data)
    for first in range(0, n_rows, len(pairs)):
        count = min(len(pairs), n_rows - first)
        for q in range(len(queries)):
            query, upper_bound = np.int64(queries[q].ctypes.data), upper_bounds[q]
            for i in range(count):
                i64s(tile)[2 * i] = start + (first + i) * row_type * n_columns
            _exact_rdist(kind, row_type, query, tile, count, n_columns, 0)
            for i in range(count):
                value, row = pairs[i, 0], first + i
                if value <= upper_bound and not is_left_out_by(limits, row, q):
                    upper_bound = offer(lists, q, upper_bound, value, row)
            upper_bounds[q] = upper_bound
