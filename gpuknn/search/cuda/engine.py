"""The host side of the CUDA engine: the buffers and the launches.

A round is two launches, and ceilings stay on the device between rounds, so the host never waits
for one. It waits before a long block, and once in all if it has guessed at ceilings.
"""

from collections.abc import Callable
from typing import NamedTuple

from triton import cdiv

from ...backend import ops
from ...backend.blocks import raise_if_stopped, scratch_bytes, spans
from ...backend.place import Array, place_of
from ..engine import Batch, Encoding, Plan
from ..matches import NO_ROW, Matches, no_matches
from ..metrics import Metric
from . import recipe_for, refine, screen
from .points import FLOAT16, INT8, WHOLE_BYTES, Launch, Packer, contiguous
from .rounds import Round, guessing_pays, plan_rounds

_TILE_WORDS = screen.TILE_WORDS.value

_MOST_QUERIES = 2**14
# Words are numbered in 32 bits, and a grid's second axis in 16.
_MOST_WORDS, _LONGEST_ROUND = 2**28, 2**20
# Enough programs to fill the largest GPU a few times over.
_AMPLE_PROGRAMS = 1024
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
    name = "tuned"
    pair_ns = 0.045
    # Limits are fixed within a round, so ten rows are refined for each that the planner counts.
    refine_ns = 10.0

    def __init__(self, launch: Launch) -> None:
        self.launch = launch

    def encodings(self, metric: Metric) -> tuple[Encoding, ...]:
        return () if recipe_for(metric) is None else (INT8, FLOAT16)

    def leaf_rows(self, width: int) -> int:
        return 0

    def prepare(self, rows: Array, plan: Plan, threads: int) -> "CudaPiece":
        return CudaPiece(rows, plan, self.launch)


