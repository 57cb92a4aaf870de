"""What an engine provides, and what it is given."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

from ...backend import Array, ops
from ...metrics import Metric
from ..matches import Matches
from ..screening.transform import Transform

#: A multiply and add in a float32 matrix product.
PRODUCT_NS = 0.022


class QueryBatch(NamedTuple):
    """Queries in their stored form, and what limits each one's answer."""

    rows: Array  # (queries, columns)
    upper_bounds: Array  # (queries,) float64: larger reduced distances are not wanted
    groups: Array | None = None  # (queries,) int64 below 2^31: rows of the same group are left out

    def select(self, chosen: Array | slice) -> "QueryBatch":
        def pick(array: Array) -> Array:
            return array[chosen, ...] if isinstance(chosen, slice) else ops.take(array, chosen)

        groups = None if self.groups is None else pick(self.groups)
        return QueryBatch(pick(self.rows), pick(self.upper_bounds), groups)

    def may_see(self, groups: Array, queries: Array, rows: Array) -> Array:
        """Which pairs of a query and a row, which broadcast, the rows' `groups` allow."""
        return ops.take(groups, rows) != ops.take(self.groups, queries)


@dataclass(frozen=True)
class Encoding:
    """A number format that an engine can screen in, as the planner sees it."""

    name: str
    column_ns: float  # time to screen one column of one pair
    roundoff: float = 0.0  # of the accumulator, if scores come from floating-point products
    code_range: int = 0  # for integers, the largest magnitude of a coordinate
    longest: float = float("inf")  # for integers, the longest distance that a stage can hold
    stage_width: int = 0  # for integers screened in stages, the most columns in one
    product_ns: float = PRODUCT_NS  # a multiply and add, when rows are projected for this format


@dataclass(frozen=True)
class Plan:
    """How to prepare the training rows. A plan changes the time taken, never the answer."""

    transform: Transform
    encoding: Encoding
    code_scale: float = 1.0  # integer steps to a unit of the transform
    leaf_rows: int = 0  # 0 for no pruning
    stage_width: int = 0  # the columns in each stage, a multiple of 16; 0 for one stage
    doublings: tuple[int, ...] = ()  # how often each stage doubles `code_scale`; never the first
    first_width: int = 0  # the columns in the first stage, if a larger multiple of `stage_width`

    @property
    def n_stages(self) -> int:
        width = self.transform.width
        n_later_columns = max(0, width - (self.first_width or self.stage_width or width))
        return 1 + math.ceil(n_later_columns / (self.stage_width or width))


class Segment(Protocol):
    """Consecutive training rows, prepared for searching."""

    def nearest(
        self, batch: QueryBatch, k: int, groups: Array | None, advance: Callable[[int], None]
    ) -> Matches:
        """The best k rows for each query, numbered within the segment, which may hold fewer.

        `groups` has the group of each row; `advance` is told of each number of queries answered.
        """


class Engine(Protocol):
    """The inner loops of a search, for some metrics on one kind of device."""

    @property
    def name(self) -> str:
        """ "portable" or "tuned"."""

    def prepare(self, rows: Array, plan: Any, threads: int) -> Segment:
        """`plan` is a `Plan` for a `ScreeningEngine`, and None for the others."""


@runtime_checkable
class ScreeningEngine(Engine, Protocol):
    """An engine that prunes, screens and refines, as the planner tells it to."""

    #: Time to test one pair's score, and to refine one of its columns, as `Encoding.column_ns`.
    pair_ns: float
    refine_ns: float

    def encodings(self, metric: Metric) -> tuple[Encoding, ...]:
        """The formats on offer, the most precise last; none if the metric is not supported."""

    def leaf_rows(self, width: int) -> int:
        """The leaf size for vectors of `width` columns, or 0 if the engine does not prune."""
