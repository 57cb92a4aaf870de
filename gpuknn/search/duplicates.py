"""Rows that occur very often. No screen can tell copies apart, so the surplus is set aside."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ..backend import ops
from ..backend.blocks import block_rows, fill_blocks, spans
from ..backend.place import Array, namespace, place_of
from .engine import Batch, Piece
from .matches import Matches, renumber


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


def _ranks_in_runs(is_first: Array) -> Array:
    place = place_of(is_first)
    runs = place.xp.cumulative_sum(place.xp.astype(is_first, place.xp.int64)) - 1
    return place.arange(is_first.shape[0]) - ops.take(ops.flatnonzero(is_first), runs)


def _are_early(keys: list[Array], limit: int) -> Array:
    """A mask of the entries that have fewer than `limit` earlier ones with the same keys."""
    place, order = place_of(keys[0]), ops.lexsort(keys)
    is_first, is_early = (place.zeros(order.shape[0], place.xp.bool) for _ in range(2))
    is_first[0] = True
    for key in (ops.take(key, order) for key in keys):
        is_first[1:] |= key[1:] != key[:-1]
    ops.put(is_early, order, _ranks_in_runs(is_first) < limit)
    return is_early


def first_copies(rows: Array, k: int, groups: Array | None) -> Array:
    """The ascending rows that can be among a query's k nearest, whichever group is left out."""
    xp, (order, is_first) = namespace(rows), runs_of_copies(rows)
    if groups is None:
        return xp.sort(order[_ranks_in_runs(is_first) < k], stable=False)
    # With at most k from each group, the first 2k leave k whichever group goes.
    runs = xp.cumulative_sum(xp.astype(is_first, xp.int64))
    is_early = _are_early([runs, ops.take(groups, order)], k)
    return xp.sort(order[is_early][_are_early([runs[is_early]], 2 * k)], stable=False)


class _Thinned(NamedTuple):
    piece: Piece
    kept: Array
    k: int
    groups: Array | None


@dataclass
class ThinnedPiece:
    """A piece without the copies of a row that can never be among the nearest."""

    rows: Array
    prepare: Callable[[Array], Piece]
    latest: _Thinned | None = None

    def _thinned(self, k: int, groups: Array | None) -> _Thinned:
        xp, known = namespace(self.rows), self.latest
        if known is not None:
            is_valid = groups is None or (
                known.groups is not None and xp.all(groups == known.groups)
            )
            if is_valid and k <= known.k:
                return known
            # A k that has grown once may grow again.
            k = known.k if k <= known.k else 2 * k
        kept = first_copies(self.rows, k, groups)
        groups = None if groups is None else xp.asarray(groups, copy=True)
        thinned = _Thinned(self.prepare(ops.take(self.rows, kept)), kept, k, groups)
        place_of(kept).wait()  # The next search may come on another stream.
        self.latest = thinned
        return thinned

    def nearest(
        self, batch: Batch, k: int, groups: Array | None, advance: Callable[[int], None]
    ) -> Matches:
        piece, kept, _, _ = self._thinned(k, groups)
        groups = None if groups is None else ops.take(groups, kept)
        return renumber(piece.nearest(batch, k, groups, advance), kept)
