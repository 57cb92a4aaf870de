"""`tree.split_rows` and `tree.leaf_boxes`, in the CPU kernel's layout."""

from typing import NamedTuple

import numpy as np

from .....backend import HOST, Array, ops, run_tasks
from ....screening.tree import SPREAD_SAMPLE, tree_depth
from ..native.arguments import address
from ..native.library import DENSE
from ..records import FAN, FAN_LEVELS, LEAD_LANES

_CACHED_BYTES = 400_000
# The medians of fewer rows than this are too far off.
_MIN_HAND_PART = 256
_MIXER = 0x9E3779B1
# Fewer rows than this are split sooner than a thread wakes.
_MIN_THREAD_ROWS = 2000


class Tree(NamedTuple):
    order: Array  # (rows,) int32
    axes: Array  # (2 ** depth,) int64
    cuts: Array  # (2 ** depth,) float32
    boxes: Array  # (fans, leads, 2, FAN)


def _arrange(
    leads: Array, tree: Tree, leaf_rows: int, depth: int, root: int = 1, keeps_axes: bool = False
) -> None:
    """The kernel `split` for the rows of `tree.order`; the leaves get boxes if the tree has any."""
    n_rows, width = len(tree.order), leads.shape[1]
    space = np.empty(n_rows * (2 + width) + width + LEAD_LANES, np.float32)
    DENSE.call(
        "split",
        address(leads), width, address(tree.order), n_rows, leaf_rows, depth, root, int(keeps_axes),
        *map(address, (tree.axes, tree.cuts, tree.boxes, space)),
    )  # fmt: skip


def _split_top(leads: Array, tree: Tree, part_rows: int, depth: int, threads: int) -> Array:
    """Split the top `depth` levels, into parts of `part_rows`: (hands, parts, rows), -1 for none.

    The rows are dealt into hands, and each is halved at its own medians, along the same axes. The
    medians of fair samples agree closely; where they differ, two boxes just overlap a little.
    """
    n_rows, n_parts = len(leads), 1 << depth
    wanted = min(max(threads, n_rows // _cached_rows(leads)), max(1, part_rows // _MIN_HAND_PART))
    n_hands = 1 << wanted.bit_length() - 1
    hands = np.empty((n_hands, n_parts * part_rows // n_hands), np.int32)
    pilot = ops.scattered_order(HOST, n_rows, n_rows * SPREAD_SAMPLE // part_rows).astype(np.int32)
    _arrange(leads, Tree(pilot, tree.axes, tree.cuts, None), SPREAD_SAMPLE, depth)

    def split_hand(hand: int) -> None:
        rows = np.arange(hand, n_rows, n_hands, dtype=np.int32)
        # Each whole round starts at another hand, lest the rows repeat with the same period.
        rounds = rows[: n_rows // n_hands]
        rounds ^= (rounds.view(np.uint32) // n_hands * _MIXER >> 16).view(np.int32) & n_hands - 1
        cuts = tree.cuts if hand == 0 else np.empty(n_parts, np.float32)
        _arrange(leads, Tree(rows, tree.axes, cuts, None), part_rows // n_hands, depth, 1, True)
        hands[hand, : len(rows)], hands[hand, len(rows) :] = rows, -1

    run_tasks(split_hand, range(n_hands), threads, blas=False)
    return hands.reshape(n_hands, n_parts, -1)


def _cached_rows(leads: Array) -> int:
    return max(1, _CACHED_BYTES // (8 + leads[0].nbytes))


def build_tree(leads: np.ndarray, leaf_rows: int, threads: int) -> Tree:
    """The tree over float32 `leads`: its top levels, and then the parts under them, one by one."""
    n_rows, width = leads.shape
    depth = tree_depth(n_rows, leaf_rows)
    axes, cuts = np.zeros(1 << depth, np.int64), np.full(1 << depth, np.inf, np.float32)
    boxes = np.empty((max(1, (2 << depth) // FAN), width, 2, FAN), np.float32)
    boxes[0] = np.inf
    tree = Tree(np.empty(n_rows, np.int32), axes, cuts, boxes)
    n_parts = max(min(4 * threads, n_rows // _MIN_THREAD_ROWS), n_rows // _cached_rows(leads))
    top = min(depth, (n_parts // 2).bit_length())
    part_rows = leaf_rows << depth - top
    hands = (
        _split_top(leads, tree, part_rows, top, threads) if top else np.arange(n_rows)[None, None]
    )

    def split_part(part: int) -> None:
        rows, dealt = tree.order[part * part_rows :][:part_rows], hands[:, part].ravel()
        rows[:] = dealt if len(rows) == len(dealt) else dealt[dealt >= 0]
        _arrange(leads, tree._replace(order=rows), leaf_rows, depth - top, (1 << top) + part)

    run_tasks(split_part, range(1 << top), threads, blas=False)
    for level in range(depth - FAN_LEVELS, 0, -FAN_LEVELS):
        nodes, merged = np.arange(1 << level, 2 << level), boxes[1 << level : 2 << level]
        while half := merged.shape[-1] // 2:
            merged = np.minimum(merged[..., :half], merged[..., half:])
        boxes[nodes // FAN, :, :, nodes % FAN] = merged[..., 0]
    return tree
