"""Nearest-neighbour chains (Fayed and Atiya 2009).

The chain of x_0 goes to x_1, its nearest row in the other class, then to x_2, the row of x_0's
class nearest to x_1, and so on until two rows are each other's nearest. From x_2 on it is the chain
of x_2, so a table of every row's first two steps holds all the chains.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ..backend import Array, namespace, ops, place_of
from ..search import (
    MAX_RESULTS,
    NO_ROW,
    Index,
    Matches,
    Requests,
    RowsByClass,
    nearest_of_each,
    no_matches,
)
from .classes import Classes
from .enemies import nearest_enemies


class Links(NamedTuple):
    """The first two steps of some chains, as (chains, 1) matches."""

    out: Matches  # from x_0 to x_1
    back: Matches  # from x_1 to x_2


class Chains(NamedTuple):
    """The named tuple that `nearest_neighbor_chains` returns.

    Attributes
    ----------
    indices : int64 array of shape (rows, longest)
        The row numbers along each row's chain, which starts with the row itself. -1 pads the end.
    distances : float64 array of shape (rows, longest - 1)
        The length of each step. NaN pads the end.
    lengths : int64 array of shape (rows,)
        The number of rows in each chain.

    See Also
    --------
    nearest_neighbor_chains : Finds them.

    Examples
    --------
    >>> from gpuknn import nearest_neighbor_chains
    >>> indices, distances, lengths = nearest_neighbor_chains([[0], [2], [6]], ["a", "a", "b"])
    >>> indices.tolist(), lengths.tolist()
    ([[0, 2, 1], [1, 2, -1], [2, 1, -1]], [3, 2, 2])
    """

    indices: Array
    distances: Array
    lengths: Array


class Linker:
    """Finds the first two steps of chains, among the ascending `rows` or among all."""

    def __init__(self, index: Index, classes: Classes, rows: Array | None = None) -> None:
        self.index, self.classes = index, classes
        self.rows = index.place.arange(index.n_rows) if rows is None else rows
        self.class_rows = RowsByClass.of(classes.codes, classes.n_classes, rows)
        self.present = ops.flatnonzero(self.class_rows.sizes > 0)  # the classes that have rows

    def against(self, rows: Array, rivals: Array) -> Links:
        """The links of each of `rows` against the class given for it, which is not its own."""
        return self._there_and_back(rows, self.nearest(rows, rivals))

    def against_rest(self) -> Links:
        """The links of every row against all other classes together."""
        out = nearest_enemies(self.index, self.classes, self.rows)
        return (
            Links(out, out) if self.present.shape[0] == 1 else self._there_and_back(self.rows, out)
        )

    def against_one(self, rival: int) -> Links:
        """The links of every row against one class, whose own rows get none."""
        place = self.index.place
        rows = ops.flatnonzero(self.classes.codes != rival)
        found = self.against(rows, place.full(rows.shape[0], rival, place.xp.int64))
        links = Links(*(no_matches(place, self.index.n_rows, 1) for _ in Links._fields))
        for whole, part in zip((*links.out, *links.back), (*found.out, *found.back), strict=True):
            ops.put(whole, rows, part)
        return links

    def nearest(self, rows: Array, codes: Array) -> Matches:
        """For each of `rows`, the nearest row of the class given for it."""
        return nearest_of_each(self.index, self.class_rows, self.index.rows, Requests(rows, codes))

    def _there_and_back(self, rows: Array, out: Matches) -> Links:
        # Many chains pass through the same x_1, which then needs one search for them all.
        n_rows, own = self.index.n_rows, ops.take(self.classes.codes, rows)
        turns, taken = namespace(rows).unique_inverse(own * n_rows + out.indices[:, 0])
        back = self.nearest(turns % n_rows, turns // n_rows)
        return Links(out, Matches(*(ops.take(part, taken) for part in back)))


def follow(index: Index, links: Links) -> Chains:
    """Every row's whole chain, from the `links` of every row."""
    place, n_rows = index.place, index.n_rows
    xp, longest = place.xp, 1
    for _ in _steps(links):
        longest += 1
        if n_rows * longest > MAX_RESULTS:
            raise ValueError(
                f"{n_rows:,} chains of {longest:,} rows or more exceed the limit of "
                f"{MAX_RESULTS:,} results. Pass fewer rows."
            )
    indices = place.full((n_rows, longest), NO_ROW, xp.int64)
    distances = place.full((n_rows, longest - 1), xp.nan, xp.float64)
    indices[:, 0], lengths = place.arange(n_rows), place.full(n_rows, 1, xp.int64)
    for step, (is_going, rows, rdist) in enumerate(_steps(links)):
        indices[:, step + 1] = xp.where(is_going, rows, NO_ROW)
        distances[:, step] = xp.where(is_going, index.metric.to_distances(rdist), xp.nan)
        lengths += xp.astype(is_going, xp.int64)
    return Chains(indices, distances, lengths)


def _steps(links: Links) -> Iterator[tuple[Array, Array, Array]]:
    """Advance all chains together: which go on, the row that each reaches, and the step's rdist."""
    place = place_of(links.out.rdist)
    xp, n_rows = place.xp, links.out.rdist.shape[0]
    here = before = place.arange(n_rows)
    is_going, last = links.out.indices[:, 0] != NO_ROW, place.full(n_rows, xp.inf, xp.float64)
    while True:
        start = here  # x_j at even j, whose links are the next two steps
        for link in links:
            rdist, rows = (ops.take(part[:, 0], start) for part in link)
            # A chain goes on while its next row ranks before the one that it came from. Unlike
            # "differs from", this also ends the chains of a metric that is not symmetric.
            is_going = is_going & ((rdist < last) | ((rdist == last) & (rows < before)))
            if not xp.any(is_going):
                return
            yield is_going, rows, rdist
            before, here, last = here, xp.where(is_going, rows, start), rdist
