"""The class of each row, and the rule that reducing never removes a whole class."""

from typing import NamedTuple

from ..backend import Array, ops
from ..search import Index
from .groups import central_rows


class Classes(NamedTuple):
    """Classes numbered as first met, so that their names matter only to a dead heat in a vote."""

    codes: Array  # (rows,) int64, in the place that computes
    n_classes: int
    sorted_codes: Array | None = None  # (rows,) numbered as in `classes_`, if that differs

    def take(self, rows: Array) -> "Classes":
        sorted_codes = None if self.sorted_codes is None else ops.take(self.sorted_codes, rows)
        return Classes(ops.take(self.codes, rows), self.n_classes, sorted_codes)

    def sizes(self) -> Array:
        return ops.bincount(self.codes, self.n_classes)


def mask_of(index: Index, rows: Array) -> Array:
    """The mask that is true at `rows`."""
    return ops.bincount(rows, index.n_rows) > 0


def kept_rows(index: Index, classes: Classes, keep: Array, rows: Array | None = None) -> Array:
    """The ascending `rows` (or all) that `keep` marks, and each omitted class's central row."""
    rows = index.place.arange(index.n_rows) if rows is None else rows
    kept, codes = rows[keep], classes.take(rows).codes
    lost = rows[ops.take(classes.take(kept).sizes() == 0, codes)]
    if not lost.shape[0]:
        return kept
    xp = index.place.xp
    return xp.sort(
        xp.concat([kept, central_rows(index, lost, classes.take(lost).codes, classes.n_classes)])
    )
