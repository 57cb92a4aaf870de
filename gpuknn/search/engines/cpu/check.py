"""What each library must answer as the portable engine does, before any search uses it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ....backend import HOST, Array
from ....metrics import (
    Boolean,
    Correlation,
    Cosine,
    Hamming,
    Mahalanobis,
    Metric,
    Minkowski,
    Mixed,
    NanEuclidean,
)
from ...matches import Matches
from ...planning.pca import contracting, principal_axes
from ...screening.transform import learn_transform
from ..base import Plan, Segment
from ..brute import BruteForceSegment, tile_rdist
from ..self_check import METRICS, Case, awkward_case, check_engine, require_same
from .engine import CpuEngine
from .scans import ratios
from .scans.base import ScanSegment
from .scans.hamming import HammingSegment
from .scans.mixed import MixedSegment, mixed_tile_rdist

# A long list is sorted and merged, where a short one is ranked or takes insertions.
_LONG_LIST = 70


def _check_dense() -> None:
    cases = [
        awkward_case(),
        awkward_case(3, np.float64),
        awkward_case(7, k=20),
        awkward_case(301, np.uint8, k=_LONG_LIST),  # several stages, and reduced distances of bytes
    ]
    check_engine(CpuEngine(), HOST, cases, (*METRICS, Correlation()))
    _check_stages()
    one_hot = _changed(awkward_case(19, np.float64), _with_one_hot)
    check_engine(CpuEngine(), HOST, [one_hot], [Mahalanobis().learn(one_hot.rows, None)])
    _check_ties()


def _check_stages() -> None:
    """Clipped, projected rows in short stages after a wide one, so that tiles end in the queue."""
    case, engine = awkward_case(101), CpuEngine()
    for metric in Minkowski(2.0), Cosine(), Minkowski(1.0):
        transform = replace(learn_transform(case.rows, metric), clip=1.0)
        if metric.screen_norm == 2:
            axes = contracting(principal_axes(transform.centred(case.rows), 101))
            transform = replace(transform, axes=axes, tree_axes=axes[:, :7])
        for encoding in engine.encodings(metric)[:-1]:
            plan = Plan(transform, encoding, 60.0, 128, 16, (0, 0, 0, 1, 1, 1), first_width=32)
            _check_scan(engine.prepare(case.rows, plan, 1), case, metric)


def _check_ties() -> None:
    """Nearly parallel rows, which end a search early, and queries that have to be abandoned."""
    case = awkward_case(19, np.float64)
    rows, groups = np.tile(case.rows, (5, 1)), np.tile(case.groups, 5)
    rows[:, 0] = 1e10 + np.arange(len(rows))
    queries = rows[: len(case.batch.rows)] * (np.arange(len(case.batch.rows)) % 3)[:, None]
    case = Case(rows, groups, case.batch._replace(rows=queries), case.k)
    check_engine(CpuEngine(), HOST, [case], [Cosine()])


def _check_scan(segment: Segment, case: Case, metric: Metric) -> None:
    expected = case.ask(BruteForceSegment(case.rows, metric, 1))
    require_same(case.ask(segment), expected, f"{type(metric).__name__} on {case.rows.dtype} rows")


def _changed(case: Case, change: Callable[[Array], Array]) -> Case:
    batch = case.batch._replace(rows=change(case.batch.rows))
    return case._replace(rows=change(case.rows), batch=batch)


def _with_missing(rows: Array) -> Array:
    return np.where(rows.round() % 9 == 0, np.nan, rows)


def _with_one_hot(rows: Array) -> Array:
    return np.concat([np.eye(3)[rows[:, 0].astype(int) % 3], rows[:, 3:]], axis=1)


def _with_codes(rows: Array) -> Array:
    return _with_missing(np.concat([rows[:, :2].round() % 5 + 1, rows[:, 2:]], axis=1))


def _check_mixed() -> None:
    table = _changed(awkward_case(19, np.float64), _with_codes)
    categories: Any = (*[tuple("abcdef")] * 2, *[None] * 17)
    classes = table.groups % 3
    pairs: list[tuple[Case, Any, type[ScanSegment]]] = [
        (table, Mixed(name, categories).learn(table.rows, classes), MixedSegment)
        for name in ("heom", "hvdm", "gower")
    ]
    pairs += [
        (awkward_case(dtype=np.uint8, k=_LONG_LIST), Hamming(), HammingSegment),
        (_changed(awkward_case(131), lambda rows: rows.round() % 2), Hamming(), HammingSegment),
    ]
    for case, metric, scan in pairs:
        _check_scan(scan(case.rows, metric, 1), case, metric)
        tables = (
            rdist(metric, case.batch.rows, case.rows) for rdist in (mixed_tile_rdist, tile_rdist)
        )
        rows = np.indices((len(case.batch.rows), len(case.rows)))[1]
        found, expected = (Matches(rdist, rows) for rdist in tables)
        require_same(found, expected, f"The table of {type(metric).__name__}")


def _check_sparse() -> None:
    from scipy.sparse import csr_array

    from .scans.sparse import SparseSegment

    def sparsified(rows: Array) -> Array:
        # The first columns are frequent enough to be kept dense.
        return np.where(rows.round() % np.arange(1, rows.shape[1] + 1) == 0, rows - 990, 0)

    for k in (7, _LONG_LIST):
        case = _changed(awkward_case(dtype=np.float64, k=k), sparsified)
        for metric in (Minkowski(2.0), Minkowski(1.0), Cosine(), Boolean("jaccard")):
            _check_scan(SparseSegment(csr_array(case.rows), metric, 1), case, metric)


def _check_ratios() -> None:
    for case in awkward_case(), awkward_case(3, np.float64), awkward_case(19, np.uint8, _LONG_LIST):
        for kind in ratios.KINDS:
            has_missing = kind is NanEuclidean and case.rows.dtype != np.uint8
            asked = _changed(case, _with_missing) if has_missing else case
            _check_scan(ratios.RatioSegment(asked.rows, kind(), 1), asked, kind())


#: Each raises `Disagreement` if its library answers wrongly.
CHECKS = {
    "dense": _check_dense,
    "mixed": _check_mixed,
    "sparse": _check_sparse,
    "ratios": _check_ratios,
}
