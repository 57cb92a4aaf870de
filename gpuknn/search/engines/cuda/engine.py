"""The host side of the CUDA engine: the buffers and the launches.

A round is two launches, and upper bounds stay on the device between rounds, so the host never waits
for one. It waits before a long block, and to learn which queries must be asked again.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from triton import cdiv

from ....backend import (
    Array,
    block_rows,
    memory_share,
    ops,
    place_of,
    raise_if_stopped,
    scratch_bytes,
    spans,
)
from ....metrics import Metric
from ...matches import NO_ROW, Matches, no_matches
from ..base import Encoding, Plan, QueryBatch, Segment
from . import recipe_for, refine, screen
from .quantized import FLOAT16, INT8, WHOLE_BYTES, Launch, Packer
from .rounds import Round, guessing_pays, plan_rounds

_TILE_BITMASKS = screen.TILE_BITMASKS.value

_MOST_QUERIES = 2**14
# Bitmasks are numbered in 32 bits, and a grid's second axis in 16.
_MOST_BITMASKS, _LONGEST_ROUND = 2**28, 2**20
# Enough programs to fill the largest GPU a few times over.
_AMPLE_PROGRAMS = 1024
# A query is given up if it has this many times the hits of an exact screen, and so many more.
_LOOSEST, _SPARE_HITS, _EVERY_HIT = 16, 2048, 2**31 - 1
# Too few to show that int8 does not suit the rows.
_FEW_QUERIES = 32
# Multiplications that take several milliseconds.
_LONG_SEARCH = 2e12


class Tiling(NamedTuple):
    """The shape of the screen's work. It changes the time taken, never the answer."""

    height: int  # queries in a program
    depth: int  # the most columns in one product
    warps: int
    stages: int  # tiles on their way from memory


def choose_tiling(architecture: int, width: int, itemsize: int) -> Tiling:
    """The fastest of those timed on Hopper. For other GPUs, one that fits the smallest."""
    n_bytes, is_hopper = width * itemsize, architecture == 90
    depth = width if n_bytes <= WHOLE_BYTES else WHOLE_BYTES // (2 * itemsize)
    stages = 2 if n_bytes == WHOLE_BYTES else 3
    if is_hopper and itemsize == 2 and width >= 512:
        return Tiling(256, depth, 8, 4)
    # On Hopper, two such programs fit a processor: one compares while the other multiplies.
    return Tiling(128, depth, 4 if is_hopper else 8, stages)


class CudaEngine:
    # Times are an H200's, in proportion to the planner's float32 product.
    pair_ns = 0.045
    # Limits are fixed within a round, so ten rows are refined for each that the planner counts.
    refine_ns = 10.0

    def __init__(self, launch: Launch) -> None:
        self.launch = launch

    @property
    def name(self) -> str:
        return "tuned"

    def encodings(self, metric: Metric) -> tuple[Encoding, ...]:
        return () if recipe_for(metric) is None else (INT8, FLOAT16)

    def leaf_rows(self, width: int) -> int:
        return 0

    def prepare(self, rows: Array, plan: Plan, threads: int) -> Segment:
        return CudaSegment(rows, plan, self.launch)


class _Tiles:
    """A segment's rows in one format."""

    def __init__(self, rows: Array, order: Array, plan: Plan, launch: Launch) -> None:
        self.plan, self.packer = plan, Packer(place_of(rows), plan, launch)
        self.vectors, self.offsets, self.bound = self.packer.tiles(rows, order)
        self.count = self.vectors.shape[0] // screen.TILE_ROWS.value
        self.tiling = choose_tiling(launch.architecture, self.packer.width, self.vectors.itemsize)


