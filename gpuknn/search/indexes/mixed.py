"""The index for tables, whose columns may hold text and missing values."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...backend import Array, ops, place_of, to_numpy
from ...inputs import (
    as_matrix,
    as_table,
    blank_categories,
    check_shape,
    check_width,
    decoded_table,
    encode,
    is_numeric,
    read_columns,
)
from ...metrics import Mixed, class_marks
from ..index import Index


def read_table(data: Any, metric: Any, categorical: Any, name: str) -> tuple[Array, Mixed]:
    """A user's table as numbers, and the metric with the categories that they stand for."""
    if categorical is None and is_numeric(data):
        matrix = as_matrix(data, name)
        return matrix, replace(metric, categories=(None,) * matrix.shape[1])
    columns = read_columns(check_shape(as_table(data), name))
    matrix, categories = encode(columns, blank_categories(columns, categorical), name, extend=True)
    return matrix, replace(metric, categories=categories)


class MixedIndex(Index):
    """Rows that hold each category as its number."""

    metric: Mixed

    def _encoded(self, data: Any, name: str, *, extend: bool) -> tuple[Array, Mixed]:
        metric = self.metric
        if metric.categorical or not is_numeric(data):
            columns = read_columns(check_shape(as_table(data), name))
            check_width(len(columns), self.n_columns, name)
            data, categories = encode(columns, metric.categories, name, extend=extend)
            metric = replace(metric, categories=categories)
        return super().check_queries(data, name), metric

    def check_queries(self, data: Any, name: str = "X") -> Array:
        return self._encoded(data, name, extend=False)[0]

    def extended(self, data: Any) -> Index:
        more, metric = self._encoded(data, "X", extend=True)
        return self._with_more(more)._changed(metric=metric)

    def without(self, rows: Array) -> Index:
        """The categories that only those rows had go too."""
        index = super().without(rows)
        if not self.metric.categorical:
            return index
        matrix, categories = np.array(to_numpy(index.rows[:, :]), float), [*self.metric.categories]
        for column in self.metric.categorical:
            is_present = ~np.isnan(matrix[:, column])
            codes = matrix[is_present, column].astype(np.int64)
            distinct, firsts = np.unique(codes, return_index=True)
            as_met, known = distinct[firsts.argsort()], categories[column] or ()
            categories[column] = tuple(known[code] for code in as_met)
            matrix[is_present, column] = as_met.argsort()[distinct.searchsorted(codes)]
        metric = replace(self.metric, categories=tuple(categories))
        return index.over(self.place.put(matrix))._changed(metric=metric)

    def as_given(self, ids: Array) -> Any:
        return decoded_table(super().as_given(ids), self.metric.categories)

    def learnt(self, classes: Array | None = None) -> Index:
        with self.place.active():
            return self._under(self.metric.learn(self.rows, classes), classes, slice(None))

    def blind_to_others(self, classes: Array, rows: Array) -> Index:
        if not self.metric.knows_classes:
            return self
        classes = ops.take(classes, rows)
        return self._under(self.metric.learn(self.take(rows), classes), classes, to_numpy(rows))

    def _under(self, metric: Any, classes: Array | None, seen: Array | slice) -> Index:
        """Under a `metric` that has learnt from the rows `seen`, which have these `classes`."""
        if not metric.knows_classes:
            return self._changed(metric=metric)
        marks = np.zeros(self.n_rows)
        marks[seen] = class_marks(ops.numbered_as_met(to_numpy(classes)))
        rows = metric.marked(self.rows, place_of(self.rows).put(marks))
        # Marking has loaded the rows of a map. On the host they can now stay prepared.
        streamed = self.streamed and not self.place.is_numpy
        return self._changed(rows=rows, metric=metric, streamed=streamed)
