"""The CPU kernel's tree, whose top levels are split in partitions of the rows."""

import numpy as np
import pytest

from gpuknn.search.engines.cpu.packing.tree import build_tree
from gpuknn.search.engines.cpu.records import FANOUT


def leaf_boxes(tree, n_leaves):
    """Each leaf's lows and highs."""
    nodes = len(tree.axes) + np.arange(n_leaves)
    lows, negated_highs = np.moveaxis(tree.boxes[nodes // FANOUT, :, :, nodes % FANOUT], -1, 0)
    return lows, -negated_highs


@pytest.mark.parametrize("threads", [1, 2, 7, 64])
@pytest.mark.parametrize("n_rows", [65, 4001, 16_384, 16_385, 150_003])
def test_every_row_is_in_one_leaf_and_its_box(rng, n_rows, threads):
    tree_coords = rng.standard_normal((n_rows, int(rng.integers(1, 18))), np.float32).round(1)
    tree, starts = build_tree(tree_coords, 64, threads), np.arange(0, n_rows, 64)
    assert (np.sort(tree.order) == np.arange(n_rows)).all()
    lows, highs = leaf_boxes(tree, len(starts))
    assert (lows == np.minimum.reduceat(tree_coords[tree.order], starts)).all()
    assert (highs == np.maximum.reduceat(tree_coords[tree.order], starts)).all()


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_leaves_hardly_overlap_even_if_the_rows_repeat_with_a_period(rng, is_shuffled):
    grid = np.indices((2048, 64), np.float32).reshape(2, -1).T * np.float32([1 / 2048, 1 / 64])
    tree_coords = np.ascontiguousarray(rng.permutation(grid) if is_shuffled else grid)
    lows, highs = leaf_boxes(build_tree(tree_coords, 64, 16), len(tree_coords) // 64)
    assert (highs - lows).prod(axis=1).sum() < 1.2
