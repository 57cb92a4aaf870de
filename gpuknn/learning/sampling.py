"""The training rows: which are held out, and which make up a batch. All draws are on the host."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..backend import Array, Place, ops, place_of, scratch_bytes
from ..inputs import stored

_FEWEST_ROWS = 16


def rows_within_budget(wanted: int, row_bytes: float) -> int:
    """`wanted`, or as many rows as `max_memory` allows if each takes `row_bytes`."""
    return max(_FEWEST_ROWS, min(wanted, int(scratch_bytes() / row_bytes)))


def folds_of(numbers: Array, n_folds: int) -> Array:
    """By Fibonacci hashing, so that a period in the rows' order cannot line up with the folds."""
    return (numbers * 0.6180339887498949 % 1 * n_folds).astype(np.int64)


@dataclass(frozen=True, eq=False)
class LabeledRows:
    """The rows `ids` of a coded matrix, which stays where it is."""

    rows: Array
    place: Place  # where to compute
    codes: Array  # (all rows,) int64 classes, numbered from 0
    groups: Array | None  # (all rows,) likewise; rows of one group never vouch for each other
    ids: Array

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def n_classes(self) -> int:
        return int(self.codes.max()) + 1

    def take(self, ids: Array) -> Array:
        """The rows `ids`, in the place that computes."""
        home = place_of(self.rows)
        with home.active():
            taken = self.rows[ids] if home.is_numpy else ops.take(self.rows, home.put(ids))
        return stored(taken, self.place)

    def labels(self, ids: Array) -> Array:
        """The classes of the rows `ids`, in the place that computes."""
        return self.place.put(self.codes[ids].astype(np.int32))

    def only(self, ids: Array) -> "LabeledRows":
        return replace(self, ids=ids)

    def folds(self, ids: Array, n_folds: int) -> Array:
        """A fixed fold for each of `ids`, shared within a group."""
        return folds_of(ids if self.groups is None else self.groups[ids], n_folds)

    def split(self, n_held: int, rng: np.random.Generator) -> tuple["LabeledRows", Array]:
        """The rest, and about `n_held` row numbers: whole groups, or some of each class.

        Every class keeps a row, so fewer may be held out, or none.
        """
        shuffled = rng.permutation(self.ids)
        if self.groups is None:
            order = shuffled[np.argsort(self.codes[shuffled], kind="stable")]
            spare = order[1:][np.diff(self.codes[order]) == 0]
            n_held = min(n_held, len(spare))
            positions = (np.arange(n_held) + rng.random()) * len(spare) / max(n_held, 1)
            held = spare[positions.astype(np.int64)]
        else:
            ranks = rng.permutation(int(self.groups.max()) + 1)[self.groups[shuffled]]
            sizes = np.bincount(ranks)
            _, firsts = np.unique(self.codes[shuffled], return_index=True)
            sizes[ranks[firsts]] = 0
            is_held = (sizes > 0) & (np.cumsum(sizes) - sizes < n_held)
            held = shuffled[is_held[ranks]]
        return self.only(self.ids[~np.isin(self.ids, held)]), np.sort(held)

    @cached_property
    def _by_class(self) -> tuple[Array, Array, Array]:
        codes = self.codes[self.ids]
        sizes = np.bincount(codes, minlength=self.n_classes)
        return self.ids[np.argsort(codes, kind="stable")], np.cumsum(sizes) - sizes, sizes

    def classmates(self, ids: Array, rng: np.random.Generator) -> Array:
        """For each of `ids`, a random row of its class."""
        order, starts, sizes = self._by_class
        codes = self.codes[ids]
        return order[starts[codes] + (rng.random(len(ids)) * sizes[codes]).astype(np.int64)]

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        """Up to `size` distinct row numbers, ascending."""
        return np.sort(rng.choice(self.ids, min(size, len(self)), replace=False))

    def batch(self, size: int, rng: np.random.Generator) -> Array:
        """Up to `size` row numbers, drawn in pairs of one class: a lone row teaches nothing."""
        anchors = self.sample(size // 2, rng)
        return np.union1d(anchors, self.classmates(anchors, rng))
