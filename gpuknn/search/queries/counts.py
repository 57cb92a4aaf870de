"""Questions about all the rows at once: the farthest, and each class's count within a radius.

No member is ever stored. Both answers are exact; `scan` has the proof.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

from ...backend import (
    Array,
    fill_blocks,
    has_duplicates,
    memory_share,
    ops,
    place_of,
    progress,
    runs_of_duplicates,
    scratch_bytes,
    spans,
)
from ...inputs import stored
from ..engines.base import Plan
from ..engines.brute import tile_rdist
from ..engines.portable import PortableEngine, PortableSegment
from ..index import Index
from ..screening import tree
from ..screening.transform import learn_transform
from .scans import (
    DirectScan,
    Population,
    ScreenedScan,
    TileRdist,
    direct_queries_to_keep,
    find_zero_norm,
    queries_to_keep,
)

Scan = DirectScan | ScreenedScan

# With more columns, few boxes lie wholly inside or outside a neighbourhood.
_MOST_COLUMNS_TO_PRUNE = 12
_SAMPLE_ROWS = 512
# The share of a thread's scratch space that its scans get; the rest holds their answers.
_BLOCK_SHARE = 0.7
# Queries in a block: few where they should lie close together, more where products dominate.
_DIRECT_QUERIES, _PRUNED_QUERIES, _HOST_QUERIES, _DEVICE_QUERIES = 64, 192, 512, 4096


class RangeCounter:
    """The rows of an index with their classes, prepared for scanning."""

    def __init__(self, index: Index, codes: Array, n_classes: int) -> None:
        self.metric, self.place, self.threads = index.metric, index.place, index.threads
        self.population = Population(index.rows, codes, n_classes)
        self.segment: PortableSegment | None = None  # the screened rows, unless they are streamed
        self.tile_rdist, self._streamed = _tile_rdist_for(index), index.streamed
        self._plan: Plan | None = None
        self._parts: list[Callable[[Array], Scan]] = []
        if (
            self.metric.screen_norm is not None
            and self.metric.min_distortion(index.n_columns) is not None
        ):
            sample = index.take(ops.scattered_order(self.place, index.n_rows, _SAMPLE_ROWS))
            engine = PortableEngine(self.place)
            encoding = engine.encodings(self.metric)[0]
            transform = replace(
                learn_transform(sample, self.metric), precise=encoding.name == "float64"
            )
            prunes = index.n_columns <= _MOST_COLUMNS_TO_PRUNE and not index.streamed
            self._plan = Plan(
                transform, encoding, leaf_rows=engine.leaf_rows(transform.width) * prunes
            )
        if not index.streamed:
            # Duplicates are scanned once, which also keeps them from crowding a boundary.
            merges = has_duplicates(index.rows, 2)
            self._parts = self._prepare(_distinct(self.population) if merges else self.population)

    def scans(self, queries: Array) -> Callable[[], Iterator[Scan]]:
        """A function that gives scans of `queries` which cover every row between them."""
        if self._streamed:
            return partial(self._streamed_scans, queries)
        return [part(queries) for part in self._parts].__iter__

    def _streamed_scans(self, queries: Array) -> Iterator[Scan]:
        whole = self.population
        size = scratch_bytes() // (64 * whole.rows.shape[1] + 128)
        for span in spans(whole.rows.shape[0], size):
            rows = stored(whole.rows[span, :], self.place)
            with memory_share(0.5):
                parts = self._prepare(Population(rows, whole.codes[span], whole.n_classes))
                scans = [part(queries) for part in parts]
            yield from scans

    def _prepare(self, population: Population) -> list[Callable[[Array], Scan]]:
        if self._plan is None:
            return [partial(DirectScan, population, self.metric, self.tile_rdist)]
        parts: list[Callable[[Array], Scan]] = []
        is_zero_norm = find_zero_norm(self.metric, population.rows)
        if self.place.xp.any(is_zero_norm):
            zero_norm = population.take(ops.flatnonzero(is_zero_norm))
            parts.append(partial(DirectScan, zero_norm, self.metric, self.tile_rdist))
            population = population.take(ops.flatnonzero(~is_zero_norm))
        if population.rows.shape[0]:
            segment = PortableSegment(population.rows, self._plan, self.threads)
            parts.append(partial(ScreenedScan, population, segment))
            self.segment = None if self._streamed else segment
        return parts


def _tile_rdist_for(index: Index) -> TileRdist:
    """The compiled form, if the engine that the index's searches have chosen offers one."""
    scan = getattr(index.latest_engine, "scan", None)
    return (scan and scan.tile_rdist) or tile_rdist


