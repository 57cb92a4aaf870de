"""Rows that occur very often. No screen can tell copies apart, so the surplus is set aside."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ..backend import ops
from ..backend.blocks import block_rows, fill_blocks, spans
from ..backend.place import Array, namespace, place_of
from .engine import Batch, Piece
from .matches import Matches, renumber

_MANY_QUERIES = 1000


def _fingerprints(rows: Array, threads: int = 1) -> Array:
    """A 31-bit number for each row that is equal for copies, and seldom for others."""
    place = place_of(rows)
    xp, n_columns = place.xp, rows.shape[1]
    mixture = xp.sin(xp.astype(place.arange(1, n_columns + 1), xp.float64))

    def digest(block: slice) -> Array:
        # BLAS may round equal rows differently; only the leading digits are kept.
        mixed = xp.astype(rows[block, :], xp.float64) @ mixture
        spread = xp.log(xp.abs(mixed) + 1e-300) * 64.0 + 0.3 * xp.sign(mixed)
        return xp.astype((spread - xp.floor(spread)) * 2.0**31, xp.int64)

    return fill_blocks(
        digest, spans(rows.shape[0], block_rows(place, 16 * n_columns + 32, threads)), threads
    )


def typical_copies(sample: Array, n_rows: int) -> float:
    """An estimate of how many copies a row has, on average, among `n_rows`."""
    xp, size = namespace(sample), sample.shape[0]
    counts = xp.unique_counts(_fingerprints(sample)).counts
    # One coincidence in a small sample says little.
    return n_rows * max(0, int(xp.sum(counts * (counts - 1))) - 4) / size**2


def runs_of_copies(rows: Array, threads: int = 1) -> tuple[Array, Array]:
    """An order in which copies follow each other, ascending, and a mask of where runs start."""
    place = place_of(rows)
    xp, n_rows = place.xp, rows.shape[0]
    # Sorting keys that end in the row is several times faster than a stable argsort.
    order = xp.sort(_fingerprints(rows, threads) << 32 | place.arange(n_rows), stable=False) & (
        2**32 - 1
    )
    ones = place.full(rows.shape[1], 1.0, xp.float32)
    # Each row comes after the one before it, and the first after itself.
    chain = xp.concat([order[:1], order])

    def differs(block: slice) -> Array:
        ids = chain[block.start : block.stop + 1]
        taken = ops.unflushed(ops.take(rows, ids))
        unequal = xp.astype(taken[1:, :] != taken[:-1, :], xp.float32)
        return (unequal @ ones > 0) | (ids[1:] < ids[:-1])

    blocks = spans(n_rows, block_rows(place, 24 * rows.shape[1], threads))
    is_first = fill_blocks(differs, blocks, threads)
    is_first[0] = True
    return order, is_first


def _ranks_in_runs(is_first: Array) -> Array:
    starts = ops.take(ops.flatnonzero(is_first), ops.run_numbers(is_first))
    return place_of(is_first).arange(is_first.shape[0]) - starts


def _are_early(keys: list[Array], limit: int) -> Array:
    """A mask of the entries that have fewer than `limit` earlier ones with the same keys."""
    place, order = place_of(keys[0]), ops.lexsort(keys)
    is_first, is_early = (place.zeros(order.shape[0], place.xp.bool) for _ in range(2))
    is_first[0] = True
    for key in (ops.take(key, order) for key in keys):
        is_first[1:] |= key[1:] != key[:-1]
    ops.put(is_early, order, _ranks_in_runs(is_first) < limit)
    return is_early


def first_copies(rows: Array, k: int, groups: Array | None, threads: int) -> Array:
    """The ascending rows that can be among a query's k nearest, whichever group is left out."""
    xp, (order, is_first) = namespace(rows), runs_of_copies(rows, threads)
    if groups is None:
        return xp.sort(order[_ranks_in_runs(is_first) < k], stable=False)
    # With at most k from each group, the first 2k leave k whichever group goes.
    runs = ops.run_numbers(is_first)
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
    threads: int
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
        kept = first_copies(self.rows, k, groups, self.threads)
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
        n_queries, xp = batch.rows.shape[0], namespace(kept)
        if n_queries < _MANY_QUERIES:
            return renumber(piece.nearest(batch, k, groups, advance), kept)
        # Queries like these rows have many copies too, and each is answered once.
        order, is_first = runs_of_copies(batch.rows, self.threads)
        for limits in (ops.take(each, order) for each in batch[1:] if each is not None):
            is_first[1:] |= limits[1:] != limits[:-1]
        distinct, answers = batch.select(order[is_first]), xp.empty_like(order)
        ops.put(answers, order, ops.run_numbers(is_first))
        found = renumber(piece.nearest(distinct, k, groups, advance), kept)
        advance(n_queries - distinct.rows.shape[0])
        return Matches(*(ops.take(part, answers) for part in found))
