"""Condensing: growing a store of rows until 1-NN on it gets every other row right."""

from collections.abc import Callable

import numpy as np

from ..backend import (
    Array,
    block_rows,
    fill_blocks,
    has_duplicates,
    namespace,
    ops,
    place_of,
    progress,
    runs_of_duplicates,
    scratch_bytes,
    spans,
)
from ..inputs import is_sparse
from ..metrics import widened
from ..search import NO_ROW, Index, RowFilter
from .classes import Classes
from .groups import central_rows, least_of_groups, ranks_in_groups

# A block is searched a few times, against its own additions; larger ones would repeat too much.
_BLOCK_ROWS = 4096
# The most additions that each row of a block can keep track of.
_PLACES = 16


def _duplicate_numbers(index: Index) -> Array | None:
    """A number for each row that only its duplicates share; None if they are too few to matter."""
    with (home := place_of(index.rows)).active():
        if is_sparse(index.rows) or not has_duplicates(index.rows, 8):
            return None
        order, is_first = runs_of_duplicates(index.rows, index.threads)
        numbers = home.empty(index.n_rows, home.xp.int64)
        ops.put(numbers, order, ops.run_numbers(is_first))
    return index.place.put(numbers)


class _Store:
    """The stored rows in order of arrival, and the nearest of them that each row has met."""

    def __init__(self, index: Index, classes: Classes, advance: Callable[[int], None]) -> None:
        place, xp = index.place, index.place.xp
        self.index, self.codes, self.advance = index, classes.codes, advance
        self.arrivals: list[Array] = []
        self.size = 0
        self.is_stored = place.zeros(index.n_rows, xp.bool)
        self.rdist = place.full(index.n_rows, xp.inf, xp.float64)
        self.nearest = place.full(index.n_rows, NO_ROW, xp.int64)
        self.duplicate_of = _duplicate_numbers(index)
        if self.duplicate_of is not None:
            self.first_stored = place.full(index.n_rows, index.n_rows, xp.int64)  # of each kind

    def add(self, rows: Array) -> Array:
        if not rows.shape[0]:
            return rows
        place = self.index.place
        ops.put(self.is_stored, rows, place.full(rows.shape[0], True, place.xp.bool))
        if self.duplicate_of is not None:
            leading = rows[self.can_lead(rows)]
            firsts = ops.take(
                leading, least_of_groups(ops.take(self.duplicate_of, leading), leading)
            )
            ops.put(self.first_stored, ops.take(self.duplicate_of, firsts), firsts)
        self.arrivals.append(rows)
        self.size += rows.shape[0]
        self.advance(rows.shape[0])
        return rows

    def can_lead(self, rows: Array) -> Array:
        """A mask of the `rows` with no earlier copy in the store, which would win every tie."""
        if self.duplicate_of is None:
            return rows >= 0
        return rows <= ops.take(self.first_stored, ops.take(self.duplicate_of, rows))

    def meet(self, rows: Array, newcomers: Array) -> None:
        """Let `rows` find a nearer stored row among `newcomers`."""
        newcomers = newcomers[self.can_lead(newcomers)]
        if not (rows.shape[0] and newcomers.shape[0]):
            return
        index, known = self.index, ops.take(self.rdist, rows)
        newcomers = index.place.xp.sort(newcomers)
        found = index.nearest(index.own(rows), 1, RowFilter(among=newcomers), known)
        rdist, nearest = found.rdist[:, 0], found.indices[:, 0]
        is_nearer = _precedes(rdist, nearest, known, ops.take(self.nearest, rows))
        ops.put(self.rdist, rows[is_nearer], rdist[is_nearer])
        ops.put(self.nearest, rows[is_nearer], nearest[is_nearer])

    def gets_wrong(self, rows: Array) -> Array:
        return ops.take(self.codes, ops.take(self.nearest, rows)) != ops.take(self.codes, rows)


