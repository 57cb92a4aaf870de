"""Rows that occur very often. No screen can tell duplicates apart, so the surplus is set aside."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ...backend import Array, map_runs, namespace, ops, place_of, repeated_queries
from ..matches import Matches, renumber
from .base import QueryBatch, Segment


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

    map_runs(rows, threads, keep)
    return ops.flatnonzero(is_kept)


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
