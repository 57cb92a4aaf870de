"""Iterative case filtering (Brighton and Mellish 2002).

A row's *local set* is the rows that are nearer to it than its nearest enemy. Its *reachability* is
the size of that set, and its *coverage* is the number of local sets that hold it.
"""

from collections.abc import Iterator
from functools import partial

from ..backend import Array, map_blocks, ops, progress, to_numpy
from ..search import Index, RowFilter
from .classes import Classes, mask_of
from .enemies import nearest_enemies
from .wilson import wilson_edit

_FIRST_PLACES, _GROWTH = 32, 8
_LEAST_SHARE = 1 / 32


def filter_cases(index: Index, classes: Classes, k: int, is_spared: Array) -> Array:
    """After Wilson editing, drop the rows that reach more than they cover, until none does."""
    rows = ops.flatnonzero(wilson_edit(index, classes, k) | is_spared)
    with progress("Filtering", None, "passes") as advance:
        # Without an enemy, every local set is all the rows.
        while int(index.place.xp.count_nonzero(classes.take(rows).sizes())) > 1:
            limits = nearest_enemies(index, classes, rows).rdist[:, 0]
            is_kept = ops.take(is_spared, rows)
            for part in _whole_classes(classes.take(rows)):
                reachability, coverage = _count_local_sets(index, rows[part], limits[part])
                ops.put(is_kept, ops.flatnonzero(part), is_kept[part] | (reachability <= coverage))
            if index.place.xp.all(is_kept):
                break
            rows = rows[is_kept]
            advance(1)
    return mask_of(index, rows)


def _whole_classes(classes: Classes) -> Iterator[Array]:
    """Masks of each large class, and of all the small ones. No local set leaves its class."""
    is_large = classes.sizes() > int(_LEAST_SHARE * classes.codes.shape[0])
    for code in to_numpy(ops.flatnonzero(is_large)).tolist():
        yield classes.codes == code
    yield ~ops.take(is_large, classes.codes)


def _count_local_sets(index: Index, rows: Array, limits: Array) -> tuple[Array, Array]:
    """The reachability and the coverage of each of the ascending `rows`, among them.

    `limits` holds the reduced distance of each to its nearest enemy.
    """
    place, xp = index.place, index.place.xp
    reachability, coverage = (place.zeros(n, xp.int64) for n in (rows.shape[0], index.n_rows))

    def count(places: int, asking: Array, limits: Array) -> Array:
        """The sizes of some local sets, up to `places`. Those that fit add to the coverage."""
        found = index.nearest(index.own(asking), places, RowFilter(among=rows), limits)
        is_member = found.rdist < limits[:, None]  # (asking, places)
        coverage[...] += ops.bincount(found.indices[is_member & ~is_member[:, -1:]], index.n_rows)
        return xp.astype(xp.count_nonzero(is_member, axis=1), xp.int64)

    pending, places = place.arange(rows.shape[0]), _FIRST_PLACES
    while pending.shape[0]:
        places = min(places, rows.shape[0] + 1)
        asked = ops.take(rows, pending), ops.take(limits, pending)
        sizes = map_blocks(partial(count, places), *asked, width=places, searches=True)
        ops.put(reachability, pending, sizes)
        pending, places = pending[sizes == places], places * _GROWTH
    return reachability, ops.take(coverage, rows)
