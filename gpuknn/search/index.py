"""`Index`: training rows that answer nearest-neighbour questions, segment by segment."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

from ..backend import (
    HOST,
    Array,
    Place,
    choose_place,
    fill_blocks,
    has_room_for,
    memory_share,
    place_of,
    progress,
    scratch_bytes,
    setting,
    spans,
    thread_count,
)
from ..inputs import (
    MappedRows,
    Span,
    as_matrix,
    check_has_rows,
    check_values,
    check_width,
    checked_copy,
    is_read_only_map,
    stored,
    take_rows,
)
from ..metrics import Metric
from .engines.cuda.choice import faster_gpu
from .matches import Matches, no_matches
from .planning.segments import PreparedIndex, Workload, prepare_index
from .question import Question

MAX_RESULTS = 2**31
# Rows chosen from a file are copied if this many such copies would fit the scratch space.
_COPIES_IN_SCRATCH = 4


@dataclass(frozen=True)
class Options:
    """How an index may work. None of it changes an answer."""

    engine: str = "auto"
    n_jobs: int | None = None
    prune: bool | None = None  # None leaves it to the planner


@dataclass(eq=False)
class Index:
    """Checked training rows, the metric, and the place that computes.

    Arrays go in and come out in `place`. Rows are prepared when a question first needs it, and
    prepared more thoroughly once enough questions have come to pay for it.
    """

    rows: Array  # in `place` and in stored form, unless `streamed`; `MappedRows` for a map
    metric: Metric
    place: Place
    options: Options = Options()
    streamed: bool = (
        False  # a read-only map, or too large for the device: loaded segment by segment
    )
    _prepared: PreparedIndex | None = field(default=None, repr=False)
    _queries_seen: int = field(default=0, repr=False)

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
    def threads(self) -> int:
        return thread_count(self.place, self.options.n_jobs)

    @property
    def engine_name(self) -> str:
        """The engine of the latest search or, before any, of a search of the rows themselves."""
        if self._prepared is not None:
            return self._prepared.engine_name
        return self._workload(self.n_rows, 1).engine(is_dry_run=True).name

    def take(self, ids: Array) -> Array:
        """The given training rows, in `place`."""
        return stored(take_rows(self.rows, place_of(self.rows).put(ids)), self.place)

    def over(self, rows: Array) -> "Index":
        """An index like this one over other rows, which are in `place` and need no check."""
        return self._holding(stored(rows, self.place))

    def with_options(self, options: Options) -> "Index":
        """The same rows, to be prepared anew."""
        return replace(self, options=options, _prepared=None, _queries_seen=0)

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
        streamed = isinstance(rows, MappedRows)
        return replace(self, rows=rows, streamed=streamed, _prepared=None, _queries_seen=0)

    def _check_file(self) -> None:
        if isinstance(self.rows, MappedRows):
            self.rows.check_file()

    def check_queries(self, data: Any, name: str = "X") -> Array:
        """A user's queries, checked but left where they are; `nearest` loads them in blocks."""
        matrix = as_matrix(data, name)
        check_width(matrix.shape[1], self.n_columns, name)
        with place_of(matrix).active():
            check_values(matrix, self.metric, name, self.threads)
        return matrix

    def check_k(self, k: object, leave_self_out: bool, name: str = "n_neighbors") -> int:
        return check_k(k, self.n_rows, leave_self_out, name)

    def nearest(
        self,
        queries: Array | slice | None,
        k: int,
        *,
        upper_bounds: Array | None = None,
        groups: Array | None = None,
        query_groups: Array | None = None,
    ) -> Matches:
        """The k nearest rows of each query; places that no row fills are padded.

        `queries` is a checked matrix in any place; or None, or a slice of the training rows, for
        each row's neighbours among the others. Only reduced distances up to each query's float64
        `upper_bounds` are wanted. With int64 `groups` for the rows, those in the query's group are
        left out; training rows as queries need no `query_groups`.
        """
        own = slice(0, self.n_rows) if queries is None else queries
        first_own = None
        if isinstance(own, slice):
            queries = Span(self.rows, own) if self.streamed else self.rows[own, :]
            if groups is None:
                first_own = own.start
            else:
                query_groups = groups[own]
        assert not isinstance(queries, slice | None)
        if queries.shape[0] * k > MAX_RESULTS:
            raise ValueError(
                f"{queries.shape[0]:,} queries times {k:,} neighbours is more than the limit of "
                f"{MAX_RESULTS:,} results. Ask in batches, or for fewer neighbours."
            )
        self._check_file()  # Prepared rows may be views of it.
        with self.place.active():
            question = Question(
                self.place, queries, k, upper_bounds, groups, query_groups, first_own
            )
            if not queries.shape[0]:
                return no_matches(self.place, 0, k)
            prepared = self._prepared_for(queries.shape[0], question.width)
            with progress(
                "Searching", queries.shape[0] * len(prepared.spans), "queries"
            ) as advance:
                found = question.answer(prepared, advance)
                # Once a new plan has replaced these prepared rows, another stream may reuse them.
                self.place.wait()
                self._check_file()
                return found

    def expect(self, n_queries: int, k: int) -> None:
        """Plan for that many queries now, when they are about to come in smaller calls."""
        with self.place.active():
            self._prepared_for(n_queries, k)

    def prepare(self, n_queries: int, k: int) -> None:
        """Plan for that many queries, and prepare the rows now rather than when they come."""
        with self.place.active():
            prepared = self._prepared_for(n_queries, k)
            for number in range(len(prepared.spans) if prepared.keeps_segments else 0):
                prepared.segment(number)

    def map_nearest(
        self,
        queries: Array | None,
        k: int,
        reduce: Callable[[Matches, slice], Any],
        *,
        groups: Array | None = None,
        width: int = 0,
    ) -> Any:
        """Join `reduce(matches, block)` over blocks of queries, never holding all the matches.

        `reduce` returns an array, or a tuple of arrays, with a row for each query of `block`;
        `width` is the length of that row, if it is long.
        """
        n_queries = self.n_rows if queries is None else queries.shape[0]
        blocks = spans(n_queries, scratch_bytes() // (48 * k + 24 * width))

        def search(block: slice) -> Any:
            with memory_share(0.6):
                asked = block if queries is None else queries[block, :]
                return reduce(self.nearest(asked, k, groups=groups), block)

        return self.map_blocks(search, blocks, k, "Searching")

    def map_blocks(
        self, answer: Callable[[slice], Any], blocks: list[slice], k: int, label: str
    ) -> Any:
        """Join `answer` over blocks of queries for k rows, under one plan and one progress bar."""
        with self.place.active():
            if len(blocks) == 1:
                return answer(blocks[0])
            self.expect(blocks[-1].stop, k + 1)
            with progress(label, blocks[-1].stop, "queries") as advance:

                def answer_and_count(block: slice) -> Any:
                    result = answer(block)
                    advance(block.stop - block.start)
                    return result

                return fill_blocks(answer_and_count, blocks, blas=False)

    def _workload(self, n_queries: int, k: int) -> Workload:
        options = self.options
        return Workload(
            self.rows, self.metric, self.place, self.streamed, options.engine, options.prune,
            self.threads, n_queries, k,
        )  # fmt: skip

    def _prepared_for(self, n_queries: int, k: int) -> PreparedIndex:
        # Threads may race here. At worst they prepare twice: every layout gives the same answers.
        prepared = self._prepared
        if prepared is not None and not prepared.keeps_segments:
            # Each call prepares the segments anew, so only its own queries can pay for that.
            prepared, self._queries_seen = None, 0
        self._queries_seen += n_queries + (PreparedIndex.QUERIES_PER_CALL if prepared else 0)
        if prepared is None or not prepared.serves(self._queries_seen):
            prepared = self._prepared = prepare_index(
                self._workload(self._queries_seen, k), prepared
            )
        return prepared


def check_k(k: object, n_rows: int, leave_self_out: bool, name: str = "n_neighbors") -> int:
    """A user's k, which `n_rows` training rows must be able to fill."""
    if not isinstance(k, Integral) or isinstance(k, bool):
        raise TypeError(f"{name} must be an integer of at least 1; got {k!r}.")
    available = n_rows - leave_self_out
    if not 1 <= int(k) <= available:
        others = ", and each row is left out of its own neighbours" if leave_self_out else ""
        raise ValueError(
            f"Expected 1 <= {name} <= {available}, but {name} = {k}: there are "
            f"n_samples_fit = {n_rows} training rows{others}."
        )
    return int(k)
