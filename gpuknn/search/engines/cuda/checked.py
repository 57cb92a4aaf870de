"""The CUDA engine as users get it: each variant is checked first, and any failure falls back.

Triton compiles a binary for each metric, width, dtype and tiling. So the check is made with those
of the search that is about to run, and needs the very binaries that the search does.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ....backend import HOST, Array, Place, place_of
from ....inputs import stored
from ....metrics import Mahalanobis, Metric, Minkowski, Weighted
from ...matches import Matches
from ...screening.transform import learn_transform
from ..base import Encoding, Plan, QueryBatch, Segment
from ..brute import BruteForceSegment
from ..portable import PortableEngine
from ..self_check import Disagreement, awkward_case, require_same
from . import KernelError, health, recipe_for
from .engine import CudaEngine, CudaSegment, Pass
from .launch import Launcher, dtype_name
from .quantized import FLOAT16, INT8

# A check is brute force on the host, so it is cut down to about this many multiplications.
_MOST_TERMS = 2e7
_FEWEST_ROWS, _FEWEST_QUERIES, _MOST_QUERIES = 131, 6, 23


class Usage(NamedTuple):
    """All that selects the binaries of a pass, apart from the metric and the arrays' alignment."""

    encoding: Encoding
    n_columns: int = 37
    projected_width: int = 0  # 0 if rows are not projected
    row_dtype: str = "float32"
    query_dtype: str = "float32"
    has_groups: bool = True
    refine_warps: int = 8


_passed: set[tuple[Any, ...]] = set()


def check(place: Place, metric: Metric, usage: Usage) -> None:
    """Raise unless the kernels give the portable engine's bits on an awkward case, used so."""
    recipe = recipe_for(metric)
    assert recipe is not None
    key = place.xp, place.name, recipe.form, recipe.parameters is None, usage
    if key in _passed:
        return
    case = awkward_case(usage.n_columns, usage.row_dtype.replace("bfloat", "float"))
    pairs = _MOST_TERMS / usage.n_columns ** (2 if recipe.form == "mapped" else 1)
    n_queries = int(max(_FEWEST_QUERIES, min(_MOST_QUERIES, pairs / len(case.rows))))
    n_rows = int(max(_FEWEST_ROWS, pairs / n_queries))
    rows, batch = case.rows[:n_rows], case.batch.select(slice(n_queries))
    # Bytes take the remainders of larger values.
    queries = batch.rows % 256 if usage.query_dtype == "uint8" else batch.rows
    with place.active():
        given_rows = _as_dtype(rows, usage.row_dtype, place)
        given_queries = _as_dtype(queries, usage.query_dtype, place)
    rows, batch = stored(given_rows, HOST), batch._replace(rows=stored(given_queries, HOST))
    groups = case.groups[:n_rows]
    if not usage.has_groups:
        batch = batch._replace(groups=None)

    def answer(segment: Segment, queries: Array) -> Matches:
        where = place_of(queries)
        asked = QueryBatch(
            queries, *(part if part is None else where.put(part) for part in batch[1:])
        )
        by_row = where.put(groups) if usage.has_groups else None
        return Matches(*map(HOST.put, segment.nearest(asked, case.k, by_row, lambda _: None)))

    metric = _suited_to(rows, metric)
    plan = _plan(rows, metric, usage)
    with place.active():
        plan = replace(plan, transform=plan.transform.moved_to(place))
        found = answer(_TrialSegment(given_rows, plan, usage.refine_warps), given_queries)
    what = f"a {usage.encoding.name} search of {usage.n_columns} {usage.row_dtype} columns"
    require_same(
        found, answer(BruteForceSegment(rows, metric, 1), batch.rows), f"{what} ({recipe.form})"
    )
    _passed.add(key)


def _as_dtype(values: Array, name: str, place: Place) -> Array:
    """Host values, rounded to the named dtype in `place`. NumPy has no bfloat16."""
    if name != "bfloat16":
        return place.put(values.astype(name))
    return place.put(values.astype(np.float32)).bfloat16()


