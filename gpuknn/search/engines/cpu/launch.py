"""Running the kernel on a batch of queries, in blocks, on threads."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ....backend import (
    HOST,
    Array,
    block_rows,
    fill_blocks,
    ignore_progress,
    run_tasks,
    scratch_bytes,
    spans,
    stop_flag,
)
from ....metrics import LANES
from ...matches import Matches
from ..base import QueryBatch
from . import records
from .native.arguments import address
from .native.library import DENSE
from .packing.prepare import Layout, PackedRows
from .recipes import as_bytes
from .records import FANOUT_BYTES, FEW, MAX_LEAF_ROWS, TILE_QUERIES, WIDE_NODE_LEVELS, room_for

_BLOCK_QUERIES = 76 * TILE_QUERIES
_SECTION_QUERIES = 4096
_REFINED_AT_ONCE = 512
# Limits start loose, so this many refined rows say nothing about a query.
_REFINED_FREELY = 1024
# Below this much work in a call, waking another thread costs more than it saves.
_MIN_THREAD_NS = 200_000
# A task expected to take this long can take a second at worst, so it must be interruptible.
_LONG_NS = 30e6
# The same under a tree, where estimates ignore pruning and so are far too high.
_PRUNED_TASK_NS = 1e9


class _Shape(NamedTuple):
    """The sizes that a block's scratch space depends on."""

    n_columns: int
    state_bytes: int
    space_bytes: int  # for a query's best rows and waiting hits
    depth: int
    most_at_once: int  # of a query's hits, to be refined and sorted


@lru_cache(64)
def _scratch_layout(shape: _Shape, count: int) -> tuple[bytearray, int]:
    """A `records.SCRATCH` of offsets for `count` queries, and the bytes that it spans."""
    list_bytes, n_wide_nodes = 8 * (count + TILE_QUERIES), math.ceil(shape.depth / WIDE_NODE_LEVELS)
    sizes = {
        "idle": shape.state_bytes,
        "masks": TILE_QUERIES * MAX_LEAF_ROWS // 8,
        "scores": records.SCORES_BYTES + records.SCORES_BYTES // 2,
        "states": count * shape.state_bytes,
        "query": 8 * (shape.n_columns + LANES),
        "stack": records.FRAME_BYTES * n_wide_nodes,
        "pending": list_bytes,
        "lists": list_bytes * (n_wide_nodes + 1),
        "box_distances": FANOUT_BYTES * (count + TILE_QUERIES) * n_wide_nodes,
        "spaces": count * shape.space_bytes,
        "runs": room_for(shape.most_at_once),
        "spare": room_for(shape.most_at_once),
    }
    *starts, end = np.cumsum([records.SCRATCH_BYTES, *sizes.values()]).tolist()
    fields = dict(zip(sizes, starts, strict=True))
    strides = {"state_bytes": shape.state_bytes, "space_bytes": shape.space_bytes}
    return records.filled(
        records.SCRATCH, **fields, **strides, list_bytes=list_bytes, stop=0, max_refined=0
    ), end + 64


def _describe(packed: PackedRows, queries: Array) -> tuple[Array, ...]:
    """The queries' margins, codes and residuals; with a tree, coordinates and start leaves."""
    transform, coding = packed.plan.transform, packed.coding
    if not packed.depth and (coded := coding.straight_from(queries, are_queries=True)):
        return np.zeros(len(queries)), *coded
    vectors, tree_coords, lengths = coding.project(queries)
    margins = transform.margins_at(lengths.astype(np.float64), queries)
    described = margins, *coding.of_vectors(vectors, are_queries=True)
    if not packed.depth:
        return described
    start_leaves = np.empty(len(queries), np.int32)
    DENSE.call("locate", packed.address, address(tree_coords), len(queries), address(start_leaves))
    return *described, tree_coords, start_leaves


def _by_start_leaf(start_leaves: Array, depth: int, threads: int) -> Array:
    """An order for the queries: sections of them, each sorted by start leaf.

    Neighbouring queries then visit the same leaves. Sorting them all at once would scatter the
    accesses to their rows and answers beyond the cache.
    """
    size = min(
        max(_SECTION_QUERIES, 32 << depth), math.ceil(len(start_leaves) / math.ceil(threads / 8))
    )
    sections = spans(len(start_leaves), size)
    return fill_blocks(
        lambda s: np.argsort(start_leaves[s]) + s.start, sections, threads, blas=False
    )


