"""FK3N (Lin, Li, Chen and Ma 2014): the nearest rows and those with the nearest profiles vote.

A row's profile is each class's share of its neighbourhood. Thousands of rows can share one, such as
(1, 0, 0), so the distinct profiles are searched first, and then the rows of the nearest few.
"""

from dataclasses import dataclass

from ..backend import (
    Array,
    memory_share,
    namespace,
    ops,
    place_of,
    runs_of_duplicates,
    scratch_bytes,
    spans,
)
from ..metrics import Minkowski
from ..search import Index, Matches, Requests, RowsByClass, nearest_in_classes, no_matches, within
from .neighborhoods import Neighborhoods

# Profile distances are compared as whole numbers of this unit: to 12 decimals.
_LEVELS_PER_UNIT = 1e12
_BYTES_PER_CANDIDATE = 512


@dataclass(frozen=True)
class Profiles:
    """The profiles of the training rows."""

    columns: Array  # the classes as first met, so that their names cannot move a last bit
    distinct: Index  # each profile once
    holders: RowsByClass  # the rows that have each


def class_order(codes: Array, n_classes: int) -> Array:
    """The classes in order of first appearance."""
    class_rows = RowsByClass.of(codes, n_classes)
    return namespace(codes).argsort(ops.take(class_rows.order, class_rows.starts))


def _shares(counts: Array, columns: Array) -> Array:
    xp = namespace(counts)
    counts = xp.astype(xp.take(counts, columns, axis=1), xp.float64)
    return counts / ops.at_least(xp.sum(counts, axis=1, keepdims=True), 1.0)


def training_profiles(codes: Array, columns: Array, found: Neighborhoods) -> Array:
    """The profiles of training rows, each of which belongs to its own neighbourhood."""
    place = place_of(codes)
    is_own = ops.take(codes, found.own_rows)[:, None] == place.arange(columns.shape[0])
    return _shares(found.counts + place.xp.astype(is_own, place.xp.int64), columns)


def index_profiles(index: Index, profiles: Array, columns: Array) -> Profiles:
    """Index each distinct row of `profiles`, reusing its memory: it can be most of the model."""
    xp, (order, is_first) = index.place.xp, runs_of_duplicates(profiles)
    runs = ops.take(ops.run_numbers(is_first), xp.argsort(order))
    firsts = xp.sort(order[is_first])
    profile_numbers = xp.searchsorted(firsts, ops.take(order[is_first], runs))
    n_profiles, size = firsts.shape[0], scratch_bytes() // (16 * profiles.shape[1])
    if n_profiles <= size:
        profiles = ops.take(profiles, firsts)
    else:
        for block in spans(n_profiles, size):  # Rows only move up, so none is lost before it moves.
            profiles[block, :] = ops.take(profiles, firsts[block])
    squares = Minkowski(2.0, take_root=False)
    distinct = Index(profiles[:n_profiles, :], squares, index.place, index.options)
    return Profiles(columns, distinct, RowsByClass.of(profile_numbers, n_profiles))


def fused_ballots(
    index: Index, codes: Array, profiles: Profiles, found: Neighborhoods, k: int
) -> tuple[Array, Array]:
    """The classes and weights of R1 and R2 in neighbour order; a row in both votes once."""
    xp = index.place.xp
    rdist, rows = (part[:, : (k + 1) // 2] for part in found.nearest)
    if k > 1:
        similar = _most_similar(index, profiles, found, k // 2)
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


def _most_similar(index: Index, profiles: Profiles, found: Neighborhoods, k: int) -> Matches:
    """R2: the k rows that come first by profile distance, then by distance, then by row."""
    xp, distinct, sizes = index.place.xp, profiles.distinct, profiles.holders.sizes
    asked, needed = _shares(found.counts, profiles.columns), k + (found.own_rows is not None)
    # The level, or rounded profile distance, at which enough rows have been met.
    rdist, profile_numbers = distinct.nearest(asked, min(needed, distinct.n_rows))
    n_short = xp.count_nonzero(
        xp.cumulative_sum(ops.take(sizes, profile_numbers), axis=1) < needed, axis=1
    )
    last_levels = xp.round(ops.take_in_rows(rdist, n_short[:, None]) * _LEVELS_PER_UNIT)
    best = no_matches(index.place, asked.shape[0], k)
    with memory_share(0.5):
        for members in within(distinct, asked, (last_levels[:, 0] + 1) / _LEVELS_PER_UNIT):
            levels = xp.round(members.rdist * _LEVELS_PER_UNIT)  # (queries, places)
            is_wanted = levels <= ops.take(last_levels, members.queries)
            candidates = ops.at_most(ops.take(sizes, ops.at_least(members.indices, 0)), needed)
            most = int(xp.max(xp.sum(xp.where(is_wanted, candidates, 0), axis=1)))
            for block in spans(levels.shape[0], scratch_bytes() // (_BYTES_PER_CANDIDATE * most)):
                ids, chosen = members.queries[block], is_wanted[block, :]
                askers = ops.take(ids, ops.flatnonzero(chosen) // chosen.shape[1])
                requests = Requests(askers, members.indices[block, :][chosen])
                similar = nearest_in_classes(
                    index, profiles.holders, found.queries, requests, k,
                    ranks=levels[block, :][chosen], own_rows=found.own_rows,
                )  # fmt: skip
                for whole, part in zip(best, similar, strict=True):
                    ops.put(whole, xp.sort(ids), part)
    return best
