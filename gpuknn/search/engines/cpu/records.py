"""The memory that Python and the kernel share."""

import struct
from collections.abc import Callable
from functools import cache
from operator import itemgetter
from typing import Any

import numpy as np

# Kinds of score. Each is made from 32-bit words, and is an int32 that grows with distance.
SQUARES, ABSOLUTES, LARGEST = 0, 1, 2  # of float32 differences; the bits order as integers do
INT16, INT8 = 3, 4  # half the squared distance, from products
INT8_MAXIMA = 5  # half the Manhattan distance

# The dtypes of stored rows, by their size.
UINT8, FLOAT32, FLOAT64 = 1, 4, 8

#: Written as a query's first reduced distance if it was abandoned for having too many hits.
GAVE_UP = -1.0

TILE_QUERIES = 5
MAX_LEAF_ROWS = 512
#: A tile's scores for a whole leaf. Its queue follows them, with 8 bytes for every vector of them.
SCORES_BYTES = 4 * TILE_QUERIES * MAX_LEAF_ROWS
#: Up to this many keys are ranked by comparing all pairs in vector registers.
FEW = 32
#: Up to this many (reduced distance, row) pairs are ranked by comparing them all; more are sorted
#: and merged.
SHORT_LIST, PAIRS_AT_ONCE = 36, 12
#: Vectors are written this many columns at a time, so their output needs that much room to spare.
STRIDE = 16
#: A wide node has this many children, and so spans this many levels of the binary tree.
FANOUT, WIDE_NODE_LEVELS = 8, 3
#: The size of a value for each child of a wide node.
FANOUT_BYTES = 4 * FANOUT
#: The length to which a row, and each axis, is scaled before it is rounded to int16.
PROJECTED_LENGTH = 32_000
#: Tree coordinates are copied this many at a time while the tree is built.
COORD_LANES = 8


def _record(integers: str, reals: str) -> np.dtype:
    fields = [(name, np.int64) for name in integers.split()]
    return np.dtype(fields + [(name, np.float64) for name in reals.split()], align=True)


#: A prepared segment. Plural names are addresses.
SEGMENT = _record(
    integers="""
        rows rows_by_slot row_type n_rows n_columns
        refine recipe_number parameters screen_leaf settle sort_into
        panels kind width code_length
        n_stages first_length stage_length shifts lowest_score
        order leaf_rows n_leaves leaf_stride
        boxes axes cuts depth n_tree_coords box_kind
    """,
    reals="gain floor root code_scale residual residual_gain usual_error looseness",
)

#: How a segment's vectors are rounded to integers.
CODING = _record(
    integers="""
        kind width code_length first_width first_length stage_width stage_length
        query_offset residual_weights
    """,
    reals="code_range",
)

#: How rows are centred, and projected on axes in int16.
PROJECTION = _record(integers="n_columns n_words n_panels axes origin", reals="scale clip norm")

#: One call: the queries, the limits on their answers, and the answers.
CALL = _record(
    integers="""
        queries query_type byte_power byte_queries are_bytes
        packed_codes residuals tree_coords margins start_leaves sequence
        upper_bounds groups query_groups
        k rdist indices
        guesses gather capacity most_at_once max_refined
    """,
    reals="max_refined_share",
)

#: One thread's scratch space: its strides, then the addresses of its parts.
SCRATCH = _record(
    integers="""
        state_bytes space_bytes list_bytes
        idle masks scores states query stack pending lists box_distances spaces runs spare stop
        max_refined
    """,
    reals="",
)
N_STRIDES = 3
SCRATCH_BYTES = 192

#: A query in progress. Its tree coordinates, and then its packed codes, follow it in memory.
STATE = np.dtype(
    [
        ("limit", np.int32),  # the largest score that can matter
        ("box_limit", np.float32),  # the largest distance to a box that can matter
        ("start_leaf", np.int32),
        *((name, np.int64) for name in ("number", "best", "candidates", "n_waiting", "trigger")),
        *((name, np.int64) for name in ("lowest", "n_found", "n_refined")),
        ("row_stop", np.int64),  # no row from this one on can matter; 0 once abandoned
        ("radius", np.float64),  # the screen's radius, from which both limits are derived
        *((name, np.float64) for name in ("upper_bound", "margin", "allowance", "residual")),
    ],
    align=True,
)
STATE_BYTES = STATE.itemsize

#: A stack frame of the tree's traversal: the priorities of a wide node's children, its number, how
#: many queries reached it, and how many children are still to be visited.
FRAME = np.dtype(
    [("priorities", np.int32, 8), *((name, np.int64) for name in ("node", "count", "n_children"))]
)
FRAME_BYTES = FRAME.itemsize


@cache
def _packer(dtype: np.dtype) -> tuple[struct.Struct, Callable[[Any], Any]]:
    names = dtype.names or ()
    codes = "".join("d" if dtype[name].kind == "f" else "q" for name in names)
    return struct.Struct(codes), itemgetter(*names)


def filled(dtype: np.dtype, **fields: float) -> bytearray:
    """The bytes of a `_record` with every field set."""
    layout, in_order = _packer(dtype)
    return bytearray(layout.pack(*in_order(fields)))


def room_for(count: int) -> int:
    """The bytes that each of the two work areas needs, to sort so many pairs."""
    return 24 * count + 16 * (SHORT_LIST + PAIRS_AT_ONCE)
