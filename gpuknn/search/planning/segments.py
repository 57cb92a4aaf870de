"""Cutting training rows into segments that can be prepared within the memory budget."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from ...backend import (
    PADDING_BYTES,
    Array,
    has_duplicates,
    memory_share,
    setting,
    single_threaded_blas,
    spans,
)
from ...inputs import is_sparse, stored
from ..engines.base import Engine, Plan, ScreeningEngine, Segment
from ..engines.choose import choose_engine
from ..engines.deduplicated import DeduplicatedSegment
from ..job import Job
from ..merging import Part
from .planner import choose_plan

# Segments number their rows in 32 bits.
_MAX_SEGMENT_ROWS = 2**30
# Fewer rows are searched sooner than their duplicates are found.
_ROWS_WORTH_DEDUPLICATING = 2048


@dataclass(frozen=True)
class Statistics:
    """How an index has been prepared. None of it changes an answer."""

    engine: str
    n_segments: int
    encoding: str | None  # None if there is no screen
    n_screened_columns: int
    n_stages: int
    prunes: bool
    deduplicates: bool


@dataclass
class PreparedIndex:
    """The segments of one index, prepared for a job."""

    job: Job
    engine: Engine
    plan: Plan | None  # None for an engine that takes none
    spans: list[slice]
    deduplicates: bool  # whether surplus duplicates of a row are set aside
    _segments: dict[int, Segment] = field(default_factory=dict)

    @property
    def keeps_segments(self) -> bool:
        return not self.job.streamed or len(self.spans) == 1

    @property
    def statistics(self) -> Statistics:
        plan, width = self.plan, self.plan.transform.width if self.plan else 0
        return Statistics(
            engine=self.engine.name,
            n_segments=len(self.spans),
            encoding=plan.encoding.name if plan else None,
            n_screened_columns=width,
            n_stages=plan.n_stages if plan else 0,
            prunes=bool(plan and plan.leaf_rows),
            deduplicates=self.deduplicates,
        )

    def serves(self, n_queries: int) -> bool:
        """Whether a better plan is not yet worth looking for."""
        is_final = self.plan is not None and self.job.n_queries > 10**6
        return is_final or n_queries <= 4 * self.job.n_queries

    def parts(self) -> Iterator[Part]:
        """Every segment in turn. Those that are not kept are prepared anew."""
        if self.keeps_segments:
            return map(Part, map(self.segment, range(len(self.spans))), self.spans)
        loaded = self.job.place.prefetched(self.job.rows[span, :] for span in self.spans)
        return map(Part, map(self._prepare, loaded), self.spans)

    def segment(self, number: int) -> Segment:
        if number not in self._segments:
            rows = self.job.rows  # A sparse matrix is never cut, and a slice of it would be a copy.
            segment = self._prepare(rows if is_sparse(rows) else rows[self.spans[number], :])
            self.job.place.wait()  # The next search may come on another stream.
            self._segments[number] = segment
        return self._segments[number]

    def _prepare(self, rows: Array) -> Segment:
        threads = self.job.threads
        prepare = partial(self.engine.prepare, plan=self.plan, threads=threads)
        with memory_share(0.3):
            rows = stored(rows, self.job.place)
            return (
                DeduplicatedSegment(rows, prepare, threads) if self.deduplicates else prepare(rows)
            )


def prepare_index(job: Job, previous: PreparedIndex | None) -> PreparedIndex:
    """Plan for `job`, keeping the `previous` segments if the plan is much the same."""
    engine, plan, deduplicates = choose_engine(job), None, False
    if isinstance(engine, ScreeningEngine):
        with single_threaded_blas():
            plan = choose_plan(job, engine)
        plan = replace(plan, transform=plan.transform.moved_to(job.place))
    if plan is not None or engine.name == "tuned":
        deduplicates = _pays_to_deduplicate(job)
    n_segments = math.ceil(job.n_rows / _most_segment_rows(job, plan, deduplicates))
    segments = spans(job.n_rows, math.ceil(job.n_rows / n_segments))
    prepared = PreparedIndex(job, engine, plan, segments, deduplicates)
    if previous is not None and _outline(previous) == _outline(prepared):
        prepared.plan, prepared._segments = previous.plan, previous._segments
    return prepared


def _pays_to_deduplicate(job: Job) -> bool:
    """Whether refining the duplicates of each neighbour costs more than finding them."""
    if job.n_rows < _ROWS_WORTH_DEDUPLICATING or is_sparse(job.rows):
        return False
    return has_duplicates(job.rows, 4 * job.k + 3 * job.n_rows / job.n_queries)


def _most_segment_rows(job: Job, plan: Plan | None, deduplicates: bool) -> int:
    """By the scratch space that a row takes while its segment is prepared."""
    if plan is None and not job.streamed:
        return job.n_rows
    row_bytes = 8 + 64 * deduplicates
    if job.streamed:  # Such a segment is all scratch space.
        row_bytes += 16 * job.n_columns + PADDING_BYTES * job.place.is_cuda
    if plan is not None and plan.leaf_rows:
        # An engine may hold on to projected or short vectors while it builds the tree.
        transform, code_range = plan.transform, plan.encoding.code_range
        held = transform.width if transform.axes is not None else min(transform.width, 32)
        column_bytes = 4 if not code_range else 1.25 if code_range < 128 else 2.25
        row_bytes += int(column_bytes * held) + 16 * transform.n_tree_coords + 64
    return max(1, min(_MAX_SEGMENT_ROWS, int(0.6 * setting("max_memory")) // row_bytes))


def _outline(prepared: PreparedIndex) -> tuple[object, ...]:
    plan = prepared.plan
    screen = plan and (plan.encoding, plan.transform.width, plan.leaf_rows)
    return prepared.engine.name, prepared.spans, prepared.deduplicates, screen
