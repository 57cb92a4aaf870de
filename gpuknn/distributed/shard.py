"""What lives on a worker: one run of training rows, and its answers."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from ..backend import HOST, Array, ops, place_of, to_numpy
from ..inputs import is_read_only_map
from ..search import Index, no_matches
from ..voting import Asked, Electorate, Voters, gathered


class Queries(NamedTuple):
    """A block of checked queries on the host. Training rows bring what is known of them."""

    rows: Array
    codes: Array | None = None
    groups: Array | None = None
    weights: Array | None = None
    numbers: Array | None = None  # in the whole training set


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
    _electorates: dict[Any, Electorate] = field(default_factory=dict, init=False)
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

    def queries(
        self, span: slice, by_group: bool, is_wanted: Callable[[Array], Array] | None = None
    ) -> Queries:
        """The rows in `span`, or those of them that `is_wanted` picks by their numbers."""
        index, numbers = self.index, self.row_numbers()
        rows = HOST.arange(span.start, span.stop)
        rows = rows if is_wanted is None else rows[is_wanted(numbers[span])]
        vectors = self.codes, self.groups if by_group else None, self.weights, numbers
        with index.place.active():
            values = to_numpy(
                ops.select(
                    index.rows, span if is_wanted is None else place_of(index.rows).put(rows)
                )
            )
        return Queries(values, *(None if each is None else each[rows] for each in vectors))

    def _electorate(self, shares_ties: bool, by_group: bool) -> Electorate:
        index, put = self.index, self.index.place.put
        with self._lock:
            if (key := (shares_ties, by_group)) not in self._electorates:
                weights = None if self.weights is None else put(self.weights)
                groups, labellings = (
                    put(self.groups) if by_group else None,
                    partial(map, put, [self.codes]),
                )
                self._electorates[key] = Electorate(index, labellings, weights, groups, shares_ties)
            return self._electorates[key]

    def search(
        self,
        queries: Queries,
        known: Voters | None = None,
        *,
        k: int,
        shares_ties: bool,
        is_own: bool,
    ) -> Voters:
        """This shard's voters, on the host and numbered through all shards, with their classes.

        Rows that k `known` rows beat are left out. Training rows leave out their groups or, if
        this `is_own` shard, themselves.
        """
        place, numbers, n_queries = self.index.place, self.row_numbers(), queries.rows.shape[0]
        if not n_queries:
            return no_voters(k, self.weights is not None)
        bounds = None
        if known is not None:
            bounds = np.where(known.n_rows().sum(axis=1) >= k, known.kth_rdist()[:, 0], np.inf)
        own_rows = numbers.searchsorted(queries.numbers) if is_own else None
        with place.active():
            asked = Asked._make(
                None if a is None else place.put(a) for a in (own_rows, queries.groups, bounds)
            )
            electorate = self._electorate(shares_ties, queries.groups is not None)
            voters = gathered(electorate.polls(queries.rows, k, asked), self.codes, n_queries)
        return replace(voters, rows=numbers[voters.rows])


def no_voters(k: int, has_weights: bool = False) -> Voters:
    """The voters of no queries."""
    rdist, rows = no_matches(HOST, 0, k)
    return Voters(rdist, k, rows, weights=rdist if has_weights else None, codes=rows)
