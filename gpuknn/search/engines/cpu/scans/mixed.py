"""The CPU search for distances that go column by column: HEOM, HVDM and Gower's.

The screen sees every column as a float32 whose term is min(|q - x|, cap), or `fill` at a missing
value: numbers are scaled and uncapped, codes are capped at 1, and a class profile is a few more
numbers.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .....backend import HOST, Array, block_rows, ops, run_tasks, spans
from .....inputs import is_sparse
from .....metrics import LANES, Hamming, Metric, Mixed, ValueProfiles, widened
from ....matches import Matches
from ....screening.bound import UNDERFLOW_MARGIN, accumulated
from ....screening.transform import LARGEST_COORDINATE
from ..native.arguments import (
    Float32s,
    Float32Table,
    Float32Tiles,
    Float64s,
    Float64Table,
    Int64s,
    address,
)
from ..native.library import MIXED
from .base import BestLists, Limits, ScanSegment, best_lists

PANEL_ROWS = 256
_SCREENED_CLASSES = 8
_ROUNDOFF = 2.0**-24


class Screen(NamedTuple):
    panels: Float32Tiles  # (panels, width, PANEL_ROWS)
    caps: Float32s  # (width,)
    fills: Float32s  # (width,)
    gain: float  # covers the rounding of a score
    stride: int  # from one panel to the next, so that sorted tables are no slower


class RdistInputs(NamedTuple):
    """What an exact reduced distance needs."""

    is_gower: bool
    rows: int  # an address
    row_type: int
    n_rows: int
    scales: Float64s  # (columns,)
    first_profiles: Int64s  # (columns,): each column's first row of `profiles`, or -1
    profiles: Float64Table  # (values, classes)
    sizes: Float64s  # (values,)


class Search(NamedTuple):
    """The arguments of the kernel `search`."""

    how: RdistInputs
    screen: Screen
    #: The queries, their vectors, margins and excesses, and the number of columns that each has.
    asked: tuple[Float64Table, Float32Table, Float64s, Float64s, Int64s]
    limits: Limits
    lists: BestLists
    scratch: tuple[Float32s, Float64s, Float64Table]


class FillTable(NamedTuple):
    """The arguments of the kernel `fill_table`."""

    how: RdistInputs
    queries: Float64Table
    table: Float64Table
    scratch: tuple[Float64s, Float64Table]


def _as_mixed(metric: Mixed | Hamming, n_columns: int) -> Mixed:
    return Mixed("gower", scales=np.zeros(n_columns)) if isinstance(metric, Hamming) else metric


def _describe_metric(metric: Mixed, rows: Array) -> RdistInputs:
    profiled = {at: each for at, each in enumerate(metric.profiles) if each is not None}
    tables = list(profiled.values()) or [ValueProfiles(np.empty((0, 0)), np.empty(0))]
    firsts = np.full(rows.shape[1], -1)
    firsts[list(profiled)] = np.cumsum([0, *(len(each.sizes) for each in profiled.values())])[:-1]
    joined = (np.ascontiguousarray(np.concat(part)) for part in zip(*tables, strict=True))
    where = address(rows), rows.itemsize, rows.shape[0]
    return RdistInputs(
        metric.name == "gower", *where, np.array(metric.scales, np.float64), firsts, *joined
    )


def mixed_tile_rdist(metric: Any, queries: Array, rows: Array) -> Array:
    """`brute.tile_rdist` for a mixed metric or Hamming's, and rows in stored form."""
    n_columns, table = rows.shape[1], np.empty((len(queries), len(rows)))
    how, asked = (
        _describe_metric(_as_mixed(metric, n_columns), rows),
        np.array(queries, np.float64, order="C"),
    )
    scratch = np.empty(n_columns + LANES), np.zeros((2, LANES))
    MIXED.call_with("fill_table", FillTable(how, asked, table, scratch))
    return table


