"""The store that condensing grows, until 1-NN on it gets every other row right."""

from collections.abc import Callable

from ..backend import Array, has_duplicates, ops, place_of, runs_of_duplicates
from ..inputs import is_sparse
from ..search import NO_ROW, Index, RowFilter
from .classes import Classes
from .groups import least_of_groups, ranks_in_groups
from .judging import Judge


def _duplicate_numbers(index: Index) -> Array | None:
    """A number for each row that only its duplicates share; None if they are too few to matter."""
    with (home := place_of(index.rows)).active():
        if is_sparse(index.rows) or not has_duplicates(index.rows, 8):
            return None
        order, is_first = runs_of_duplicates(index.rows, index.threads)
        numbers = home.empty(index.n_rows, home.xp.int64)
        ops.put(numbers, order, ops.run_numbers(is_first))
    return index.place.put(numbers)


class Store:
    """The stored rows in order of arrival, and for each row the nearest of them so far."""

    def __init__(self, index: Index, classes: Classes, advance: Callable[[int], None]) -> None:
        place, xp = index.place, index.place.xp
        self.index, self.classes, self.codes, self.advance = index, classes, classes.codes, advance
        self.arrivals: list[Array] = []
        self.size = 0
        self.is_stored = place.zeros(index.n_rows, xp.bool)
        self.rdist = place.full(index.n_rows, xp.inf, xp.float64)
        self.nearest = place.full(index.n_rows, NO_ROW, xp.int64)
        self.duplicate_of = _duplicate_numbers(index)
        # Whether another stored row is as near, not counting later duplicates.
        self.is_tied = place.zeros(index.n_rows, xp.bool)
        if self.duplicate_of is not None:
            self.first_stored = place.full(
                index.n_rows, index.n_rows, xp.int64
            )  # by duplicate number

    def add(self, rows: Array) -> Array:
        if not rows.shape[0]:
            return rows
        place = self.index.place
        ops.put(self.is_stored, rows, place.full(rows.shape[0], True, place.xp.bool))
        if self.duplicate_of is not None:
            eligible = rows[self.can_be_nearest(rows)]
            firsts = ops.take(
                eligible, least_of_groups(ops.take(self.duplicate_of, eligible), eligible)
            )
            ops.put(self.first_stored, ops.take(self.duplicate_of, firsts), firsts)
        self.arrivals.append(rows)
        self.size += rows.shape[0]
        self.advance(rows.shape[0])
        return rows

    def can_be_nearest(self, rows: Array) -> Array:
        """A mask of the `rows` that have no lower duplicate in the store, to win their ties."""
        if self.duplicate_of is None:
            return rows >= 0
        return rows <= ops.take(self.first_stored, ops.take(self.duplicate_of, rows))

    def update(self, rows: Array, newcomers: Array) -> None:
        """Let `rows` find a nearer stored row among `newcomers`."""
        newcomers = newcomers[self.can_be_nearest(newcomers)]
        if not (rows.shape[0] and newcomers.shape[0]):
            return
        index, known = self.index, ops.take(self.rdist, rows)
        newcomers = index.place.xp.sort(newcomers)
        found = index.nearest(index.own(rows), 2, RowFilter(among=newcomers), known)
        rdist, nearest = found.rdist[:, 0], found.indices[:, 0]
        earlier = ops.take(self.nearest, rows)
        is_nearer = precedes(rdist, nearest, known, earlier)
        ties_earlier = ((rdist == known) & (nearest != earlier)) | ops.take(self.is_tied, rows)
        is_tied = (found.rdist[:, 1] == rdist) & (rdist <= known)
        ops.put(self.is_tied, rows, is_tied | (ties_earlier & (rdist >= known)))
        ops.put(self.rdist, rows[is_nearer], rdist[is_nearer])
        ops.put(self.nearest, rows[is_nearer], nearest[is_nearer])

    def gets_wrong(self, rows: Array) -> Array:
        """Whether 1-NN on the store misclassifies each of `rows`."""
        return ops.take(self.codes, ops.take(self.nearest, rows)) != ops.take(self.codes, rows)

    def settle_ties(self, rows: Array) -> None:
        """Add some of `rows` until the others are also right when tied stored rows share the vote.

        A row that its own duplicates outvote is past help, and is left out.
        """
        judge, quota = Judge.of(self.index, self.classes), 1
        everyone = judge.only(self.index.place.xp.sort(rows))
        while (rows := rows[~ops.take(self.is_stored, rows)]).shape[0]:
            is_wrong = self.gets_wrong(rows)
            is_tied = ops.take(self.is_tied, rows) | (self.duplicate_of is not None)
            if (tied := ops.flatnonzero(is_tied)).shape[0]:
                stored = judge.only(ops.flatnonzero(self.is_stored))
                ops.put(is_wrong, tied, ~stored.upholds(ops.take(rows, tied), 1, are_voters=False))
            if (twins := ops.flatnonzero(is_wrong & (ops.take(self.rdist, rows) == 0))).shape[0]:
                ops.put(
                    is_wrong, twins, everyone.upholds(ops.take(rows, twins), 1, are_voters=False)
                )
            if not (wrong := self.index.place.xp.sort(rows[is_wrong])).shape[0]:
                return
            # One row of a cell may mend the others, but duplicates of stored rows win by numbers.
            rdist = ops.take(self.rdist, wrong)
            ranks = ranks_in_groups(ops.take(self.nearest, wrong), rdist)
            self.update(rows, self.add(wrong[(ranks == 0) | ((rdist == 0) & (ranks < quota))]))
            quota = min(2 * quota, rows.shape[0])


def precedes(rdist: Array, rows: Array, other_rdist: Array, other_rows: Array) -> Array:
    """The neighbour order: by reduced distance, then by row."""
    return (rdist < other_rdist) | ((rdist == other_rdist) & (rows < other_rows))
