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

from .building import blind_to_others, build_index, checked_queries, extended, knows_classes, learnt
from .engines.brute import pair_rdist
from .engines.choose import describe_engines
from .engines.cpu.native.library import LIBRARIES, Library
from .engines.cuda.choice import as_part_of
from .engines.deduplicated import Repeats, repeated_queries, runs_of_duplicates
from .engines.self_check import SlowEngineWarning
from .index import MAX_RESULTS, Index, Options, check_k
from .matches import NO_ROW, Matches, merge, no_matches, renumber, without_rows
from .queries.by_class import Requests, RowsByClass, nearest_in_classes, nearest_of_each
from .queries.counts import RangeQueries, map_range_queries
from .queries.duplicates import duplicate_numbers
from .queries.pairwise import all_distances
from .queries.radius import Members, map_within, visit_within, within
from .queries.subsets import nearest_in_rows, rows_in_copy
from .variants import PrecomputedIndex, checked_sparse

__all__ = [
    "LIBRARIES",
    "MAX_RESULTS",
    "NO_ROW",
    "Index",
    "Library",
    "Matches",
    "Members",
    "Options",
    "PrecomputedIndex",
    "RangeQueries",
    "Repeats",
    "Requests",
    "RowsByClass",
    "SlowEngineWarning",
    "all_distances",
    "as_part_of",
    "blind_to_others",
    "build_index",
    "check_k",
    "checked_queries",
    "checked_sparse",
    "describe_engines",
    "duplicate_numbers",
    "extended",
    "knows_classes",
    "learnt",
    "map_range_queries",
    "map_within",
    "merge",
    "nearest_in_classes",
    "nearest_in_rows",
    "nearest_of_each",
    "no_matches",
    "pair_rdist",
    "renumber",
    "repeated_queries",
    "rows_in_copy",
    "runs_of_duplicates",
    "visit_within",
    "within",
    "without_rows",
]