@lru_cache(64)
def _sizes(layout: Layout, k: int) -> tuple[dict[str, int], _Shape]:
    """The fields of a `records.CALL` that say how many hits wait, and the space that this takes."""
    n_rows, n_columns, depth = layout.n_rows, layout.n_columns, layout.depth
    if guesses := layout.scores_follow_rdist:
        gather = 4 * k + 96 if k <= FEW else k * (2 if depth else 3)
        capacity = 2 * gather + 2 * k
    else:
        # Refining long rows, or ranking many, costs more than gathering more hits to choose from.
        # Under a tree, a stale limit costs visits too.
        delay = math.sqrt(n_columns) / (5 if depth else 2.5)
        gather = min(int(k * max(delay, 1 if k <= 16 else 3)) + 4, n_rows + k)
        capacity = 2 * gather + min(2 * k + 1024, 4 * n_rows)
    state_bytes = records.STATE_BYTES + 4 * layout.n_query_words
    space_bytes = 4 * FEW + 8 * (2 * k + 2 + min(capacity, n_rows) + layout.leaf_rows)
    most = max(k + k // 8, _REFINED_AT_ONCE)
    return (
        {"guesses": guesses, "gather": gather, "capacity": capacity, "most_at_once": most},
        _Shape(n_columns, state_bytes + -state_bytes % 64, space_bytes, depth, most),
    )


def _call(
    packed: PackedRows,
    batch: QueryBatch,
    k: int,
    groups: Array | None,
    patience: float,
    threads: int,
) -> tuple[bytearray, Matches, tuple[Any, ...]]:
    """A `records.CALL`, the answers that it will fill in, and the arrays that it needs alive."""
    queries, n_queries = batch.rows, len(batch.rows)
    power, narrow, are_bytes, sequence = packed.byte_power, None, None, None
    if n_queries <= TILE_QUERIES:
        described = _describe(packed, queries)
        narrow, are_bytes = as_bytes(queries) if power else (None, None)
    else:
        blocks = spans(n_queries, block_rows(HOST, 8 * queries.shape[1] + 64, threads))
        described = fill_blocks(lambda b: _describe(packed, queries[b]), blocks, threads)
        if power:
            narrow, are_bytes = fill_blocks(
                lambda b: as_bytes(queries[b]), blocks, threads, blas=False
            )
    margins, packed_codes, residuals, *in_tree = described
    tree_coords, start_leaves = in_tree or (None, None)
    if start_leaves is not None and n_queries > 1:
        sequence = _by_start_leaf(start_leaves, packed.depth, threads)
    upper_bounds, query_groups = np.ascontiguousarray(batch.upper_bounds, np.float64), None
    if groups is not None:
        groups, query_groups = (np.ascontiguousarray(g, np.int64) for g in (groups, batch.groups))
    found = Matches(np.empty((n_queries, k)), np.empty((n_queries, k), np.int64))
    call = records.filled(
        records.CALL,
        queries=address(queries), query_type=queries.itemsize,
        packed_codes=address(packed_codes), residuals=address(residuals),
        byte_power=power, byte_queries=address(narrow), are_bytes=address(are_bytes),
        tree_coords=address(tree_coords), margins=address(margins),
        start_leaves=address(start_leaves), sequence=address(sequence),
        upper_bounds=address(upper_bounds),
        groups=address(groups), query_groups=address(query_groups),
        k=k, rdist=address(found.rdist), indices=address(found.indices),
        max_refined=_REFINED_FREELY + 32 * k if patience < 1 else len(packed.rows),
        max_refined_share=patience, **_sizes(packed.layout, k)[0],
    )  # fmt: skip
    return call, found, (described, narrow, are_bytes, sequence, upper_bounds, groups, query_groups)


def _search(packed: PackedRows, call: bytearray, shape: _Shape, task: slice, size: int) -> None:
    """Answer the places `task` of the call's sequence, in blocks of `size` queries."""
    layout, n_bytes = _scratch_layout(shape, size)
    space = np.empty(n_bytes, np.uint8)
    pointers = packed.address, address(call), address(layout), address(space), address(stop_flag())
    DENSE.call("search", *pointers, task.start, task.stop, size)


def launch(
    packed: PackedRows,
    batch: QueryBatch,
    k: int,
    groups: Array | None,
    patience: float,
    threads: int,
    advance: Callable[[int], None] = ignore_progress,
) -> Matches:
    """`Segment.nearest`, but a query is abandoned if it refines over `patience` of the rows met."""
    n_queries, shape = len(batch.rows), _sizes(packed.layout, k)[1]
    query_ns = 100 * k + packed.scan_ns
    threads = min(threads, n_queries, 1 + int(n_queries * query_ns / _MIN_THREAD_NS))
    call, found, _kept_alive = _call(packed, batch, k, groups, patience, threads)
    if n_queries <= TILE_QUERIES and threads == 1 and n_queries * query_ns < _LONG_NS:
        _search(packed, call, shape, slice(0, n_queries), n_queries)
        advance(n_queries)
        return found
    query_bytes = shape.state_bytes + shape.space_bytes + 16 * packed.depth + 64
    affordable = scratch_bytes() // (2 * threads * query_bytes)
    most = min(_BLOCK_QUERIES, max(1, affordable - 4))
    if packed.depth:  # With many hits each, few queries' lists stay in cache.
        most = min(most, max(4 * TILE_QUERIES, 2**15 // k))
    # Equal blocks, as many as keep every thread busy to the end.
    size = math.ceil(n_queries / (math.ceil(n_queries / (most * threads)) * threads))
    size = min(most, size + -size % TILE_QUERIES)

    def search(task: slice) -> None:
        _search(packed, call, shape, task, size)
        advance(task.stop - task.start)

    # Python's share of a task holds the GIL, so quick blocks go several to a task.
    most_ns = _PRUNED_TASK_NS if packed.depth else _LONG_NS
    length = size * max(1, int(min(most_ns / query_ns, n_queries / (8 * threads)) / size))
    tasks = spans(n_queries, length)
    run_tasks(search, tasks, threads, blas=False, long=length * query_ns > _LONG_NS)
    return found