def _suited_to(rows: Array, metric: Metric) -> Metric:
    """A metric of the same form. A learnt map bounds its rounding only for its own rows."""
    scales = np.linspace(0.3, 1.7, rows.shape[1])
    if isinstance(metric, Weighted):
        return Weighted(weights=scales, parameter="w").learn(rows, None)
    if isinstance(metric, Mahalanobis):
        factor = np.diag(scales) + 0.1 * np.eye(len(scales), k=1)
        return Mahalanobis(factor=factor, parameter="VI").learn(rows, None)
    return metric


def _plan(rows: Array, metric: Metric, usage: Usage) -> Plan:
    transform = learn_transform(rows, metric)
    if usage.projected_width:
        axes = np.eye(transform.width, usage.projected_width, dtype=np.float32)
        transform = replace(transform, axes=axes)
    # Most coordinates lie within 1 of the origin, so the integers' range is filled and exceeded.
    return Plan(transform, usage.encoding, code_scale=float(INT8.code_range))


def check_first_use(place: Place) -> None:
    """Check both formats, before anything is known of the searches to come."""
    for encoding in (INT8, FLOAT16):
        check(place, Minkowski(), Usage(encoding))


class _TrialSegment(CudaSegment):
    """A segment that refines a few queries in the way that another segment refines many."""

    def __init__(self, rows: Array, plan: Plan, warps: int) -> None:
        super().__init__(rows, plan, Launcher(place_of(rows)))
        self._warps = warps

    def refine_warps(self, job: Pass, batch: QueryBatch) -> int:
        return self._warps


class _CheckedSegment(CudaSegment):
    def before_pass(self, job: Pass, batch: QueryBatch, warps: int) -> None:
        plan = job.tiles.plan
        width = 0 if plan.transform.axes is None else plan.transform.width
        row_dtype, query_dtype = dtype_name(self.rows.dtype), dtype_name(batch.rows.dtype)
        usage = Usage(
            plan.encoding, self.rows.shape[1], width, row_dtype, query_dtype,
            job.groups is not None, warps,
        )  # fmt: skip
        check(self.place, plan.transform.metric, usage)


class CheckedEngine(CudaEngine):
    """`CudaEngine`, until a kernel fails in `place`; then what the `engine` setting calls for."""

    def __init__(self, place: Place, requested: str) -> None:
        super().__init__(Launcher(place))
        self.place, self.requested = place, requested

    @property
    def name(self) -> str:
        return "portable" if health.engine_problem(self.place) else "tuned"

    def prepare(self, rows: Array, plan: Plan, threads: int) -> Segment:
        return _GuardedSegment(self, rows, plan)


class _GuardedSegment:
    """A segment that is prepared again for the portable engine if the kernels fail."""

    def __init__(self, engine: CheckedEngine, rows: Array, plan: Plan) -> None:
        self.engine, self.rows, self.plan = engine, rows, plan
        self._portable: Segment | None = None
        self._tuned: Segment | None = self._attempt(
            lambda: _CheckedSegment(rows, plan, engine.launch)
        )

    def _attempt(self, work: Callable[[], Any]) -> Any:
        """The result of `work`, or None if the kernels cannot run."""
        place = self.engine.place
        if not health.engine_problem(place):
            try:
                return work()
            except (KernelError, Disagreement) as error:
                health.retire(place, str(error))
        health.use_kernels(place, self.engine.requested)  # Warns or raises.
        return None

    def nearest(
        self, batch: QueryBatch, k: int, groups: Array | None, advance: Callable[[int], None]
    ) -> Matches:
        tuned = self._tuned
        found = self._attempt(lambda: tuned and tuned.nearest(batch, k, groups, advance))
        if found is not None:
            return found
        if self._portable is None:
            self._tuned = tuned = None
            place, transform = self.engine.place, self.plan.transform
            portable = PortableEngine(place)
            encoding = portable.encodings(transform.metric)[0]
            transform = replace(transform, precise=encoding.name == "float64")
            segment = portable.prepare(self.rows, Plan(transform, encoding), 1)
            place.wait()  # The next search may come on another stream.
            self._portable = segment
        return self._portable.nearest(batch, k, groups, advance)
