"""The training rows of a `LearnedKNNClassifier` as they came, and which of them tune its vote."""

from dataclasses import dataclass, replace

import numpy as np

from ...backend import HOST, Array, appended, ops, place_of
from ...inputs import MappedRows, stored, take_rows
from ...learning import folds_of

#: Beyond so many rows, tuning gains nothing more.
MOST_JUDGED = 10_000


def n_held_out(n_rows: int) -> int:
    """An eighth of the rows; up to a quarter of very few, and a fiftieth of very many."""
    wanted = max(n_rows // 8, min(n_rows // 4, 40))
    return min(wanted, max(2000, n_rows // 50), MOST_JUDGED)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Rows are numbered as they were given. All but `rows` is on the host."""

    n_rows: int
    rows: Array | None  # coded, for `X=None`; dropped once some have no vote, which rules that out
    groups: Array | None
    judged: Array  # ascending, and with labels that the map has not seen
    seed: int

    def folds(self, n_folds: int) -> Array:
        return folds_of(np.arange(self.n_rows) if self.groups is None else self.groups, n_folds)

    def without(self, numbers: Array) -> "TrainingSet":
        """Without the rows that have these ascending numbers."""
        kept, rows = np.delete(np.arange(self.n_rows), numbers), self.rows
        if not len(judged := np.flatnonzero(np.isin(kept, self.judged))):
            raise ValueError(
                "That would remove every row that the map has not seen, and the vote is tuned on "
                "those. Call 'fit' on the other rows."
            )
        if isinstance(rows, MappedRows):
            rows = rows.subset(kept)
        elif rows is not None:
            with place_of(rows).active():
                rows = take_rows(rows, place_of(rows).put(kept))
        groups = None if self.groups is None else ops.numbered_as_met(self.groups[kept])
        return TrainingSet(len(kept), rows, groups, judged, self.seed)

    def regrouped(self, groups: Array, n_old: int) -> "TrainingSet":
        """With a user's groups. A row after the first `n_old` is judged only in an unseen group."""
        seen = np.delete(groups[:n_old], self.judged[self.judged < n_old])
        is_fair = (self.judged < n_old) | ~np.isin(groups[self.judged], seen)
        return replace(self, groups=ops.numbered_as_met(groups), judged=self.judged[is_fair])

    def extended(self, more: Array) -> "TrainingSet":
        """Each new row is a group of its own, and is as likely to be judged as an old one."""
        n_rows, rows, groups = self.n_rows + more.shape[0], self.rows, self.groups
        numbers = np.arange(self.n_rows, n_rows)
        if isinstance(rows, MappedRows):
            rows = rows.extended(stored(more, HOST))
        elif rows is not None:
            with place_of(rows).active():
                rows = appended(rows, stored(more, place_of(rows)))
        if groups is not None:
            groups = appended(groups, numbers)
        n_folds = max(round(self.n_rows / max(len(self.judged), 1)), n_rows // MOST_JUDGED, 1)
        judged = appended(self.judged, numbers[folds_of(numbers, n_folds) == 0])
        return replace(self, n_rows=n_rows, rows=rows, groups=groups, judged=judged)