class CudaSegment:
    """Quantised rows in tiles, shuffled so that every early round is a fair sample.

    Most queries are answered by a speculative first pass, which may guess at upper bounds, screen
    in int8, and abandon a query with too many hits. The rest get a second, cautious pass.
    """

    def __init__(self, rows: Array, plan: Plan, launch: Launch) -> None:
        self.rows, self.plan, self.launch = ops.contiguous(rows), plan, launch
        self.place = place = place_of(rows)
        self.order = ops.scattered_order(place, rows.shape[0], rows.shape[0])
        # Both formats are kept, since a search on another stream may be reading either.
        self.tiles = self._planned = _Tiles(self.rows, self.order, plan, launch)
        self._halves = self.tiles if plan.encoding is FLOAT16 else None
        recipe = recipe_for(plan.transform.metric)
        assert recipe is not None
        self.form = recipe.form
        self.parameters = None if recipe.parameters is None else place.put(recipe.parameters)

    def nearest(
        self, batch: QueryBatch, k: int, groups: Array | None, advance: Callable[[int], None]
    ) -> Matches:
        if groups is None or batch.groups is None:
            return self._answer(batch._replace(groups=None), k, None, advance)
        by_slot = self.place.zeros(self.tiles.offsets.shape[0], self.place.xp.int32)
        with memory_share(max(0.25, 1 - by_slot.nbytes / scratch_bytes())):
            for block in spans(self.order.shape[0], block_rows(self.place, 8)):
                by_slot[block] = ops.take(groups, self.order[block])
            return self._answer(batch, k, by_slot, advance)

    def _answer(
        self, batch: QueryBatch, k: int, groups: Array | None, advance: Callable[[int], None]
    ) -> Matches:
        tiles, xp = self.tiles, self.place.xp
        guess = guessing_pays(k, batch.rows.shape)
        first = Pass(tiles, k, groups, guess, gives_up=guess or tiles.packer.is_integer)
        best, upper_bounds = self._search(first, batch, advance)
        if not first.gives_up:
            return best
        # A full answer lies within the guess, so nothing better was ruled out.
        short = ops.flatnonzero(
            (best.indices[:, -1] == NO_ROW) & (upper_bounds < batch.upper_bounds)
        )
        if short.shape[0]:
            n_given_up = int(xp.count_nonzero(upper_bounds[short] < 0))
            if n_given_up:
                tiles = self._in_float16()
            if 2 * n_given_up > max(batch.rows.shape[0], _FEW_QUERIES):
                self.tiles = tiles
            second = Pass(tiles, k, groups, guess=False, gives_up=False)
            again = self._search(second, batch.select(short), lambda _count: None)[0]
            best.rdist[short], best.indices[short] = again
        return best

    def _in_float16(self) -> _Tiles:
        if self._halves is None:
            plan = Plan(self.plan.transform, FLOAT16)
            with memory_share(0.5):
                halves = _Tiles(self.rows, self.order, plan, self.launch)
            self.place.wait()  # The next search may come on another stream.
            self._halves = halves
        return self._halves

    def refine_warps(self, job: "Pass", batch: QueryBatch) -> int:
        # One warp to a query keeps the most queries in flight. Few or long lists need more.
        return 1 if job.k <= 256 and batch.rows.shape[0] >= _AMPLE_PROGRAMS else 8

    def before_pass(self, job: "Pass", batch: QueryBatch, warps: int) -> None:
        """A hook, called once the kernels' variants for a pass are settled."""

    def _search(
        self, job: "Pass", batch: QueryBatch, advance: Callable[[int], None]
    ) -> tuple[Matches, Array]:
        """The answers, and the upper bounds that they end with."""
        n_queries, tiles = batch.rows.shape[0], job.tiles
        best = no_matches(self.place, n_queries, job.k)
        upper_bounds = self.place.xp.asarray(batch.upper_bounds, copy=True)
        pool = _Pool.of(self.refine_warps(job, batch), job.k)
        self.before_pass(job, batch, pool.warps)
        most = min(_MOST_QUERIES, scratch_bytes() // (3 * pool.bytes))
        for block in spans(n_queries, cdiv(n_queries, cdiv(n_queries, max(1, most)))):
            part = batch._replace(upper_bounds=upper_bounds).select(block)
            search = _BlockSearch(self, job, part, Matches(*(a[block] for a in best)), pool)
            if part.rows.shape[0] * math.prod(tiles.vectors.shape) > _LONG_SEARCH:
                # Ctrl-C and the progress bar would otherwise run far ahead of the GPU.
                self.place.wait()
            longest, shape = search.longest_round, part.rows.shape
            for round_ in plan_rounds(tiles.count, longest, job.k, shape, job.guess):
                raise_if_stopped()
                search.scan(round_)
            advance(block.stop - block.start)
            del search
        return best, upper_bounds


class Pass(NamedTuple):
    """How some queries go through the rows."""

    tiles: _Tiles
    k: int
    groups: Array | None  # int32, for each slot
    guess: bool
    gives_up: bool

    def allowance(self, round_: Round) -> int:
        """The most hits that a query may have in a round."""
        return (
            min(_EVERY_HIT, _SPARE_HITS + _LOOSEST * round_.n_hits) if self.gives_up else _EVERY_HIT
        )


class _Pool(NamedTuple):
    """The scratch space that `refine` needs for one query."""

    warps: int
    lanes: int
    n_hits: int
    capacity: int

    @classmethod
    def of(cls, warps: int, k: int) -> "_Pool":
        n_hits = refine.LIST_DEPTH.value * 32 * warps
        return cls(warps, 32 * warps, n_hits, 2 * k + n_hits)

    @property
    def bytes(self) -> int:
        return 4 * self.n_hits + 2 * (8 + 4) * self.capacity


class _BlockSearch:
    """One block of queries in one segment. It updates `best` and the upper bounds."""

    def __init__(
        self, segment: CudaSegment, job: Pass, batch: QueryBatch, best: Matches, pool: _Pool
    ) -> None:
        self.segment, self.job, self.best, self.pool = segment, job, best, pool
        groups = None if batch.groups is None else ops.contiguous(batch.groups)
        self.batch = QueryBatch(ops.contiguous(batch.rows), batch.upper_bounds, groups)
        place, n_queries = segment.place, batch.rows.shape[0]
        self.vectors = job.tiles.packer.queries(self.batch.rows)

        xp, tile_bitmasks = place.xp, n_queries * _TILE_BITMASKS
        n_bitmasks = min(_MOST_BITMASKS, scratch_bytes() // (2 * 4))
        self.longest_round = max(
            1, min(n_bitmasks // tile_bitmasks, job.tiles.count, _LONGEST_ROUND)
        )
        self.n_blocks = cdiv(n_queries, job.tiles.tiling.height)
        self.ample_runs = cdiv(_AMPLE_PROGRAMS, self.n_blocks)
        most_runs = max(cdiv(self.longest_round, screen.BITMASK_BITS.value), self.ample_runs)
        self.bitmasks = place.empty(tile_bitmasks * self.longest_round, xp.int32)
        self.summaries = place.empty(tile_bitmasks * min(most_runs, self.longest_round), xp.int32)
        self.hits = place.empty((n_queries, pool.n_hits), xp.int32)
        self.pool_rdist = place.empty((n_queries, 2, pool.capacity), xp.float64)
        self.pool_rows = place.empty((n_queries, 2, pool.capacity), xp.int32)

    def scan(self, round_: Round) -> None:
        segment, job, batch, pool = self.segment, self.job, self.batch, self.pool
        tiles, tiling, (n_queries, n_columns) = job.tiles, job.tiles.tiling, batch.rows.shape
        run_tiles = min(screen.BITMASK_BITS.value, cdiv(round_.n_tiles, self.ample_runs))
        span = (round_.first_tile, round_.n_tiles, run_tiles)
        segment.launch(
            screen.screen, (self.n_blocks, cdiv(round_.n_tiles, run_tiles)),
            *self.vectors, batch.upper_bounds, tiles.bound, tiles.vectors, tiles.offsets,
            job.groups, batch.groups, self.bitmasks, self.summaries, n_queries, *span,
            WIDTH=tiles.packer.width, DEPTH=tiling.depth, HEIGHT=tiling.height, WARPS=tiling.warps,
            warps=tiling.warps, stages=tiling.stages,
        )  # fmt: skip
        # Knowing that rows are whole vectors, the compiler loads four values at a time.
        vector = 1 if n_columns % 4 else 4
        segment.launch(
            refine.refine, (n_queries,),
            batch.rows, batch.upper_bounds, *self.best,
            segment.rows, segment.order, segment.parameters,
            self.bitmasks, self.summaries, self.hits, self.pool_rdist, self.pool_rows,
            n_columns // vector, job.k, round_.rank, pool.capacity, job.allowance(round_), *span,
            VECTOR=vector, FORM=segment.form, LANES=pool.lanes,
            warps=pool.warps,
        )  # fmt: skip
