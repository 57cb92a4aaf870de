"""What the kernels for rows with no embedding share: their lists of the best, and their launch.

Each scans all pairs, and refines a pair at once unless a bound of its own rules it out.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .....backend import HOST, Array, run_tasks, spans
from .....metrics import Metric
from ....matches import Matches, no_matches
from ...base import QueryBatch
from ..native.arguments import Float64s, Float64Table, Int64s, Int64Table, Int64Tiles, UInt8Table
from ..native.library import Library
from ..records import room_for

# Up to this k, each row goes straight to its place in the list.
_LONGEST_INSERTION = 64
_BLOCK_QUERIES = 128
# Ctrl-C is noticed between blocks, so a block is held to this many arithmetic operations.
_BLOCK_STEPS = 5e8


class BestLists(NamedTuple):
    """Each query's best rows so far. New ones gather behind them, and are merged in together."""

    pairs: Int64Tiles  # (queries, k + 1 + batch, 2): the bits of a reduced distance, and a row
    counts: Int64Table  # (queries, 2): the pairs in order, and those gathered
    k: int
    batch: int
    work: UInt8Table  # (2, bytes)
    sort_into: int  # an address


class Limits(NamedTuple):
    """What each query may be given. Empty groups leave no row out."""

    upper_bounds: Float64s
    query_groups: Int64s
    groups: Int64s


class WriteOut(NamedTuple):
    """The arguments of the kernel `write_out`."""

    lists: BestLists
    rdist: Float64Table
    indices: Int64Table


@contextmanager
def best_lists(library: Library, found: Matches) -> Iterator[BestLists]:
    """Empty top-k lists. On exit they are written into `found`, which must start as padding."""
    n_queries, k = found.rdist.shape
    batch = 0 if k <= _LONGEST_INSERTION else k // 4
    pairs, counts = (
        np.empty((n_queries, k + 1 + batch, 2), np.int64),
        np.zeros((n_queries, 2), np.int64),
    )
    lists = BestLists(
        pairs, counts, k, batch, np.empty((2, room_for(k)), np.uint8), library.address("sort_into")
    )
    yield lists
    library.call_with("write_out", WriteOut(lists, *found))


class ScanSegment:
    """Runs `_scan` on blocks of queries, in threads."""

    library: ClassVar[Library]
    threads: int
    steps_per_query: int
    #: `brute.tile_rdist` in compiled code, if the kernel has it.
    tile_rdist: ClassVar[Any] = None

    def __init__(self, rows: Array, metric: Any, threads: int) -> None:
        raise NotImplementedError

    @staticmethod
    def supports(metric: Metric, rows: Array) -> bool:
        raise NotImplementedError

    def _scan(self, queries: Array, limits: Limits, found: Matches) -> None:
        """Fill `found`."""
        raise NotImplementedError

    def nearest(
        self, batch: QueryBatch, k: int, groups: Array | None, advance: Callable[[int], None]
    ) -> Matches:
        n_queries = batch.rows.shape[0]
        found = no_matches(HOST, n_queries, k)
        query_groups, row_groups = (
            np.ascontiguousarray([] if each is None else each, np.int64)
            for each in (batch.groups, groups)
        )

        def search(block: slice) -> None:
            limits = Limits(
                np.array(batch.upper_bounds[block], np.float64), query_groups[block], row_groups
            )
            self._scan(batch.rows[block, :], limits, Matches(*(part[block] for part in found)))
            advance(block.stop - block.start)

        size = min(
            _BLOCK_QUERIES, math.ceil(n_queries / self.threads), _BLOCK_STEPS / self.steps_per_query
        )
        run_tasks(search, spans(n_queries, int(size)), self.threads, blas=False)
        return found


@dataclass(frozen=True)
class ScanEngine:
    scan: type[ScanSegment]
    metric: Metric
    name = "tuned"

    def prepare(self, rows: Array, plan: None, threads: int) -> ScanSegment:
        return self.scan(rows, self.metric, threads)
