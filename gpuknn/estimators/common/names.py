"""`RowNames`: the id and the group by which a user knows each training row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...backend import HOST, Array, to_numpy
from .ids import Ids, check_distinct, read_ids
from .labels import Labels, as_vector, check_labels, encode_labels, joined_labels


def read_groups(groups: Any, n_rows: int, name: str) -> Labels:
    return encode_labels(to_numpy(check_labels(groups, n_rows, name)), HOST)


@dataclass(frozen=True, eq=False)
class RowNames:
    """On the host, for every row that was given and not removed, even one of weight zero."""

    ids: Ids | None = None  # None while they are the row numbers
    groups: Labels | None = None
    n_removed: int = 0  # default ids count these too, so that none is used twice

    @classmethod
    def of(cls, n_rows: int, ids: Any, groups: Any) -> "RowNames":
        groups = None if groups is None else read_groups(groups, n_rows, "groups")
        if ids is None:
            return cls(None, groups)
        if isinstance(ids, set | frozenset):
            raise ValueError("ids is a set, which has no order to match the rows. Pass a list.")
        check_distinct(ids := as_vector(read_ids(ids, "ids"), n_rows, "ids"))
        return cls(Ids.of(ids), groups)

    def all_ids(self, n_rows: int) -> Array:
        return np.arange(n_rows) if self.ids is None else self.ids.values.whole

    def ids_of(self, rows: Array) -> Array:
        return rows if self.ids is None else self.ids.values.take(rows)

    def _listed_ids(self, n_rows: int) -> Ids:
        return self.ids or Ids.of(np.arange(n_rows))

    def rows_of(self, ids: Array, n_rows: int) -> Array:
        """The row of each of `ids`, which `read_ids` has made."""
        if self.ids is None and ids.dtype != object:
            rows = np.where(ids < n_rows, ids, -1)
        else:
            rows = self._listed_ids(n_rows).rows_of(ids)
        if (is_unknown := rows < 0).any():
            raise ValueError(
                f"No row has the id {ids.item(is_unknown.argmax())!r} ({is_unknown.sum()} unknown "
                "in all). The model's ids are in `ids_`."
            )
        return rows

    def extended(self, n_old: int, n_new: int, ids: Any, groups: Any) -> "RowNames":
        later = RowNames.of(n_new, ids, groups)
        if (self.groups is None) != (later.groups is None):
            had = "had none" if self.groups is None else "had them"
            raise ValueError(f"Either all rows have groups or none has, and the first rows {had}.")
        if self.groups is not None and later.groups is not None:
            groups = joined_labels(self.groups, later.groups, HOST, "groups")
        if self.ids is None and later.ids is None:
            return replace(self, groups=groups)
        new = later.all_ids(n_new) if later.ids else np.arange(n_new) + n_old + self.n_removed
        return RowNames(self._listed_ids(n_old).extended(new), groups, self.n_removed)

    def without(self, rows: Array, n_rows: int) -> "RowNames":
        """Without these distinct, ascending rows."""
        groups = self.groups and self.groups.without(rows)
        return RowNames(self._listed_ids(n_rows).without(rows), groups, self.n_removed + len(rows))
