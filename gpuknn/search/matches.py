"""Ranked answers and the one ordering rule: by reduced distance, then by training row."""

from typing import NamedTuple

from ..backend import Array, Place, namespace, ops, place_of

NO_ROW = -1


class Matches(NamedTuple):
    """Each query's best rows, in order. Places left empty hold infinity and `NO_ROW`."""

    rdist: Array  # (queries, k) float64
    indices: Array  # (queries, k) int64

    def select(self, queries: slice) -> "Matches":
        return Matches(self.rdist[queries, :], self.indices[queries, :])


def no_matches(place: Place, n_queries: int, k: int) -> Matches:
    xp, shape = place.xp, (n_queries, k)
    return Matches(place.full(shape, xp.inf, xp.float64), place.full(shape, NO_ROW, xp.int64))


def merge(earlier: Matches, later: Matches, k: int) -> Matches:
    """The best k of two answers, where every row of `earlier` precedes every row of `later`."""
    xp = namespace(earlier.rdist)
    rdist = xp.concat([earlier.rdist, later.rdist], axis=1)
    indices = xp.concat([earlier.indices, later.indices], axis=1)
    order = xp.argsort(rdist, axis=1, stable=True)[:, : min(k, rdist.shape[1])]
    return Matches(ops.take_in_rows(rdist, order), ops.take_in_rows(indices, order))


def merge_pairs(best: Matches, queries: Array, rdist: Array, rows: Array) -> Matches:
    """`best` improved by loose (query, reduced distance, row) triples, in any order."""
    place = place_of(best.rdist)
    xp, (n_queries, k) = place.xp, best.rdist.shape
    if not queries.shape[0]:
        return best
    queries = xp.concat([place.arange(n_queries * k) // k, queries])
    rdist = xp.concat([xp.reshape(best.rdist, (-1,)), rdist])
    rows = xp.concat([xp.reshape(best.indices, (-1,)), rows])
    # Only padding repeats a query's row, so the first sort need not be stable.
    order = xp.argsort(rows, stable=False)
    order = ops.take(order, xp.argsort(ops.take(rdist, order), stable=True))
    order = ops.take(order, ops.argsort_codes(ops.take(queries, order), n_queries))
    starts = xp.searchsorted(ops.take(queries, order), place.arange(n_queries))
    chosen = ops.take(order, starts[:, None] + place.arange(k))
    return Matches(ops.take(rdist, chosen), ops.take(rows, chosen))


def renumber(matches: Matches, rows: Array | int) -> Matches:
    """Row numbers within a part made global, by the part's ascending rows or its first row."""
    if isinstance(rows, int) and not rows:
        return matches
    xp, local = namespace(matches.rdist), matches.indices
    renamed = local + rows if isinstance(rows, int) else ops.take(rows, ops.at_least(local, 0))
    return Matches(matches.rdist, xp.where(local == NO_ROW, local, renamed))


def without_rows(matches: Matches, rows: Array) -> Matches:
    """One place fewer: each query loses the row given for it or, if that is absent, its last."""
    xp = namespace(matches.rdist)
    is_own = xp.astype(matches.indices[:, :-1] == rows[:, None], xp.int32)
    is_past = xp.cumulative_sum(is_own, axis=1) > 0
    return Matches(*(xp.where(is_past, part[:, 1:], part[:, :-1]) for part in matches))
