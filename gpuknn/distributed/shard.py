"""What lives on a worker: one run of training rows, and its answers."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple
from uuid import uuid4

from ..backend import HOST, Array, ops, to_numpy
from ..inputs import is_read_only_map
from ..search import Index, Matches, RowFilter, merge, renumber


class Queries(NamedTuple):
    """A block of checked queries on the host. Training rows bring what is known of them."""

    rows: Array
    codes: Array | None = None
    groups: Array | None = None


class Found(NamedTuple):
    """`Matches` numbered across all shards, with what the vote needs to know of each row."""

    rdist: Array  # all (queries, k), on the host
    indices: Array
    codes: Array
    weights: Array | None


def merge_found(k: int, *answers: Found) -> Found:
    """The best k of the `answers` of consecutive shards."""

    def merge_two(earlier: Found, later: Found) -> Found:
        # Merging column numbers in place of rows gives an order that every field can follow.
        columns = [
            HOST.xp.broadcast_to(first + HOST.arange(found.rdist.shape[1]), found.rdist.shape)
            for first, found in ((0, earlier), (earlier.rdist.shape[1], later))
        ]
        _, order = merge(Matches(earlier.rdist, columns[0]), Matches(later.rdist, columns[1]), k)
        return Found._make(
            None if a is None else ops.take_in_rows(HOST.xp.concat([a, b], axis=1), order)
            for a, b in zip(earlier, later, strict=True)
        )

    return reduce(merge_two, answers)


@dataclass(eq=False, repr=False)
class Shard:
    """Training rows, indexed on whichever device their worker has."""

    rows: Any
    make_index: Callable[[Any], Index]
    numbers: Array | int  # in the whole training set: of each row or, with no gaps, of the first
    codes: Array  # this and the rest are (rows,) on the host
    weights: Array | None = None
    groups: Array | None = None
    _index: Index | None = field(default=None, kw_only=True)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)
    _token: str = field(default_factory=lambda: uuid4().hex, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        # Spilled or moved, it is indexed anew: the next worker may have another device.
        vectors = (self.numbers, self.codes, self.weights, self.groups)
        return Shard, (to_numpy(self.rows), self.make_index, *vectors)

    def __dask_tokenize__(self) -> str:
        # Without a cluster, a shard sits in the graphs that Dask hashes.
        return self._token

    def __sizeof__(self) -> int:
        # Dask weighs memory and transfers by this.
        arrays = (self.rows, self.numbers, self.codes, self.weights, self.groups)
        return sum(getattr(array, "nbytes", 0) for array in arrays if not is_read_only_map(array))

    @property
    def index(self) -> Index:
        with self._lock:
            if self._index is None:
                self._index = self.make_index(self.rows)
                self.rows = self._index.rows
            return self._index

    def prepared(self, n_queries: int, k: int) -> "Shard":
        self.index.prepare(n_queries, k)
        return self

    def row_numbers(self) -> Array:
        if isinstance(self.numbers, int):
            return HOST.arange(self.numbers, self.numbers + self.codes.shape[0])
        return self.numbers

    def subset(self, keep: Array) -> "Shard":
        """A shard of the rows in the mask `keep`, which hold on to their numbers."""
        if keep.all():
            return self
        kept, index = ops.flatnonzero(keep), self.index
        with index.place.active():
            index = index.subset(index.place.put(kept))
        vectors = (self.row_numbers(), self.codes, self.weights, self.groups)
        taken = (None if vector is None else vector[kept] for vector in vectors)
        return Shard(index.rows, self.make_index, *taken, _index=index)

    def queries(self, span: slice, by_group: bool) -> Queries:
        index = self.index
        groups = self.groups[span] if by_group and self.groups is not None else None
        with index.place.active():
            return Queries(to_numpy(index.rows[span, :]), self.codes[span], groups)

    def search(
        self, queries: Queries, known: Found | None = None, *, k: int, own: slice | None = None
    ) -> Found:
        """This shard's best k rows, or all that it has, less those that k `known` rows beat.

        Training rows leave out their groups or, being this shard's rows `own`, themselves.
        """
        index, put = self.index, self.index.place.put
        is_bounded = known is not None and known.rdist.shape[1] == k
        upper_bounds = put(known.rdist[:, -1]) if known and is_bounded else None
        asked, row_filter = queries.rows if own is None else own, RowFilter()
        if queries.groups is not None:
            asked = queries.rows
            row_filter = RowFilter(groups=put(self.groups), query_groups=put(queries.groups))
        matches = index.nearest(asked, min(k, index.n_rows), row_filter, upper_bounds)
        local = Matches(*map(to_numpy, matches))
        # An empty place reads the last row here, and loses every merge to a real one.
        weights = None if self.weights is None else self.weights[local.indices]
        return Found(*renumber(local, self.numbers), self.codes[local.indices], weights)
