"""HVDM's class profiles, which never tell a training row its own class.

A training row's code carries its class as a fraction: value + (class + 1) / (classes + 1). When the
row is the query, that class is taken out of its value's profile, which leaves the very profile that
the other rows alone would give. So every question about training rows is free of their own labels,
however it reaches them. A new query has whole codes.
"""

from typing import NamedTuple

import numpy as np

from ..backend import Array, namespace, ops, place_of
from ..inputs import UNSEEN
from .base import ordered_sum, widened
from .counting import ratio


class ValueProfiles(NamedTuple):
    """How the values of one column fall into classes. The last row is for unseen values."""

    shares: Array  # (values + 1, classes); NaN for a value that no training row has
    sizes: Array  # (values + 1,) float64: the rows that have each value

    @classmethod
    def of(cls, codes: Array, n_values: int, classes: Array) -> "ValueProfiles":
        n_classes, is_present = classes.max() + 1, ~np.isnan(codes)
        cells = codes[is_present].astype(np.int64) * n_classes + classes[is_present]
        counts = np.bincount(cells, minlength=(n_values + 1) * n_classes).reshape(-1, n_classes)
        sizes = widened(counts.sum(axis=1))
        return cls(ratio(widened(counts), sizes[:, None], np.nan), sizes)

    def of_rows(self, codes: Array) -> Array:
        """The profile of each code's value: (...) -> (..., classes)."""
        return self._look_up(self.shares, codes)

    def of_queries(self, codes: Array) -> Array:
        """`of_rows`, without the class that a code carries. A value left with no row is unseen."""
        place, shares, n_classes = place_of(codes), self.of_rows(codes), self.shares.shape[1]
        xp = place.xp
        marks = xp.round((codes - xp.floor(codes)) * (n_classes + 1))[..., None]
        if not xp.any(marks > 0):
            return shares
        sizes = self._look_up(self.sizes, codes)[..., None]
        own = widened(marks == widened(place.arange(1, n_classes + 1)))
        return xp.where(marks > 0, ratio(xp.round(shares * sizes) - own, sizes - 1, np.nan), shares)

    def terms(self, queries: Array, rows: Array) -> Array:
        """The squared distance between the profiles of two codes, which broadcast; 1 if unseen."""
        xp, diffs = namespace(queries), self.of_queries(queries) - self.of_rows(rows)
        rdist = ordered_sum(diffs * diffs)
        # The query's class is out of the profile of its value, whichever row has that value.
        differs = widened(xp.floor(queries) != xp.floor(rows))
        return xp.where(xp.isnan(rdist), 1.0, rdist * differs)

    def _look_up(self, table: Array, codes: Array) -> Array:
        xp, last = namespace(codes), self.sizes.shape[0] - 1.0
        positions = xp.astype(xp.where(codes > UNSEEN, codes, last), xp.int64)
        return ops.take(place_of(codes).put(table), positions)


def class_marks(classes: Array) -> Array:
    """The fraction that each row's codes carry, from classes numbered as met."""
    return (classes + 1) / (classes.max() + 2)
