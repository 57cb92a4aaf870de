"""The CPU search for `metrics.ratios`. They have no useful bound, so it computes every rdist."""

from typing import NamedTuple

import numpy as np

from .....backend import Array
from .....metrics import LANES, BrayCurtis, Canberra, Metric, NanEuclidean
from ....matches import Matches
from ..native.arguments import Float64Table, address
from ..native.library import RATIOS
from .base import BestLists, Limits, ScanSegment, best_lists

#: The metrics, in the order of their numbers in the kernel.
KINDS = (Canberra, BrayCurtis, NanEuclidean)
_TILE_BYTES = 2**17


class Search(NamedTuple):
    """The arguments of the kernel `search`."""

    #: The metric's number, and the rows' address, type, number and columns.
    stored: tuple[int, int, int, int, int]
    queries: Float64Table
    limits: Limits
    lists: BestLists
    pairs: Float64Table  # room for a tile of rows


class RatioSegment(ScanSegment):
    library = RATIOS

    @staticmethod
    def supports(metric: Metric, rows: Array) -> bool:
        return type(metric) in KINDS

    def __init__(self, rows: Array, metric: Metric, threads: int) -> None:
        self.rows, self.threads, self.steps_per_query = rows, threads, rows.size
        self.kind = KINDS.index(type(metric))

    def _scan(self, queries: Array, limits: Limits, found: Matches) -> None:
        padded = np.pad(queries.astype(np.float64), ((0, 0), (0, -queries.shape[1] % LANES)))
        n_rows, n_columns = self.rows.shape
        stored = self.kind, address(self.rows), self.rows.itemsize, n_rows, n_columns
        pairs = np.empty((1 + _TILE_BYTES // (16 + self.rows[0].nbytes), 2))
        with best_lists(RATIOS, found) as lists:
            arguments = Search(stored, np.ascontiguousarray(padded), limits, lists, pairs)
            RATIOS.call_with("search", arguments)
