"""Cutting training rows into segments that can be prepared within the memory budget."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar

from ...backend import (
    HOST,
    PADDING_BYTES,
    Array,
    Place,
    memory_share,
    ops,
    place_of,
    setting,
    single_threaded_blas,
    spans,
)
from ...inputs import stored
from ...metrics import Metric
from ..engines.base import Engine, Plan, Segment
from ..engines.brute import BruteForceSegment
from ..engines.choose import choose_engine
from ..engines.deduplicated import DeduplicatedSegment, typical_duplicates
from .planner import Job, choose_plan

# Up to this many terms (queries x rows x columns), computing them all beats preparing.
_DIRECT_TERMS = 100_000
# Segments number their rows in 32 bits.
_MAX_SEGMENT_ROWS = 2**30
_DUPLICATES_SAMPLE, _DUPLICATES_COLUMNS = 512, 32
# The planner's unit is one core's time. An H100 makes float32 products this many times as fast.
_CORES_IN_A_GPU = 500


@dataclass(frozen=True)
class Workload:
    """The training rows, and the questions expected of them."""

    rows: Array
    metric: Metric
    place: Place
    streamed: bool
    requested_engine: str
    prune: bool | None
    threads: int
    n_queries: int
    k: int

    @property
    def n_terms(self) -> int:
        return self.n_queries * math.prod(self.rows.shape)

    def engine(self, *, is_dry_run: bool = False) -> Engine:
        return choose_engine(
            self.place, self.metric, self.requested_engine, self.n_queries, self.rows.shape,
            is_dry_run=is_dry_run,
        )  # fmt: skip

    def sample(self, count: int, column_stride: int = 1) -> Array:
        """Rows on the host, where the planner's many small steps need not wait for a device."""
        ids = ops.scattered_order(place_of(self.rows), self.rows.shape[0], count)
        return stored(ops.take(self.rows, ids)[:, ::column_stride], HOST)

    def has_many_duplicates(self) -> bool:
        """Whether refining the duplicates of each neighbour costs more than finding them."""
        n_rows, n_columns = self.rows.shape
        if n_rows < 4 * _DUPLICATES_SAMPLE:
            return False
        bearable = 4 * self.k + 3 * n_rows / self.n_queries
        # Rows that differ in a few of their columns are no duplicates, and that is quicker to see.
        strides = sorted({math.ceil(n_columns / _DUPLICATES_COLUMNS), 1}, reverse=True)
        samples = (self.sample(_DUPLICATES_SAMPLE, stride) for stride in strides)
        return all(typical_duplicates(sample, n_rows) > bearable for sample in samples)


@dataclass
class PreparedIndex:
    """The segments of one index, prepared for a workload."""

    #: A call reads all the prepared rows however few its queries, so it counts as this many more.
    QUERIES_PER_CALL: ClassVar[int] = 32

    workload: Workload
    engine: Engine
    plan: Plan | None  # None to compute every reduced distance
    spans: list[slice]
    deduplicates: bool = False  # whether surplus duplicates of a row are set aside
    keeps_segments: bool = True
    _segments: dict[int, Segment] = field(default_factory=dict)

    @property
    def engine_name(self) -> str:
        return self.engine.name

    def serves(self, n_queries: int) -> bool:
        """Whether a better layout is not yet worth looking for."""
        is_final = self.plan is not None and self.workload.n_queries > 10**6
        return is_final or n_queries <= 4 * self.workload.n_queries

    def segment(self, number: int) -> Segment:
        """One segment, prepared once and kept."""
        if number not in self._segments:
            segment = self._prepare(self.workload.rows[self.spans[number], :])
            # The next search may come on another stream.
            self.workload.place.wait()
            self._segments[number] = segment
        return self._segments[number]

    def stream(self) -> Iterator[Segment]:
        """Every segment in turn, none of them kept."""
        job = self.workload
        return map(self._prepare, job.place.prefetched(job.rows[span, :] for span in self.spans))

    def _prepare(self, rows: Array) -> Segment:
        with memory_share(0.3):
            return self._segment_of(stored(rows, self.workload.place))

    def _segment_of(self, rows: Array) -> Segment:
        job = self.workload
        if self.plan is None:
            return BruteForceSegment(rows, job.metric, job.threads)
        prepare = partial(self.engine.prepare, plan=self.plan, threads=job.threads)
        return (
            DeduplicatedSegment(rows, prepare, job.threads) if self.deduplicates else prepare(rows)
        )


def prepare_index(job: Workload, previous: PreparedIndex | None) -> PreparedIndex:
    """Plan for `job`, keeping the `previous` segments if the plan is much the same."""
    n_rows, n_columns = job.rows.shape
    engine, plan, deduplicates = job.engine(), None, False
    is_tiny = (
        job.requested_engine == "auto" and engine.name == "portable" and job.n_terms < _DIRECT_TERMS
    )
    # Scratch space for each row while a segment is prepared; a streamed segment is all scratch.
    row_bytes = 16 * n_columns + PADDING_BYTES * job.place.is_cuda if job.streamed else 0
    if job.metric.screen_norm is not None and not is_tiny:
        cores = _CORES_IN_A_GPU if job.place.is_cuda else job.threads
        planned = Job(
            job.sample, n_rows, n_columns, job.n_queries, job.k, job.prune, cores, job.threads
        )
        with single_threaded_blas():
            plan = choose_plan(planned, job.metric, engine)
            deduplicates = job.has_many_duplicates()
        plan = replace(plan, transform=plan.transform.moved_to(job.place))
        if plan.leaf_rows:
            # An engine may hold on to projected or short vectors while it builds the tree.
            held = (
                plan.transform.width
                if plan.transform.axes is not None
                else min(plan.transform.width, 32)
            )
            code_range = plan.encoding.code_range
            column_bytes = 4 if not code_range else 1.25 if code_range < 128 else 2.25
            row_bytes += int(column_bytes * held) + 16 * plan.transform.n_tree_coords + 64
        if deduplicates:
            row_bytes += 64
    segment_rows = min(_MAX_SEGMENT_ROWS, int(0.6 * setting("max_memory")) // (row_bytes + 8))
    segments = spans(n_rows, math.ceil(n_rows / math.ceil(n_rows / max(1, segment_rows))))
    prepared = PreparedIndex(
        job, engine, plan, segments, deduplicates, not job.streamed or len(segments) == 1
    )
    if previous is not None and _outline(previous) == _outline(prepared):
        prepared.plan, prepared._segments = previous.plan, previous._segments
    return prepared


def _outline(prepared: PreparedIndex) -> tuple[object, ...]:
    plan = prepared.plan
    screen = plan and (plan.encoding, plan.transform.width, plan.leaf_rows)
    return prepared.engine.name, prepared.spans, prepared.deduplicates, screen