def _precedes(rdist: Array, rows: Array, other_rdist: Array, other_rows: Array) -> Array:
    return (rdist < other_rdist) | ((rdist == other_rdist) & (rows < other_rows))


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
    n_suspects = int(xp.count_nonzero(is_wrong & store.can_lead(rows)))
    if not n_suspects:
        return store.add(rows[is_wrong])
    # Few additions to a large store seldom fall near the same row, so its list will hold them.
    is_small = n_rows <= min(_BLOCK_ROWS, scratch_bytes() // (128 * _PLACES))
    if is_small and n_suspects <= max(_PLACES - 1, store.size // 2):
        joins = _settle(store, rows, is_wrong)
        if joins is not None:
            return store.add(rows[joins])
    added = _visit(store, rows[: n_rows // 2], enough)
    if store.size >= enough:
        return added
    store.meet(rows[n_rows // 2 :], added)
    return xp.concat([added, _visit(store, rows[n_rows // 2 :], enough)])


def _settle(store: _Store, rows: Array, starts_wrong: Array) -> Array | None:
    """Which of a block's `rows` join the store, or None if the block is too crowded to tell.

    The suspects are the rows that may join. They grow until they include all those that do.
    """
    index, xp = store.index, store.index.place.xp
    by_number, positions = xp.argsort(rows), index.place.arange(rows.shape[0])
    codes, rdist, nearest = (ops.take(of, rows) for of in (store.codes, store.rdist, store.nearest))
    joins, is_suspect, can_lead = starts_wrong, xp.zeros_like(starts_wrong), store.can_lead(rows)
    while xp.any(joins & can_lead & ~is_suspect):
        is_suspect = is_suspect | (joins & can_lead)
        suspects = by_number[ops.take(is_suspect, by_number)]
        members = ops.take(rows, suspects)
        found = index.nearest(index.own(rows), _PLACES, RowFilter(among=members), rdist)
        rivals = ops.take(suspects, xp.searchsorted(members, found.indices))  # (rows, places)
        is_nearer = _precedes(found.rdist, ops.take(rows, rivals), rdist[:, None], nearest[:, None])
        if xp.any(is_nearer[:, -1]):
            return None
        joins = _fates(
            joins, starts_wrong, codes, rivals, is_nearer & (rivals < positions[:, None])
        )
    return joins


def _fates(guess: Array, starts_wrong: Array, codes: Array, rivals: Array, counts: Array) -> Array:
    """Which rows join, if each follows the first of its `rivals` that `counts` and joins.

    A row's fate depends on earlier rows alone. So deciding them all from a guess, again and again,
    comes to rest, and on the outcome of visiting them one by one.
    """
    xp, joins = namespace(guess), namespace(guess).asarray(guess, copy=True)
    rows = ops.flatnonzero(xp.any(counts, axis=1))
    rivals, counts, default = (ops.take(array, rows) for array in (rivals, counts, starts_wrong))
    misleads = ops.take(codes, rivals) != ops.take(codes, rows)[:, None]  # (rows, places)
    while True:
        is_stored = counts & ops.take(joins, rivals)
        first = xp.argmax(xp.astype(is_stored, xp.int8), axis=1)[:, None]
        has_rival, is_misled = (ops.take_in_rows(of, first)[:, 0] for of in (is_stored, misleads))
        fates = xp.where(has_rival, is_misled, default)
        if xp.all(fates == ops.take(joins, rows)):
            return joins
        ops.put(joins, rows, fates)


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
    cells, rdist = ops.take(store.nearest, wrong), ops.take(store.rdist, wrong)
    ranks = ranks_in_groups(cells, rdist)
    # A later copy of a stored row changes no cell, so rounds that add only those run at once.
    is_idle = (rdist == 0) & (wrong > cells)
    if (at := ops.flatnonzero(is_idle)).shape[0]:
        ops.put(is_idle, at, _are_duplicates(store.index, ops.take(wrong, at), ops.take(cells, at)))
    decisive = ranks[~is_idle]
    return wrong[ranks <= store.index.place.xp.min(decisive)] if decisive.shape[0] else wrong


def _are_duplicates(index: Index, rows: Array, others: Array) -> Array:
    """Whether each pair is equal. A rdist of 0 does not say so under the cosine, or with gaps."""
    xp = index.place.xp

    def compare(block: slice) -> Array:
        a, b = (
            widened(index.metric.as_queries(index.take(each[block]))) for each in (rows, others)
        )
        return xp.all((a == b) | (xp.isnan(a) & xp.isnan(b)), axis=1)

    size = block_rows(index.place, 40 * index.n_columns)
    return fill_blocks(compare, spans(rows.shape[0], size), blas=False)