class MixedSegment(ScanSegment):
    """Rows packed column by column, in panels."""

    library = MIXED
    tile_rdist = staticmethod(mixed_tile_rdist)

    @staticmethod
    def supports(metric: Metric, rows: Array) -> bool:
        return isinstance(metric, Mixed) and not is_sparse(rows)

    def __init__(self, rows: Array, metric: Mixed, threads: int) -> None:
        n_rows, n_columns = rows.shape
        self.rows, self.threads = rows, threads
        self.profiled = {at: each for at, each in enumerate(metric.profiles) if each is not None}
        self.plain = np.array([at for at in range(n_columns) if at not in self.profiled], np.int64)
        self.scales = np.asarray(metric.scales)[self.plain]
        sample = widened(rows[ops.scattered_order(HOST, n_rows, 64)][:, self.plain])
        # Sorting puts missing values last, so this is a typical value of each column that has any.
        middles = (~np.isnan(sample)).sum(axis=0, keepdims=True) // 2
        self.centre = np.nan_to_num(np.take_along_axis(np.sort(sample, axis=0), middles, axis=0))
        self.how = _describe_metric(metric, rows)
        self.screen = self._pack(missing_term=0 if self.how.is_gower else 1)
        self.steps_per_query = self.screen.panels.size

    def _pack(self, missing_term: int) -> Screen:
        n_panels, width = math.ceil(len(self.rows) / PANEL_ROWS), self._vectors(self.rows[:1]).size
        panels = np.zeros((n_panels, width, PANEL_ROWS), np.float32)

        def pack(block: slice) -> None:
            vectors = self._vectors(self.rows[block.start * PANEL_ROWS : block.stop * PANEL_ROWS])
            vectors = ops.pad_rows(vectors, (block.stop - block.start) * PANEL_ROWS, 0)
            panels[block] = vectors.reshape(-1, PANEL_ROWS, width).transpose(0, 2, 1)

        size = block_rows(HOST, 32 * width * PANEL_ROWS, self.threads)
        run_tasks(pack, spans(n_panels, size), self.threads, blas=False)
        caps, fills = np.full(width, np.inf, np.float32), np.zeros(width, np.float32)
        n_plain, n_shares = len(self.plain), min(self.how.profiles.shape[1], _SCREENED_CLASSES)
        caps[:n_plain][self.scales == 0] = 1
        # A missing value in a column of categories counts once, in the first share of its profile.
        fills[:n_plain] = fills[n_plain :: max(1, n_shares)] = missing_term
        gain = 1 + 4 * accumulated(width, _ROUNDOFF)
        return Screen(panels, caps, fills, gain, ops.scattering_stride(n_panels))

    def _vectors(self, rows: Array, profile_of: Any = ValueProfiles.of_rows) -> Array:
        rows = widened(rows)
        parts = [(rows[:, self.plain] - self.centre) / np.where(self.scales > 0, self.scales, 1)]
        for column, profiles in self.profiled.items():
            parts.append(profile_of(profiles, rows[:, column])[:, :_SCREENED_CLASSES])
        vectors = np.concat(parts, axis=1).clip(-LARGEST_COORDINATE, LARGEST_COORDINATE)
        return vectors.astype(np.float32, order="C")

    def _scan(self, queries: Array, limits: Limits, found: Matches) -> None:
        queries = np.array(queries, np.float64, order="C")
        vectors = self._vectors(queries, ValueProfiles.of_queries)
        # A training row's profile leaves out its own class, so rows that share its value score
        # this much where their term is 0.
        excesses = np.zeros(len(queries))
        for column, profiles in self.profiled.items():
            shifts = profiles.of_queries(queries[:, column]) - profiles.of_rows(queries[:, column])
            excesses += np.nansum(shifts[:, :_SCREENED_CLASSES] ** 2, axis=1)
        # Rounding moves a term by a share of the query's coordinate, and a share of itself. Equal
        # codes stay equal, so their terms can only fall.
        sizes = np.abs(vectors[:, np.isinf(self.screen.caps)], dtype=np.float64)
        margins = 4 * _ROUNDOFF * np.nansum(sizes, axis=1) + UNDERFLOW_MARGIN
        asked = queries, vectors, margins, excesses, (~np.isnan(queries)).sum(axis=1)
        row_values = np.empty(queries.shape[1] + LANES)
        scratch = np.empty(PANEL_ROWS, np.float32), row_values, np.zeros((2, LANES))
        with best_lists(MIXED, found) as lists:
            MIXED.call_with("search", Search(self.how, self.screen, asked, limits, lists, scratch))
