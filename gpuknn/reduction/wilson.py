"""Wilson editing: drop the rows that their nearest other rows outvote."""

from ..backend import Array, ops, progress
from ..search import Index
from .classes import Classes
from .judging import Judge
from .shortlists import Shortlists


def wilson_edit(index: Index, classes: Classes, k: int) -> Array:
    """Keep the rows whose class wins the vote of their k nearest other rows."""
    index.check_k(k, leave_self_out=True)
    return Judge.of(index, classes).upholds(None, k, are_voters=True)


def wilson_among(index: Index, classes: Classes, rows: Array, k: int) -> Array:
    """`wilson_edit` as if there were only the ascending `rows`: a mask of them."""
    return Judge.of(index, classes).only(rows).upholds(rows, k, are_voters=True)


def repeated_wilson(index: Index, classes: Classes, k: int, is_spared: Array) -> Array:
    """Wilson editing of the rows left, with k capped at their number, until none is dropped."""
    lists, judge = Shortlists(index, width=2 * k + 6, least=k), Judge.of(index, classes)
    live = index.place.arange(index.n_rows)
    with progress("Editing", None, "passes") as advance:
        while live.shape[0] > 1:
            k = min(k, live.shape[0] - 1)
            lists.refill(live, min(k + 1, lists.width))
            upheld = judge.only(live).upholds_listed(lists, live, k, are_voters=True)
            outvoted = live[~(upheld | ops.take(is_spared, live))]
            if not outvoted.shape[0]:
                break
            lists.drop(outvoted)
            live = ops.flatnonzero(lists.is_live)
            advance(1)
    return lists.is_live
