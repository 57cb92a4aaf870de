"""Condensing: growing a store of rows until 1-NN on it gets every other row right."""

from collections.abc import Callable

import numpy as np

from ..backend import ops
from ..backend.place import Array, to_numpy
from ..backend.progress import progress
from ..search.direct import tile_sums
from ..search.index import Index
from ..search.matches import NO_ROW, renumber
from .among import nearest_in
from .classes import Classes
from .groups import central_rows, ranks_in_groups

# Computing this many terms directly takes about as long as starting one search.
_TERMS_PER_SEARCH = 300_000


class _Store:
    """The stored rows in order of arrival, and the nearest of them that each row has met."""

    def __init__(self, index: Index, classes: Classes, advance: Callable[[int], None]) -> None:
        place, xp = index.place, index.place.xp
        self.index, self.codes, self.advance = index, classes.codes, advance
        self.arrivals: list[Array] = []
        self.size = 0
        self.is_stored = place.zeros(index.n_rows, xp.bool)
        self.sums = place.full(index.n_rows, xp.inf, xp.float64)
        self.nearest = place.full(index.n_rows, NO_ROW, xp.int64)

    def add(self, rows: Array) -> Array:
        place = self.index.place
        ops.put(self.is_stored, rows, place.full(rows.shape[0], True, place.xp.bool))
        self.arrivals.append(rows)
        self.size += rows.shape[0]
        self.advance(rows.shape[0])
        return rows

    def meet(self, rows: Array, newcomers: Array) -> None:
        """Let `rows` find a nearer stored row among `newcomers`."""
        if not (rows.shape[0] and newcomers.shape[0]):
            return
        newcomers, known = self.index.place.xp.sort(newcomers), ops.take(self.sums, rows)
        found = nearest_in(self.index.subset(newcomers), self.index, rows, ceilings=known)
        sums, nearest = (part[:, 0] for part in renumber(found, newcomers))
        is_nearer = _precedes(sums, nearest, known, ops.take(self.nearest, rows))
        ops.put(self.sums, rows[is_nearer], sums[is_nearer])
        ops.put(self.nearest, rows[is_nearer], nearest[is_nearer])

    def gets_wrong(self, rows: Array) -> Array:
        return ops.take(self.codes, ops.take(self.nearest, rows)) != ops.take(self.codes, rows)


def _precedes(sums: Array, rows: Array, other_sums: Array, other_rows: Array) -> Array:
    return (sums < other_sums) | ((sums == other_sums) & (rows < other_rows))


def hart(index: Index, classes: Classes, order: Array, enough: float = np.inf) -> Array:
    """Hart's store, in order of arrival, for rows visited in `order`.

    It may stop early once it holds `enough` rows.
    """
    with progress("Condensing", None, "rows kept") as advance:
        store = _Store(index, classes, advance)
        added = store.add(order[:1])
        while added.shape[0] and store.size < enough:
            order = order[~ops.take(store.is_stored, order)]
            store.meet(order, added)
            added = _visit(store, order, enough)
    return index.place.xp.concat(store.arrivals)


def _visit(store: _Store, rows: Array, enough: float) -> Array:
    """Visit `rows`, which have met the whole store, in order; return those that join it.

    The second half meets what the first half adds in one search, so the result is Hart's own.
    """
    xp, n_rows = store.index.place.xp, rows.shape[0]
    is_wrong = store.gets_wrong(rows)
    n_wrong = int(xp.count_nonzero(is_wrong))
    if not n_wrong:
        return rows[:0]
    if n_rows == 1 or n_wrong * n_rows * (store.index.n_columns + 16) <= _TERMS_PER_SEARCH:
        return store.add(_settle(store, rows, is_wrong))
    added = _visit(store, rows[: n_rows // 2], enough)
    if store.size >= enough:
        return added
    store.meet(rows[n_rows // 2 :], added)
    return xp.concat([added, _visit(store, rows[n_rows // 2 :], enough)])


def _settle(store: _Store, rows: Array, starts_wrong: Array) -> Array:
    """Those of a block's `rows` that join, found on the host from the block's own sums."""
    index, values = store.index, store.index.take(rows)
    suspects = ops.flatnonzero(starts_wrong)
    tile = to_numpy(tile_sums(index.metric, values, index.take(ops.take(rows, suspects)))).T.copy()
    sums_to = dict(zip(to_numpy(suspects).tolist(), tile, strict=True))
    numbers, is_wrong = to_numpy(rows), to_numpy(starts_wrong).copy()
    codes, sums, nearest = (
        to_numpy(ops.take(array, rows)) for array in (store.codes, store.sums, store.nearest)
    )
    joined, at = [], int(is_wrong.argmax())
    while is_wrong[at]:
        joined.append(at)
        new = sums_to.get(at)
        if new is None:  # An earlier addition made this row wrong.
            new = to_numpy(tile_sums(index.metric, values, values[at : at + 1, :]))[:, 0]
        won = _precedes(new, numbers[at], sums, nearest).nonzero()[0]
        sums[won], nearest[won], is_wrong[won] = new[won], numbers[at], codes[won] != codes[at]
        is_wrong[at] = False
        at += int(is_wrong[at:].argmax())
    return index.place.put(numbers[joined])


def fast_condense(index: Index, classes: Classes) -> Array:
    """The store of FCNN1, in order of arrival."""
    xp, waiting = index.place.xp, index.place.arange(index.n_rows)
    with progress("Condensing", None, "rows kept") as advance:
        store = _Store(index, classes, advance)
        nominees = central_rows(index, waiting, *classes)
        while nominees.shape[0]:
            store.add(nominees)
            waiting = ops.flatnonzero(~store.is_stored)
            store.meet(waiting, nominees)
            nominees = _nominees(store, waiting[store.gets_wrong(waiting)])
    return xp.concat(store.arrivals)


def _nominees(store: _Store, wrong: Array) -> Array:
    """The closest of the `wrong` rows in the cell of each stored row."""
    cells, sums = ops.take(store.nearest, wrong), ops.take(store.sums, wrong)
    ranks = ranks_in_groups(cells, sums)
    # A later copy of a stored row changes no cell, so rounds that add only those run at once.
    decisive = ranks[(sums > 0) | (wrong < cells)]
    return wrong[ranks <= store.index.place.xp.min(decisive)] if decisive.shape[0] else wrong
