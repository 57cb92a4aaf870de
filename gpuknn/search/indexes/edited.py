"""Adding and removing dense rows without preparing the others again.

As in a log-structured merge tree, new rows form a small *run* with an index of its own, and removed
rows are masked. A run is merged into the one before it once that is no longer much larger, so there
are only a few, and each row is prepared only a few times.
"""

from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ...backend import HOST, Array, Tombstones, joined, ops, to_numpy
from ..engines.base import Engine
from ..filters import NO_FILTER, RowFilter
from ..index import STEADY_QUERIES, Index
from ..matches import NO_ROW, Matches, merge, renumber
from ..planning.segments import Statistics

# Fewer rows are prepared again sooner than one more run is searched.
_FEW_ROWS = 512
# Each run is over this many times the size of the next.
_RUN_RATIO = 8
# A run with more than this share of masked rows is copied without them.
_MOST_MASKED = 0.25
# A search that should find fewer masked rows than this, for all its queries, tries without a mask.
_SELDOM = 0.05


class DenseIndex(Index):
    """A matrix of numbers, whose prepared rows outlive small changes."""

    def _as_edited(self) -> "EditedIndex | None":
        if self.streamed or self.n_rows <= _FEW_ROWS:
            return None
        return EditedIndex([_Run(self)])

    def extended(self, data: Any) -> Index:
        edited = None if self._prepared is None or self.metric.learns else self._as_edited()
        return super().extended(data) if edited is None else edited.extended(data)

    def without(self, rows: Array) -> Index:
        edited = None if self.metric.learns else self._as_edited()
        return super().without(rows) if edited is None else edited.without(rows)

    def only(self, rows: Array, n_queries: int) -> Index:
        edited = self._as_edited()
        return super().only(rows, n_queries) if edited is None else edited.only(rows, n_queries)


@dataclass(frozen=True, eq=False)
class _Run:
    """Consecutive rows. Those that are not masked are *live*, and are numbered without gaps."""

    index: Index
    masked: Tombstones = field(default_factory=Tombstones)

    @property
    def n_live(self) -> int:
        return self.index.n_rows - len(self.masked)

    def compacted(self) -> Index:
        return Index.without(self.index, self.masked.positions) if len(self.masked) else self.index

    @cached_property
    def _mask(self) -> tuple[Array, Array]:
        """In the place that computes: each row's group (1 if masked), and the masked rows."""
        place, groups = self.index.place, np.zeros(self.index.n_rows, np.int64)
        groups[self.masked.positions] = 1
        moved = place.put(groups), place.put(self.masked.positions)
        place.wait()  # The next search may come on another stream.
        return moved

    def nearest(self, queries: Array, k: int, upper_bounds: Array | None, first: int) -> Matches:
        """The nearest live rows, numbered from `first`."""
        index, place, xp = self.index, self.index.place, self.index.place.xp
        if not len(self.masked):
            return renumber(index.nearest(queries, k, NO_FILTER, upper_bounds), first)
        # An answer with no masked row in it is exact as it is, and spares making the mask.
        n_expected = queries.shape[0] * k * len(self.masked) / index.n_rows
        if place.is_numpy and n_expected < _SELDOM and "_mask" not in vars(self):
            rdist, rows = index.nearest(queries, k, NO_FILTER, upper_bounds)
            if (((live := self.masked.live(rows)) == NO_ROW) == (rows == NO_ROW)).all():
                return renumber(Matches(rdist, live), first)
        groups, masked = self._mask
        row_filter = RowFilter(None, groups, place.full(queries.shape[0], 1, xp.int64))
        rdist, rows = index.nearest(queries, k, row_filter, upper_bounds)
        n_before = xp.reshape(xp.searchsorted(masked, xp.reshape(rows, (-1,))), rows.shape)
        return renumber(Matches(rdist, rows - n_before), first)


