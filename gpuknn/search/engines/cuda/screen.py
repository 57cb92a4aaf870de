"""The Triton kernel that screens pairs of vectors on the tensor cores.

The screen leaves one bit for each pair. A *tile* is 128 slots and has four 32-bit *bitmasks* for
each query. A *run* of up to 32 tiles has four *summaries*, whose bits say which bitmasks are not
zero. Only those bitmasks are written or read, and since every pair has its bit, no number of hits
can overflow.
"""

from typing import TypeAlias

import triton
import triton.language as tl

Block: TypeAlias = tl.tensor
Pointer: TypeAlias = tl.tensor

TILE_ROWS = tl.constexpr(128)
TILE_BITMASKS = tl.constexpr(4)
BITMASK_BITS = tl.constexpr(32)

#: No integer score is this large, and three times as much fits in 32 bits.
LARGEST_SCORE = tl.constexpr(2**29)
# Far beyond any distance between float16 vectors, and its square fits float32.
_LARGEST_RADIUS = tl.constexpr(2.0**50)


@triton.jit
def lowest_scores(upper_bounds: Block, margins: Block, offsets: Block, bound: Pointer) -> Block:
    """The lowest q.x - |x|^2 / 2 that a row within each upper bound can score, in float64.

    This is `screen_radius` and `product_error`, for the constants in `bound`.
    """
    gain, floor, share = tl.load(bound), tl.load(bound + 1), tl.load(bound + 2)
    shift, stretch, error = tl.load(bound + 3), tl.load(bound + 4), tl.load(bound + 5)
    lengths = tl.sqrt(2 * offsets)
    radii = (gain * tl.sqrt(upper_bounds + floor) + margins + share * lengths + shift) * stretch
    radii = tl.minimum(radii, _LARGEST_RADIUS)
    extents = 2 * lengths + radii
    return offsets - (radii * radii + error * extents * extents) * 0.5


@triton.jit
def slots_of(tiles: Block, places: Block, bits: Block) -> Block:
    """The slot that a bit stands for, given its tile and the bitmask's place in the tile."""
    return tiles * TILE_ROWS + bits // 2 * 8 + places * 2 + bits % 2


