"""The part that every searching model has: its rows, dense or sparse, and their metric."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..backend import HOST
from ..inputs import is_read_only_map, is_sparse
from ..metrics import Metric, Precomputed
from ..search import Index, Options, PrecomputedIndex, build_index, checked_sparse
from .metrics import dump_metric, restore_metric
from .nodes import Node


def dump_rows(index: Index) -> dict[str, Any]:
    if is_sparse(rows := index.rows):
        values = dump_sparse(rows)
    else:
        values = {"dense": rows, "mapped": is_read_only_map(rows)}
    metric = dump_metric(index.metric)
    return {"values": values, "metric": metric, "kept_columns": getattr(index, "kept", None)}


def restore_rows(node: Node) -> Index:
    values, measure, kept = node.fields("values", "metric", "kept_columns")
    rows = restore_sparse(values) if "sparse" in values.members() else _restore_dense(values)
    values.require(all(rows.shape), "at least one row and one column")
    metric = restore_metric(measure, rows)
    if not kept.is_null:
        kept.require(isinstance(metric, Precomputed), "null")
        index = _precomputed_subset(rows, metric, kept)
    else:
        index = build_index(rows, metric, device=node.loading.device, copy=False)
    return replace(index, metric=metric)


def _restore_dense(node: Node) -> Any:
    dense, was_mapped = node.fields("dense", "mapped")
    if (mapped := node.loading.mmap) is None:
        mapped = was_mapped.flag() and node.loading.archive.can_be_mapped
    return dense.array("biuf", (None, None), mapped=mapped)


def dump_sparse(matrix: Any) -> dict[str, Any]:
    arrays = {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}
    return {"sparse": arrays | {"n_columns": matrix.shape[1]}}


def restore_sparse(node: Node) -> Any:
    from scipy.sparse import csr_array

    (sparse,) = node.fields("sparse")
    data, indices, indptr, n_columns = sparse.fields("data", "indices", "indptr", "n_columns")
    values, width = data.floats((None,), allow_nan=True), n_columns.integer(1)
    starts = indptr.positions(None, len(values) + 1)
    # SciPy trusts these, and reads past the arrays' ends if they are wrong.
    is_whole = len(starts) > 1 and starts[0] == 0 and starts[-1] == len(values)
    indptr.require(is_whole and (np.diff(starts) >= 0).all(), "ascending, over all the values")
    columns = indices.positions(len(values), width)
    return csr_array((values, columns, starts), (len(starts) - 1, width))


def _precomputed_subset(rows: Any, metric: Metric, kept: Node) -> Index:
    """Distances from some of the rows given to `fit` to all of them."""
    if is_sparse(rows):
        checked = checked_sparse(rows, metric, "X", copy=False)
        index: Any = PrecomputedIndex(checked, metric, HOST, Options())
    else:
        index = PrecomputedIndex.build(rows, metric, device="cpu", copy=False)
    return replace(index, kept=kept.positions(*rows.shape))
