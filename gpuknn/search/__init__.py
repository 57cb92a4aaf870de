"""Exact search: the only layer that computes a distance.

**The contract.** A pair's *reduced distance* (`rdist`) is its distance before any root, such as the
squared Euclidean one. It is computed in float64 from the values as given, adding the columns in one
fixed order, so it has the same bits on every engine. Rows are ranked by (rdist, row number), and by
nothing else. Two partial answers therefore merge into exactly the answer for all their rows, which
is how segments, mapped files and Dask's shards work.

**The speed** comes from computing few of those distances. Each query keeps an *upper bound*: its
k-th best rdist so far. Three steps use it, each cheaper and coarser than the next:

1. *Prune* the leaves of a tree whose bounding boxes lie beyond it.
2. *Screen* the other rows by short, low-precision copies: a `Transform` centres and projects the
   rows, and an engine quantises them. `screening.bound` proves that no neighbour fails the screen.
3. *Refine* the survivors: compute their rdist, and lower the bound.

Low precision only ever rules rows out. So a *plan*, which says how to project, quantise and prune,
can be chosen from a sample by rough estimates: a poor one costs time, and never a neighbour.

**The parts.** `build_index` checks the rows and gives an `Index`, the way in.

    Index.nearest(queries, k, RowFilter)
      job         the rows and the work expected of them
      engines     the first of `choose.ENGINES` that supports the job
      planning    a plan, and the rows cut into segments that fit `max_memory`
      merging     each segment searched in turn, and the answers merged
    queries       radius searches, range counts, all pairs, the nearest by class or by scale

**Written once for each engine** (portable, CPU, CUDA), and held to the same bits by the tests and
by `engines.self_check`. Change one, and you must change all three:

| what | portable | CPU kernels | CUDA kernels |
|---|---|---|---|
| the bound | `bound.screen_radius` | compiles that function | `screen.lowest_scores` |
| the order of summation | `metrics.ordered_sum` | `refine.add_up` | `rdist._fold` |
| each metric, such as the cosine | `Metric.rdist` | `refine`, and each scan | `rdist.exact_rdist` |
| the ranking | `matches.merge` | `sorting` | `refine._sort` |
| the test of a row's group | `QueryBatch.may_see` | `filtering` | `screen.screen` |
"""

from .building import build_index
from .engines.brute import pair_rdist
from .engines.choose import describe_engines
from .engines.cpu.native.library import LIBRARIES, Library
from .engines.cuda.choice import as_part_of
from .engines.self_check import SlowEngineWarning
from .filters import RowFilter
from .index import STEADY_QUERIES, Index
from .limits import MAX_RESULTS, check_k, check_result_size
from .matches import NO_ROW, Matches, merge, no_matches, without_rows
from .queries.by_class import Requests, RowsByClass, nearest_in_classes, nearest_of_each
from .queries.counts import RangeQueries, map_range_queries
from .queries.pairwise import all_distances
from .queries.radius import Members, map_within, visit_within, within
from .queries.scaled import ScaledIndex

__all__ = [
    "LIBRARIES",
    "MAX_RESULTS",
    "NO_ROW",
    "STEADY_QUERIES",
    "Index",
    "Library",
    "Matches",
    "Members",
    "RangeQueries",
    "Requests",
    "RowFilter",
    "RowsByClass",
    "ScaledIndex",
    "SlowEngineWarning",
    "all_distances",
    "as_part_of",
    "build_index",
    "check_k",
    "check_result_size",
    "describe_engines",
    "map_range_queries",
    "map_within",
    "merge",
    "nearest_in_classes",
    "nearest_of_each",
    "no_matches",
    "pair_rdist",
    "visit_within",
    "within",
    "without_rows",
]