def _distinct(population: Population) -> Population:
    """One row for all the duplicates that share a class."""
    rows, codes, n_classes = population.rows, population.codes, population.n_classes
    order, is_first = runs_of_duplicates(rows)
    xp = place_of(rows).xp
    runs = ops.run_numbers(is_first)
    distinct = xp.unique_counts(runs * n_classes + ops.take(codes, order))
    firsts = ops.take(order[is_first], distinct.values // n_classes)
    repeats = xp.astype(distinct.counts, xp.int64)
    return Population(ops.take(rows, firsts), distinct.values % n_classes, n_classes, repeats)


class RangeQueries:
    """A block of queries, ready for questions. The second reuses the products of the first."""

    def __init__(self, counter: RangeCounter, queries: Array) -> None:
        self._counter, self._n_queries = counter, queries.shape[0]
        self._scans = counter.scans(queries)

    def farthest(self) -> Array:
        """The distance from each query to its farthest row."""
        place = self._counter.place
        rdist = place.full(self._n_queries, -place.xp.inf, place.xp.float64)
        for scan in self._scans():
            rdist = scan.farthest(rdist)
        return self._counter.metric.to_distances(rdist)

    def counts(self, radii: Array) -> Array:
        """Each class's rows at a distance of at most the query's radius: (queries, classes)."""
        total: Array = 0
        for scan in self._scans():
            total += scan.counts(radii)
        return total


# Prepared rows last as long as their index, and are neither pickled nor saved with it.
_prepared: WeakKeyDictionary[Index, RangeCounter] = WeakKeyDictionary()


def map_range_queries(
    index: Index,
    codes: Array,
    n_classes: int,
    queries: Array,
    ask: Callable[[RangeQueries, Array], Array],
) -> Array:
    """Join `ask(block, ids)`, which has a row for each of the queries `ids`, over all queries.

    `queries` holds one or more rows, in stored form and in `index.place`.
    """
    place, (n_queries, n_columns), counter = index.place, queries.shape, _prepared.get(index)
    is_current = counter and counter.tile_rdist is _tile_rdist_for(index)
    if counter is None or counter.population.codes is not codes or not is_current:
        counter = RangeCounter(index, codes, n_classes)
        place.wait()  # The next call may come on another CUDA stream.
        _prepared[index] = counter
    order, segment, n_leaves = place.arange(n_queries), counter.segment, 0
    height = _DEVICE_QUERIES if place.is_cuda else _HOST_QUERIES
    if segment is None and not index.streamed:
        # Short blocks keep their reduced distances for the second question, and fill the threads.
        with memory_share(_BLOCK_SHARE / index.threads):
            n_kept = direct_queries_to_keep(index.n_rows) - 1
        height = min(
            height if place.is_cuda else _DIRECT_QUERIES, n_kept if n_kept >= 8 else height
        )
    elif segment is not None and segment.splits is None:
        with memory_share(_BLOCK_SHARE / index.threads):
            n_kept = queries_to_keep(segment) - 1
        # One product in place of two is worth shorter blocks.
        height = min(height, n_kept) if n_kept >= height // 4 else height
    elif segment is not None and segment.splits is not None:
        # Queries from the same leaves have the same leaves inside and outside.
        order = place.xp.argsort(
            tree.start_leaves(segment.splits, segment.transform.centred(queries))
        )
        height, n_leaves = height if place.is_cuda else _PRUNED_QUERIES, segment.leaves.shape[0]
    # A query's counts, vectors, box distances, and its part of the smallest tile.
    query_bytes = 32 * n_classes + 48 * n_columns + 48 * n_leaves + 24_000
    affordable = scratch_bytes() // (2 * index.threads * query_bytes)
    blocks = spans(n_queries, min(height, affordable))
    with progress("Counting", n_queries, "queries") as advance:

        def answer(block: slice) -> Array:
            with memory_share(_BLOCK_SHARE):
                result = ask(RangeQueries(counter, ops.take(queries, order[block])), order[block])
            advance(block.stop - block.start)
            return result

        joined = fill_blocks(answer, blocks, index.threads)
    return ops.take(joined, place.xp.argsort(order)) if n_leaves else joined
