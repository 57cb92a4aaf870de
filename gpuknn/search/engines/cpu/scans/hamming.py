"""The CPU search for Hamming's distance, screened by popcounts of bit planes.

A *bit plane* holds one bit of each column's stored value. Equal values agree in every plane, so the
columns in which any plane differs are a lower bound on the columns that differ, whichever planes
are kept. One plane is exact for rows of two values, and a few are for small sets of codes.
"""

import math
from typing import NamedTuple

import numpy as np

from .....backend import HOST, Array, block_rows, ops, run_tasks, spans
from .....inputs import is_sparse
from .....metrics import LANES, Hamming, Metric
from ....matches import Matches
from ..native.arguments import Float64s, Float64Table, Int64Tiles, address
from ..native.library import MIXED
from .base import BestLists, Limits, ScanSegment, best_lists
from .mixed import mixed_tile_rdist

PANEL_ROWS = 16
_SAMPLE_VALUES = 2**14
_MOST_PLANES = 8
# Another plane does not pay once fewer than this share of the differences go unseen.
_UNSEEN_SHARE = 0.002


class Search(NamedTuple):
    """The arguments of the kernel `search_hamming`."""

    stored: tuple[int, int, int]  # the rows' address, type and number
    panels: Int64Tiles  # (panels, words x planes, PANEL_ROWS)
    queries: Float64Table
    query_planes: Int64Tiles  # (queries, words, planes)
    limits: Limits
    lists: BestLists
    row: Float64s  # scratch space


def _bits_of(values: Array) -> Array:
    """The values as unsigned integers, which are equal where the values are."""
    if values.dtype.kind == "f":
        values = values + 0  # -0.0 becomes 0.0
    return values.view(f"u{values.itemsize}")


def _choose_planes(rows: Array) -> list[np.unsignedinteger]:
    """Masks of single bits, chosen greedily to tell the values of sampled pairs of rows apart."""
    count = 2 + _SAMPLE_VALUES // rows.shape[1]
    sample = _bits_of(rows[ops.scattered_order(HOST, len(rows), count)])
    unseen = (sample[1:] ^ sample[:-1]).ravel()
    unseen = unseen[unseen != 0]
    masks = sample.dtype.type(1) << np.arange(8 * sample.itemsize, dtype=sample.dtype)
    planes: list[np.unsignedinteger] = []
    enough = _UNSEEN_SHARE * len(unseen)
    while not planes or (len(unseen) > enough and len(planes) < _MOST_PLANES):
        planes.append(masks[np.count_nonzero(unseen & masks[:, None], axis=1).argmax()])
        unseen = unseen[unseen & planes[-1] == 0]
    return planes


class HammingSegment(ScanSegment):
    library = MIXED
    tile_rdist = staticmethod(mixed_tile_rdist)

    @staticmethod
    def supports(metric: Metric, rows: Array) -> bool:
        return isinstance(metric, Hamming) and not is_sparse(rows)

    def __init__(self, rows: Array, metric: Metric, threads: int) -> None:
        self.rows, self.threads, self.planes = rows, threads, _choose_planes(rows)
        self.n_words, n_panels = math.ceil(rows.shape[1] / 64), math.ceil(len(rows) / PANEL_ROWS)
        length = self.n_words * len(self.planes)
        self.panels = np.empty((n_panels, length, PANEL_ROWS), np.int64)

        def pack(block: slice) -> None:
            words = self._words(rows[block.start * PANEL_ROWS : block.stop * PANEL_ROWS])
            words = ops.pad_rows(words, (block.stop - block.start) * PANEL_ROWS, 0)
            self.panels[block] = words.reshape(-1, PANEL_ROWS, length).transpose(0, 2, 1)

        size = block_rows(HOST, (4 * rows[0].nbytes + 16 * length) * PANEL_ROWS, threads)
        run_tasks(pack, spans(n_panels, size), threads, blas=False)
        self.steps_per_query = rows.size // 4 + 1  # if every row had to be refined

    def _words(self, values: Array) -> Array:
        """The planes of values in the rows' own dtype, as (rows, words, planes)."""
        bits, n_bytes = _bits_of(values), math.ceil(values.shape[1] / 8)
        packed = np.zeros((len(self.planes), len(values), 8 * self.n_words), np.uint8)
        for plane, mask in zip(packed, self.planes, strict=True):
            plane[:, :n_bytes] = np.packbits(bits & mask != 0, axis=1)
        return np.ascontiguousarray(packed.view(np.int64).transpose(1, 2, 0))

    def _scan(self, queries: Array, limits: Limits, found: Matches) -> None:
        # A value that the rows' dtype cannot hold equals none of theirs, so any bits will do.
        with np.errstate(invalid="ignore", over="ignore"):
            planes = self._words(queries.astype(self.rows.dtype))
        stored = address(self.rows), self.rows.itemsize, len(self.rows)
        wide, row = np.array(queries, np.float64, order="C"), np.empty(queries.shape[1] + LANES)
        with best_lists(MIXED, found) as lists:
            arguments = Search(stored, self.panels, wide, planes, limits, lists, row)
            MIXED.call_with("search_hamming", arguments)
