"""From a user's training rows and metric to the right kind of index."""

from typing import Any

from ..backend import HOST, Array, check_device, is_foreign_array, setting, to_numpy
from ..inputs import check_has_rows, is_sparse
from ..metrics import Metric
from .index import Index, Options
from .indexes.edited import DenseIndex
from .indexes.mixed import MixedIndex, read_table
from .indexes.precomputed import PrecomputedIndex
from .indexes.sparse import SparseIndex


def build_index(
    data: Any,
    metric: Metric,
    *,
    categorical: Any = None,
    kept_columns: Array | None = None,
    device: str | None = None,
    n_jobs: int | None = None,
    prune: bool | None = None,
    copy: bool = True,
    name: str = "X",
) -> Index:
    """Check and index any kind of training rows. Call the result's `learnt` before use.

    `categorical` names the columns of numbers that a mixed metric should read as categories.
    Precomputed distances are among all the rows, unless `kept_columns` says which these rows are.
    """
    if metric.needs_host or is_sparse(data):
        _refuse_gpu(device)
        data, device = to_numpy(data) if is_foreign_array(data) else data, "cpu"
    index: Index
    if is_sparse(data):
        index = _sparse_index(data, metric, Options(setting("engine"), n_jobs, prune), copy, name)
    else:
        kind: type[Index] = PrecomputedIndex if metric.is_precomputed else DenseIndex
        if metric.reads_tables:
            kind, (data, metric) = MixedIndex, read_table(data, metric, categorical, name)
        index = kind.build(
            data, metric, device=device, n_jobs=n_jobs, prune=prune, copy=copy, name=name
        )
    if kept_columns is not None:
        return index._changed(kept=kept_columns)
    if metric.is_precomputed and index.n_rows != index.n_columns:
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
    if not metric.takes_sparse:
        called = getattr(metric, "name", type(metric).__name__.lower())
        raise ValueError(
            f"Metric {called!r} not valid for sparse input. Use an unweighted Minkowski metric, "
            "'cosine', 'hamming' or one for boolean rows, or pass a dense array."
        )
    kind = PrecomputedIndex if metric.is_precomputed else SparseIndex
    rows = kind.checked(data, metric, name, copy=copy)
    check_has_rows(rows, name)
    return kind(rows, metric, HOST, options)
