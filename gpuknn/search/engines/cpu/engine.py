"""What the CPU kernel offers the planner, and the segments that it searches."""

from collections.abc import Callable

from ....backend import Array
from ....metrics import Metric
from ...matches import Matches
from ..base import Encoding, Plan, QueryBatch
from .isa import ISA
from .launch import launch
from .packing.prepare import FLOAT32, INTEGERS, PackedRows
from .recipes import recipe_for
from .retries import PATIENCE, Retries, abandoned


class CpuEngine:
    name = "tuned"
    pair_ns = 0.7 / ISA.lanes
    refine_ns = 0.25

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
        self.packed, self.threads = PackedRows(rows, plan, threads), threads
        self.retries = Retries(rows, self.packed, threads)

    def nearest(
        self, batch: QueryBatch, k: int, groups: Array | None, advance: Callable[[int], None]
    ) -> Matches:
        found = launch(self.packed, batch, k, groups, PATIENCE, self.threads, advance)
        self.retries.n_queries += len(batch.rows)
        if len(failed := abandoned(found)):
            # One that has found no row within its upper bound has only padding to offer.
            near_rows = found.indices[failed, 0] % len(self.packed.rows)
            again = self.retries.answer(batch.select(failed), k, groups, near_rows)
            found.rdist[failed], found.indices[failed] = again
        return found
