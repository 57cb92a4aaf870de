"""`Entries`: equal rows that vote alike, as sets that are each searched once and counted."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..backend import Array, namespace, ops, runs_of_duplicates
from ..search import Index

# With no more duplicates than this for a typical row, or fewer rows, listing them is as quick.
_FEW_DUPLICATES, _FEW_ROWS = 3, 128


@dataclass(frozen=True, eq=False)
class Entries:
    """The rows in sets of equal ones that vote alike."""

    index: Index  # of one row from each set
    rows: Array  # (sets,) those rows, ascending
    of_rows: Array  # (rows,) the set of each


def pays_to_count(index: Index) -> bool:
    """Whether the rows have so many duplicates that counting them beats listing them."""
    if index.n_rows < _FEW_ROWS or index.metric.is_precomputed:
        return False
    return index.has_duplicates(_FEW_DUPLICATES)


def find_entries(index: Index, labellings: Iterable[Array]) -> Entries:
    """Equal rows form one set if each of the `labellings` gives them the same code."""
    place, xp = index.place, index.place.xp
    order, is_first = map(place.put, runs_of_duplicates(index.rows, index.threads))
    sets = place.empty(index.n_rows, xp.int64)
    ops.put(sets, order, ops.run_numbers(is_first))
    for codes in labellings:
        sets = _renumbered(sets * (int(xp.max(codes)) + 1) + codes)
    members = place.empty(int(xp.max(sets)) + 1, xp.int64)
    ops.put(members, sets, place.arange(index.n_rows))  # Any row of a set will do.
    is_member = ops.bincount(members, index.n_rows) > 0
    rows, numbers = ops.flatnonzero(is_member), ops.take(ops.run_numbers(is_member), members)
    return Entries(index.subset(rows), rows, ops.take(numbers, sets))


def _renumbered(keys: Array) -> Array:
    """Each of the non-negative `keys` as its rank among the distinct ones."""
    xp = namespace(keys)
    if (top := int(xp.max(keys))) > 4 * keys.shape[0]:
        return xp.astype(xp.unique_inverse(keys).inverse_indices, xp.int64)
    return ops.take(ops.run_numbers(ops.bincount(keys, top + 1) > 0), keys)
