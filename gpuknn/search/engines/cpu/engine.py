"""What the CPU kernel offers the planner, and the segments that it searches."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from ....backend import Array
from ....metrics import Metric
from ...matches import Matches
from ..base import Encoding, Plan, QueryBatch
from .isa import ISA
from .launch import launch
from .packing.prepare import FLOAT32, INTEGERS, PackedRows
from .recipes import recipe_for
from .records import GAVE_UP

# Packing the rows again takes about as long as refining them all for this many queries.
_FAILURES_WORTH_REPACKING = 6


class CpuEngine:
    name = "tuned"
    pair_ns = 0.7 / ISA.lanes
    refine_ns = 0.4

    def encodings(self, metric: Metric) -> tuple[Encoding, ...]:
        if metric.screen_norm is None or recipe_for(metric) is None:
            return ()
        return (*(each for each in INTEGERS if INTEGERS[each][0] == metric.screen_norm), FLOAT32)

    def leaf_rows(self, width: int) -> int:
        return 64 if width <= 12 else 128

    def prepare(self, rows: Array, plan: Plan, threads: int) -> "CpuSegment":
        return CpuSegment(rows, plan, threads)


class CpuSegment:
    def __init__(self, rows: Array, plan: Plan, threads: int) -> None:
        self.rows, self.plan, self.threads = rows, plan, threads
        self.packed = PackedRows(rows, plan, threads)
        self.is_precise = plan.encoding == FLOAT32 and plan.transform.axes is None
        self.n_queries = self.n_failures = 0

    @cached_property
    def _precise(self) -> PackedRows:
        """The same rows in float32 and all their columns, for queries unlike the plan's sample."""
        return PackedRows(
            self.rows, Plan(replace(self.plan.transform, axes=None), FLOAT32), self.threads
        )

    def nearest(
        self, batch: QueryBatch, k: int, groups: Array | None, advance: Callable[[int], None]
    ) -> Matches:
        n_rows = len(self.rows)
        self.n_queries += len(batch.rows)
        max_refined = n_rows if self.is_precise else n_rows // 8 + 32 * k + 1024
        found = launch(self.packed, batch, k, groups, max_refined, self.threads, advance)
        if max_refined < n_rows and (failed := np.nonzero(found.indices[:, 0] == GAVE_UP)[0]).size:
            self.n_failures += failed.size
            is_common = self.n_failures > _FAILURES_WORTH_REPACKING + self.n_queries // 50
            packed = self._precise if is_common else self.packed
            again = launch(
                packed, batch.select(failed), k, groups, n_rows, self.threads, lambda _: None
            )
            found.rdist[failed], found.indices[failed] = again
        return found
