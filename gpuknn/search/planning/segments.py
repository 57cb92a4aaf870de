"""Cutting training rows into pieces that can be prepared within the memory budget."""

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
from ..engines.base import Engine, Piece, Plan
from ..engines.brute import DirectPiece
from ..engines.choose import choose_engine
from ..engines.deduplicated import ThinnedPiece, typical_copies
from .planner import Job, choose_plan

# Up to this many terms (queries x rows x columns), computing them all beats preparing.
_DIRECT_TERMS = 100_000
# Pieces number their rows in 32 bits.
_MAX_PIECE_ROWS = 2**30
_COPIES_SAMPLE, _COPIES_COLUMNS = 512, 32
# The planner's unit is one core's time. An H100 makes float32 products this many times as fast.
_CORES_IN_A_GPU = 500


@dataclass(frozen=True)
class Workload:
    """The training rows, and the questions expected of them."""

    rows: Array
    metric: Metric
    place: Place
    streamed: bool
    engine_wish: str
    prune: bool | None
    threads: int
    n_queries: int
    k: int

    @property
    def n_terms(self) -> int:
        return self.n_queries * math.prod(self.rows.shape)

    def engine(self, *, is_forecast: bool = False) -> Engine:
        return choose_engine(
            self.place, self.metric, self.engine_wish, self.n_queries, self.rows.shape,
            is_forecast=is_forecast,
        )  # fmt: skip

    def sample(self, count: int, column_stride: int = 1) -> Array:
        """Rows on the host, where the planner's many small steps need not wait for a device."""
        ids = ops.scattered_order(place_of(self.rows), self.rows.shape[0], count)
        return stored(ops.take(self.rows, ids)[:, ::column_stride], HOST)

    def has_many_copies(self) -> bool:
        """Whether refining the copies of each query's neighbours costs more than finding them."""
        n_rows, n_columns = self.rows.shape
        if n_rows < 4 * _COPIES_SAMPLE:
            return False
        bearable = 4 * self.k + 3 * n_rows / self.n_queries
        # Rows that differ in a few of their columns are no copies, and that is quicker to see.
        strides = sorted({math.ceil(n_columns / _COPIES_COLUMNS), 1}, reverse=True)
        samples = (self.sample(_COPIES_SAMPLE, stride) for stride in strides)
        return all(typical_copies(sample, n_rows) > bearable for sample in samples)


@dataclass
class Layout:
    """The pieces of one index, prepared for a workload."""

    #: A call reads all the prepared rows however few its queries, so it counts as this many more.
    QUERIES_PER_CALL: ClassVar[int] = 32

    workload: Workload
    engine: Engine
    plan: Plan | None  # None to compute every sum
    spans: list[slice]
    thins: bool = False  # whether surplus copies of a row are set aside
    keeps_pieces: bool = True
    _pieces: dict[int, Piece] = field(default_factory=dict)

    @property
    def engine_name(self) -> str:
        return self.engine.name

    def serves(self, n_queries: int) -> bool:
        """Whether a better layout is not yet worth looking for."""
        is_final = self.plan is not None and self.workload.n_queries > 10**6
        return is_final or n_queries <= 4 * self.workload.n_queries

    def piece(self, number: int) -> Piece:
        """One piece, prepared once and kept."""
        if number not in self._pieces:
            piece = self._prepare(self.workload.rows[self.spans[number], :])
            # The next search may come on another stream.
            self.workload.place.wait()
            self._pieces[number] = piece
        return self._pieces[number]

    def stream(self) -> Iterator[Piece]:
        """Every piece in turn, none of them kept."""
        job = self.workload
        return map(self._prepare, job.place.prefetched(job.rows[span, :] for span in self.spans))

    def _prepare(self, rows: Array) -> Piece:
        with memory_share(0.3):
            return self._piece_of(stored(rows, self.workload.place))

    def _piece_of(self, rows: Array) -> Piece:
        job = self.workload
        if self.plan is None:
            return DirectPiece(rows, job.metric, job.threads)
        prepare = partial(self.engine.prepare, plan=self.plan, threads=job.threads)
        return ThinnedPiece(rows, prepare, job.threads) if self.thins else prepare(rows)


def lay_out(job: Workload, previous: Layout | None) -> Layout:
    """Plan for `job`, keeping the pieces of the `previous` layout if the plan is much the same."""
    n_rows, n_columns = job.rows.shape
    engine, plan, thins = job.engine(), None, False
    is_tiny = (
        job.engine_wish == "auto" and engine.name == "portable" and job.n_terms < _DIRECT_TERMS
    )
    # Scratch space for each row while a piece is prepared; a streamed piece is all scratch.
    row_bytes = 16 * n_columns + PADDING_BYTES * job.place.is_cuda if job.streamed else 0
    if job.metric.screen_norm is not None and not is_tiny:
        cores = _CORES_IN_A_GPU if job.place.is_cuda else job.threads
        planned = Job(
            job.sample, n_rows, n_columns, job.n_queries, job.k, job.prune, cores, job.threads
        )
        with single_threaded_blas():
            plan = choose_plan(planned, job.metric, engine)
            thins = job.has_many_copies()
        plan = replace(plan, frame=plan.frame.moved_to(job.place))
        if plan.leaf_rows:
            # An engine may hold on to projected or short points while it builds the tree.
            held = plan.frame.width if plan.frame.axes is not None else min(plan.frame.width, 32)
            levels = plan.encoding.levels
            column_bytes = 4 if not levels else 1.25 if levels < 128 else 2.25
            row_bytes += int(column_bytes * held) + 16 * plan.frame.n_leads + 64
        if thins:
            row_bytes += 64
    piece_rows = min(_MAX_PIECE_ROWS, int(0.6 * setting("max_memory")) // (row_bytes + 8))
    pieces = spans(n_rows, math.ceil(n_rows / math.ceil(n_rows / max(1, piece_rows))))
    layout = Layout(job, engine, plan, pieces, thins, not job.streamed or len(pieces) == 1)
    if previous is not None and _outline(previous) == _outline(layout):
        layout.plan, layout._pieces = previous.plan, previous._pieces
    return layout


def _outline(layout: Layout) -> tuple[object, ...]:
    plan = layout.plan
    screen = plan and (plan.encoding, plan.frame.width, plan.leaf_rows)
    return layout.engine.name, layout.spans, layout.thins, screen
