"""The host side of the CUDA engine: the bound for float16, the buffers, and the launches.

A round is two launches, and ceilings stay on the device between rounds, so the host never waits
for one. It waits before a long block, and once in all if it has guessed at ceilings, which it does
only for k above 16.

The steps of `bound` hold for the frame's points. For their float16 forms:

6. Scaling by a power of two is exact, and clipping brings no two points further apart.
7. Rounding moves a point to y by at most e * |y| + f, with e for float16's last bit and f for the
   coordinates that become zero. So points at most R apart end at most R' apart, where
   R' <= R + e * (2 * |q| + R') + 2 * f.
8. Products of float16 numbers are exact in float32. PTX promises to add them with at least
   float32's precision, in no set order or direction of rounding. Each of n terms thus costs at most
   2 ** -23 * |q| * |x|. Since (|q| + |x|)^2 >= 4 * |q| * |x|, `product_error` covers that four
   times over.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from triton import cdiv, next_power_of_2

from ...backend import ops
from ...backend.blocks import block_rows, raise_if_stopped, scratch_bytes, spans
from ...backend.place import Array, place_of
from ..bound import product_error, query_margins
from ..engine import Batch, Encoding, Plan
from ..frame import Frame
from ..matches import NO_ROW, Matches, no_matches
from ..metrics import Metric
from . import recipe_for, refine, screen
from .rounds import Round, plan_rounds

Launch = Any  # a `launch.Launcher`, or in tests Triton's interpreter

_TILE_ROWS = screen.TILE_ROWS.value
_TILE_WORDS = screen.TILE_WORDS.value
# Half of float16's last bit, and a little for a float64 that is rounded by way of float32.
_HALF_ERROR = 2.0**-11 + 2.0**-20
# Times are estimates from an H100's data sheet, in proportion to the planner's float32 product.
FLOAT16 = Encoding("float16", 0.002, roundoff=2.0**-23)

_MOST_QUERIES = 2**14
# Words are numbered in 32 bits, and a grid's second axis in 16.
_MOST_WORDS, _LONGEST_ROUND = 2**28, 2**20
# Enough programs to fill the largest GPU several times over.
_AMPLE_PROGRAMS = 1024
# Multiplications that take several milliseconds.
_LONG_SEARCH = 2e12


class Tiling(NamedTuple):
    """The shape of the screen's work. It changes the time taken, never the answer."""

    height: int  # queries in a program
    depth: int  # the most columns in one product
    warps: int
    stages: int  # tiles on their way from memory


def choose_tiling(architecture: int, width: int) -> Tiling:
    """A tiling that fits the GPU's registers and shared memory. None has been timed yet."""
    is_hopper = architecture == 90
    if width <= 128:
        # Two such programs fit a processor: one compares while the other multiplies.
        return Tiling(128, width, 4, 3) if is_hopper else Tiling(128, width, 8, 2)
    return Tiling(256, 64, 8, 4) if is_hopper else Tiling(128, 64, 8, 3)


def _padded(n_columns: int) -> int:
    return max(16, next_power_of_2(n_columns)) if n_columns <= 128 else cdiv(n_columns, 64) * 64


def _contiguous(array: Array) -> Array:
    return None if array is None else place_of(array).xp.ascontiguousarray(array)


def to_halves(launch: Launch, points: Array) -> tuple[Array, Array]:
    """`points` in float16, padded for the tensor cores, and their squared lengths in that form."""
    place, (n_rows, n_columns) = place_of(points), points.shape
    packed = place.empty((n_rows, _padded(n_columns)), place.xp.float16)
    squares = place.empty(n_rows, place.xp.float64)
    grid = (cdiv(n_rows, _TILE_ROWS),)
    launch(screen.pack, grid, _contiguous(points), packed, squares, *points.shape, packed.shape[1])
    return packed, squares


def half_bound(frame: Frame) -> list[float]:
    """The constants of `screen.lowest_scores`."""
    gain = frame.bound.gain * screen.HALF_SCALE.value / (1 - _HALF_ERROR)
    return [gain, frame.bound.floor, product_error(1.0, 0.0, frame.width, FLOAT16.roundoff)]


def half_margins(frame: Frame, centred: Array, squares: Array) -> Array:
    """The frame's margins, widened by step 7."""
    zeroing = 2 * math.sqrt(frame.width) * screen.HALF_SMALLEST.value
    margins = query_margins(place_of(squares).xp.sqrt(squares), _HALF_ERROR) + zeroing
    return (margins + frame.margins(centred) * screen.HALF_SCALE.value) / (1 - _HALF_ERROR)


