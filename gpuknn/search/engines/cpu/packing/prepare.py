"""Training rows in the kernel's layout: packed in panels and, to prune, sorted into a tree."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .....backend import HOST, Array, block_rows, fill_blocks, ops, run_tasks, spans
from ....screening.tree import tree_depth
from ...base import PRODUCT_NS, Encoding, Plan
from .. import records
from ..isa import ISA
from ..native.arguments import address
from ..native.library import DENSE
from ..recipes import byte_power, recipe_for
from .coding import Coding
from .projection import Projector
from .tree import Tree, build_tree

_WORD_NS = 0.2 / ISA.lanes
FLOAT32 = Encoding("float32", _WORD_NS)

#: The integer encodings that this CPU has, with the norm that each screens and the kernel's kind.
INTEGERS: dict[Encoding, tuple[int, int]] = {}
_PRODUCT_NS = PRODUCT_NS / (1.6 if ISA.int16_pairs else 1)
_BYTES = Encoding("int8", _WORD_NS / 4, code_range=127, stage_width=128, product_ns=_PRODUCT_NS)
if ISA.int8_quads:
    INTEGERS[_BYTES] = (2, records.INT8)
if ISA.int8_pairs:
    # Two products must fit 16 bits: 2 * (90 + 90) * 90. Each half of a share holds up to 2^16,
    # which is a distance of 512 if the halves are equal, and they seldom are.
    INTEGERS[replace(_BYTES, name="int8 pairs", code_range=90, longest=400)] = (2, records.INT8)
if ISA.int8_quads or ISA.int8_pairs:
    INTEGERS[replace(_BYTES, name="int8 maxima", column_ns=_WORD_NS / 3)] = (1, records.INT8_MAXIMA)
if ISA.int16_pairs:
    _SHORTS = replace(
        _BYTES, name="int16", column_ns=_WORD_NS / 2, code_range=2**14, stage_width=256
    )
    INTEGERS[_SHORTS] = (2, records.INT16)

_CALLED_BY_ADDRESS = ("screen_leaf", "settle", "refine", "sort_into")
_DIFFERENCES = {2: records.SQUARES, 1: records.ABSOLUTES, math.inf: records.LARGEST}

# Rows up to this size are also kept in leaf order, where refining them misses no cache.
_SHORT_ROW_BYTES = 128
# Without a tree, a leaf is as many rows as stay in a core's cache while the queries pass by.
_LEAF_BYTES = 200_000


def _aligned(n_bytes: int) -> np.ndarray:
    space = np.empty(n_bytes + 64, np.uint8)
    start = -address(space) % 64
    return space[start : start + n_bytes]


class Layout(NamedTuple):
    """What the scratch space of a search depends on."""

    n_rows: int
    n_columns: int
    depth: int
    leaf_rows: int
    n_query_words: int
    scores_follow_rdist: bool  # whether scores order the rows as rdist does, but for rounding


class PackedRows:
    """Owns every array that its `records.SEGMENT`, at `address`, points to."""

    def __init__(self, rows: Array, plan: Plan, threads: int) -> None:
        transform = plan.transform.covering(rows)
        projector = Projector(transform) if Projector.serves(plan) else None
        transform = projector.transform if projector else transform
        self._looseness = transform.looseness * (projector.shrinkage if projector else 1)
        self.plan, self.rows = replace(plan, transform=transform), rows
        n_rows, n_columns = rows.shape
        self.box_kind = _DIFFERENCES[transform.metric.screen_norm or 2]
        self.coding = Coding(
            self.plan, INTEGERS.get(plan.encoding, (0, self.box_kind))[1], projector
        )
        self.kind, self.code_length = self.coding.kind, self.coding.code_length
        in_cache = _LEAF_BYTES // (4 * self.code_length) // 32 * 32
        self.leaf_rows = plan.leaf_rows or min(max(in_cache, 32), records.MAX_LEAF_ROWS)
        self.depth = tree_depth(n_rows, self.leaf_rows) if plan.leaf_rows else 0
        self.n_tree_coords = transform.n_tree_coords if self.depth else 0
        self.tree, kept = Tree(None, None, None, None), []
        caches = 1 if rows[0].nbytes <= _SHORT_ROW_BYTES or rows.nbytes < 2**22 * threads else 3
        # The projector reads a block once, so it need not stay in cache.
        size = block_rows(
            HOST, 8 * n_columns + 32, threads, caches=caches * (2 if projector else 1)
        )
        blocks = spans(n_rows, max(1, size // 32) * 32)
        is_plain = transform.axes is None and transform.tree_axes is None
        self._tree_coords_are_codes = is_plain and self.kind < records.INT16
        if self.depth:
            tree_coords, *kept = fill_blocks(
                lambda block: self._project(rows[block]), blocks, threads
            )
            self.tree = build_tree(tree_coords, self.leaf_rows, threads)
            if self._tree_coords_are_codes:
                kept = [tree_coords]
            if rows[0].nbytes <= _SHORT_ROW_BYTES:
                self.rows = np.empty_like(rows)
        self.panels = _aligned(4 * self.code_length * (n_rows + ISA.panel_rows))

        def pack(block: slice) -> None:
            order = self.tree.order[block] if self.depth else None
            if self.rows is not rows:
                rows.take(order, axis=0, out=self.rows[block], mode="clip")
            if kept:
                packed_codes = kept[0]
            else:
                chosen = rows[block] if order is None else rows.take(order, axis=0)
                packed_codes, order = self.coding.of_rows(chosen).packed_codes, None
            panels = address(self.panels) + 4 * self.code_length * block.start
            count = block.stop - block.start
            DENSE.call(
                "fill_panels",
                address(packed_codes),
                self.code_length,
                address(order),
                count,
                panels,
            )

        run_tasks(pack, blocks, threads)
        self.record = self._record(rows_by_slot=self.rows is not rows)
        self.address = address(self.record)
        self.byte_power = byte_power(transform.metric, rows)
        #: The time for one query to screen every row.
        self.scan_ns = n_rows * transform.width * plan.encoding.column_ns
        root = 0.5 if self.box_kind == records.SQUARES else 1
        self.layout = Layout(
            n_rows, n_columns, self.depth, self.leaf_rows, self.n_tree_coords + self.code_length,
            transform.width == len(transform.centre) and transform.distortion.root == root,
        )  # fmt: skip

    def _project(self, rows: Array) -> tuple[Array, ...]:
        """The rows' tree coordinates, and their packed codes if those are slow to make again."""
        transform = self.plan.transform
        is_short = transform.axes is not None or 4 * transform.width <= _SHORT_ROW_BYTES
        if self._tree_coords_are_codes or not is_short:
            return (transform.tree_coords(transform.centred(rows)),)
        vectors, tree_coords, _ = self.coding.project(rows)
        return tree_coords, self.coding.of_vectors(vectors).packed_codes

    def _record(self, rows_by_slot: bool) -> bytearray:
        transform, rows, tree = self.plan.transform, self.rows, self.tree
        recipe = recipe_for(transform.metric, rows.shape[1])
        assert recipe is not None
        recipe_number, self.parameters = recipe
        n_leaves = math.ceil(len(rows) / self.leaf_rows)
        return records.filled(
            records.SEGMENT,
            rows=address(rows), rows_by_slot=rows_by_slot, row_type=rows.itemsize,
            n_rows=len(rows), n_columns=rows.shape[1],
            recipe_number=recipe_number, parameters=address(self.parameters),
            **{name: DENSE.address(name) for name in _CALLED_BY_ADDRESS},
            panels=address(self.panels), **self.coding.fields(),
            order=address(tree.order), leaf_rows=self.leaf_rows, n_leaves=n_leaves,
            leaf_stride=ops.scattering_stride(n_leaves),
            boxes=address(tree.boxes), axes=address(tree.axes), cuts=address(tree.cuts),
            depth=self.depth, n_tree_coords=self.n_tree_coords,
            box_kind=self.box_kind, looseness=self._looseness, **transform.distortion._asdict(),
        )  # fmt: skip
