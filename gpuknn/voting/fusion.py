"""FK3N (Lin, Li, Chen and Ma 2014): the nearest rows and those with the nearest profiles vote.

A row's profile is each class's share of its neighbourhood. Thousands of rows can share one, such as
(1, 0, 0), so the distinct profiles are searched first, and then the rows of the nearest few.
"""

from dataclasses import dataclass
from functools import partial

from ..backend import Array, compacted, map_blocks, namespace, ops, place_of, runs_of_duplicates
from ..metrics import Minkowski
from ..search import Index, Matches, Requests, RowsByClass, nearest_in_classes, no_matches, within
from .neighborhoods import Neighborhoods

# Profile distances are compared as whole numbers of this unit: to 12 decimals.
_LEVELS_PER_UNIT = 1e12


@dataclass(frozen=True)
class ProfileIndex:
    """The profiles of the training rows."""

    columns: Array  # the classes as first met, so that their names cannot change any rounding
    distinct: Index  # each profile once
    holders: RowsByClass  # the rows that have each


def _shares(counts: Array, columns: Array) -> Array:
    xp = namespace(counts)
    counts = xp.astype(xp.take(counts, columns, axis=1), xp.float64)
    return counts / ops.at_least(xp.sum(counts, axis=1, keepdims=True), 1.0)


def training_profiles(codes: Array, columns: Array, found: Neighborhoods) -> Array:
    """The profiles of training rows, each of which belongs to its own neighbourhood."""
    place = place_of(codes)
    is_own = ops.take(codes, found.own_rows)[:, None] == place.arange(columns.shape[0])
    return _shares(found.counts + place.xp.astype(is_own, place.xp.int64), columns)


def index_profiles(index: Index, profiles: Array, columns: Array) -> ProfileIndex:
    """Index each distinct row of `profiles`, reusing its memory: it can be most of the model."""
    xp, (order, is_first) = index.place.xp, runs_of_duplicates(profiles)
    runs = ops.take(ops.run_numbers(is_first), xp.argsort(order))
    firsts = xp.sort(order[is_first])
    profile_numbers = xp.searchsorted(firsts, ops.take(order[is_first], runs))
    squares = Minkowski(2.0, take_root=False)
    distinct = Index(compacted(profiles, firsts), squares, index.place, index.options)
    return ProfileIndex(columns, distinct, RowsByClass.of(profile_numbers, distinct.n_rows))


def fused_ballots(
    index: Index, codes: Array, profiles: ProfileIndex, found: Neighborhoods, k: int
) -> tuple[Array, Array]:
    """The classes and weights of R1 and R2 in neighbour order; a row in both votes once."""
    xp = index.place.xp
    rdist, rows = (part[:, : (k + 1) // 2] for part in found.nearest)
    if k > 1:
        most_similar = partial(_most_similar, index, profiles, k // 2)
        similar = map_blocks(
            most_similar, found.queries, found.counts, found.own_rows, searches=True
        )
        rdist = xp.concat([rdist, similar.rdist], axis=1)
        rows = xp.concat([rows, similar.indices], axis=1)
        by_row = xp.argsort(rows, axis=1)
        by_rdist = xp.argsort(ops.take_in_rows(rdist, by_row), axis=1, stable=True)
        order = ops.take_in_rows(by_row, by_rdist)
        rdist, rows = ops.take_in_rows(rdist, order), ops.take_in_rows(rows, order)
    weights = xp.astype(rdist < index.metric.undefined_rdist, xp.float64)
    if k > 1:
        weights[:, 1:] *= xp.astype(rows[:, 1:] != rows[:, :-1], xp.float64)
    return ops.take(codes, rows), weights


def _most_similar(
    index: Index,
    profiles: ProfileIndex,
    k: int,
    queries: Array,
    counts: Array,
    own_rows: Array | None,
) -> Matches:
    """R2: the k rows that come first by profile distance, then by distance, then by row."""
    xp, distinct, sizes = index.place.xp, profiles.distinct, profiles.holders.sizes
    asked, needed = _shares(counts, profiles.columns), k + (own_rows is not None)
    # The level, or rounded profile distance, within which lie enough rows.
    rdist, numbers = distinct.nearest(asked, min(needed, distinct.n_rows))
    n_short = xp.count_nonzero(xp.cumulative_sum(ops.take(sizes, numbers), axis=1) < needed, axis=1)
    last_levels = xp.round(ops.take_in_rows(rdist, n_short[:, None]) * _LEVELS_PER_UNIT)

    def best_holders(ids: Array, numbers: Array, levels: Array, is_wanted: Array) -> Matches:
        """The best k rows that have the wanted profiles. Tables are (queries, profiles)."""
        askers = ops.take(ids, ops.flatnonzero(is_wanted) // is_wanted.shape[1])
        by_id = nearest_in_classes(
            index, profiles.holders, queries, Requests(askers, numbers[is_wanted]), k,
            ranks=levels[is_wanted], own_rows=own_rows,
        )  # fmt: skip
        return Matches(*(ops.take(part, xp.argsort(xp.argsort(ids))) for part in by_id))

    best = no_matches(index.place, asked.shape[0], k)
    for near in within(distinct, asked, (last_levels[:, 0] + 1) / _LEVELS_PER_UNIT):
        levels = xp.round(near.rdist * _LEVELS_PER_UNIT)
        is_wanted = levels <= ops.take(last_levels, near.queries)
        n_holders = ops.at_most(ops.take(sizes, ops.at_least(near.indices, 0)), needed)
        width = 4 * int(xp.max(xp.sum(xp.where(is_wanted, n_holders, 0), axis=1)))
        tables = near.queries, near.indices, levels, is_wanted
        similar = map_blocks(best_holders, *tables, width=width, searches=True)
        for whole, part in zip(best, similar, strict=True):
            ops.put(whole, near.queries, part)
    return best
