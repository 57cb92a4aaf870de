"""Wilson editing: drop the rows that their nearest other rows outvote."""

from ..backend import Array, map_blocks, ops, progress
from ..search import Index, Matches, RowFilter
from ..voting import NO_CLASS, Voters, VoteRule
from .classes import Classes
from .shortlists import Shortlists


def is_upheld(rule: VoteRule, voters: Voters, own: Array) -> Array:
    """Whether the vote goes to each row's `own` class. A row with no voters is not outvoted."""
    winners = rule.winners(voters)
    return (winners == own) | (winners == NO_CLASS)


def agrees(index: Index, classes: Classes, own: Array, found: Matches) -> Array:
    """Whether the vote of the rows `found` upholds each query's `own` class."""
    voters = Voters(found.rdist, ops.take(classes.codes, found.indices), classes.n_classes)
    return is_upheld(VoteRule(index.metric), voters, own)


def wilson_edit(index: Index, classes: Classes, k: int) -> Array:
    """Keep the rows whose class wins the vote of their k nearest other rows."""
    keep = index.place.empty(index.n_rows, index.place.xp.bool)
    for block, found in index.blocks(None, k):
        keep[block] = agrees(index, classes, classes.codes[block], found)
    return keep


def wilson_among(index: Index, classes: Classes, rows: Array, k: int) -> Array:
    """`wilson_edit` as if there were only the ascending `rows`: a mask of them."""
    found = index.nearest(index.own(rows), k, RowFilter(own_rows=rows, among=rows))
    return agrees(index, classes, ops.take(classes.codes, rows), found)


def repeated_wilson(index: Index, classes: Classes, k: int) -> Array:
    """Wilson editing of the rows left, with k capped at their number, until none is dropped."""
    lists = Shortlists(index, width=2 * k + 6, least=k)
    live = index.place.arange(index.n_rows)
    with progress("Editing", None, "passes") as advance:
        while live.shape[0] > 1:
            outvoted = _outvoted(lists, classes, live, min(k, live.shape[0] - 1))
            if not outvoted.shape[0]:
                break
            lists.drop(outvoted)
            live = ops.flatnonzero(lists.is_live)
            advance(1)
    return lists.is_live


def _outvoted(lists: Shortlists, classes: Classes, live: Array, k: int) -> Array:
    def is_kept(rows: Array) -> Array:
        return agrees(lists.index, classes, classes.take(rows).codes, lists.nearest(rows, k))

    lists.refill(live, k)
    return live[~map_blocks(is_kept, live, width=lists.width)]
