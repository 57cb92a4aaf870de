"""`Ids`: the unique integers or texts by which a user knows the training rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ...backend import Array, LiveVector, to_numpy
from .labels import as_array

# Each addition copies the table of recent ids, so a large one is worth hashing them all again.
_MOST_RECENT_IDS = 4096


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


@dataclass(frozen=True, eq=False)
class _Lookup:
    """Finds ids among some distinct ones: by bisection if those ascend, and else by hashing."""

    ids: Array
    ascends: bool

    @cached_property
    def _table(self) -> Any:
        import pandas as pd

        table = pd.Index(self.ids, dtype=self.ids.dtype)
        table.get_indexer(table[:1])  # pandas fills its hash table at first use, with no lock.
        return table

    def positions(self, ids: Array) -> Array:
        """Where each of `ids` is, or -1."""
        if not self.ascends:
            return self._table.get_indexer(ids)
        found = np.minimum(self.ids.searchsorted(ids), len(self.ids) - 1)
        return np.where(self.ids[found] == ids, found, -1)


@dataclass(frozen=True, eq=False)
class Ids:
    """One for each row. A small change keeps the lookup, and lists the ids that came after it."""

    values: LiveVector
    _lookup: _Lookup  # of the first held values
    _recent: Mapping[Any, int] = field(default_factory=dict)  # where each later id is held

    @classmethod
    def of(cls, ids: Array) -> "Ids":
        """From the distinct `ids` that `read_ids` has made."""
        return cls(LiveVector(ids), _Lookup(ids, _ascends(ids)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Ids.of, (self.values.whole,)  # No removed id goes into a pickle.

    @property
    def are_texts(self) -> bool:
        return self.values.held.dtype == object

    def rows_of(self, ids: Array) -> Array:
        """The row of each of `ids`, or -1."""
        if (ids.dtype == object) != self.are_texts:
            return np.full(len(ids), -1)
        held = self._lookup.positions(ids)
        rows = self.values.tombstones.live(held)
        # An id that was removed may have come back since.
        if self._recent and len(missing := np.flatnonzero(rows < 0)):
            held = np.array([self._recent.get(each, -1) for each in ids[missing].tolist()])
            rows[missing] = self.values.tombstones.live(held)
        return rows

    def extended(self, new: Array) -> "Ids":
        """With the distinct `new` ids, which must not be in use."""
        if not len(new):
            return self
        if (new.dtype == object) != self.are_texts:
            kind = "texts" if self.are_texts else "integers"
            raise ValueError(f"The model's ids are {kind}. Pass ids of that kind for the new rows.")
        if (is_taken := self.rows_of(new) >= 0).any():
            raise ValueError(
                f"The id {new.item(is_taken.argmax())!r} is in the model already. To replace a "
                "row, remove it first."
            )
        n_held, values = len(self.values.held), self.values.extended(new)
        if self._lookup.ascends and not self._recent and _ascends(values.held[n_held - 1 :]):
            return Ids(values, _Lookup(values.held, True))
        if len(self._recent) + len(new) > _MOST_RECENT_IDS:
            return Ids.of(values.whole)
        later = dict(zip(new.tolist(), range(n_held, n_held + len(new)), strict=True))
        return Ids(values, self._lookup, {**self._recent, **later})

    def without(self, rows: Array) -> "Ids":
        """Without these ascending rows, of which there is at least one."""
        values = self.values.without(rows)
        is_copy = values.held is not self.values.held
        return Ids.of(values.held) if is_copy else Ids(values, self._lookup, self._recent)