class CudaPiece:
    """Rows as points in tiles, dealt so that every early round is a fair sample."""

    def __init__(self, rows: Array, plan: Plan, launch: Launch) -> None:
        self.rows, self.launch = contiguous(rows), launch
        self.place = place = place_of(rows)
        self.packer = Packer(place, plan, launch)
        self.order = ops.scattered_order(place, rows.shape[0], rows.shape[0])
        self.points, self.offsets, self.bound = self.packer.tiles(self.rows, self.order)
        self.n_tiles = self.points.shape[0] // screen.TILE_ROWS.value
        recipe = recipe_for(plan.frame.metric)
        assert recipe is not None
        self.form = recipe.form
        self.parameters = None if recipe.parameters is None else place.put(recipe.parameters)
        self.tiling = choose_tiling(launch.architecture, self.packer.width, self.points.itemsize)

    def nearest(
        self, batch: Batch, k: int, groups: Array | None, advance: Callable[[int], None]
    ) -> Matches:
        groups = None if batch.groups is None else contiguous(groups)
        guess = guessing_pays(k, batch.rows.shape)
        best, ceilings, has_guessed = self._search(batch, k, groups, guess, advance)
        if has_guessed:
            # A full answer lies within the guess, so nothing better was ruled out.
            short = ops.flatnonzero((best.indices[:, -1] == NO_ROW) & (ceilings < batch.ceilings))
            if short.shape[0]:
                again = self._search(batch.select(short), k, groups, False, lambda _count: None)[0]
                best.sums[short], best.indices[short] = again
        return best

    def _search(
        self,
        batch: Batch,
        k: int,
        groups: Array | None,
        guess: bool,
        advance: Callable[[int], None],
    ) -> tuple[Matches, Array, bool]:
        """The answers, the ceilings that they end with, and whether any was a guess."""
        n_queries, has_guessed = batch.rows.shape[0], False
        best, ceilings = no_matches(self.place, n_queries, k), batch.ceilings.copy()
        pool = _Pool.choose(n_queries, k)
        most = min(_MOST_QUERIES, scratch_bytes() // (3 * pool.bytes))
        for block in spans(n_queries, cdiv(n_queries, cdiv(n_queries, max(1, most)))):
            part = batch._replace(ceilings=ceilings).select(block)
            search = _BlockSearch(self, part, groups, Matches(*(a[block] for a in best)), pool)
            if part.rows.shape[0] * self.points.size > _LONG_SEARCH:
                # Ctrl-C and the progress bar would otherwise run far ahead of the GPU.
                self.place.wait()
            for round_ in plan_rounds(
                self.n_tiles, search.longest_round, k, part.rows.shape, guess
            ):
                raise_if_stopped()
                search.scan(round_)
                has_guessed |= round_.rank < k
            advance(block.stop - block.start)
            del search
        return best, ceilings, has_guessed


class _Pool(NamedTuple):
    """The scratch space that `refine` needs for one query."""

    warps: int
    lanes: int
    n_hits: int
    capacity: int

    @classmethod
    def choose(cls, n_queries: int, k: int) -> "_Pool":
        # One warp to a query keeps the most queries in flight. Few or long lists need more.
        warps = 1 if k <= 256 and n_queries >= _AMPLE_PROGRAMS else 8
        n_hits = refine.LIST_DEPTH.value * 32 * warps
        return cls(warps, 32 * warps, n_hits, 2 * k + n_hits)

    @property
    def bytes(self) -> int:
        return 4 * self.n_hits + 2 * (8 + 4) * self.capacity


class _BlockSearch:
    """One block of queries on its way through one piece. It updates `best` and the ceilings."""

    def __init__(
        self, piece: CudaPiece, batch: Batch, groups: Array | None, best: Matches, pool: _Pool
    ) -> None:
        self.piece, self.groups, self.best, self.pool = piece, groups, best, pool
        self.batch = Batch(contiguous(batch.rows), batch.ceilings, contiguous(batch.groups))
        place, n_queries = piece.place, batch.rows.shape[0]
        self.points = piece.packer.queries(self.batch.rows)

        xp, tile_words = place.xp, n_queries * _TILE_WORDS
        n_words = min(_MOST_WORDS, scratch_bytes() // (2 * 4))
        self.longest_round = max(1, min(n_words // tile_words, piece.n_tiles, _LONGEST_ROUND))
        self.n_blocks = cdiv(n_queries, piece.tiling.height)
        self.ample_runs = cdiv(_AMPLE_PROGRAMS, self.n_blocks)
        most_runs = max(cdiv(self.longest_round, screen.WORD_BITS.value), self.ample_runs)
        self.words = place.empty(tile_words * self.longest_round, xp.int32)
        self.summaries = place.empty(tile_words * min(most_runs, self.longest_round), xp.int32)
        self.hits = place.empty((n_queries, pool.n_hits), xp.int32)
        self.pool_sums = place.empty((n_queries, 2, pool.capacity), xp.float64)
        self.pool_rows = place.empty((n_queries, 2, pool.capacity), xp.int32)

    def scan(self, round_: Round) -> None:
        piece, batch, tiling, pool = self.piece, self.batch, self.piece.tiling, self.pool
        (n_queries, n_columns), k = batch.rows.shape, self.best.sums.shape[1]
        run_tiles = min(screen.WORD_BITS.value, cdiv(round_.n_tiles, self.ample_runs))
        tiles = (round_.first_tile, round_.n_tiles, run_tiles)
        piece.launch(
            screen.screen, (self.n_blocks, cdiv(round_.n_tiles, run_tiles)),
            *self.points, batch.ceilings, piece.bound,
            piece.points, piece.offsets, self.words, self.summaries, n_queries, *tiles,
            WIDTH=piece.points.shape[1], DEPTH=tiling.depth, HEIGHT=tiling.height,
            WARPS=tiling.warps,
            warps=tiling.warps, stages=tiling.stages,
        )  # fmt: skip
        # Knowing that rows are whole vectors, the compiler loads four values at a time.
        vector = 1 if n_columns % 4 else 4
        piece.launch(
            refine.refine, (n_queries,),
            batch.rows, batch.groups, batch.ceilings, piece.parameters,
            *self.best, piece.rows, self.groups, piece.order,
            self.words, self.summaries, self.hits, self.pool_sums, self.pool_rows,
            n_columns // vector, k, round_.rank, pool.capacity, *tiles,
            VECTOR=vector, FORM=piece.form, LANES=pool.lanes,
            warps=pool.warps,
        )  # fmt: skip
