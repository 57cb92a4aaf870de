"""Fukunaga and Narendra's hierarchy, with boxes for balls: rows halved until leaves remain.

Every leaf but the last holds `leaf_rows` rows. Nodes are numbered as in a heap: the root is 1, the
children of n are 2n and 2n + 1, and leaf j is node 2 ** depth + j. Nodes past the last leaf are
empty.
"""

import math
from dataclasses import dataclass

from ...backend import Array, namespace, ops, place_of

SPREAD_SAMPLE = 32


@dataclass(frozen=True)
class Splits:
    order: Array  # (rows,): the rows, leaf by leaf
    axes: Array  # (2 ** depth,): the tree coordinate that each node is split on
    cuts: Array  # (2 ** depth,): queries above this value go right


def tree_depth(n_rows: int, leaf_rows: int) -> int:
    return (math.ceil(n_rows / leaf_rows) - 1).bit_length()


def split_rows(tree_coords: Array, leaf_rows: int) -> Splits:
    """Halve every node of a level at once, along the coordinate in which its rows vary most."""
    place = place_of(tree_coords)
    xp, (n_rows, n_tree_coords) = place.xp, tree_coords.shape
    depth = tree_depth(n_rows, leaf_rows)
    order, values = place.arange(n_rows), xp.reshape(tree_coords, (-1,))
    axes, cuts = place.zeros(2**depth, xp.int64), place.full(2**depth, xp.inf, tree_coords.dtype)
    for level in range(depth):
        size = leaf_rows << (depth - level)
        n_full, rest = divmod(n_rows, size)
        for first, count, width in ((0, n_full, size), (n_full, 1, rest)):
            if not count or width <= size // 2:
                continue
            span = slice(first * size, first * size + count * width)
            rows = xp.reshape(order[span], (count, width))
            sample = ops.take(tree_coords, rows[:, :: max(1, width // SPREAD_SAMPLE)])
            axis = xp.argmax(xp.var(sample, axis=1), axis=1)
            keys = ops.take(values, rows * n_tree_coords + axis[:, None])
            halves = ops.argpartition(keys, size // 2)
            order[span] = xp.reshape(ops.take_in_rows(rows, halves), (-1,))
            nodes = slice(2**level + first, 2**level + first + count)
            axes[nodes] = axis
            cuts[nodes] = ops.take_in_rows(keys, halves[:, size // 2 - 1 : size // 2])[:, 0]
    return Splits(order, axes, cuts)


def start_leaves(splits: Splits, tree_coords: Array) -> Array:
    """The leaf that each query falls in."""
    place = place_of(tree_coords)
    xp, first_leaf = place.xp, splits.axes.shape[0]
    nodes = place.full(tree_coords.shape[0], 1, xp.int64)
    for _ in range(first_leaf.bit_length() - 1):
        keys = ops.take_in_rows(tree_coords, ops.take(splits.axes, nodes)[:, None])[:, 0]
        nodes = 2 * nodes + xp.astype(keys > ops.take(splits.cuts, nodes), xp.int64)
    return nodes - first_leaf


def leaf_boxes(tree_coords: Array, order: Array, leaf_rows: int) -> tuple[Array, Array]:
    """The lowest and highest tree coordinates of each leaf, as (coordinates, leaves) arrays."""
    xp, n_leaves = namespace(tree_coords), math.ceil(order.shape[0] / leaf_rows)
    filled = ops.pad_rows(order, n_leaves * leaf_rows, int(order[-1]))
    leaves = ops.take(tree_coords, xp.reshape(filled, (n_leaves, leaf_rows)).T)
    return xp.min(leaves, axis=0).T, xp.max(leaves, axis=0).T
