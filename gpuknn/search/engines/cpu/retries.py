"""Second tries for the queries that a segment's screen abandoned for having too many hits.

A plan suits queries like its sample of the training rows. Others may lie beyond the range of its
integers, differ from the rows only off its principal axes, or tie with most rows. Each step here
takes the queries that the one before left:

1. Equal queries are answered once. One that the metric puts at the same distance from every row, as
   the cosine does a zero row, gets the first rows.
2. Queries that lie together are screened in int16 on all columns, centred and scaled for them.
3. The rest are screened in float32, and never abandoned.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ....backend import HOST, Array, find_repeats, map_blocks, ops
from ....metrics import widened
from ...matches import Matches, no_matches
from ...planning.quantize import ROOMY_CODE_RANGE, equal_stages, roomy_code_scale
from ...screening.transform import LARGEST_COORDINATE, learn_transform
from ..base import Encoding, Plan, QueryBatch
from .launch import launch
from .packing.prepare import FLOAT32, INTEGERS, PackedRows
from .records import GAVE_UP

#: Refining this share of the rows takes about as long as a finer screen of them all.
PATIENCE = 1 / 10
# Packing the rows again takes about as long as refining them all for this many queries.
_WORTH_REPACKING = 6
_MOST_REFITS = 4
# Queries lie together if they are within this many times one's distance to its neighbours.
_TOGETHER = 16
_SAMPLE_QUERIES = 16


def abandoned(found: Matches) -> Array:
    return (found.rdist[:, 0] == GAVE_UP).nonzero()[0]


class Retries:
    """Keeps the other packings of the rows that it makes, for later queries of the same kind."""

    def __init__(self, rows: Array, packed: PackedRows, threads: int) -> None:
        self.rows, self.packed, self.threads = rows, packed, threads
        self.metric = packed.plan.transform.metric
        self.n_queries = self.n_failures = 0
        self._refits: list[tuple[PackedRows, float]] = []  # each with the radius that it serves

    def answer(self, batch: QueryBatch, k: int, groups: Array | None, near_rows: Array) -> Matches:
        """`Segment.nearest` for abandoned queries, given the nearest row that each had found."""
        repeats = find_repeats(batch.rows, batch[1:], self.threads)
        batch, near_rows = batch.select(repeats.firsts), near_rows[repeats.firsts]
        found = no_matches(HOST, len(near_rows), k)
        left = self._answer_constant(batch, groups, found)

        def search(packed: PackedRows, chosen: Array, patience: float) -> Array:
            some = launch(packed, batch.select(chosen), k, groups, patience, self.threads)
            found.rdist[chosen], found.indices[chosen] = some
            return chosen[abandoned(some)]

        self.n_failures += len(left)
        is_common = self.n_failures > _WORTH_REPACKING + self.n_queries // 50
        failed = []
        for number in range(_MOST_REFITS if len(left) and is_common and self._encoding else 0):
            if number == len(self._refits):
                if len(left) <= _WORTH_REPACKING:
                    break
                if not self._refit(batch.rows[left], near_rows[left]):
                    break
            packed, radius = self._refits[number]
            is_served = self._extents(batch.rows[left], packed.plan.transform.centre) <= radius
            if is_served.any():
                failed.append(search(packed, left[is_served], 2 * PATIENCE))
            if not len(left := left[~is_served]):
                break
        if len(left := np.concat([left, *failed])):
            is_worth_it = is_common and (len(left) > _WORTH_REPACKING or not failed)
            search(self._in_float32 if is_worth_it else self.packed, left, 1.0)
        return Matches(*(repeats.spread(part, self.threads) for part in found))

    def _answer_constant(self, batch: QueryBatch, groups: Array | None, found: Matches) -> Array:
        """Fill in the queries that have a `constant_rdist`; returns the others."""
        rdist = map_blocks(self.metric.constant_rdist, batch.rows, width=batch.rows.shape[1])
        rows, k = np.arange(len(self.rows)), found.rdist.shape[1]
        for query in np.flatnonzero(rdist <= batch.upper_bounds):
            first = rows[:k]
            if groups is not None and batch.groups is not None:
                first = rows[groups != batch.groups[query]][:k]
            found.rdist[query, : len(first)] = rdist[query]
            found.indices[query, : len(first)] = first
        return np.flatnonzero(np.isnan(rdist))

    @cached_property
    def _encoding(self) -> Encoding | None:
        """Wide integers, if this CPU has them and they could do better than the plan."""
        if self._is_finest or self.metric.screen_norm != 2:
            return None
        return next((each for each in INTEGERS if each.code_range >= ROOMY_CODE_RANGE), None)

    @property
    def _is_finest(self) -> bool:
        transform = self.packed.plan.transform
        is_whole = transform.axes is None and transform.clip == LARGEST_COORDINATE
        return is_whole and transform.tree_axes is None and self.packed.plan.encoding == FLOAT32

    @cached_property
    def _in_float32(self) -> PackedRows:
        if self._is_finest:
            return self.packed
        transform = replace(
            self.packed.plan.transform, axes=None, tree_axes=None, clip=LARGEST_COORDINATE
        )
        return PackedRows(self.rows, Plan(transform, FLOAT32), self.threads)

    def _extents(self, rows: Array, centre: Array) -> Array:
        """How far each row's embedding lies from `centre`, in the column where it lies farthest."""
        return map_blocks(
            lambda some: np.abs(widened(self.metric.embed(some)) - centre).max(axis=1),
            rows, width=rows.shape[1],
        )  # fmt: skip

    def _refit(self, queries: Array, near_rows: Array) -> bool:
        """Pack the rows for the queries around the first, if those are enough to repay it."""
        assert self._encoding is not None
        anchor = widened(self.metric.embed(queries[:1]))
        radius = _TOGETHER * float(self._extents(self.rows[near_rows[:1]], anchor)[0])
        members = np.flatnonzero(self._extents(queries, anchor) <= radius)
        if len(members) <= _WORTH_REPACKING:
            return False
        chosen = members[ops.scattered_order(HOST, len(members), _SAMPLE_QUERIES)]
        # The range must cover the neighbours too.
        sample = np.concat([queries[chosen], self.rows[near_rows[chosen]]])
        transform = learn_transform(sample, self.metric)
        stage_width = equal_stages(transform.width, self._encoding.stage_width)
        code_scale = roomy_code_scale(self._encoding, transform.centred(sample), stage_width)
        plan = Plan(transform, self._encoding, code_scale, stage_width=stage_width)
        self._refits.append((PackedRows(self.rows, plan, self.threads), 2 * radius))
        return True
