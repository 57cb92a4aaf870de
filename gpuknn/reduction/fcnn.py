"""FCNN1 (Angiulli 2007): each stored row nominates the closest wrong row of its Voronoi cell."""

from ..backend import Array, map_blocks, ops, progress
from ..metrics import widened
from ..search import Index
from .classes import Classes, mask_of
from .groups import central_rows, ranks_in_groups
from .store import Store


def fast_condense(index: Index, classes: Classes, is_spared: Array) -> Array:
    """The store of FCNN1, in order of arrival. It starts with the central and the spared rows."""
    xp, waiting = index.place.xp, index.place.arange(index.n_rows)
    with progress("Condensing", None, "rows kept") as advance:
        store = Store(index, classes, advance)
        central = central_rows(index, waiting, classes.codes, classes.n_classes)
        nominees = ops.flatnonzero(mask_of(index, central) | is_spared)
        while nominees.shape[0]:
            store.add(nominees)
            waiting = ops.flatnonzero(~store.is_stored)
            store.update(waiting, nominees)
            nominees = _nominees(store, waiting[store.gets_wrong(waiting)])
        store.settle_ties(index.place.arange(index.n_rows))
    return xp.concat(store.arrivals)


def _nominees(store: Store, wrong: Array) -> Array:
    """The closest of the `wrong` rows in the cell of each stored row."""
    cells, rdist = ops.take(store.nearest, wrong), ops.take(store.rdist, wrong)
    ranks = ranks_in_groups(cells, rdist)
    # A higher duplicate of a stored row changes no cell, so rounds that add only those are merged.
    is_inert = (rdist == 0) & (wrong > cells)
    if (at := ops.flatnonzero(is_inert)).shape[0]:
        ops.put(
            is_inert, at, _are_duplicates(store.index, ops.take(wrong, at), ops.take(cells, at))
        )
    decisive = ranks[~is_inert]
    return wrong[ranks <= store.index.place.xp.min(decisive)] if decisive.shape[0] else wrong


def _are_duplicates(index: Index, rows: Array, others: Array) -> Array:
    """Whether each pair is equal. Under the cosine, or with missing values, 0 apart is not."""
    xp = index.place.xp

    def are_equal(*pair: Array) -> Array:
        a, b = (widened(index.metric.as_queries(index.take(each))) for each in pair)
        return xp.all((a == b) | (xp.isnan(a) & xp.isnan(b)), axis=1)

    return map_blocks(are_equal, rows, others, width=index.n_columns)
