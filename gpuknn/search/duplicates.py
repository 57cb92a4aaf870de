"""Rows that occur very often. No screen can tell copies apart, so the surplus is set aside."""

from ..backend import ops
from ..backend.blocks import block_rows, fill_blocks, spans
from ..backend.place import Array, namespace, place_of


def _fingerprints(rows: Array) -> Array:
    """A 31-bit number for each row that is equal for copies, and seldom for others."""
    place = place_of(rows)
    xp, n_columns = place.xp, rows.shape[1]
    mixture = xp.sin(xp.astype(place.arange(1, n_columns + 1), xp.float64))

    def digest(block: slice) -> Array:
        # BLAS may round equal rows differently; only the leading digits are kept.
        mixed = xp.astype(rows[block, :], xp.float64) @ mixture
        spread = xp.log(xp.abs(mixed) + 1e-300) * 64.0 + 0.3 * xp.sign(mixed)
        return xp.astype((spread - xp.floor(spread)) * 2.0**31, xp.int64)

    return fill_blocks(digest, spans(rows.shape[0], block_rows(place, 16 * n_columns + 32)))


def typical_copies(sample: Array, n_rows: int) -> float:
    """An estimate of how many copies a row has, on average, among `n_rows`."""
    xp, size = namespace(sample), sample.shape[0]
    counts = xp.unique_counts(_fingerprints(sample)).counts
    # One coincidence in a small sample says little.
    return n_rows * max(0, int(xp.sum(counts * (counts - 1))) - 4) / size**2


def runs_of_copies(rows: Array) -> tuple[Array, Array]:
    """An order in which copies follow each other, ascending, and a mask of where runs start."""
    place = place_of(rows)
    xp, n_rows = place.xp, rows.shape[0]
    # Sorting keys that end in the row is several times faster than a stable argsort.
    order = xp.sort(_fingerprints(rows) << 32 | place.arange(n_rows), stable=False) & (2**32 - 1)
    previous = xp.roll(order, 1)
    ones = place.full(rows.shape[1], 1.0, xp.float32)

    def differs(block: slice) -> Array:
        unequal = ops.take(rows, order[block]) != ops.take(rows, previous[block])
        return (xp.astype(unequal, xp.float32) @ ones > 0) | (order[block] < previous[block])

    is_first = fill_blocks(differs, spans(n_rows, block_rows(place, 24 * rows.shape[1])))
    is_first[0] = True
    return order, is_first


def first_copies(rows: Array, limit: int) -> Array:
    """The ascending rows to keep: each of the others has at least `limit` earlier copies."""
    place = place_of(rows)
    xp, n_rows = place.xp, rows.shape[0]
    order, is_first = runs_of_copies(rows)
    runs = xp.cumulative_sum(xp.astype(is_first, xp.int64)) - 1
    ranks = place.arange(n_rows) - ops.take(ops.flatnonzero(is_first), runs)
    return xp.sort(order[ranks < limit], stable=False)