class CudaEngine:
    name = "tuned"
    pair_ns = 0.06
    # Limits are fixed within a round, so a dozen rows are refined for each that the planner counts.
    refine_ns = 11.0

    def __init__(self, launch: Launch) -> None:
        self.launch = launch

    def encodings(self, metric: Metric) -> tuple[Encoding, ...]:
        return () if recipe_for(metric) is None else (FLOAT16,)

    def leaf_rows(self, width: int) -> int:
        return 0

    def prepare(self, rows: Array, plan: Plan, threads: int) -> "CudaPiece":
        # The frame's own products must keep the precision that its error counts on.
        precise = not ops.float32_products_are_ieee(place_of(rows))
        return CudaPiece(rows, replace(plan.frame, precise=precise), self.launch)


class CudaPiece:
    """Rows as float16 points in tiles, dealt so that every early round is a fair sample."""

    def __init__(self, rows: Array, frame: Frame, launch: Launch) -> None:
        self.rows, self.frame, self.launch = _contiguous(rows), frame, launch
        self.place = place = place_of(rows)
        xp, (n_rows, n_columns) = place.xp, rows.shape
        self.n_tiles = cdiv(n_rows, _TILE_ROWS)
        self.order = ops.scattered_order(place, n_rows, n_rows)
        self.points = place.zeros((self.n_tiles * _TILE_ROWS, _padded(frame.width)), xp.float16)
        self.offsets = place.full(self.n_tiles * _TILE_ROWS, math.inf, xp.float32)
        for block in spans(n_rows, block_rows(place, 32 * n_columns)):
            centred = frame.centred(ops.take(self.rows, self.order[block]))
            self.points[block], squares = to_halves(launch, frame.points(centred))
            self.offsets[block] = squares / 2
        self.bound = place.put(np.array(half_bound(frame)))
        recipe = recipe_for(frame.metric)
        assert recipe is not None
        self.form = recipe.form
        self.parameters = None if recipe.parameters is None else place.put(recipe.parameters)
        self.tiling = choose_tiling(launch.architecture, self.points.shape[1])

    def nearest(
        self, batch: Batch, k: int, groups: Array | None, advance: Callable[[int], None]
    ) -> Matches:
        groups = None if batch.groups is None else _contiguous(groups)
        best, ceilings, has_guessed = self._search(batch, k, groups, True, advance)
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
        pool = _Pool.for_k(k)
        most = min(_MOST_QUERIES, scratch_bytes() // (3 * pool.bytes))
        for block in spans(n_queries, cdiv(n_queries, cdiv(n_queries, max(1, most)))):
            part = batch._replace(ceilings=ceilings).select(block)
            search = _BlockSearch(self, part, groups, Matches(*(a[block] for a in best)), pool)
            if search.points.shape[0] * self.points.size > _LONG_SEARCH:
                # Ctrl-C and the progress bar would otherwise run far ahead of the GPU.
                self.place.wait()
            for round_ in plan_rounds(self.n_tiles, search.longest_round, k, guess):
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
    def for_k(cls, k: int) -> "_Pool":
        # One warp to a query keeps the most queries in flight; only long lists need more.
        warps = 1 if k <= 256 else 4
        n_hits = refine.LIST_DEPTH.value * 64 * warps
        return cls(warps, 64 * warps, n_hits, 2 * k + n_hits)

    @property
    def bytes(self) -> int:
        return 4 * self.n_hits + 2 * (8 + 4) * self.capacity


class _BlockSearch:
    """One block of queries on its way through one piece. It updates `best` and the ceilings."""

    def __init__(
        self, piece: CudaPiece, batch: Batch, groups: Array | None, best: Matches, pool: _Pool
    ) -> None:
        self.piece, self.groups, self.best, self.pool = piece, groups, best, pool
        self.batch = Batch(_contiguous(batch.rows), batch.ceilings, _contiguous(batch.groups))
        place, frame, n_queries = piece.place, piece.frame, batch.rows.shape[0]
        centred = frame.centred(batch.rows)
        self.points, self.squares = to_halves(piece.launch, frame.points(centred))
        self.margins = half_margins(frame, centred, self.squares)
        del centred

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
            self.points, self.squares, self.margins, batch.ceilings, piece.bound,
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
