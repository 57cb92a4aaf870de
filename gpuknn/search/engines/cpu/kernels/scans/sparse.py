"""The inner loops of `scans.sparse`."""

import math

import numpy as np

from ......backend import Array
from ...imported import LANES, SMALLEST_RDIST
from ...scans.sparse import COSINE, JACCARD, SQUARES, TILE_ROWS, Inverted, Rows, Search, Terms
from ..filtering import is_left_out_by
from ..llvm.jit import helper, kernel
from ..llvm.pointers import prefetch
from ..llvm.unpacking import unpacker
from .best_lists import folded, next_within, offer

_TERMS_AHEAD = 4
_search_at = unpacker(Search)


@helper
def _exact_rdist(kind: int, a: Rows, i: int, b: Rows, j: int, totals: Array) -> float:
    """The metric's `rdist`, to the bit: the columns that neither row has would add zeros."""
    at_a, at_b, end_a, end_b = a.ends[i], b.ends[j], a.ends[i + 1], b.ends[j + 1]
    for at in range(at_b, min(end_b, at_b + 256), 8):
        prefetch(b.columns.ctypes.data + 8 * at)
        prefetch(b.values.ctypes.data + 8 * at)
    if kind == COSINE:
        for at in range(at_a, end_a):
            totals[1, a.columns[at] & (LANES - 1)] += a.values[at] * a.values[at]
        for at in range(at_b, end_b):
            totals[2, b.columns[at] & (LANES - 1)] += b.values[at] * b.values[at]
    while at_a < end_a or at_b < end_b:
        # Which row comes next cannot be predicted, so no branch depends on it.
        column_a = a.columns[np.uint64(at_a)] | (at_a == end_a) << 62
        column_b = b.columns[np.uint64(at_b)] | (at_b == end_b) << 62
        in_a, in_b = column_a <= column_b, column_b <= column_a
        x, y = a.values[np.uint64(at_a)] * in_a, b.values[np.uint64(at_b)] * in_b
        at_a, at_b, lane = at_a + in_a, at_b + in_b, min(column_a, column_b) & (LANES - 1)
        if kind == COSINE:
            totals[0, lane] += x * y
        elif kind == JACCARD:
            totals[0, lane] += (x != 0) != (y != 0)
            totals[1, lane] += (x != 0) | (y != 0)
        else:
            totals[0, lane] += (x - y) * (x - y) if kind == SQUARES else abs(x - y)
    total = folded(totals[0])
    if kind == COSINE:
        lengths = math.sqrt(folded(totals[1]) * folded(totals[2]))
        return min(max(1.0 - total / max(lengths, SMALLEST_RDIST), 0.0), 2.0)
    return total / max(folded(totals[1]), 1.0) if kind == JACCARD else total


@helper
def _add_up_cosines(
    inverted: Inverted, tile: int, terms: Terms, start: int, stop: int, cosines: Array
) -> None:
    # Only a row that shares no column with the query keeps the sign of this zero.
    for slot in range(TILE_ROWS):
        cosines[slot] = -0.0
    first = tile * TILE_ROWS
    for term in range(start, stop):
        weight, ahead = terms.weights[term], 4 * terms.cursors[min(term + _TERMS_AHEAD, stop - 1)]
        for byte in (ahead, ahead + 64):
            prefetch(inverted.rows.ctypes.data + byte)
            prefetch(inverted.values.ctypes.data + byte)
        if terms.dense_slots[term] >= 0:
            values = inverted.dense[tile, terms.dense_slots[term]]
            for slot in range(TILE_ROWS):
                cosines[slot] += weight * values[slot]
            continue
        # Unsigned positions spare Numba its test for negative ones.
        at, end = np.uint64(terms.cursors[term]), np.uint64(terms.stops[term])
        while at < end and inverted.rows[at] < first + TILE_ROWS:
            cosines[inverted.rows[at] & (TILE_ROWS - 1)] += weight * inverted.values[at]
            at += np.uint64(1)
        terms.cursors[term] = at


@helper
def _bound_rdist(
    kind: int, length: float, lengths: Array, cosines: Array, error: float, bounds: Array
) -> None:
    for slot in range(len(lengths)):
        squares = length * length + lengths[slot] * lengths[slot]
        diff = squares * (1 - error) - 2 * length * lengths[slot] * cosines[slot]
        bounds[slot] = diff - 16 * SMALLEST_RDIST
    if kind == JACCARD:
        for slot in range(len(lengths)):
            squares = length * length + lengths[slot] * lengths[slot]
            bounds[slot] = 2 * bounds[slot] / max(squares + bounds[slot], 1.0)


@kernel
def search(arguments: int) -> None:
    kind, stored, asked, limits, lists, put_off, scratch = _search_at(arguments)
    (rows, inverted), (queries, terms, error) = stored, asked
    upper_bounds, (cosines, bounds, totals) = limits.upper_bounds, scratch
    for tile in range(len(inverted.dense)):
        first = tile * TILE_ROWS
        lengths = rows.lengths[first : first + TILE_ROWS]
        for q in range(len(upper_bounds)):
            _add_up_cosines(inverted, tile, terms, queries.ends[q], queries.ends[q + 1], cosines)
            _bound_rdist(kind, queries.lengths[q], lengths, cosines, error, bounds)
            upper_bound, slot = upper_bounds[q], -1
            while True:
                slot = next_within(bounds, upper_bound, slot + 1, len(lengths))
                if slot == len(lengths):
                    break
                row, bound = first + slot, bounds[slot]
                if is_left_out_by(limits, row, q):
                    continue
                is_apart = cosines[slot] == 0 and math.copysign(1.0, cosines[slot]) < 0
                if is_apart and (kind == COSINE or (kind == JACCARD and lengths[slot] > 0)):
                    value = 1.0
                elif len(put_off) and cosines[slot] == 0 and bound * (1 + 4 * error) >= upper_bound:
                    put_off[q] = min(put_off[q], bound)
                    continue
                else:
                    value = _exact_rdist(kind, queries, q, rows, row, totals)
                upper_bound = offer(lists, q, upper_bound, value, row)
            upper_bounds[q] = upper_bound
