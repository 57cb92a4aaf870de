"""The inner loops of `scans.hamming`."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ...scans.base import BestLists
from ...scans.hamming import PANEL_ROWS, Search
from ..exact.refine import widen
from ..filtering import is_left_out_by
from ..llvm import emit
from ..llvm.emit import I64
from ..llvm.jit import emitted, helper, kernel
from ..llvm.pointers import lowest_bit
from ..llvm.unpacking import unpacker
from .best_lists import offer

_WORDS = ir.VectorType(I64, PANEL_ROWS)
_CACHED_BYTES = 2**14
_search_at = unpacker(Search)


@emitted(types.int64, *[types.int64] * 5)
def _hits(builder: Any, panel: Any, query: Any, n_words: Any, n_planes: Any, limit: Any) -> Any:
    """A bit for each row of a panel that differs from the query in `limit` columns or fewer."""

    def differences(number: Any) -> Any:
        rows = emit.load(
            builder, builder.add(panel, builder.mul(number, I64(8 * PANEL_ROWS))), _WORDS
        )
        own = emit.load(builder, builder.add(query, builder.mul(number, I64(8))), I64)
        return builder.xor(rows, emit.splat(builder, own, PANEL_ROWS))

    def add_word(word: Any, counts: list[Any]) -> list[Any]:
        first = builder.mul(word, n_planes)
        second = emit.offset(builder, first, 1)
        (differs,) = emit.loop(
            builder, emit.offset(builder, n_planes, -1), [differences(first)],
            lambda plane, so_far: [builder.or_(so_far[0], differences(builder.add(second, plane)))],
        )  # fmt: skip
        return [builder.add(counts[0], emit.vector_call(builder, "ctpop", differs))]

    (counts,) = emit.loop(builder, n_words, [_WORDS(None)], add_word)
    is_hit = builder.icmp_signed("<=", counts, emit.splat(builder, limit, PANEL_ROWS))
    return builder.zext(builder.bitcast(is_hit, ir.IntType(PANEL_ROWS)), I64)


@helper
def _most_differences(lists: BestLists, q: int, upper_bound: float, n_columns: int) -> int:
    # Rows come in order and ties go to the earlier, so a row must beat a full list's last.
    return int(min(upper_bound, 1.0) * n_columns + 0.5) - (lists.counts[q, 0] == lists.k)


@kernel
def search_hamming(arguments: int) -> None:
    (rows, row_type, n_rows), panels, queries, planes, limits, lists, values = _search_at(arguments)
    (n_queries, n_words, n_planes), n_columns = planes.shape, queries.shape[1]
    panel_bytes, upper_bounds = 8 * PANEL_ROWS * n_words * n_planes, limits.upper_bounds
    n_cached = 1 + _CACHED_BYTES // panel_bytes
    for first in range(0, len(panels), n_cached):
        for q in range(n_queries):
            query, own_planes = queries[q], np.int64(planes[q].ctypes.data)
            limit = _most_differences(lists, q, upper_bounds[q], n_columns)
            for panel in range(first, min(first + n_cached, len(panels))):
                start = np.int64(panels.ctypes.data) + panel * panel_bytes
                hits = _hits(start, own_planes, n_words, n_planes, limit)
                while hits:
                    row = panel * PANEL_ROWS + lowest_bit(hits)
                    hits &= hits - 1
                    if row >= n_rows or is_left_out_by(limits, row, q):
                        continue
                    source = rows + row * n_columns * row_type
                    widen(row_type, source, n_columns, np.int64(values.ctypes.data))
                    count = 0
                    for column in range(n_columns):
                        count += query[column] != values[column]
                    upper_bounds[q] = offer(lists, q, upper_bounds[q], count / n_columns, row)
                    limit = _most_differences(lists, q, upper_bounds[q], n_columns)
