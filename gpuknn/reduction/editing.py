"""Editing: dropping the rows that their neighbours disagree with."""

import numpy as np

from ..backend import Array, fill_blocks, ops, progress
from ..search import Index, Matches, RowFilter
from ..voting import NO_CLASS, Voters, VoteRule
from .classes import Classes
from .shortlists import Shortlists


def is_upheld(rule: VoteRule, voters: Voters, own: Array) -> Array:
    """Whether the vote goes to each row's `own` class. A row with no voters is not outvoted."""
    winners = rule.winners(voters)
    return (winners == own) | (winners == NO_CLASS)


def _agree(index: Index, classes: Classes, own: Array, found: Matches) -> Array:
    voters = Voters(found.rdist, ops.take(classes.codes, found.indices), classes.n_classes)
    return is_upheld(VoteRule(index.metric), voters, own)


def wilson(index: Index, classes: Classes, k: int) -> Array:
    """Keep the rows whose class wins the vote of their k nearest other rows."""
    keep = index.place.empty(index.n_rows, index.place.xp.bool)
    for block, found in index.blocks(None, k):
        keep[block] = _agree(index, classes, classes.codes[block], found)
    return keep


def wilson_among(index: Index, classes: Classes, rows: Array, k: int) -> Array:
    """`wilson` as if there were only the ascending `rows`: a mask of them."""
    found = index.nearest(index.own(rows), k, RowFilter(own_rows=rows, among=rows))
    return _agree(index, classes, ops.take(classes.codes, rows), found)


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
    xp = lists.index.place.xp
    lists.top_up(live, k)

    def agree(block: slice) -> Array:
        entries, is_usable = lists.usable(live[block])
        is_voter = is_usable & (xp.cumulative_sum(xp.astype(is_usable, xp.int32), axis=1) <= k)
        rdist = ops.take(lists.rdist, live[block])
        found = Matches(*(xp.reshape(part[is_voter], (-1, k)) for part in (rdist, entries)))
        return _agree(lists.index, classes, ops.take(classes.codes, live[block]), found)

    return live[~fill_blocks(agree, lists.blocks(live.shape[0]), blas=False)]


def without_tomek_links(index: Index, classes: Classes) -> Array:
    """Keep all but the pairs of mutual nearest neighbours whose classes differ."""
    place = index.place
    if index.n_rows == 1:
        return place.full(1, True, place.xp.bool)
    rdist, nearest = (part[:, 0] for part in index.nearest(None, 1))
    is_mutual = ops.take(nearest, nearest) == place.arange(index.n_rows)
    is_mutual &= rdist < index.metric.undefined_rdist
    return ~is_mutual | (ops.take(classes.codes, nearest) == classes.codes)


def holdout(index: Index, classes: Classes, test_size: float, rng: np.random.Generator) -> Array:
    """Keep the rows of a random test part that 1-NN on the other rows gets right."""
    n_rows = index.n_rows
    n_test = min(max(1, round(test_size * n_rows)), n_rows - 1)
    keep = index.place.put(rng.permutation(n_rows) < n_test)
    test = ops.flatnonzero(keep)
    nearest = index.nearest(index.own(test), 1, RowFilter(among=ops.flatnonzero(~keep)))
    ops.put(keep, test, _agree(index, classes, ops.take(classes.codes, test), nearest))
    return keep
