"""A few prototypes for each class, by k-means inside the class. All classes advance together."""

from typing import NamedTuple

import numpy as np

from ..backend import Array, ops, progress, to_numpy
from ..metrics import widened
from ..search import Index, Matches, Requests, RowsByClass, nearest_of_each
from .classes import Classes
from .groups import central_rows, group_means, ranks_in_groups

MAX_ROUNDS = 100
# Medoids come from a few tries, so their rounds need not converge.
_MAX_MEDOID_ROUNDS = 4


class Prototypes(NamedTuple):
    """Labelled points that stand in for the training rows."""

    values: Array  # (prototypes, columns)
    codes: Array  # (prototypes,) as in `Classes`
    rows: Array | None = None  # the ascending training rows that they are, if they are rows

    @classmethod
    def of_rows(cls, index: Index, classes: Classes, rows: Array) -> "Prototypes":
        rows = index.place.xp.sort(rows)
        return cls(index.take(rows), ops.take(classes.codes, rows), rows)


class Clusters(NamedTuple):
    """Some training rows, divided into cells of one class each."""

    rows: Array  # ascending
    cells: Array  # (rows,) numbered class by class; none is empty
    codes: Array  # (cells,) the class of each

    def means(self, index: Index) -> Prototypes:
        return Prototypes(
            group_means(index, self.rows, self.cells, self.codes.shape[0]), self.codes
        )

    def medoids(self, index: Index, classes: Classes) -> Prototypes:
        """The row of each cell's class that is nearest its mean or, failing a mean, its medoid."""
        place, n_cells = index.place, self.codes.shape[0]
        if n_cells == classes.n_classes or not index.metric.has_means:
            rows = central_rows(index, self.rows, self.cells, n_cells)
        else:
            class_rows = RowsByClass.of(classes.codes, classes.n_classes, self.rows)
            requests = Requests(place.arange(n_cells), self.codes)
            found = nearest_of_each(index, class_rows, self.means(index).values, requests)
            rows = place.xp.unique_values(found.indices)
        return Prototypes.of_rows(index, classes, rows)


def k_means(
    index: Index,
    classes: Classes,
    rows: Array,
    counts: Array,
    rng: np.random.Generator,
    max_rounds: int = MAX_ROUNDS,
) -> Clusters:
    """Up to `counts[c]` cells of the `rows` of each class c, by Lloyd's algorithm.

    `counts` is on the host. A centre that loses all its rows goes.
    """
    place, xp = index.place, index.place.xp
    codes, n_classes = classes.take(rows).codes, classes.n_classes
    if counts.max() == 1:
        return Clusters(rows, codes, place.arange(n_classes))
    seeds = _seeds(index, classes, rows, counts, rng)
    centers, owners = widened(index.take(seeds)), ops.take(classes.codes, seeds)
    cells, active = place.full(rows.shape[0], -1, xp.int64), place.arange(rows.shape[0])
    with progress("Clustering", None, "rounds") as advance:
        for turn in range(max_rounds if index.metric.has_means else _MAX_MEDOID_ROUNDS):
            if turn:
                _recenter(index, centers, ops.take(rows, active), ops.take(cells, active))
                owners = xp.where(ops.bincount(cells, owners.shape[0]) > 0, owners, n_classes)
            asking = ops.take(rows, active)
            found = _nearest_of_own_class(index, classes, asking, centers, owners).indices[:, 0]
            has_moved = found != ops.take(cells, active)
            ops.put(cells, active, found)
            # A class in which no row has moved has converged.
            own = ops.take(codes, active)
            active = active[ops.take(ops.bincount(own[has_moved], n_classes) > 0, own)]
            advance(1)
            if not active.shape[0]:
                break
    is_used = ops.bincount(cells, owners.shape[0]) > 0
    return Clusters(rows, ops.take(ops.run_numbers(is_used), cells), owners[is_used])


def _recenter(index: Index, centers: Array, rows: Array, cells: Array) -> None:
    """Move the centres of the `cells` that occur to the middle of their `rows`."""
    is_met = ops.bincount(cells, centers.shape[0]) > 0
    met = ops.flatnonzero(is_met)
    members = index, rows, ops.take(ops.run_numbers(is_met), cells), met.shape[0]
    middles = (
        group_means(*members) if index.metric.has_means else index.take(central_rows(*members))
    )
    ops.put(centers, met, widened(middles))


def _nearest_of_own_class(
    index: Index, classes: Classes, rows: Array, points: Array, owners: Array
) -> Matches:
    """For each of `rows`, the nearest of the `points` that its class owns."""
    class_rows, requests = RowsByClass.of(owners, classes.n_classes + 1), classes.take(rows).codes
    return nearest_of_each(index.over(points), class_rows, index.rows, Requests(rows, requests))


def _seeds(
    index: Index, classes: Classes, rows: Array, counts: Array, rng: np.random.Generator
) -> Array:
    """k-means++ seeds, class by class: drawn in proportion to their rdist from the earlier ones.

    Each round adds a quarter to their number, rather than one, so that many take few searches.
    """
    place, rows, codes = index.place, to_numpy(rows), to_numpy(classes.take(rows).codes)
    rdist, n_drawn = np.full(len(rows), np.inf), np.zeros_like(counts)
    seeds: list[Array] = []
    while len(rows):
        # The largest of weight / Exp(1) are a weighted sample without replacement.
        keys = (rdist if seeds else 1) / rng.exponential(size=len(rows))
        sizes = np.minimum(np.maximum(1, n_drawn // 4), counts - n_drawn)
        is_drawn = ranks_in_groups(codes, -keys) < sizes[codes]
        seeds.append(place.put(rows[is_drawn]))
        n_drawn += np.bincount(codes[is_drawn], minlength=len(counts))
        is_left = ~is_drawn & (n_drawn < counts)[codes]
        rows, codes, rdist = rows[is_left], codes[is_left], rdist[is_left]
        points, owners = index.take(seeds[-1]), classes.take(seeds[-1]).codes
        found = _nearest_of_own_class(index, classes, place.put(rows), points, owners)
        rdist = np.minimum(rdist, to_numpy(found.rdist)[:, 0])
        rows, codes, rdist = rows[rdist > 0], codes[rdist > 0], rdist[rdist > 0]
    drawn = place.xp.concat(seeds)
    return ops.take(drawn, place.xp.argsort(classes.take(drawn).codes, stable=True))
