"""A small awkward search, on which a tuned engine must give the portable engine's bits.

Kernels are chosen by default on hardware that no test has seen, so each machine checks its own.
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Any, NamedTuple, cast

import numpy as np

from ...backend import HOST, Array, Place, to_numpy
from ...metrics import Cosine, Metric, Minkowski
from ..job import Job
from ..matches import Matches
from ..planning.planner import choose_plan
from .base import Encoding, Plan, QueryBatch, ScreeningEngine, Segment
from .portable import PortableEngine

METRICS: tuple[Metric, ...] = (Minkowski(2.0), Minkowski(1.0), Minkowski(np.inf), Cosine())
# The planner offers every encoding only to a job that is worth planning.
_PLANNED_QUERIES = 10**6


class Disagreement(RuntimeError):
    """An engine's answer differs from the portable engine's."""


class SlowEngineWarning(RuntimeWarning):
    """The warning that compiled kernels or a GPU cannot be used, and why.

    Searches then take longer, and give the same answers.

    See Also
    --------
    set_config : With `engine="portable"`, the kernels are not tried.

    Examples
    --------
    To make it an error:

    >>> import warnings
    >>> from gpuknn import SlowEngineWarning, knn
    >>> with warnings.catch_warnings(action="error", category=SlowEngineWarning):
    ...     knn([[0], [3]], k=1).indices.tolist()
    [[1], [0]]
    """


class Case(NamedTuple):
    """Training rows with their groups, and a batch of queries for k neighbours. All on the host."""

    rows: Array
    groups: Array
    batch: QueryBatch
    k: int

    def ask(self, segment: Segment, place: Place = HOST) -> Matches:
        """The answer of a segment that was prepared from `rows` in `place`."""
        batch = QueryBatch(*(place.put(part) for part in self.batch))
        found = segment.nearest(batch, self.k, place.put(self.groups), lambda _: None)
        return Matches(*map(to_numpy, found))


def awkward_case(n_columns: int = 37, dtype: Any = np.float32, k: int = 7) -> Case:
    """Ties, duplicates, an offset, left-out groups, and sizes that fill no vector or tile."""
    rng, n_rows, n_queries = np.random.default_rng(n_columns), 523, 23
    values = rng.normal(size=(n_rows + n_queries, n_columns)) * np.linspace(9, 2, n_columns)
    values[::2] = values[::2].round()  # Whole numbers tie.
    # Floats of 16 bits would lose most of the values to a large offset.
    offset = 1000 if np.dtype(dtype).itemsize > 2 else 10
    values = (values + 128).clip(0, 255) if np.dtype(dtype) == np.uint8 else values + offset
    rows, queries = np.split(values.astype(dtype), [n_rows])
    rows[5::50] = rows[5]
    queries[:6] = rows[:6]
    groups, query_groups = np.arange(n_rows) % 11, np.arange(n_queries) % 7
    upper_bounds = np.full(n_queries, np.inf)
    upper_bounds[4] = 0  # Leaves the answer padded.
    return Case(rows, groups, QueryBatch(queries, upper_bounds, query_groups), k)


def require_same(found: Matches, expected: Matches, what: str) -> None:
    """Raise `Disagreement`, naming `what` was searched, unless two host answers have equal bits."""
    is_wrong = found.rdist.view(np.int64) != expected.rdist.view(np.int64)
    is_wrong |= found.indices != expected.indices
    if is_wrong.any():
        at = tuple(np.argwhere(is_wrong)[0])
        raise Disagreement(
            f"{what} gives row {found.indices[at]} at {float(found.rdist[at])!r} where the "
            f"portable engine gives row {expected.indices[at]} at {float(expected.rdist[at])!r}"
        )


def check_engine(
    engine: ScreeningEngine,
    place: Place,
    cases: Sequence[Case],
    metrics: Sequence[Metric] = METRICS,
) -> None:
    """Raise `Disagreement` unless each encoding, with a tree and without, answers as it should."""
    portable = PortableEngine(HOST)
    for case, metric in product(cases, metrics):
        reference = portable.prepare(case.rows, next(_plans(portable, case, metric)), 1)
        expected = case.ask(reference)
        for plan in _plans(engine, case, metric):
            with place.active():
                moved = replace(plan, transform=plan.transform.moved_to(place))
                found = case.ask(engine.prepare(place.put(case.rows), moved, 1), place)
            screen = f"{plan.encoding.name}{' under a tree' if plan.leaf_rows else ''}"
            require_same(found, expected, f"{metric} on {case.rows.dtype} rows, in {screen},")


@dataclass(frozen=True)
class _OneEncoding:
    """An engine that offers the planner no other encoding."""

    engine: ScreeningEngine
    encoding: Encoding

    def encodings(self, _metric: Metric) -> tuple[Encoding, ...]:
        return (self.encoding,)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.engine, name)


def _plans(engine: ScreeningEngine, case: Case, metric: Metric) -> Iterator[Plan]:
    for encoding in engine.encodings(metric):
        for prune in (False, True) if engine.leaf_rows(case.rows.shape[1]) else (False,):
            job = Job(case.rows, metric, _PLANNED_QUERIES, case.k, prune=prune)
            yield choose_plan(job, cast(ScreeningEngine, _OneEncoding(engine, encoding)))


@cache
def warn_once(message: str) -> None:
    """Say why a tuned engine is not used, once in a process whatever the warning filters are."""
    warnings.warn(message, SlowEngineWarning, stacklevel=2)
