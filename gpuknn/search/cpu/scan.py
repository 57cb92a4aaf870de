"""What the kernels for rows with no embedding share: their heaps, and their launch.

Each of them meets every pair, and refines it at once unless a bound of its own rules it out.
"""

import math
from collections.abc import Callable

import numpy as np

from ...backend.blocks import run_tasks, spans
from ...backend.place import HOST, Array
from ..engine import Batch
from ..matches import Matches, no_matches
from ..metrics import LANES
from .jit import helper

_STRETCH = 128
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


@helper
def _sink(sums: Array, rows: Array, size: int, value: float, row: int) -> None:
    """Replace the top of a heap that has the worst (sum, row) on top."""
    node, child = 0, 1
    while child < size:
        if child + 1 < size and (sums[child + 1], rows[child + 1]) > (sums[child], rows[child]):
            child += 1
        if (sums[child], rows[child]) <= (value, row):
            break
        sums[node], rows[node] = sums[child], rows[child]
        node, child = child, 2 * child + 1
    sums[node], rows[node] = value, row


@helper
def offer(sums: Array, rows: Array, ceiling: float, value: float, row: int) -> float:
    """Let a row into a query's heap, which starts as padding; returns the new ceiling."""
    if value <= ceiling and (value, row) < (sums[0], rows[0]):
        _sink(sums, rows, len(sums), value, row)
    return min(ceiling, sums[0])


@helper
def sort_heap(sums: Array, rows: Array) -> None:
    for last in range(len(sums) - 1, 0, -1):
        value, row = sums[last], rows[last]
        sums[last], rows[last] = sums[0], rows[0]
        _sink(sums, rows, last, value, row)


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
