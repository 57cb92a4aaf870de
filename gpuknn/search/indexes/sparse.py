"""The index for sparse rows."""

from typing import Any

from ...backend import HOST, Array
from ...inputs import as_csr, check_shape, check_sparse_values, check_width, is_sparse, stored
from ...metrics import Metric
from ..index import Index


class SparseIndex(Index):
    """Rows in a `csr_array`. Queries may be sparse or dense."""

    @classmethod
    def checked(cls, data: Any, metric: Metric, name: str, *, copy: bool) -> Any:
        """A user's sparse matrix, as the index holds it."""
        matrix = as_csr(check_shape(data, name), copy=copy)
        check_sparse_values(matrix, metric, name)
        return matrix

    def check_queries(self, data: Any, name: str = "X") -> Array:
        if not is_sparse(data):
            return super().check_queries(data, name)
        check_width(check_shape(data, name).shape[1], self.n_columns, name)
        return self.checked(data, self.metric, name, copy=False)

    def _with_more(self, more: Array) -> Index:
        from scipy.sparse import csr_array, vstack

        more = more if is_sparse(more) else csr_array(stored(more, HOST))
        return self._changed(rows=as_csr(vstack([self.rows, more], format="csr")))
