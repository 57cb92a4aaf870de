"""What the kernels for rows with no embedding share: their lists of the best, and their launch.

Each of them meets every pair, and refines it at once unless a bound of its own rules it out.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ...backend.blocks import run_tasks, spans
from ...backend.place import HOST, Array
from ..engine import Batch
from ..matches import Matches, no_matches
from ..metrics import LANES
from .jit import helper, kernel
from .pointers import double_bits, f64s, i64s
from .sorting import SORT_INTO, insert, room_for, sort_into

_STRETCH = 128
# Up to this k, each row goes straight to its place in the list.
_LONGEST_INSERTION = 64
_BLOCK_QUERIES = 128
# Ctrl-C is noticed between blocks, so a block is held to this many steps of a screen.
_BLOCK_STEPS = 5e8


@helper
def folded(totals: Array) -> float:
    """Finish `ordered_sum` from its running totals, and clear them."""
    width = LANES
    while width > 1:
        width //= 2
        for lane in range(width):
            totals[lane] += totals[lane + width]
            totals[lane + width] = 0.0
    total, totals[0] = totals[0], 0.0
    return total


@helper
def next_within(values: Array, limit: float, start: int, stop: int) -> int:
    """The first position from `start` whose value is at most `limit`, or else `stop`."""
    while start + _STRETCH <= stop:
        # With no early exit, this loop compiles to vector instructions.
        stretch, any_within = values[start : start + _STRETCH], False
        for i in range(len(stretch)):
            any_within |= stretch[i] <= limit
        if any_within:
            break
        start += _STRETCH
    while start < stop and values[start] > limit:
        start += 1
    return start


class Shortlists(NamedTuple):
    """Each query's best rows so far. New ones gather behind them, and are merged in together."""

    pairs: Array  # (queries, k + 1 + batch, 2) int64: the bits of a sum, and a row
    counts: Array  # (queries, 2): the pairs in order, and those gathered
    k: int
    batch: int
    work: Array  # (2, bytes)
    sort_into: int  # an address


@helper
def _merge_gathered(lists: Shortlists, q: int) -> None:
    pairs, counts, k = lists.pairs[q], lists.counts[q], lists.k
    runs, spare = np.int64(lists.work[0].ctypes.data), np.int64(lists.work[1].ctypes.data)
    for i in range(counts[1]):
        i64s(runs)[2 * i], i64s(runs)[2 * i + 1] = pairs[k + 1 + i, 0], pairs[k + 1 + i, 1]
    best = np.int64(pairs.ctypes.data)
    counts[0], counts[1] = sort_into(lists.sort_into, best, counts[0], k, runs, counts[1], spare), 0


@helper
def offer(lists: Shortlists, q: int, ceiling: float, value: float, row: int) -> float:
    """Let a row into query q's list; returns the new ceiling."""
    if not value <= ceiling:
        return ceiling
    pairs, counts, k = lists.pairs[q], lists.counts[q], lists.k
    if lists.batch:
        pairs[k + 1 + counts[1], 0], pairs[k + 1 + counts[1], 1] = double_bits(value), row
        counts[1] += 1
        if counts[1] == lists.batch:
            _merge_gathered(lists, q)
    else:
        insert(np.int64(pairs.ctypes.data), counts[0], double_bits(value), row)
        counts[0] = min(counts[0] + 1, k)
    return f64s(np.int64(pairs.ctypes.data))[2 * k - 2] if counts[0] == k else ceiling


@helper
def is_closed(lists: Shortlists, q: int, first: int) -> bool:
    """Whether no row from `first` on can enter query q's list."""
    last = lists.pairs[q, lists.k - 1]
    return lists.counts[q, 0] == lists.k and last[0] == 0 and last[1] < first


@kernel
def _write_out(lists: Shortlists, found: Matches) -> None:
    for q in range(len(lists.pairs)):
        _merge_gathered(lists, q)
        sums = f64s(np.int64(lists.pairs[q].ctypes.data))
        for place in range(lists.counts[q, 0]):
            found.sums[q, place], found.indices[q, place] = (
                sums[2 * place],
                lists.pairs[q, place, 1],
            )


@contextmanager
def shortlists(found: Matches) -> Iterator[Shortlists]:
    """Empty lists, which end up in `found`. That starts as padding."""
    n_queries, k = found.sums.shape
    batch = 0 if k <= _LONGEST_INSERTION else k // 4
    pairs, counts = (
        np.empty((n_queries, k + 1 + batch, 2), np.int64),
        np.zeros((n_queries, 2), np.int64),
    )
    lists = Shortlists(
        pairs, counts, k, batch, np.empty((2, room_for(k)), np.uint8), SORT_INTO.address
    )
    yield lists
    _write_out(lists, found)


class ScanPiece:
    """Runs `_scan` on blocks of queries, in threads."""

    threads: int
    steps_per_query: int

    def _scan(self, queries: Array, limits: tuple[Array, Array, Array], found: Matches) -> None:
        """Fill `found`. `limits` are the ceilings, the queries' groups and the rows' groups."""
        raise NotImplementedError

    def nearest(
        self, batch: Batch, k: int, groups: Array | None, advance: Callable[[int], None]
    ) -> Matches:
        n_queries = batch.rows.shape[0]
        found = no_matches(HOST, n_queries, k)
        # Kernels are compiled for writable, contiguous arrays. Empty groups leave no row out.
        query_groups, row_groups = (
            np.require([] if each is None else each, np.int64, ["C", "W"])
            for each in (batch.groups, groups)
        )

        def search(block: slice) -> None:
            limits = np.array(batch.ceilings[block]), query_groups[block], row_groups
            self._scan(batch.rows[block, :], limits, Matches(*(part[block] for part in found)))
            advance(block.stop - block.start)

        size = min(
            _BLOCK_QUERIES, math.ceil(n_queries / self.threads), _BLOCK_STEPS / self.steps_per_query
        )
        run_tasks(search, spans(n_queries, int(size)), self.threads, blas=False)
        return found
