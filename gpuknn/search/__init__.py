"""The only layer that computes a distance.

A pair's *reduced distance* is its distance before any root, added up in float64 in one fixed order
(`metrics`). Neighbours are ranked by (reduced distance, training row), and by nothing else
(`matches`). Everything else here serves to compute few reduced distances:

1. Prepare (`plan`, `transform`, `tree`): map the rows to short low-precision vectors, in leaves.
2. Prune the leaves whose boxes lie beyond a query's k-th best reduced distance so far.
3. Screen the other rows by their vectors. `bound` proves that no neighbour fails either test.
4. Refine what passes, from the original values.

`Index` is the way in. It cuts the training rows into segments, has an engine (`engines`) prepare
and search each, and merges the answers.
"""

from .building import build_index
from .engines.brute import pair_rdist
from .engines.choose import describe_engines
from .engines.cpu.native.library import LIBRARIES, Library
from .engines.cuda.choice import as_part_of
from .engines.self_check import SlowEngineWarning
from .filters import RowFilter
from .index import MAX_RESULTS, Index, check_k
from .matches import NO_ROW, Matches, merge, no_matches, renumber
from .queries.by_class import Requests, RowsByClass, nearest_in_classes, nearest_of_each
from .queries.counts import RangeQueries, map_range_queries
from .queries.pairwise import all_distances
from .queries.radius import Members, map_within, visit_within, within

__all__ = [
    "LIBRARIES",
    "MAX_RESULTS",
    "NO_ROW",
    "Index",
    "Library",
    "Matches",
    "Members",
    "RangeQueries",
    "Requests",
    "RowFilter",
    "RowsByClass",
    "SlowEngineWarning",
    "all_distances",
    "as_part_of",
    "build_index",
    "check_k",
    "describe_engines",
    "map_range_queries",
    "map_within",
    "merge",
    "nearest_in_classes",
    "nearest_of_each",
    "no_matches",
    "pair_rdist",
    "renumber",
    "visit_within",
    "within",
]
