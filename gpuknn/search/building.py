"""From a user's training rows and metric to the right kind of index, and on to a longer one."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..backend import (
    HOST,
    Array,
    appended,
    check_device,
    is_foreign_array,
    ops,
    place_of,
    setting,
    to_numpy,
)
from ..inputs import (
    DenseOnDemand,
    MappedRows,
    as_csr,
    as_matrix,
    as_table,
    blank_categories,
    check_has_rows,
    check_shape,
    check_width,
    encode,
    is_numeric,
    is_sparse,
    read_columns,
    stored,
)
from ..metrics import (
    Boolean,
    BrayCurtis,
    Canberra,
    Cosine,
    Function,
    Hamming,
    Metric,
    Minkowski,
    Mixed,
    NanEuclidean,
    Precomputed,
    class_marks,
    classes_as_met,
)
from .index import Index, Options
from .variants import (
    ColumnIndex,
    FunctionIndex,
    PrecomputedIndex,
    SparseIndex,
    checked_sparse,
)

_KINDS: dict[type[Metric], type[Index]] = {
    **dict.fromkeys([Mixed, Hamming, Canberra, BrayCurtis, NanEuclidean], ColumnIndex),
    Function: FunctionIndex,
    Precomputed: PrecomputedIndex,
}


def build_index(
    data: Any,
    metric: Metric,
    *,
    categorical: Any = None,
    device: str | None = None,
    n_jobs: int | None = None,
    prune: bool | None = None,
    copy: bool = True,
    name: str = "X",
) -> Index:
    """Check and index any kind of training rows. Pass the result through `learnt` before use.

    `categorical` names the columns of numbers that a mixed metric should read as categories.
    """
    if metric.needs_host or is_sparse(data):
        _refuse_gpu(device)
        data, device = to_numpy(data) if is_foreign_array(data) else data, "cpu"
    if is_sparse(data):
        index = _sparse_index(data, metric, Options(setting("engine"), n_jobs, prune), copy, name)
    else:
        if isinstance(metric, Mixed):
            data, metric = _read_table(data, metric, categorical, name)
        kind = _KINDS.get(type(metric), Index)
        index = kind.build(
            data, metric, device=device, n_jobs=n_jobs, prune=prune, copy=copy, name=name
        )
    if isinstance(metric, Precomputed) and index.n_rows != index.n_columns:
        raise ValueError(
            f"Precomputed matrix must be square, but {name} is {index.n_rows} x {index.n_columns}. "
            "Pass the distances among the training rows."
        )
    return index


def _refuse_gpu(device: str | None) -> None:
    if (setting("device") if device is None else check_device(device)).startswith("cuda"):
        raise ValueError(
            "Sparse input, metric='precomputed' and metric functions run on the CPU only. Pass "
            "device='cpu' or 'auto'."
        )


def _sparse_index(data: Any, metric: Metric, options: Options, copy: bool, name: str) -> Index:
    if type(metric) not in (Minkowski, Cosine, Boolean, Hamming, Function, Precomputed):
        called = getattr(metric, "name", type(metric).__name__.lower())
        raise ValueError(
            f"Metric {called!r} not valid for sparse input. Use an unweighted Minkowski metric, "
            "'cosine', 'hamming' or one for boolean rows, or pass a dense array."
        )
    rows = checked_sparse(data, metric, name, copy=copy)
    check_has_rows(rows, name)
    kind = PrecomputedIndex if isinstance(metric, Precomputed) else SparseIndex
    return kind(rows, metric, HOST, options)


def _read_table(data: Any, metric: Mixed, categorical: Any, name: str) -> tuple[Array, Mixed]:
    if categorical is None and is_numeric(data):
        matrix = as_matrix(data, name)
        return matrix, replace(metric, categories=(None,) * matrix.shape[1])
    columns = read_columns(check_shape(as_table(data), name))
    matrix, categories = encode(columns, blank_categories(columns, categorical), name, extend=True)
    return matrix, replace(metric, categories=categories)


def learnt(index: Index, classes: Array | None = None) -> Index:
    """`index` with a metric that has learnt from its rows and, for HVDM, from their class codes."""
    if not index.metric.learns:
        return index
    with index.place.active():
        return _under(index, index.metric.learn(index.rows, classes), classes, slice(None))


def knows_classes(index: Index) -> bool:
    """Whether the metric has learnt from the classes of the rows."""
    return isinstance(index.metric, Mixed) and bool(index.metric.profiles)


def blind_to_others(index: Index, classes: Array, rows: Array) -> Index:
    """`index` with a metric that has seen the classes of `rows` only, to judge the others by."""
    if not knows_classes(index):
        return index
    classes = ops.take(classes, rows)
    return _under(index, index.metric.learn(index.take(rows), classes), classes, to_numpy(rows))


def _under(index: Index, metric: Metric, classes: Array | None, seen: Array | slice) -> Index:
    """`index` under a `metric` that has learnt from the rows `seen`, which have these `classes`."""
    rows = index.rows
    if isinstance(metric, Mixed) and metric.profiles:
        marks = np.zeros(index.n_rows)
        marks[seen] = class_marks(classes_as_met(to_numpy(classes)))
        rows = metric.marked(rows, place_of(rows).put(marks))
    # Marking has loaded the rows of a map. On the host they can now stay prepared.
    streamed = index.streamed and (rows is index.rows or not index.place.is_numpy)
    return replace(
        index, rows=rows, metric=metric, streamed=streamed, _prepared=None, _queries_seen=0
    )


def checked_queries(index: Index, data: Any, name: str = "X") -> Array:
    """`index.check_queries`, which here takes sparse queries for dense training rows too."""
    if is_sparse(data) and not isinstance(index, SparseIndex) and not index.metric.allows_missing:
        data = DenseOnDemand(as_csr(check_shape(data, name)))
    if index.metric.needs_host and is_foreign_array(data):
        data = to_numpy(data)
    return index.check_queries(data, name)


def extended(index: Index, data: Any) -> Index:
    """An index over the rows of `index` and then those of `data`. Pass it through `learnt`."""
    metric = index.metric
    if isinstance(metric, Precomputed):
        raise ValueError("partial_fit cannot add rows under metric='precomputed'. Use 'fit'.")
    if isinstance(metric, Mixed) and metric.categorical:
        columns = read_columns(check_shape(as_table(data), "X"))
        check_width(len(columns), index.n_columns, "X")
        data, categories = encode(columns, metric.categories, "X", extend=True)
        metric, more = replace(metric, categories=categories), Index.check_queries(index, data)
    else:
        more = checked_queries(index, data)
    if isinstance(index, SparseIndex):
        from scipy.sparse import csr_array, vstack

        more = more if is_sparse(more) else csr_array(stored(more, HOST))
        rows = as_csr(vstack([index.rows, more], format="csr"))
    elif isinstance(index.rows, MappedRows):
        rows = index.rows.extended(stored(more, HOST))
    else:
        place = HOST if index.streamed else index.place
        with place.active():
            rows = appended(stored(index.rows, place), stored(more, place))
    return replace(index, rows=rows, metric=metric, _prepared=None, _queries_seen=0)