@triton.jit
def _pushed(bitmasks: Block, values: Block) -> Block:
    """`bitmasks` with the sign bits of (queries, 4, n) `values` shifted in, last first."""
    if values.shape[2] == 1:
        return bitmasks << 1 | tl.reshape(values, bitmasks.shape) >> 31
    else:
        halves = tl.reshape(values, (bitmasks.shape[0], TILE_BITMASKS, 2, values.shape[2] // 2))
        first, second = tl.split(tl.permute(halves, (0, 1, 3, 2)))
        return _pushed(_pushed(bitmasks, second), first)


@triton.jit
def _to_bitmasks(leeways: Block) -> Block:
    """Which of (queries, 128) numbers have no sign bit, as (queries, 4) bitmasks: see `slots_of`.

    A thread holds two adjacent scores of every eight, so it makes its bitmask with no exchange, and
    with one shift for each bit.
    """
    HEIGHT: tl.constexpr = leeways.shape[0]
    values = tl.reshape(leeways.to(tl.uint32, bitcast=True), (HEIGHT, 16, TILE_BITMASKS, 2))
    values = tl.reshape(tl.permute(values, (0, 2, 1, 3)), (HEIGHT, TILE_BITMASKS, BITMASK_BITS))
    return ~_pushed(tl.zeros((HEIGHT, TILE_BITMASKS), tl.uint32), values).to(tl.int32, bitcast=True)


@triton.jit
def _by_thread(table: Block, WARPS: tl.constexpr) -> Block:
    """A (queries, 4) table as a vector, in which each bitmask falls to the thread that made it."""
    parts = tl.reshape(table, (table.shape[0] // (16 * WARPS), WARPS, 2, 32))
    return tl.reshape(tl.permute(parts, (0, 2, 1, 3)), (table.numel,))


@triton.jit
def screen(
    queries: Pointer, own_offsets: Pointer, margins: Pointer, upper_bounds: Pointer, bound: Pointer,
    vectors: Pointer, offsets: Pointer, groups: Pointer, query_groups: Pointer,
    bitmasks: Pointer, summaries: Pointer,
    n_queries: int, first_tile: int, n_tiles: int, run_tiles: int,
    WIDTH: tl.constexpr, DEPTH: tl.constexpr, HEIGHT: tl.constexpr, WARPS: tl.constexpr,
) -> None:  # fmt: skip
    """Mark the slots of one run that may lie within the upper bounds of `HEIGHT` queries.

    `offsets` has |x|^2 / 2 for each slot, in the type that scores have: int32 or float32. With
    `groups` for the slots, those in a query's own group are left out.
    """
    ids = tl.program_id(0) * HEIGHT + tl.arange(0, HEIGHT)
    # The places past the last query repeat it, under a limit that nothing reaches.
    real = tl.minimum(ids, n_queries - 1)
    rdist = tl.load(upper_bounds + real)
    limits = lowest_scores(
        tl.maximum(rdist, 0.0), tl.load(margins + real), tl.load(own_offsets + real), bound
    )
    limits = tl.where((ids < n_queries) & (rdist >= 0), limits, float("inf"))
    SCORE: tl.constexpr = offsets.dtype.element_ty
    if SCORE.is_int():
        limits = tl.floor(tl.minimum(tl.maximum(limits, -LARGEST_SCORE), LARGEST_SCORE))
    # Rounding to nearest keeps order, so a score above the limit stays at or above it.
    limits = limits.to(SCORE)

    run, slots, columns = tl.program_id(1), tl.arange(0, TILE_ROWS), tl.arange(0, DEPTH)
    start = run * run_tiles
    cells = _by_thread(ids[:, None] * TILE_BITMASKS + tl.arange(0, TILE_BITMASKS)[None, :], WARPS)
    owners, places = cells // TILE_BITMASKS, cells % TILE_BITMASKS
    queries += real[:, None] * WIDTH + columns[None, :]
    vectors += (first_tile + start).to(tl.int64) * (TILE_ROWS * WIDTH)
    offsets += (first_tile + start) * TILE_ROWS
    if groups is not None:
        groups += (first_tile + start) * TILE_ROWS
        own_groups = tl.load(query_groups + real).to(tl.int32)
    bitmasks += (owners * n_tiles + start) * TILE_BITMASKS + places
    if WIDTH == DEPTH:
        held = tl.load(queries)
    summary = tl.zeros(cells.shape, tl.int32)
    for tile in tl.range(tl.minimum(run_tiles, n_tiles - start), flatten=WIDTH != DEPTH):
        rows = vectors + tile * (TILE_ROWS * WIDTH) + (slots[None, :] * WIDTH + columns[:, None])
        if WIDTH == DEPTH:
            shifts = tl.load(offsets + tile * TILE_ROWS + slots)  # They arrive meanwhile.
            products = tl.dot(held, tl.load(rows), out_dtype=SCORE)
        else:
            products = tl.zeros((HEIGHT, TILE_ROWS), SCORE)
            for column in range(0, WIDTH, DEPTH):
                left, right = tl.load(queries + column), tl.load(rows + column)
                products = tl.dot(left, right, products, out_dtype=SCORE)
            shifts = tl.load(offsets + tile * TILE_ROWS + slots)
        leeways = products - shifts[None, :] - limits[:, None]
        if groups is not None:
            theirs = tl.load(groups + tile * TILE_ROWS + slots)
            leeways = tl.where(theirs[None, :] == own_groups[:, None], -1, leeways)
        bitmask = _by_thread(_to_bitmasks(leeways), WARPS)
        tl.store(bitmasks + tile * TILE_BITMASKS, bitmask, bitmask != 0)
        summary |= (bitmask != 0).to(tl.int32) << tile
    summaries += (owners * tl.num_programs(1) + run) * TILE_BITMASKS + places
    tl.store(summaries, summary, owners < n_queries)


if triton.__version__.startswith("3.4."):
    # Its cache key of a function includes those of the functions called, so recursion never ends.
    _pushed.hash = _pushed.src
