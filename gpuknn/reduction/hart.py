"""Hart condensing (1968): visit the rows in turn, and store each that the store gets wrong."""

import numpy as np

from ..backend import Array, namespace, ops, progress, scratch_bytes
from ..search import Index, RowFilter
from .classes import Classes
from .store import Store, precedes

# A block is searched a few times, against its own additions; larger ones would repeat too much.
_BLOCK_ROWS = 4096
# The most rivals that are listed for each row of a block.
_PLACES = 16


def hart_condense(
    index: Index, classes: Classes, order: Array, enough: float = np.inf, n_first: int = 1
) -> Array:
    """Hart's store, in order of arrival, for rows visited in `order`. It starts with `n_first`.

    Given `enough`, it may stop once it holds so many rows, and ties go to the first stored row.
    """
    with progress("Condensing", None, "rows kept") as advance:
        store, rows = Store(index, classes, advance), order
        added = store.add(order[:n_first])
        while added.shape[0] and store.size < enough:
            order = order[~ops.take(store.is_stored, order)]
            store.update(order, added)
            added = _visit(store, order, enough)
        if enough == np.inf:
            store.settle_ties(rows)
    return index.place.xp.concat(store.arrivals)


def _visit(store: Store, rows: Array, enough: float) -> Array:
    """Visit `rows`, whose nearest stored rows are known, in order; return those that join it.

    They are halved until a block can be settled at once. One search updates the second half with
    what the first half added, so the result is that of visiting them one by one.
    """
    xp, n_rows = store.index.place.xp, rows.shape[0]
    is_wrong = store.gets_wrong(rows)
    n_candidates = int(xp.count_nonzero(is_wrong & store.can_be_nearest(rows)))
    if not n_candidates:
        return store.add(rows[is_wrong])
    # If additions are few beside the store, no row is likely to have over `_PLACES` of them near.
    is_small = n_rows <= min(_BLOCK_ROWS, scratch_bytes() // (128 * _PLACES))
    if is_small and n_candidates <= max(_PLACES - 1, store.size // 2):
        joins = _settle(store, rows, is_wrong)
        if joins is not None:
            return store.add(rows[joins])
    added = _visit(store, rows[: n_rows // 2], enough)
    if store.size >= enough:
        return added
    store.update(rows[n_rows // 2 :], added)
    return xp.concat([added, _visit(store, rows[n_rows // 2 :], enough)])


def _settle(store: Store, rows: Array, starts_wrong: Array) -> Array | None:
    """Which of a block's `rows` join the store, or None if a row has too many rivals to tell.

    A row's rivals are the candidates that are nearer than its nearest stored row. The candidates
    start as the misclassified rows, and grow until they include all those that join.
    """
    index, xp = store.index, store.index.place.xp
    by_number, positions = xp.argsort(rows), index.place.arange(rows.shape[0])
    codes, rdist, nearest = (ops.take(of, rows) for of in (store.codes, store.rdist, store.nearest))
    joins, is_candidate, can_be_nearest = (
        starts_wrong,
        xp.zeros_like(starts_wrong),
        store.can_be_nearest(rows),
    )
    while xp.any(joins & can_be_nearest & ~is_candidate):
        is_candidate = is_candidate | (joins & can_be_nearest)
        candidates = by_number[ops.take(is_candidate, by_number)]
        members = ops.take(rows, candidates)
        found = index.nearest(index.own(rows), _PLACES, RowFilter(among=members), rdist)
        rivals = ops.take(candidates, xp.searchsorted(members, found.indices))  # (rows, places)
        is_nearer = precedes(found.rdist, ops.take(rows, rivals), rdist[:, None], nearest[:, None])
        if xp.any(is_nearer[:, -1]):
            return None
        joins = _fixed_point(
            joins, starts_wrong, codes, rivals, is_nearer & (rivals < positions[:, None])
        )
    return joins


def _fixed_point(
    guess: Array, starts_wrong: Array, codes: Array, rivals: Array, counts: Array
) -> Array:
    """Which rows join, if each takes the class of its first rival that `counts` and joins.

    Each row depends on earlier rows alone, so iterating from any guess converges, and to the
    outcome of visiting them one by one.
    """
    xp, joins = namespace(guess), namespace(guess).asarray(guess, copy=True)
    rows = ops.flatnonzero(xp.any(counts, axis=1))
    rivals, counts, default = (ops.take(array, rows) for array in (rivals, counts, starts_wrong))
    misleads = ops.take(codes, rivals) != ops.take(codes, rows)[:, None]  # (rows, places)
    while True:
        is_stored = counts & ops.take(joins, rivals)
        first = xp.argmax(xp.astype(is_stored, xp.int8), axis=1)[:, None]
        has_rival, is_misled = (ops.take_in_rows(of, first)[:, 0] for of in (is_stored, misleads))
        decided = xp.where(has_rival, is_misled, default)
        if xp.all(decided == ops.take(joins, rows)):
            return joins
        ops.put(joins, rows, decided)
