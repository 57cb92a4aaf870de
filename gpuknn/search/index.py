"""`Index`: training rows that are searched a segment at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..backend import (
    HOST,
    Array,
    Place,
    appended,
    choose_place,
    has_duplicates,
    has_room_for,
    ignore_progress,
    is_foreign_array,
    memory_share,
    place_of,
    progress,
    scratch_bytes,
    setting,
    spans,
    thread_count,
)
from ..inputs import (
    DenseOnDemand,
    MappedRows,
    RowsOf,
    as_csr,
    as_matrix,
    check_has_rows,
    check_shape,
    check_values,
    check_width,
    checked_copy,
    is_read_only_map,
    is_sparse,
    row_length,
    stored,
    take_rows,
)
from ..metrics import Metric
from .engines.base import Engine, QueryBatch, Segment
from .engines.choose import choose_engine
from .engines.cuda.choice import faster_gpu
from .filters import NO_FILTER, RowFilter
from .job import Job
from .limits import check_k, check_result_size
from .matches import Matches, no_matches
from .merging import Part, query_blocks, search_parts
from .planning.segments import PreparedIndex, Statistics, prepare_index

#: A plan for so many queries is never replaced.
STEADY_QUERIES = 2**20
# Rows chosen from a file are copied if this many such copies would fit the scratch space.
_COPIES_IN_SCRATCH = 4
# Queries and answers with so few values fit the smallest memory budget.
_FEW_VALUES = 4096
# A call reads all the prepared rows however few its queries, so it counts as this many more.
_QUERIES_PER_CALL = 32
# Preparing a row takes about as long as meeting it with this many queries.
_QUERIES_PER_PREPARATION = 256


@dataclass(frozen=True)
class Options:
    """How an index may work. None of it changes an answer."""

    engine: str = "auto"
    n_jobs: int | None = None
    prune: bool | None = None  # None leaves it to the planner


@dataclass(eq=False)
class Index:
    """Checked training rows, the metric, and the place that computes.

    Arrays go in and come out in `place`. Rows are prepared when a search first needs it, and
    prepared more thoroughly once enough queries have come to pay for it.
    """

    rows: Array  # in `place` and in stored form, unless `streamed`; `MappedRows` for a map
    metric: Metric
    place: Place
    options: Options = Options()
    streamed: bool = False  # mapped, or too large for the device: loaded a segment at a time
    _prepared: PreparedIndex | None = field(default=None, repr=False)
    _queries_seen: int = field(default=0, repr=False)
    _has_duplicates: dict[float, bool] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def build(
        cls,
        data: Any,
        metric: Metric,
        *,
        device: str | None = None,
        n_jobs: int | None = None,
        prune: bool | None = None,
        copy: bool = True,
        name: str = "X",
    ) -> "Index":
        """Check a user's training rows. With `copy`, later changes to `data` do no harm."""
        matrix = as_matrix(data, name)
        check_has_rows(matrix, name)
        if is_read_only_map(matrix):
            matrix = MappedRows.of(matrix)
        place = choose_place(matrix, device, lambda: faster_gpu(matrix.shape, metric, n_jobs))
        source = place_of(matrix)
        if place.is_cuda and source.name == "cpu" and not source.is_numpy:
            matrix, source = HOST.put(matrix), HOST
        too_large = source.is_numpy and place.is_cuda and not has_room_for(place, matrix)
        if source.is_numpy and place.is_cuda and not too_large:
            # The upload is a copy, and the GPU checks it far faster.
            matrix, source, copy = place.put(matrix), place, False
        threads = thread_count(source, n_jobs)
        is_map = is_read_only_map(matrix)
        with source.active():
            if copy and not is_map:
                matrix = checked_copy(matrix, metric, name, threads)
            else:
                check_values(matrix, metric, name, threads)
        streamed = too_large or is_map
        with place.active():
            rows = matrix if streamed else stored(matrix, place)
        place.wait()
        return cls(rows, metric, place, Options(setting("engine"), n_jobs, prune), streamed)

    def __getstate__(self) -> dict[str, Any]:
        # Prepared rows suit one CPU or GPU only.
        return self.__dict__ | {"_prepared": None, "_queries_seen": 0}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        # The rows of a mapped file come out of a pickle in memory, where they can stay prepared.
        if self.streamed and self.place.is_numpy and not is_read_only_map(self.rows):
            self.rows, self.streamed = stored(self.rows, self.place), False

    @property
    def n_rows(self) -> int:
        return self.rows.shape[0]

    @property
    def n_columns(self) -> int:
        return self.rows.shape[1]

    @property
    def is_sparse(self) -> bool:
        return is_sparse(self.rows)

    @property
    def threads(self) -> int:
        return thread_count(self.place, self.options.n_jobs)

    @property
    def latest_engine(self) -> Engine | None:
        return None if self._prepared is None else self._prepared.engine

    @property
    def engine_name(self) -> str:
        """The engine of the latest search or, before any, of a search of the rows themselves."""
        engine = self.latest_engine or choose_engine(self._job(self.n_rows, 1), is_dry_run=True)
        return engine.name

    @property
    def statistics(self) -> Statistics | None:
        """How the rows were prepared for the latest search; None before any."""
        return None if self._prepared is None else self._prepared.statistics

    def take(self, ids: Array) -> Array:
        """The given training rows, in `place`."""
        return stored(take_rows(self.rows, place_of(self.rows).put(ids)), self.place)

    def as_given(self, ids: Array) -> Any:
        """On the host, a copy of the given training rows in a form that `extended` takes."""
        rows = self.take(ids)
        return rows if is_sparse(rows) else HOST.put(rows)

    def has_duplicates(self, many: float) -> bool:
        """Whether a typical dense row seems to have more than `many` duplicates."""
        if many not in self._has_duplicates:
            verdict = not self.is_sparse and has_duplicates(self.rows, many)
            self._has_duplicates[many] = verdict
        return self._has_duplicates[many]

    def only(self, rows: Array, n_queries: int) -> "Index":
        """`subset` of the ascending host `rows`, to serve about so many queries."""
        return self.subset(self.place.put(rows))

    def without(self, rows: Array) -> "Index":
        """An index over all but these ascending host rows. It has yet to learn from the rest."""
        return self.subset(self.place.put(np.delete(np.arange(self.n_rows), rows)))

    def over(self, rows: Array) -> "Index":
        """An index like this one over other rows, which are in `place` and need no check."""
        return self._holding(stored(rows, self.place))

    def with_options(self, options: Options) -> "Index":
        """The same rows, to be prepared anew."""
        return self._changed(options=options)

    def subset(self, ids: Array) -> "Index":
        """An index over the given rows, numbered from 0. Ascending `ids` keep the tie order."""
        return self._holding(self._rows_at(ids))

    def _rows_at(self, ids: Array) -> Array:
        """`take`, unless the rows are in a file and too many to count as scratch space."""
        if isinstance(self.rows, MappedRows):
            rows = self.rows.subset(HOST.put(ids))
            if rows.nbytes > scratch_bytes() // _COPIES_IN_SCRATCH:
                return rows
        return self.take(ids)

    def _holding(self, rows: Array) -> "Index":
        return self._changed(rows=rows, streamed=isinstance(rows, MappedRows))

    def _changed(self, **changes: Any) -> "Index":
        return replace(self, **changes, _prepared=None, _queries_seen=0)

    def extended(self, data: Any) -> "Index":
        """An index over these rows and then a user's `data`. It has yet to learn from them."""
        return self._with_more(self.check_queries(data))

    def _with_more(self, more: Array) -> "Index":
        if isinstance(self.rows, MappedRows):
            return self._changed(rows=self.rows.extended(stored(more, HOST)))
        place = HOST if self.streamed else self.place
        with place.active():
            return self._changed(rows=appended(stored(self.rows, place), stored(more, place)))

    def learnt(self, classes: Array | None = None) -> "Index":
        """This index, with a metric that has learnt from its rows and their class codes."""
        if not self.metric.learns:
            return self
        with self.place.active():
            return self._changed(metric=self.metric.learn(self.rows, classes))

    def blind_to_others(self, classes: Array, rows: Array) -> "Index":
        """With a metric that has seen the `classes` of `rows` only, to judge the others by."""
        return self

    def _check_file(self) -> None:
        if isinstance(self.rows, MappedRows):
            self.rows.check_file()

    def check_queries(self, data: Any, name: str = "X") -> Array:
        """A user's queries, checked but left where they are; `nearest` loads them in blocks."""
        if is_sparse(data) and not self.metric.allows_missing:
            data = DenseOnDemand(as_csr(check_shape(data, name)))
        elif self.metric.needs_host and is_foreign_array(data):
            data = HOST.put(data)
        matrix = as_matrix(data, name)
        check_width(matrix.shape[1], self.n_columns, name)
        with place_of(matrix).active():
            check_values(matrix, self.metric, name, self.threads)
        return matrix

    def check_k(self, k: object, leave_self_out: bool, name: str = "n_neighbors") -> int:
        return check_k(k, self.n_rows, leave_self_out, name)

    def count_queries(self, queries: Array | None) -> int:
        """None stands for all the training rows."""
        return self.n_rows if queries is None else queries.shape[0]

    def own(self, rows: Array | slice) -> RowsOf:
        """Some training rows as queries. They meet themselves, unless a filter says otherwise."""
        return RowsOf(self.rows, rows)

    def nearest(
        self,
        queries: Array | slice | None,
        k: int,
        row_filter: RowFilter = NO_FILTER,
        upper_bounds: Array | None = None,
    ) -> Matches:
        """The k nearest rows of each query; places that no row fills are padded.

        `queries` is a checked matrix in any place, or `RowsOf` one. None stands for all training
        rows and a slice for some, and each then leaves out itself or, given groups, its group. Only
        reduced distances up to each query's float64 `upper_bounds` are wanted.
        """
        if row_filter.allows_all and (segment := self._segment_for_few(queries, k)):
            rows = stored(queries, HOST)
            bounds = np.array([np.inf] * len(rows)) if upper_bounds is None else upper_bounds
            return segment.nearest(QueryBatch(rows, bounds), k, None, ignore_progress)
        with self.place.active():
            if queries is None or isinstance(queries, slice):
                queries, row_filter = self._as_queries(queries, row_filter)
            check_result_size(n_queries := queries.shape[0], k)
            self._check_file()  # Prepared rows may be views of it.
            if not n_queries:
                return no_matches(self.place, 0, k)
            n_places = k + row_filter.n_spare_places
            blocks = query_blocks(queries, n_places)
            if row_filter.among is not None and self._is_faster_masked(row_filter, n_queries):
                row_filter = row_filter.masked(self.place, self.n_rows, n_queries)
            if row_filter.among is None:
                prepared = self._prepared_for(n_queries, n_places)
                parts, n_answers = prepared.parts(), n_queries * len(prepared.spans)
                # A GPU's search fills all that it is given, and streamed segments take space too.
                share = 0.5 if self.place.is_cuda and not prepared.keeps_segments else 0.75
            else:
                copies = spans(row_filter.among.shape[0], self._rows_in_copy())
                parts = self._copied_parts(row_filter.among, copies, n_queries, n_places)
                n_answers, share = n_queries * len(copies), 0.4
            with progress("Searching", n_answers, "queries") as advance, memory_share(share):
                found = search_parts(
                    self.place, parts, queries, blocks, k, upper_bounds, row_filter, advance
                )
            # Once a new plan has replaced these prepared rows, another stream may reuse them.
            self.place.wait()
            self._check_file()
            return found

    def _segment_for_few(self, queries: Any, k: int) -> Segment | None:
        """The only segment, if blocks and merging would take longer than so few host queries."""
        is_few = type(queries) is np.ndarray and 0 < queries.size + k * len(queries) <= _FEW_VALUES
        if not is_few or self._prepared is None or self.streamed or not self.place.is_numpy:
            return None
        if len(self._prepared.spans) > 1:
            return None
        prepared = self._prepared_for(len(queries), k)
        return prepared.segment(0) if len(prepared.spans) == 1 else None

    def check_filled(self, found: Matches, k: int) -> None:
        """Refuse an answer with fewer than k rows, which only a sparse graph of distances gives."""

    def _as_queries(self, rows: slice | None, row_filter: RowFilter) -> tuple[RowsOf, RowFilter]:
        rows = rows or slice(0, self.n_rows)
        if row_filter.groups is not None:
            return self.own(rows), replace(row_filter, query_groups=row_filter.groups[rows])
        return self.own(rows), replace(
            row_filter, own_rows=self.place.arange(rows.start, rows.stop)
        )

    def _rows_in_copy(self) -> int:
        """How many rows fit a third of the scratch space, both as they are and prepared."""
        is_wide = self.streamed or self.rows.dtype == self.place.xp.float64
        return scratch_bytes() // (3 * ((16 if is_wide else 8) * row_length(self.rows) + 64))

    def _is_faster_masked(self, row_filter: RowFilter, n_queries: int) -> bool:
        """Whether masking the prepared rows beats copying those to be searched."""
        prepared, n_searched = self._prepared, row_filter.among.shape[0]  # type: ignore[union-attr]
        # Each new mask would have the duplicates found again.
        if row_filter.groups is not None or prepared is None or prepared.deduplicates:
            return False
        if 32 * self.n_rows > scratch_bytes():  # The mask itself would take too much.
            return False
        if n_searched > 2 * self._rows_in_copy() and 4 * n_searched > self.n_rows:
            return True
        wasted_pairs = n_queries * (self.n_rows - n_searched) + self.n_rows
        return wasted_pairs < _QUERIES_PER_PREPARATION * n_searched

    def _copied_parts(
        self, rows: Array, copies: list[slice], n_queries: int, k: int
    ) -> Iterator[Part]:
        for numbers in (rows[span] for span in copies if span.stop):
            for segment, span in self.subset(numbers)._prepared_for(n_queries, k).parts():
                yield Part(segment, numbers[span])
                del segment

    def expect(self, n_queries: int, k: int) -> None:
        """Plan for that many queries now, when they are about to come in smaller calls."""
        with self.place.active():
            self._prepared_for(n_queries, k)

    def prepare(self, n_queries: int, k: int) -> None:
        """Plan for that many queries, and prepare the rows now rather than when they come."""
        with self.place.active():
            prepared = self._prepared_for(n_queries, k)
            if prepared.keeps_segments:
                list(prepared.parts())

    def _job(self, n_queries: int, k: int) -> Job:
        options = self.options
        return Job(
            self.rows, self.metric, n_queries, k, self.place, self.streamed,
            options.engine, options.prune, self.threads,
        )  # fmt: skip

    def _prepared_for(self, n_queries: int, k: int) -> PreparedIndex:
        # Threads may race here. At worst they prepare twice: every plan gives the same answers.
        prepared = self._prepared
        if prepared is not None and not prepared.keeps_segments:
            # Each call prepares the segments anew, so only its own queries can pay for that.
            prepared, self._queries_seen = None, 0
        self._queries_seen += n_queries + (_QUERIES_PER_CALL if prepared else 0)
        if prepared is None or not prepared.serves(self._queries_seen):
            prepared = self._prepared = prepare_index(self._job(self._queries_seen, k), prepared)
        return prepared
