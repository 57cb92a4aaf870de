"""`tree.split_rows` and `tree.leaf_boxes`, in the CPU kernel's layout."""

from typing import NamedTuple

import numpy as np

from .....backend import HOST, Array, ops, run_tasks
from ....screening.tree import SPREAD_SAMPLE, tree_depth
from ..native.arguments import address
from ..native.library import DENSE
from ..records import COORD_LANES, FANOUT, WIDE_NODE_LEVELS

_CACHED_BYTES = 400_000
# The medians of fewer rows than this are too far off.
_MIN_PARTITION_PART = 256
_MIXER = 0x9E3779B1
# Fewer rows than this are split sooner than a thread wakes.
_MIN_THREAD_ROWS = 2000


class Tree(NamedTuple):
    order: Array  # (rows,) int32
    axes: Array  # (2 ** depth,) int64
    cuts: Array  # (2 ** depth,) float32
    boxes: Array  # (wide nodes, tree coordinates, 2, FANOUT)


def _arrange(
    tree_coords: Array,
    tree: Tree,
    leaf_rows: int,
    depth: int,
    root: int = 1,
    keeps_axes: bool = False,
) -> None:
    """The kernel `split` for the rows of `tree.order`; the leaves get boxes if the tree has any."""
    n_rows, width = len(tree.order), tree_coords.shape[1]
    space = np.empty(n_rows * (2 + width) + width + COORD_LANES, np.float32)
    DENSE.call(
        "split",
        address(tree_coords), width, address(tree.order), n_rows,
        leaf_rows, depth, root, int(keeps_axes),
        *map(address, (tree.axes, tree.cuts, tree.boxes, space)),
    )  # fmt: skip


def _split_top(tree_coords: Array, tree: Tree, part_rows: int, depth: int, threads: int) -> Array:
    """Split the top `depth` levels into parts: (partitions, parts, rows), padded with -1.

    Threads take interleaved partitions of the rows, and halve each at its own medians, on one axis.
    The medians of fair samples agree closely; where they differ, two boxes just overlap a little.
    """
    n_rows, n_parts = len(tree_coords), 1 << depth
    wanted = min(
        max(threads, n_rows // _cached_rows(tree_coords)), max(1, part_rows // _MIN_PARTITION_PART)
    )
    n_partitions = 1 << wanted.bit_length() - 1
    partitions = np.empty((n_partitions, n_parts * part_rows // n_partitions), np.int32)
    pilot = ops.scattered_order(HOST, n_rows, n_rows * SPREAD_SAMPLE // part_rows).astype(np.int32)
    _arrange(tree_coords, Tree(pilot, tree.axes, tree.cuts, None), SPREAD_SAMPLE, depth)

    def split_partition(partition: int) -> None:
        rows = np.arange(partition, n_rows, n_partitions, dtype=np.int32)
        # Hash the round-robin assignment, so that periodic data still gives each a fair sample.
        rounds = rows[: n_rows // n_partitions]
        rounds ^= (rounds.view(np.uint32) // n_partitions * _MIXER >> 16).view(
            np.int32
        ) & n_partitions - 1
        cuts = tree.cuts if partition == 0 else np.empty(n_parts, np.float32)
        _arrange(
            tree_coords,
            Tree(rows, tree.axes, cuts, None),
            part_rows // n_partitions,
            depth,
            1,
            True,
        )
        partitions[partition, : len(rows)], partitions[partition, len(rows) :] = rows, -1

    run_tasks(split_partition, range(n_partitions), threads, blas=False)
    return partitions.reshape(n_partitions, n_parts, -1)


def _cached_rows(tree_coords: Array) -> int:
    return max(1, _CACHED_BYTES // (8 + tree_coords[0].nbytes))


def build_tree(tree_coords: np.ndarray, leaf_rows: int, threads: int) -> Tree:
    """The tree over float32 `tree_coords`: its top levels, and then each part under them."""
    n_rows, width = tree_coords.shape
    depth = tree_depth(n_rows, leaf_rows)
    axes, cuts = np.zeros(1 << depth, np.int64), np.full(1 << depth, np.inf, np.float32)
    boxes = np.empty((max(1, (2 << depth) // FANOUT), width, 2, FANOUT), np.float32)
    boxes[0] = np.inf
    tree = Tree(np.empty(n_rows, np.int32), axes, cuts, boxes)
    n_parts = max(min(4 * threads, n_rows // _MIN_THREAD_ROWS), n_rows // _cached_rows(tree_coords))
    top = min(depth, (n_parts // 2).bit_length())
    part_rows = leaf_rows << depth - top
    partitions = (
        _split_top(tree_coords, tree, part_rows, top, threads)
        if top
        else np.arange(n_rows)[None, None]
    )

    def split_part(part: int) -> None:
        rows, assigned = tree.order[part * part_rows :][:part_rows], partitions[:, part].ravel()
        rows[:] = assigned if len(rows) == len(assigned) else assigned[assigned >= 0]
        _arrange(tree_coords, tree._replace(order=rows), leaf_rows, depth - top, (1 << top) + part)

    run_tasks(split_part, range(1 << top), threads, blas=False)
    for level in range(depth - WIDE_NODE_LEVELS, 0, -WIDE_NODE_LEVELS):
        nodes, merged = np.arange(1 << level, 2 << level), boxes[1 << level : 2 << level]
        while half := merged.shape[-1] // 2:
            merged = np.minimum(merged[..., :half], merged[..., half:])
        boxes[nodes // FANOUT, :, :, nodes % FANOUT] = merged[..., 0]
    return tree