class EditedIndex(Index):
    """The live rows of some runs. What needs them as one matrix gets a copy, which is made once."""

    def __init__(self, runs: list[_Run]) -> None:
        self._runs, self._first = runs, runs[0].index
        self._starts = np.cumsum([0, *(run.n_live for run in runs)]).tolist()
        first = self._first
        self.metric, self.place, self.options = first.metric, first.place, first.options

    @cached_property
    def _whole(self) -> Index:
        with self.place.active():
            whole = self._runs[0].compacted()
            for run in self._runs[1:]:
                whole = whole._with_more(run.compacted().rows)
        self.place.wait()
        return whole

    def __reduce__(self) -> tuple[Any, ...]:
        return copy, (self._whole,)  # No masked row goes into a pickle.

    @property
    def rows(self) -> Array:
        return self._whole.rows

    @property
    def n_rows(self) -> int:
        return self._starts[-1]

    @property
    def n_columns(self) -> int:
        return self._first.n_columns

    @property
    def is_sparse(self) -> bool:
        return False

    @property
    def latest_engine(self) -> Engine | None:
        return self._first.latest_engine

    @property
    def engine_name(self) -> str:
        return self._first.engine_name

    @property
    def statistics(self) -> Statistics | None:
        return self._first.statistics

    def has_duplicates(self, many: float) -> bool:
        return self._first.has_duplicates(many)

    def _changed(self, **changes: Any) -> Index:
        return (self._first if "rows" in changes else self._whole)._changed(**changes)

    def _by_run(self, rows: Array) -> list[tuple[_Run, Array]]:
        """Each run, and which of its held rows are among these ascending live ones."""
        parts = np.split(rows, rows.searchsorted(self._starts[1:-1]))
        return [
            (run, run.masked.held(part - start))
            for run, part, start in zip(self._runs, parts, self._starts, strict=False)
        ]

    def take(self, ids: Array) -> Array:
        ids = to_numpy(ids)
        order, place = ids.argsort(), self.place
        parts = [run.index.take(place.put(held)) for run, held in self._by_run(ids[order])]
        return ops.take(joined(parts), place.put(order.argsort()))

    def extended(self, data: Any) -> Index:
        more = self._first.check_queries(data)
        with self.place.active():
            # Rows that are only `stored` might still be the user's own.
            run = self._first.subset(self.place.arange(0))._with_more(more)
        return self._settled([*self._runs, _Run(run)])

    def without(self, rows: Array) -> Index:
        runs = [
            _Run(run.index, run.masked.plus(held)) if len(held) else run
            for run, held in self._by_run(rows)
        ]
        return self._settled(runs)

    def _settled(self, runs: list[_Run]) -> Index:
        """An index over `runs`, once they have been merged and compacted wherever that pays."""
        settled: list[_Run] = []
        with self.place.active():
            for run in (run for run in runs if run.n_live):
                is_thin = len(run.masked) > _MOST_MASKED * run.index.n_rows
                settled.append(_Run(run.compacted()) if is_thin else run)
                while len(settled) > 1 and _merges(*settled[-2:]):
                    settled[-2:] = [_Run(EditedIndex(settled[-2:])._whole)]
        # A model that `prepare` has readied stays so: the writer pays for that, and no reader.
        first, prepared = settled[0].index, self._first._prepared
        if first is not self._first and prepared and prepared.job.n_queries >= STEADY_QUERIES:
            first.prepare(STEADY_QUERIES, prepared.job.k)
        return _over(settled)

    def only(self, rows: Array, n_queries: int) -> Index:
        runs = []
        for run, held in self._by_run(rows):
            index, n_kept = run.index, len(held)
            is_most = 2 * n_kept > index.n_rows
            if is_most or index._is_faster_masked(RowFilter(among=held), n_queries):
                runs.append(_Run(index, Tombstones(np.delete(HOST.arange(index.n_rows), held))))
            elif n_kept:
                runs.append(_Run(index.subset(self.place.put(held))))
        return _over(runs)

    def check_queries(self, data: Any, name: str = "X") -> Array:
        return self._first.check_queries(data, name)

    def nearest(
        self,
        queries: Array | slice | None,
        k: int,
        row_filter: RowFilter = NO_FILTER,
        upper_bounds: Array | None = None,
    ) -> Matches:
        if not row_filter.allows_all or isinstance(queries, slice | None):
            return self._whole.nearest(queries, k, row_filter, upper_bounds)
        with self.place.active():
            best = self._runs[0].nearest(queries, k, upper_bounds, 0)
            for run, first in zip(self._runs[1:], self._starts[1:], strict=False):
                bounds = best.rdist[:, -1]
                if upper_bounds is not None:
                    bounds = self.place.xp.minimum(bounds, upper_bounds)
                best = merge(best, run.nearest(queries, k, bounds, first), k)
        return best

    def expect(self, n_queries: int, k: int) -> None:
        for run in self._runs:
            run.index.expect(n_queries, k)

    def prepare(self, n_queries: int, k: int) -> None:
        for run in self._runs:
            run.index.prepare(n_queries, k)


def _merges(earlier: _Run, later: _Run) -> bool:
    return earlier.n_live <= max(_FEW_ROWS, _RUN_RATIO * later.n_live)


def _over(runs: list[_Run]) -> Index:
    return EditedIndex(runs) if len(runs) > 1 or len(runs[0].masked) else runs[0].index
