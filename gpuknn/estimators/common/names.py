"""`RowNames`: the id and the group by which a user knows each training row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...backend import HOST, Array, appended, to_numpy
from .labels import Labels, as_array, as_vector, check_labels, encode_labels, joined_labels

# So few ids are found sooner by comparing them with every row's than by hashing those.
_FEW_IDS = 8


def read_ids(ids: Any, name: str) -> Array:
    """A copy of one id or several, as a host vector of int64 or of `str` objects."""
    values = to_numpy(as_array(list(ids) if isinstance(ids, set | frozenset) else ids))
    if values.ndim > 1:
        raise ValueError(f"{name} should be a 1d array; got shape {values.shape}.")
    values = values.reshape(-1)
    if values.dtype.kind in "OUT":
        listed = values.tolist()
        if all(isinstance(each, str) for each in listed):
            return np.array([*map(str, listed)], object)
        values = np.array(listed)
    if values.size and (values.dtype.kind not in "iu" or values.max() >= 2**63):
        raise ValueError(
            f"{name} must be ids: all integers that fit int64, or all texts, with none missing."
        )
    return values.astype(np.int64)


def _ascends(ids: Array) -> bool:
    return bool((ids[1:] > ids[:-1]).all())


def check_distinct(ids: Array) -> None:
    if not _ascends(ids):
        import pandas as pd

        if (is_repeat := pd.Index(ids).duplicated()).any():
            raise ValueError(f"The id {ids.item(is_repeat.argmax())!r} is given more than once.")


def read_groups(groups: Any, n_rows: int, name: str) -> Labels:
    return encode_labels(to_numpy(check_labels(groups, n_rows, name)), HOST)


@dataclass(frozen=True, eq=False)
class RowNames:
    """On the host, for every row that was given and not removed, even one of weight zero."""

    ids: Array | None = None  # None while they are the row numbers
    groups: Labels | None = None
    n_removed: int = 0  # default ids count these too, so that none is used twice
    are_ascending: bool = True

    @classmethod
    def of(cls, n_rows: int, ids: Any, groups: Any) -> "RowNames":
        groups = None if groups is None else read_groups(groups, n_rows, "groups")
        if ids is None:
            return cls(None, groups)
        check_distinct(ids := as_vector(read_ids(ids, "ids"), n_rows, "ids"))
        return cls(ids, groups, are_ascending=_ascends(ids))

    def all_ids(self, n_rows: int) -> Array:
        return np.arange(n_rows) if self.ids is None else self.ids

    @cached_property
    def _table(self) -> Any:
        import pandas as pd

        table = pd.Index(self.ids, dtype=self.ids.dtype)  # type: ignore[union-attr]
        table.get_indexer(table[:1])  # pandas fills its hash table at first use, with no lock.
        return table

    def _search(self, ids: Array, n_rows: int) -> Array:
        """The row of each id, or -1."""
        known = self.ids
        if (ids.dtype == object) != (known is not None and known.dtype == object):
            return np.full(len(ids), -1)
        if known is None:
            return np.where((ids >= 0) & (ids < n_rows), ids, -1)
        if self.are_ascending:
            rows = np.minimum(known.searchsorted(ids), n_rows - 1)
        elif len(ids) <= _FEW_IDS:
            rows = np.array([(known == ids[at : at + 1]).argmax() for at in range(len(ids))], int)
        else:
            rows = self._table.get_indexer(ids)
        return np.where(known[rows] == ids, rows, -1)

    def rows_of(self, ids: Array, n_rows: int) -> Array:
        """The row of each of `ids`, which `read_ids` has made."""
        rows = self._search(ids, n_rows)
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
        old = self.all_ids(n_old)
        new = np.arange(n_new) + n_old + self.n_removed if later.ids is None else later.ids
        if n_new and old.dtype != new.dtype:
            kind = "texts" if old.dtype == object else "integers"
            raise ValueError(f"The model's ids are {kind}. Pass ids of that kind for the new rows.")
        if (is_taken := self._search(new, n_old) >= 0).any():
            raise ValueError(
                f"The id {new.item(is_taken.argmax())!r} is in the model already. To replace a "
                "row, remove it first."
            )
        joined = np.concat([old, new]) if old.dtype == object else appended(old, new)
        are_ascending = self.are_ascending and _ascends(joined[n_old - 1 :])
        return RowNames(joined, groups, self.n_removed, are_ascending)

    def without(self, rows: Array, n_rows: int) -> "RowNames":
        """Without these distinct, ascending rows."""
        return replace(
            self,
            ids=np.delete(self.all_ids(n_rows), rows),
            groups=self.groups and self.groups.without(rows),
            n_removed=self.n_removed + len(rows),
        )
