"""The Triton kernel that turns a query's hits into its best rows: list, add up, and order them.

One program serves one query. Its threads pass data through the query's own scratch space, with a
barrier between each write and the reads of it.
"""

import triton
import triton.language as tl

from ... import matches
from .rdist import exact_rdist
from .screen import TILE_BITMASKS, Block, Pointer, slots_of

# A query's list of hits holds this many for each lane.
LIST_DEPTH = tl.constexpr(4)

_NO_ROW = tl.constexpr(matches.NO_ROW)


@triton.jit
def _lowest_bit(bitmasks: Block) -> Block:
    """The position of the lowest set bit, read from its exponent as a float."""
    return ((bitmasks & -bitmasks).to(tl.float32).to(tl.int32, bitcast=True) >> 23 & 255) - 127


@triton.jit
def _places(chosen: Block, size: Block) -> tuple[Block, Block]:
    """Where the `chosen` lanes go at the end of a list of `size`, and its new size."""
    ones = chosen.to(tl.int32)
    return size + tl.cumsum(ones, 0) - 1, size + tl.sum(ones, 0)


@triton.jit
def _sort(
    pool_rdist: Pointer,
    pool_rows: Pointer,
    side: Block,
    capacity: int,
    size: Block,
    LANES: tl.constexpr,
) -> Block:
    """Merge-sort by (rdist, row), to and fro between the pool's two sides; return the last side.

    An entry's place in a merged pair of runs is its place in its own run, plus the number of
    entries before it in the other. Rows are distinct, so no two entries get the same place.
    """
    width = tl.full((), 1, tl.int32)
    while width < size:
        for start in range(0, size, LANES):
            own = start + tl.arange(0, LANES)
            is_real = own < size
            rdist = tl.load(pool_rdist + side + own, is_real, 0.0)
            rows = tl.load(pool_rows + side + own, is_real, 0)
            other = (own & -width) ^ width
            length = tl.where(is_real, tl.minimum(size - other, width), 0)
            n_before, step = tl.zeros((LANES,), tl.int32), width
            while step > 0:
                inside = n_before + step <= length
                probe = side + other + n_before + step - 1
                probe_rdist = tl.load(pool_rdist + probe, inside, float("inf"))
                probe_rows = tl.load(pool_rows + probe, probe_rdist == rdist, 0)
                is_before = (probe_rdist < rdist) | ((probe_rdist == rdist) & (probe_rows < rows))
                n_before += tl.where(is_before, step, 0)
                step = step // 2
            target = capacity - side + (own & ~width) + n_before
            tl.store(pool_rdist + target, rdist, is_real)
            tl.store(pool_rows + target, rows, is_real)
        tl.debug_barrier()
        side, width = capacity - side, 2 * width
    return side


