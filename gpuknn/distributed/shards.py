"""A training set in shards, and the task graph that searches it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import numpy as np

from ..backend import Array, spans
from ..voting import Voters, merged
from .partitions import Graph, Partitions, task
from .placement import lanes, shard_key, task_slots
from .shard import Queries, Shard

# A block of queries with one shard's answer. Dask warns of messages above 10 MB.
_BLOCK_BYTES = 2**23
# Smaller blocks are bound by the time to read a shard, rather than by arithmetic.
_LEAST_BLOCK_ROWS = 512
_TASKS_PER_SLOT = 2
_MERGE_WIDTH = 8

#: Turns a block's final neighbours into arrays with the same number of rows.
Reduce = Callable[[Voters, Queries], tuple[Array, ...]]


def _share(length: int, number: int, count: int) -> slice:
    return slice(length * number // count, length * (number + 1) // count)


def _query_block(number: int, count: int, matrix: Array) -> Queries:
    return Queries(matrix[_share(matrix.shape[0], number, count), :])


def _subset(n_queries: int, k: int | None, shard: Shard, keep: Array) -> Shard:
    return shard.subset(keep) if k is None else shard.subset(keep).prepared(n_queries, k)


def _class_sizes(n_classes: int, shard: Shard) -> Array:
    return np.bincount(shard.codes, minlength=n_classes)


def joined(*blocks: tuple[Array, ...]) -> tuple[Array, ...]:
    return tuple(map(np.concatenate, zip(*blocks, strict=True)))


@dataclass(frozen=True)
class _Search:
    """Adds the tasks that take a block of queries to every shard, and merge the answers."""

    graph: Graph
    shards: list[Any]  # their keys, in row order
    lanes: list[list[int]]
    k: int
    shares_ties: bool

    def of(self, block: Any, own_shard: Any = None) -> Any:
        """The key of the block's `Voters`. It may be some rows of `own_shard`."""

        def search(number: int, *known: Any) -> Any:
            shard = self.shards[number]
            work = task(
                Shard.search, k=self.k, shares_ties=self.shares_ties, is_own=shard == own_shard
            )
            return self.graph.add("search", work, shard, block, *known)

        # A lane's first answer bounds its other searches, and no worker waits for another.
        found: list[Any] = [None] * len(self.shards)
        for first, *others in self.lanes:
            found[first] = search(first)
            for number in others:
                found[number] = search(number, found[first])
        while len(found) > 1:
            runs = spans(len(found), _MERGE_WIDTH)
            found = [
                self.graph.add("merge", partial(merged, shares_ties=self.shares_ties), *found[r])
                for r in runs
            ]
        return found[0]


@dataclass(frozen=True)
class Shards:
    """The persisted, non-empty shards of a training set, in row order."""

    shards: Partitions
    n_columns: int

    def block_rows(self, k: int) -> int:
        return max(1, _BLOCK_BYTES // (8 * self.n_columns + 32 * k))

    def class_sizes(self, n_classes: int) -> Array:
        return np.sum(self.shards.map(partial(_class_sizes, n_classes)).compute(), axis=0)

    def subset(self, keep: Partitions, k: int | None) -> "Shards":
        """The rows in the masks `keep`, prepared for a search of k neighbours if k is given."""
        keep = keep.persist()
        lengths = keep.count_nonzero()
        choose = dask.delayed(task(_subset, sum(lengths), k))
        pairs = zip(self.shards.parts, keep.parts, strict=True)
        subsets = [choose(shard, mask, dask_key_name=shard_key()) for shard, mask in pairs]
        return Shards(Partitions(subsets, lengths).without_empty().persist(), self.n_columns)

    def map_nearest(
        self,
        queries: Partitions | None,
        k: int,
        reduce: Reduce,
        shares_ties: bool,
        *,
        by_group: bool = False,
        is_wanted: Callable[[Array], Array] | None = None,
    ) -> Partitions:
        """For each partition of checked host `queries`, what `reduce` makes of its neighbours.

        With None, each shard's rows are a partition, and are searched among the other rows or,
        `by_group`, among those of other groups. `is_wanted` picks rows by their numbers.
        """
        source, shards = queries or self.shards, self.shards.parts
        graph = Graph("nearest", shards + source.parts)
        search = _Search(graph, [shard.key for shard in shards], lanes(shards), k, shares_ties)
        n_wanted = math.ceil(_TASKS_PER_SLOT * task_slots() / (len(shards) * len(source.parts)))

        def answer(key: Any, length: Any, number: int, count: int) -> Any:
            if queries is None:
                span = _share(length, number, count)
                block = graph.add(
                    "block",
                    partial(Shard.queries, span=span, by_group=by_group, is_wanted=is_wanted),
                    key,
                )
                found = search.of(block, key)
            else:
                block = graph.add("block", partial(_query_block, number, count), key)
                found = search.of(block)
            return graph.add("reduce", task(reduce), found, block)

        outputs = []
        for part, length in zip(source.parts, source.lengths, strict=True):
            count = self._block_count(length, k, n_wanted)
            answers = [answer(part.key, length, number, count) for number in range(count)]
            outputs.append(graph.add("join", joined, *answers))
        return Partitions(graph.results(outputs), source.lengths)

    def _block_count(self, length: Any, k: int, n_wanted: int) -> int:
        """Blocks to cut a partition into: enough to keep messages small and every thread busy."""
        if math.isnan(length):
            return n_wanted
        worthwhile = min(n_wanted, length // _LEAST_BLOCK_ROWS)
        return max(1, worthwhile, math.ceil(length / self.block_rows(k)))
