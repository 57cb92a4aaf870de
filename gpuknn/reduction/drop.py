"""DROP1 to DROP5 (Wilson and Martinez 2000): drop a row if its associates do as well without it.

| variant | first | then, by falling distance to the nearest enemy |
|---|---|---|
| 1 | a pass in row order, in which dropped rows stop being associates | |
| 2 | | one pass |
| 3 | Wilson editing | one pass |
| 4 | a pass in row order, over the rows that Wilson editing would drop | one pass |
| 5 | a pass by rising distance to the nearest enemy | passes until none drops a row |
"""

import numpy as np

from ..backend import Array, memory_share, progress, to_numpy
from ..search import Index
from .associates import Associates
from .classes import Classes
from .enemies import nearest_enemies
from .wilson import wilson_edit

DROP_VARIANTS = (1, 2, 3, 4, 5)


def drop_rows(index: Index, classes: Classes, k: int, variant: int, is_spared: Array) -> Array:
    """A mask of the rows that a variant of DROP keeps."""
    codes, may_go = to_numpy(classes.codes).tolist(), ~to_numpy(is_spared)
    is_noise = np.zeros(index.n_rows, bool)
    if variant in (3, 4):
        is_noise = may_go & ~to_numpy(wilson_edit(index, classes, k))
    associates = Associates(index, ~is_noise | (variant != 3), k, of_kept_only=variant == 1)

    def by_enemy_distance(sign: int) -> Array:
        rows = np.flatnonzero(associates.is_kept)
        with memory_share(0.5):  # The associates hold the rest.
            rdist = to_numpy(nearest_enemies(index, classes, index.place.put(rows)).rdist)[:, 0]
        return rows[np.argsort(sign * rdist, kind="stable")]

    def visit(rows: Array) -> int:
        n_before = np.count_nonzero(associates.is_kept)
        with progress("Dropping", len(rows)) as advance:
            for row in rows.tolist():
                if may_go[row] and _gain_without(row, associates, codes) >= 0:
                    associates.drop(row)
                advance(1)
        return int(n_before - np.count_nonzero(associates.is_kept))

    if variant == 1:
        visit(np.arange(index.n_rows))
    elif variant == 5:
        visit(by_enemy_distance(+1))
        while visit(by_enemy_distance(-1)):
            pass
    else:
        if variant == 4:
            visit(np.flatnonzero(is_noise))
        visit(by_enemy_distance(-1))
    return index.place.put(associates.is_kept)


def _gain_without(row: int, associates: Associates, codes: list[int]) -> int:
    """How many more of its associates are classified rightly without `row` than with it."""
    gain, k = 0, associates.k
    for other in associates.of(row):
        nearest, own = associates.nearest[other], codes[other]
        votes = [codes[each] for each in nearest]
        if votes.count(own) <= k:  # Otherwise both votes are unanimous.
            gain -= _winner(votes[:k]) == own
            del votes[nearest.index(row)]
            gain += _winner(votes) == own
    return gain


def _winner(votes: list[int]) -> int | None:
    """The commonest class; of several, the one that comes first."""
    return max(votes, key=votes.count, default=None)
