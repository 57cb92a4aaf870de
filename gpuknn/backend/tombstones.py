"""Removing entries from a vector many times over, without copying all the others each time."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from . import ops
from .growth import appended
from .place import Array, place_of

# Each removal copies the list of tombstones, so a long one is worth a copy of the vector.
_MOST_TOMBSTONES = 4096


@dataclass(frozen=True, eq=False)
class Tombstones:
    """The removed ones among some *held* entries. The *live* others are numbered without gaps."""

    positions: Array = field(default_factory=lambda: np.arange(0))  # ascending, on the host

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def _n_live_before(self) -> Array:
        return self.positions - np.arange(len(self))

    def held(self, live: Array) -> Array:
        """Where the entries with these live numbers are held."""
        return live + self._n_live_before.searchsorted(live, "right") if len(self) else live

    def live(self, held: Array) -> Array:
        """The live number of each held entry, or -1 if it has been removed."""
        if not len(self):
            return held
        n_before = self.positions.searchsorted(held)
        is_removed = self.positions[np.minimum(n_before, len(self) - 1)] == held
        return np.where(is_removed, -1, held - n_before)

    def plus(self, held: Array) -> "Tombstones":
        """With these ascending held entries too."""
        if not len(held):
            return self
        return Tombstones(np.sort(np.concat([self.positions, held]), stable=True))


@dataclass(frozen=True, eq=False)
class LiveVector:
    """The live entries of a vector in any place. Only the host's is ever held with tombstones."""

    held: Array
    tombstones: Tombstones = field(default_factory=Tombstones)

    def __reduce__(self) -> tuple[Any, ...]:
        return LiveVector, (self.whole,)  # No removed entry goes into a pickle.

    @cached_property
    def whole(self) -> Array:
        """As one array, which is a copy if any entry has been removed."""
        if not len(self.tombstones):
            return self.held
        is_live = np.ones(self.held.shape[0], bool)
        is_live[self.tombstones.positions] = False
        return self.held[place_of(self.held).put(is_live)]

    def take(self, live: Array) -> Array:
        if "whole" in vars(self):
            return ops.take(self.whole, live)
        return ops.take(self.held, self.tombstones.held(live))

    def without(self, live: Array) -> "LiveVector":
        """Without the entries that have these ascending host numbers."""
        left = LiveVector(self.held, self.tombstones.plus(self.tombstones.held(live)))
        is_kept = place_of(self.held).is_numpy and len(left.tombstones) <= _MOST_TOMBSTONES
        return left if is_kept else LiveVector(left.whole)

    def extended(self, more: Array) -> "LiveVector":
        return LiveVector(appended(self.held, more), self.tombstones)
