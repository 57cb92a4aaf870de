"""The part that every searching model has: its rows, dense or sparse, and their metric."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..inputs import is_read_only_map, is_sparse
from ..search import Index, build_index
from .metrics import dump_metric, restore_metric
from .nodes import Node


def dump_rows(index: Index) -> dict[str, Any]:
    values = dump_sparse(index.rows) if is_sparse(index.rows) else dump_dense(index.rows)
    metric = dump_metric(index.metric)
    return {"values": values, "metric": metric, "kept_columns": getattr(index, "kept", None)}


def restore_rows(node: Node) -> Index:
    values, measure, kept = node.fields("values", "metric", "kept_columns")
    rows = restore_sparse(values) if "sparse" in values.members() else restore_dense(values)
    values.require(all(rows.shape), "at least one row and one column")
    metric = restore_metric(measure, rows)
    kept.require(kept.is_null or metric.is_precomputed, "null")
    columns = None if kept.is_null else kept.positions(*rows.shape)
    device = node.loading.device
    index = build_index(rows, metric, kept_columns=columns, device=device, copy=False)
    return replace(index, metric=metric)


def dump_dense(rows: Any) -> dict[str, Any]:
    return {"dense": rows, "mapped": is_read_only_map(rows)}


def restore_dense(node: Node) -> Any:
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