@triton.jit
def refine(
    queries: Pointer, upper_bounds: Pointer, best_rdist: Pointer, best_rows: Pointer,
    rows: Pointer, order: Pointer, parameters: Pointer,
    bitmasks: Pointer, summaries: Pointer, hits: Pointer, pool_rdist: Pointer, pool_rows: Pointer,
    n_vectors: int, k: int, rank: int, capacity: int, allowance: int,
    first_tile: int, n_tiles: int, run_tiles: int,
    VECTOR: tl.constexpr, FORM: tl.constexpr, LANES: tl.constexpr,
) -> None:  # fmt: skip
    """Merge one query's hits into its best k, and lower its upper bound to the rdist at `rank`.

    Rows have `n_vectors * VECTOR` columns. Hits are listed until the list is full, those within the
    upper bound join the pool, and a full pool is cut back to k: so none is ever lost. A query with
    more than `allowance` hits is given up: it is left with no rows, and a negative upper bound.
    """
    query = tl.program_id(0).to(tl.int64)
    lanes = tl.arange(0, LANES)
    n_columns, n_summaries = n_vectors * VECTOR, tl.cdiv(n_tiles, run_tiles) * TILE_BITMASKS
    queries += query * n_columns
    best_rdist += query * k
    best_rows += query * k
    bitmasks += query * n_tiles * TILE_BITMASKS
    summaries += query * n_summaries
    hits += query * (LIST_DEPTH * LANES)
    pool_rdist += query * 2 * capacity
    pool_rows += query * 2 * capacity

    upper_bound = tl.load(upper_bounds + query)
    side, size = tl.full((), 0, tl.int32), tl.full((), 0, tl.int32)
    for start in range(0, k, LANES):
        old_rdist = tl.load(best_rdist + start + lanes, start + lanes < k, 0.0)
        old_rows = tl.load(best_rows + start + lanes, start + lanes < k, _NO_ROW)
        stays = (old_rows != _NO_ROW) & (old_rdist <= upper_bound)
        tl.store(pool_rdist + start + lanes, old_rdist, stays)
        tl.store(pool_rows + start + lanes, old_rows.to(tl.int32), stays)
        size += tl.sum(stays.to(tl.int32), 0)

    # Each lane walks every LANES-th summary, and the bitmasks that it points to, a bit at a time.
    cursor, summary = lanes - LANES, tl.zeros((LANES,), tl.int32)
    tile, bitmask = summary, summary
    n_walking = tl.full((), 1, tl.int32)
    while n_walking > 0:
        n_hits = tl.full((), 0, tl.int32)
        while (n_walking > 0) & (n_hits <= (LIST_DEPTH - 1) * LANES):
            moves = ((summary | bitmask) == 0) & (cursor + LANES < n_summaries)
            cursor += tl.where(moves, LANES, 0)
            summary |= tl.load(summaries + cursor, moves, 0)
            opens = (bitmask == 0) & (summary != 0)
            tile = tl.where(opens, cursor // TILE_BITMASKS * run_tiles + _lowest_bit(summary), tile)
            bitmask |= tl.load(bitmasks + tile * TILE_BITMASKS + lanes % TILE_BITMASKS, opens, 0)
            summary = tl.where(opens, summary & (summary - 1), summary)
            slots = slots_of(first_tile + tile, lanes % TILE_BITMASKS, _lowest_bit(bitmask))
            ends, n_hits = _places(bitmask != 0, n_hits)
            tl.store(hits + ends, slots, bitmask != 0)
            bitmask &= bitmask - 1
            is_walking = ((summary | bitmask) != 0) | (cursor + LANES < n_summaries)
            n_walking = tl.sum(is_walking.to(tl.int32), 0)
        tl.debug_barrier()
        allowance -= n_hits
        if allowance < 0:
            n_walking, n_hits, size, upper_bound = (
                0 * size,
                0 * size,
                0 * size,
                -tl.full((), 1, tl.float64),
            )

        for start in range(0, n_hits, LANES // 4):
            listed = start + tl.arange(0, LANES // 4)
            wanted = listed < n_hits
            # Places past the last hit all read the first slot's row, which stays in cache.
            found = tl.load(order + tl.load(hits + listed, wanted, 0))
            rdist = exact_rdist(queries, rows + found * n_columns, n_columns, parameters, FORM)
            wanted &= rdist <= upper_bound
            places, size = _places(wanted, size)
            tl.store(pool_rdist + side + places, rdist, wanted)
            tl.store(pool_rows + side + places, found.to(tl.int32), wanted)
        tl.debug_barrier()

        if (n_walking == 0) | (size > capacity - LIST_DEPTH * LANES):
            side = _sort(pool_rdist, pool_rows, side, capacity, size, LANES)
            size = tl.minimum(size, k)
            cut = tl.where(n_walking == 0, rank, k)
            upper_bound = tl.load(pool_rdist + side + cut - 1, size >= cut, upper_bound)

    for start in range(0, k, LANES):
        own = start + lanes
        new_rdist = tl.load(pool_rdist + side + own, own < size, float("inf"))
        new_rows = tl.load(pool_rows + side + own, own < size, _NO_ROW)
        tl.store(best_rdist + own, new_rdist, own < k)
        tl.store(best_rows + own, new_rows.to(tl.int64), own < k)
    tl.store(upper_bounds + query, upper_bound)
