"""The rows that come first by distance / scale, where each training row has a scale of its own.

Rows of like scale form a *band*. If B is a query's k-th least quotient so far, no row of a band can
beat it from beyond B times the band's largest scale. That is the upper bound of the band's search,
and a query whose list fills up short of it asks again for a longer one.
"""

import sys
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ...backend import Array, map_blocks, ops, place_of, to_numpy
from ...inputs import RowsOf
from ...metrics import SMALLEST_RDIST
from ..filters import RowFilter
from ..index import Index
from ..matches import NO_ROW, Matches, no_matches, renumber

# Narrow bands list few rows in vain, and wide ones take few searches. A band spans the first ratio
# of scales, or up to the second if it would otherwise hold less than this share of the rows.
_NARROW, _WIDE, _LEAST_SHARE = 1.15, 1.5, 1 / 64
_GROWTH = 8
# These cover the rounding and the underflow of a quotient, a product, a power and its root.
_SLACK, _TINY = 1 + 2.0**-32, sys.float_info.min


class _Band(NamedTuple):
    rows: Array  # ascending
    largest: float  # of their scales
    copy: Index | None


@dataclass(frozen=True, eq=False)
class ScaledIndex:
    """The rows of `index` whose scale is above 0. The others are left out."""

    index: Index
    scales: Array  # (rows,) finite float64
    keeps_copies: bool = False  # whether bands stay prepared between searches, outside the budget

    @cached_property
    def _bands(self) -> list[_Band]:
        """The fullest first, since they lower the bounds most."""
        scales, bands, start = to_numpy(self.scales), [], 0
        order = np.argsort(-scales, kind="stable")[: np.count_nonzero(scales)]
        keys, least = -scales[order], int(_LEAST_SHARE * len(order))
        while start < len(order):
            narrow, wide = keys.searchsorted(keys[start] / np.array([_NARROW, _WIDE]), "right")
            stop = min(max(narrow, start + least), wide)
            stop = len(order) if len(order) - stop < least else stop
            rows = self.index.place.put(np.sort(order[start:stop]))
            copy = self.index.subset(rows) if self.keeps_copies else None
            bands.append(_Band(rows, float(-keys[start]), copy))
            start = stop
        return sorted(bands, key=lambda band: -band.rows.shape[0])

    def nearest(self, queries: Array, numbers: Array, k: int, n_spare: int = 0) -> Matches:
        """The k least quotients, in place of `rdist`, for the rows `numbers` of a checked matrix.

        `n_spare` more places hold the rows that tie with the k-th, and then any others or none. Of
        more tied rows than fit, any may be listed. Rows at no defined distance are not.
        """
        place = self.index.place
        best = no_matches(place, numbers.shape[0], k + n_spare)
        everyone, n_first = place.arange(numbers.shape[0]), 2 * k + 1

        def search(band: _Band, ids: Array, ranks: range) -> Array:
            merge = partial(self._merge_band, best, k, queries, band, ranks)
            width = 2 * ranks.stop + n_spare
            return map_blocks(merge, ids, ops.take(numbers, ids), width=width, searches=True)

        # A short list from every band tightens the bounds, before any long one is asked for.
        first_floors = [search(band, everyone, range(n_first)) for band in self._bands]
        for band, floors in zip(self._bands, first_floors, strict=True):
            ids, n_read = everyone, n_first
            while (ids := ids[_would_enter(best, k, ids, floors)]).shape[0]:
                floors = search(band, ids, range(n_read, _GROWTH * n_read))
                n_read *= _GROWTH
        return best

    def _merge_band(
        self,
        best: Matches,
        k: int,
        queries: Array,
        band: _Band,
        ranks: range,
        ids: Array,
        numbers: Array,
    ) -> Array:
        """Merge into `best[ids]` the band's rows that have these `ranks` by distance.

        Returns a lower bound on the quotients of its further rows, if any can matter.
        """
        metric, xp = self.index.metric, self.index.place.xp
        places, kth = min(ranks.stop, band.rows.shape[0]), ops.take(best.rdist[:, k - 1], ids)
        with np.errstate(over="ignore"):
            radii = (kth + _TINY) * (band.largest * _SLACK) + _TINY
            bounds = metric.to_rdist(radii) * _SLACK + SMALLEST_RDIST
            rdist, rows = self._nearest_in(band, RowsOf(queries, numbers), places, bounds)
            is_row = rdist < metric.undefined_rdist
            floors = ops.divide(metric.to_distances(rdist[:, -1]), band.largest)
            # Under a tight bound most places are empty, so the rest are taken out of the table.
            is_new = is_row & (self.index.place.arange(places) >= ranks.start)
            askers, rows = ops.flatnonzero(is_new) // places, rows[is_new]
            quotients = metric.to_distances(rdist[is_new]) / ops.take(self.scales, rows)
        quotients = ops.at_most(quotients, sys.float_info.max)
        askers = ops.take(ids, askers)
        is_better = _would_enter(best, k, askers, quotients)
        _insert(best, askers[is_better], quotients[is_better], rows[is_better])
        has_more = is_row[:, -1] & (places < band.rows.shape[0])
        return xp.where(has_more, ops.at_most(floors, sys.float_info.max), xp.inf)

    def _nearest_in(self, band: _Band, queries: RowsOf, k: int, bounds: Array) -> Matches:
        if band.copy is None:
            return self.index.nearest(queries, k, RowFilter(among=band.rows), bounds)
        return renumber(band.copy.nearest(queries, k, upper_bounds=bounds), band.rows)


def _would_enter(best: Matches, k: int, queries: Array, quotients: Array) -> Array:
    """Whether each quotient beats its query's k-th, or ties with it while there is room."""
    kth, last = (ops.take(best.rdist[:, at], queries) for at in (k - 1, -1))
    return (quotients <= kth) & (quotients < last)


def _insert(best: Matches, queries: Array, quotients: Array, rows: Array) -> None:
    """Improve `best` in place by (query, quotient, row) triples, which ascend by query.

    Unlike `merge_pairs`, it sorts short lists, of the changed queries only, and by one key.
    """
    if not queries.shape[0]:
        return
    place, k = place_of(queries), best.rdist.shape[1]
    xp, positions = place.xp, place.arange(queries.shape[0])
    is_first = (queries != xp.roll(queries, 1)) | (positions == 0)
    changed, lines = queries[is_first], ops.run_numbers(is_first)
    ranks = positions - ops.take(positions[is_first], lines)
    width = k + int(xp.max(ranks)) + 1
    tables = []
    for known, new, padding in zip(best, (quotients, rows), (xp.inf, NO_ROW), strict=True):
        flat = place.full(changed.shape[0] * width, padding, new.dtype)
        ops.put(flat, lines * width + k + ranks, new)
        tables.append(xp.reshape(flat, (-1, width)))
        tables[-1][:, :k] = ops.take(known, changed)
    order = xp.argsort(tables[0], axis=1, stable=False)[:, :k]
    for known, table in zip(best, tables, strict=True):
        ops.put(known, changed, ops.take_in_rows(table, order))
