"""The planner."""

from collections.abc import Callable
from dataclasses import replace

from ..backend.place import Array
from .engine import Engine, Plan
from .frame import fit_frame
from .metrics import Metric


def choose_plan(
    sample: Callable[[int], Array],
    shape: tuple[int, int],
    metric: Metric,
    engine: Engine,
    n_queries: int,
    k: int,
    prune: bool | None,
) -> Plan:
    frame = fit_frame(sample(128), metric)
    encoding = engine.encodings(metric)[-1]
    frame = replace(frame, precise=encoding.name == "float64")
    use_tree = shape[1] <= 12 if prune is None else prune
    return Plan(frame, encoding, leaf_rows=engine.leaf_rows(shape[1]) if use_tree else 0)
