"""The index for distances that the user has computed."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...backend import Array
from ...metrics import Metric
from ..filters import NO_FILTER, RowFilter
from ..index import Index
from ..job import Job
from ..matches import NO_ROW, Matches
from .sparse import SparseIndex


@dataclass(eq=False)
class PrecomputedIndex(SparseIndex):
    """Each row holds its distances to the rows given to `fit`. A sparse one lacks the far ones."""

    kept: Array | None = None  # which of those rows this index holds, if not all

    @classmethod
    def checked(cls, data: Any, metric: Metric, name: str, *, copy: bool) -> Any:
        if data.format not in ("csr", "csc", "coo", "lil"):
            raise TypeError(
                f"Sparse matrix in {data.format!r} format is not supported due to its handling of "
                "explicit zeros, which stand for a distance of 0. Use CSR."
            )
        return super().checked(data, metric, name, copy=copy)

    def subset(self, ids: Array) -> Index:
        return replace(super().subset(ids), kept=self._columns()[ids])  # type: ignore[call-arg]

    def over(self, rows: Array) -> Index:
        raise ValueError("This needs the rows themselves; metric='precomputed' cannot serve it.")

    def _columns(self) -> Array:
        return np.arange(self.n_rows) if self.kept is None else self.kept

    def extended(self, data: Any) -> Index:
        raise ValueError("partial_fit cannot add rows under metric='precomputed'. Use 'fit'.")

    def without(self, rows: Array) -> Index:
        raise ValueError("Rows cannot be removed under metric='precomputed'. Use 'fit'.")

    def _job(self, n_queries: int, k: int) -> Job:
        return replace(super()._job(n_queries, k), rows=self._columns()[:, None], streamed=False)

    def nearest(
        self,
        queries: Array | slice | None,
        k: int,
        row_filter: RowFilter = NO_FILTER,
        upper_bounds: Array | None = None,
    ) -> Matches:
        found = super().nearest(queries, k, row_filter, upper_bounds)
        if upper_bounds is None and not row_filter.is_selective:
            leaves_self_out = isinstance(queries, slice | None) or row_filter.own_rows is not None
            self.check_filled(found, min(k, self.n_rows - leaves_self_out))
        return found

    def check_filled(self, found: Matches, k: int) -> None:
        counts = (found.indices != NO_ROW).sum(axis=1)
        if counts.size and counts.min() < k:
            raise ValueError(
                f"{k} neighbours are required, but some samples have only {counts.min()} in "
                "the precomputed graph. Ask for fewer, or make the graph with more."
            )
