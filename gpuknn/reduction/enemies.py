"""A row's nearest enemy: its nearest row of another class."""

from ..backend import Array, ops
from ..search import Index, Matches, Requests, RowFilter, RowsByClass, nearest_of_each, no_matches
from .classes import Classes


def nearest_enemies(index: Index, classes: Classes, rows: Array) -> Matches:
    """The nearest enemy of each of the ascending `rows`, among them: (rows, 1), or padding."""
    codes, class_rows = (
        classes.take(rows).codes,
        RowsByClass.of(classes.codes, classes.n_classes, rows),
    )
    present = ops.flatnonzero(class_rows.sizes > 0)
    if present.shape[0] < 2:
        return no_matches(index.place, rows.shape[0], 1)
    if present.shape[0] == 2:  # This compares no row with its own class.
        requests = Requests(rows, present[0] + present[1] - codes)
        return nearest_of_each(index, class_rows, index.rows, requests)
    among = None if rows.shape[0] == index.n_rows else rows
    other_classes = RowFilter(groups=classes.codes, query_groups=codes, among=among)
    return index.nearest(index.own(rows), 1, other_classes)
