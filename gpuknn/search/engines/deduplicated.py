"""Rows that occur very often. No screen can tell duplicates apart, so the surplus is set aside."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...backend import Array, block_rows, fill_blocks, namespace, ops, place_of, run_tasks, spans
from ..matches import Matches, renumber
from .base import QueryBatch, Segment

_MANY_QUERIES, _QUERY_SAMPLE = 1000, 512
# With fewer for a typical query, finding the duplicates may cost more than it saves.
_MANY_DUPLICATES = 4
_MIN_SHARE_ROWS = 2**15
# What a missing value adds to a fingerprint.
_MISSING = -0.618


def _fingerprints(rows: Array, threads: int = 1) -> Array:
    """A 31-bit number for each row that is equal for duplicates, and seldom for others."""
    place = place_of(rows)
    xp, n_columns = place.xp, rows.shape[1]
    mixture = xp.sin(xp.astype(place.arange(1, n_columns + 1), xp.float64))

    def digest(block: slice) -> Array:
        # BLAS may round equal rows differently; only the leading digits are kept.
        values = xp.astype(rows[block, :], xp.float64)
        mixed = values @ mixture
        if xp.any(xp.isnan(mixed)):
            mixed = xp.where(xp.isnan(values), _MISSING, values) @ mixture
        spread = xp.log(xp.abs(mixed) + 1e-300) * 64.0 + 0.3 * xp.sign(mixed)
        return xp.astype((spread - xp.floor(spread)) * 2.0**31, xp.int64)

    return fill_blocks(
        digest, spans(rows.shape[0], block_rows(place, 16 * n_columns + 32, threads)), threads
    )


def typical_duplicates(sample: Array, n_rows: int) -> float:
    """An estimate of how many duplicates a row has, on average, among `n_rows`."""
    xp, size = namespace(sample), sample.shape[0]
    counts = xp.unique_counts(_fingerprints(sample)).counts
    # One coincidence in a small sample says little.
    return n_rows * max(0, int(xp.sum(counts * (counts - 1))) - 4) / size**2


def _runs_among(rows: Array, keys: Array) -> tuple[Array, Array]:
    """`runs_of_duplicates` for some rows, whose keys hold a fingerprint and a row number."""
    place = place_of(rows)
    # Sorting keys that end in the row is several times faster than a stable argsort.
    xp, order = place.xp, place.xp.sort(keys, stable=False)
    order &= 2**32 - 1
    ones = place.full(rows.shape[1], 1.0, xp.float32)

    def differs(block: slice) -> Array:
        ids = order[block.start : block.stop + 1]
        taken = ops.unflushed(ops.take(rows, ids))
        is_number = taken == taken
        is_unlike = (taken[1:, :] != taken[:-1, :]) & (is_number[1:, :] | is_number[:-1, :])
        unequal = xp.astype(is_unlike, xp.float32)
        return (unequal @ ones > 0) | (ids[1:] < ids[:-1])

    blocks = spans(order.shape[0] - 1, block_rows(place, 24 * rows.shape[1]))
    return order, xp.concat([place.full(1, True, xp.bool), fill_blocks(differs, blocks)])


def _map_runs(rows: Array, threads: int, use: Callable[[Array, Array], Any]) -> list[Any]:
    """`use(*runs_of_duplicates)` for each thread's share of the rows. No run is split."""
    place, prints = place_of(rows), _fingerprints(rows, threads)
    xp, n_shares = place.xp, min(threads, 1 + rows.shape[0] // _MIN_SHARE_ROWS, 127)
    if n_shares == 1:
        return [use(*_runs_among(rows, prints << 32 | place.arange(rows.shape[0])))]
    blocks = spans(rows.shape[0], block_rows(place, 24, threads))
    shares = fill_blocks(lambda b: xp.astype(prints[b] * n_shares >> 31, xp.int8), blocks, threads)

    def use_share(share: int) -> Any:
        ids = ops.flatnonzero(shares == share)
        return use(*_runs_among(rows, ops.take(prints, ids) << 32 | ids)) if ids.shape[0] else None

    return [each for each in run_tasks(use_share, range(n_shares), threads) if each is not None]


def runs_of_duplicates(rows: Array, threads: int = 1) -> tuple[Array, Array]:
    """An order in which duplicates follow each other, ascending, and a mask of where runs start."""
    orders, masks = zip(*_map_runs(rows, threads, lambda *runs: runs), strict=True)
    return namespace(rows).concat(orders), namespace(rows).concat(masks)


def _are_leading(is_first: Array, count: int) -> Array:
    """A mask of the first `count` entries of each run."""
    is_leading, covered = namespace(is_first).asarray(is_first, copy=True), 1
    while covered < min(count, is_first.shape[0]):
        step = min(covered, count - covered)
        is_leading[step:] = is_leading[step:] | is_leading[:-step]
        covered += step
    return is_leading


def _are_early(keys: list[Array], limit: int) -> Array:
    """A mask of the entries that have fewer than `limit` earlier ones with the same keys."""
    place, order = place_of(keys[0]), ops.lexsort(keys)
    is_first, is_early = (place.zeros(order.shape[0], place.xp.bool) for _ in range(2))
    is_first[0] = True
    for key in (ops.take(key, order) for key in keys):
        is_first[1:] |= key[1:] != key[:-1]
    ops.put(is_early, order, _are_leading(is_first, limit))
    return is_early


def first_duplicates(rows: Array, k: int, groups: Array | None, threads: int) -> Array:
    """The ascending rows that can be among a query's k nearest, whichever group is left out."""
    place = place_of(rows)
    is_kept = place.zeros(rows.shape[0], place.xp.bool)

    def keep(order: Array, is_first: Array) -> None:
        if groups is None:
            kept = ops.take(order, ops.flatnonzero(_are_leading(is_first, k)))
        else:
            # With at most k from each group, the first 2k leave k whichever group goes.
            runs = ops.run_numbers(is_first)
            is_early = _are_early([runs, ops.take(groups, order)], k)
            kept = order[is_early][_are_early([runs[is_early]], 2 * k)]
        ops.put(is_kept, kept, place.full(kept.shape[0], True, place.xp.bool))

    _map_runs(rows, threads, keep)
    return ops.flatnonzero(is_kept)


class Repeats(NamedTuple):
    """Queries of which only the first duplicates need an answer."""

    firsts: Array  # (distinct,)
    answers: Array  # (queries,): each one's position in `firsts`

    def spread(self, answered: Array, threads: int) -> Array:
        """A row for each query, given one for each of `firsts`."""
        size = block_rows(place_of(answered), 8 * math.prod(answered.shape[1:]) + 8, threads)
        blocks = spans(self.answers.shape[0], size)
        return fill_blocks(
            lambda b: ops.take(answered, self.answers[b]), blocks, threads, blas=False
        )


def repeated_queries(
    queries: Array, limits: Sequence[Array | None], threads: int
) -> Repeats | None:
    """The duplicates among queries, whose `limits` must agree too; None if they seem few."""
    place, n_queries = place_of(queries), queries.shape[0]
    if n_queries < _MANY_QUERIES:
        return None
    sample = ops.take(queries, ops.scattered_order(place, n_queries, _QUERY_SAMPLE))
    if typical_duplicates(sample, n_queries) < _MANY_DUPLICATES:
        return None
    order, is_first = runs_of_duplicates(queries, threads)
    for values in (ops.take(each, order) for each in limits if each is not None):
        is_first[1:] |= values[1:] != values[:-1]
    answers = place.xp.empty_like(order)
    ops.put(answers, order, ops.run_numbers(is_first))
    return Repeats(ops.take(order, ops.flatnonzero(is_first)), answers)


class _Deduplicated(NamedTuple):
    segment: Segment
    kept: Array
    k: int
    groups: Array | None


@dataclass
class DeduplicatedSegment:
    """A segment without the duplicates of a row that can never be among the nearest."""

    rows: Array
    prepare: Callable[[Array], Segment]
    threads: int
    latest: _Deduplicated | None = None

    def _deduplicated(self, k: int, groups: Array | None) -> _Deduplicated:
        xp, known = namespace(self.rows), self.latest
        if known is not None:
            is_valid = groups is None or (
                known.groups is not None and xp.all(groups == known.groups)
            )
            if is_valid and k <= known.k:
                return known
            # A k that has grown once may grow again.
            k = known.k if k <= known.k else 2 * k
        kept = first_duplicates(self.rows, k, groups, self.threads)
        groups = None if groups is None else xp.asarray(groups, copy=True)
        deduplicated = _Deduplicated(self.prepare(ops.take(self.rows, kept)), kept, k, groups)
        place_of(kept).wait()  # The next search may come on another stream.
        self.latest = deduplicated
        return deduplicated

    def nearest(
        self, batch: QueryBatch, k: int, groups: Array | None, advance: Callable[[int], None]
    ) -> Matches:
        segment, kept, _, _ = self._deduplicated(k, groups)
        groups = None if groups is None else ops.take(groups, kept)
        n_queries = batch.rows.shape[0]
        # Queries like these rows have many duplicates too, and each is answered once.
        if (distinct := repeated_queries(batch.rows, batch[1:], self.threads)) is None:
            return renumber(segment.nearest(batch, k, groups, advance), kept)
        found = renumber(segment.nearest(batch.select(distinct.firsts), k, groups, advance), kept)
        advance(n_queries - distinct.firsts.shape[0])
        return Matches(*(distinct.spread(part, self.threads) for part in found))
