"""The Python side of the CPU kernel: preparing pieces, and launching blocks of queries."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ...backend import ops
from ...backend.blocks import block_rows, fill_blocks, run_tasks, scratch_bytes, spans, stop_flag
from ...backend.place import HOST, Array
from .. import tree
from ..engine import Batch, Encoding, Plan
from ..matches import Matches
from ..metrics import LANES, Metric
from ..quantise import quantise, usable_levels
from . import records, walk
from .isa import ISA
from .jit import address
from .pack import pack_rows
from .records import LEAD_LANES, MAX_LEAF_ROWS, TILE_QUERIES
from .refine import recipe_for
from .splits import Tree, build_tree

_WORD_NS = 0.17 / ISA.lanes
FLOAT32 = Encoding("float32", _WORD_NS)
_INT16 = Encoding("int16", _WORD_NS / 2, levels=2**15 - 1)
_INT8 = Encoding("int8", _WORD_NS / 4, levels=127)
# Two products must fit 16 bits: 2 * (90 + 90) * 90. A score holds 2^16 in each of its halves.
_INT8_PAIRS = Encoding("int8 pairs", _WORD_NS / 4, levels=90, longest=512)

# For each integer encoding: the kernel's kind, and the columns in a word.
_PRODUCTS = {
    _INT8: (records.INT8, 4),
    _INT8_PAIRS: (records.INT8_PAIRS, 4),
    _INT16: (records.INT16, 2),
}
_DIFFERENCES = {2: records.SQUARES, 1: records.ABSOLUTES, math.inf: records.LARGEST}

_BLOCK_QUERIES = 76 * TILE_QUERIES
# Rows up to this size are also kept in leaf order, where refining them misses no cache.
_SHORT_ROW_BYTES = 128
_LEAF_BYTES = 200_000
# Below this much screening in a call, waking a second thread costs more than it saves.
_MIN_THREAD_NS = 100_000


class CpuEngine:
    name = "tuned"
    pair_ns = 0.7 / ISA.lanes
    refine_ns = 0.4

    def encodings(self, metric: Metric) -> tuple[Encoding, ...]:
        if metric.screen_norm is None or recipe_for(metric) is None:
            return ()
        offered = (
            (_INT8, ISA.int8_quads),
            (_INT8_PAIRS, ISA.int8_pairs),
            (_INT16, ISA.int16_pairs),
        )
        integers = [encoding for encoding, exists in offered if exists and metric.screen_norm == 2]
        return (*integers, FLOAT32)

    def leaf_rows(self, width: int) -> int:
        return 64 if width <= 12 else 128

    def prepare(self, rows: Array, plan: Plan, threads: int) -> "CpuPiece":
        return CpuPiece(rows, plan, threads)


def _aligned_zeros(n_bytes: int) -> np.ndarray:
    space = np.zeros(n_bytes + 64, np.uint8)
    start = -address(space) % 64
    return space[start : start + n_bytes]


class CpuPiece:
    """Rows packed in panels and, if the plan prunes, sorted into a tree."""

    def __init__(self, rows: Array, plan: Plan, threads: int) -> None:
        self.rows, self.plan, self.threads = rows, plan, threads
        frame, n_rows = plan.frame, rows.shape[0]
        box_kind = _DIFFERENCES[frame.metric.screen_norm or 2]
        kind, per_word = _PRODUCTS.get(plan.encoding, (box_kind, 1))
        self.levels = usable_levels(plan.encoding.levels, frame.width)
        self.n_words = math.ceil(frame.width / per_word)
        self.leaf_rows = plan.leaf_rows or min(
            256, max(32, _LEAF_BYTES // (128 * self.n_words) * 32)
        )
        self.depth = tree.tree_depth(n_rows, self.leaf_rows) if plan.leaf_rows else 0
        self.n_leads = math.ceil(frame.n_leads / LEAD_LANES) * LEAD_LANES if self.depth else 0
        blocks = spans(n_rows, max(1, block_rows(HOST, 12 * rows.shape[1], threads) // 32) * 32)
        self.tree = Tree(None, None, None, None)
        self.refined_rows, points = rows, None
        if self.depth:
            points, leads = fill_blocks(lambda block: self._project(rows[block]), blocks, threads)
            self.tree = build_tree(leads, self.leaf_rows, threads)
            if rows[0].nbytes <= _SHORT_ROW_BYTES:
                self.refined_rows = rows.take(self.tree.order, axis=0)
        self.panels = _aligned_zeros(4 * (self.n_words + 1) * (n_rows + ISA.panel_rows))
        recipe = recipe_for(frame.metric)
        assert recipe is not None
        sum_kind, self.parameters = recipe
        n_leaves = math.ceil(n_rows / self.leaf_rows)
        self.record = records.filled(
            records.PIECE,
            rows=address(self.refined_rows), rows_by_slot=self.refined_rows is not rows,
             row_type=rows.itemsize, n_rows=n_rows, n_columns=rows.shape[1],
            sum_kind=sum_kind, parameters=address(self.parameters),
            panels=address(self.panels), kind=kind, width=frame.width, n_words=self.n_words,
            query_offset=self.levels if per_word == 4 and ISA.unsigned_queries else 0,
            order=address(self.tree.order), leaf_rows=self.leaf_rows, n_leaves=n_leaves,
            leaf_stride=ops.scattering_stride(n_leaves),
            boxes=address(self.tree.boxes), axes=address(self.tree.axes),
            cuts=address(self.tree.cuts), depth=self.depth,
            lead_width=frame.n_leads, n_leads=self.n_leads, box_kind=box_kind,
            **frame.bound._asdict(), steps=plan.steps, residual=0,
        )  # fmt: skip
        self.address = address(self.record)

        def pack(block: slice) -> float:
            if points is None:
                chosen = frame.points(frame.centred(rows[block]))
            else:
                chosen = points.take(self.tree.order[block], axis=0)
            values, residuals = self._encode(chosen)
            pack_rows(self.address, address(values), block.start, len(values))
            return 0.0 if residuals is None else float(residuals.max())

        self.record["residual"] = max(run_tasks(pack, blocks, threads))

    def _project(self, rows: Array) -> tuple[Array, Array]:
        centred = self.plan.frame.centred(rows)
        frame, leads = self.plan.frame, np.zeros((len(rows), self.n_leads), np.float32)
        leads[:, : frame.n_leads] = frame.leads(centred)
        return frame.points(centred), leads

    def _encode(self, points: Array) -> tuple[Array, Array | None]:
        return quantise(points, self.plan.steps, self.levels) if self.levels else (points, None)

    @cached_property
    def _precise(self) -> "CpuPiece":
        """The same rows in float32 and all their columns, for queries that the plan fails."""
        frame = replace(self.plan.frame, axes=None)
        return CpuPiece(self.rows, Plan(frame, FLOAT32), self.threads)

    def _describe(self, queries: Array) -> tuple[Array, ...]:
        """The queries' margins, points, residuals, leads and homes; margins stand in if unused."""
        frame = self.plan.frame
        centred = frame.centred(queries)
        leads = homes = margins = frame.margins(centred)
        points, residuals = self._encode(frame.points(centred))
        if self.depth:
            leads, homes = frame.leads(centred), np.empty(len(queries), np.int32)
            walk.locate(self.address, address(leads), len(queries), address(homes))
        return margins, points, margins if residuals is None else residuals, leads, homes

    def nearest(
        self, batch: Batch, k: int, groups: Array | None, advance: Callable[[int], None]
    ) -> Matches:
        plan, queries, (n_rows, n_columns) = self.plan, batch.rows, self.rows.shape
        n_queries = len(queries)
        query_ns = 1000 + n_rows * plan.frame.width * plan.encoding.column_ns
        threads = min(self.threads, 1 + int(n_queries * query_ns / _MIN_THREAD_NS))
        blocks = spans(n_queries, block_rows(HOST, 12 * n_columns, threads))
        margins, points, residuals, leads, homes = fill_blocks(
            lambda block: self._describe(queries[block]), blocks, threads
        )
        sequence = np.argsort(homes) if self.depth and n_queries > 1 else None
        ceilings = np.ascontiguousarray(batch.ceilings, np.float64)
        groups, query_groups = (
            None if array is None else np.ascontiguousarray(array, np.int64)
            for array in (groups, batch.groups)
        )
        sums, indices = np.empty((n_queries, k)), np.empty((n_queries, k), np.int64)
        # Refining long rows costs more than sorting through more hits first.
        gather = k * (1 if n_columns <= 32 else 3) + 4
        capacity = min(2 * gather + 2 * k + 1024, 4 * n_rows + 2 * gather)
        is_precise = plan.encoding == FLOAT32 and plan.frame.axes is None
        call = partial(
            records.filled, records.CALL,
            queries=address(queries), query_type=queries.itemsize, points=address(points),
            leads=address(leads), margins=address(margins), residuals=address(residuals),
            homes=address(homes), sequence=address(sequence), ceilings=address(ceilings),
            groups=address(groups), query_groups=address(query_groups),
            k=k, sums=address(sums), indices=address(indices), batch=gather, capacity=capacity,
            max_refined=n_rows if is_precise else n_rows // 8 + 32 * k + 1024,
        )  # fmt: skip

        def search(block: slice) -> None:
            count = block.stop - block.start
            record = call(stop=address(stop_flag()))
            scratch = self._scratch(count, k, capacity)
            walk.search(self.address, address(record), address(scratch), block.start, count)
            advance(count)

        query_bytes = 8 * (2 * k + capacity + self.leaf_rows + self.depth) + 4 * self.n_words + 512
        most = max(1, min(_BLOCK_QUERIES, scratch_bytes() // (2 * threads * query_bytes)))
        n_blocks = math.ceil(n_queries / (most * threads)) * threads
        size = min(most, math.ceil(n_queries / (n_blocks * TILE_QUERIES)) * TILE_QUERIES)
        run_tasks(search, spans(n_queries, size), threads, blas=False)
        if not is_precise and (failed := np.flatnonzero(indices[:, 0] == records.GAVE_UP)).size:
            again = self._precise.nearest(batch.select(failed), k, groups, lambda _count: None)
            sums[failed], indices[failed] = again
        return Matches(sums, indices)

    def _scratch(self, count: int, k: int, capacity: int) -> np.ndarray:
        """Space for one block of queries, starting with the record that describes it."""
        state_bytes = (records.STATE_BYTES + 4 * (self.n_leads + self.n_words) + 63) // 64 * 64
        list_bytes = 8 * (count + TILE_QUERIES)
        space_bytes = 8 * (2 * k + 2 + capacity + self.leaf_rows)
        sizes = {
            "idle": state_bytes,
            "masks": TILE_QUERIES * MAX_LEAF_ROWS // 8,
            "scores": TILE_QUERIES * MAX_LEAF_ROWS * 4,
            "states": state_bytes * count,
            "query": 8 * (self.rows.shape[1] + LANES),
            "stack": 24 * (self.depth + 2),
            "lists": list_bytes * (self.depth + 2),
            "spaces": count * space_bytes,
            "runs": 2 * space_bytes,
            "spare": 2 * space_bytes,
        }
        header = records.SCRATCH.itemsize + 64
        space = np.empty((header + sum(sizes.values())) // 8, np.int64)
        base = address(space)
        at, starts = (base + header) // 64 * 64, {}
        for name, size in sizes.items():
            starts[name], at = at, at + size
        space[: (starts["scores"] - base) // 8] = 0
        # The idle state fills up a tile. No score is as low as its limit.
        space[(starts["idle"] - base) // 8] = 2**31
        fields = starts | {
            "state_bytes": state_bytes,
            "list_bytes": list_bytes,
            "space_bytes": space_bytes,
        }
        space[: len(fields)] = [fields[name] for name in records.SCRATCH.names or ()]
        return space
