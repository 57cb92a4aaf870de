"""A few prototypes for each class, by k-means inside the class."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..backend import ops
from ..backend.place import Array, to_numpy
from ..backend.progress import progress
from ..search.index import Index
from .classes import Classes
from .groups import central_rows, group_means, ordered_means

MAX_ROUNDS = 100
# Medoids come from a few tries, so their rounds need not come to rest.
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


def class_prototypes(
    index: Index,
    classes: Classes,
    counts: Sequence[int],
    rng: np.random.Generator,
    *,
    real_rows: bool,
    max_rounds: int = MAX_ROUNDS,
) -> Prototypes:
    """Up to `counts[c]` centres for each class c or, with `real_rows`, the rows nearest them."""
    place, xp = index.place, index.place.xp
    real_rows, everyone = real_rows or not index.metric.has_means, place.arange(index.n_rows)
    if max(counts) == 1 and real_rows:
        return Prototypes.of_rows(index, classes, central_rows(index, everyone, *classes))
    if max(counts) == 1:
        return Prototypes(ordered_means(index, everyone, *classes), place.arange(classes.n_classes))
    by_class = xp.argsort(classes.codes, stable=True)
    edges = pairwise([0, *to_numpy(classes.sizes()).cumsum().tolist()])
    parts = []
    with progress("Clustering", classes.n_classes, "classes") as advance:
        for count, (start, stop) in zip(counts, edges, strict=True):
            members = index.subset(by_class[start:stop])
            found = k_means(members, count, rng, max_rounds)
            if real_rows:
                nearest = xp.unique_values(members.nearest(found, 1).indices)
                found = ops.take(by_class[start:stop], nearest)
            parts.append(found)
            advance(1)
    if real_rows:
        return Prototypes.of_rows(index, classes, xp.concat(parts))
    codes = np.repeat(np.arange(classes.n_classes), [part.shape[0] for part in parts])
    return Prototypes(xp.concat(parts), place.put(codes))


def k_means(index: Index, count: int, rng: np.random.Generator, max_rounds: int) -> Array:
    """Up to `count` centres, by Lloyd's rounds; a centre that loses all its rows goes."""
    xp, everyone = index.place.xp, index.place.arange(index.n_rows)
    centers, cells = index.take(_seeds(index, count, rng)), everyone * 0 - 1
    for _ in range(max_rounds if index.metric.has_means else _MAX_MEDOID_ROUNDS):
        previous, cells = cells, index.over(centers).nearest(index.rows, 1).indices[:, 0]
        if xp.all(cells == previous):
            break
        n_cells = centers.shape[0]
        if index.metric.has_means:
            centers = group_means(index, everyone, cells, n_cells)
            centers = ops.take(centers, ops.flatnonzero(ops.bincount(cells, n_cells) > 0))
        else:
            centers = index.take(central_rows(index, everyone, cells, n_cells))
    return centers


def _seeds(index: Index, count: int, rng: np.random.Generator) -> Array:
    """Starting rows, drawn in proportion to their sums from the earlier ones, as in k-means++.

    Each draw adds a quarter to their number, so that many seeds take few searches.
    """
    seeds = drawn = rng.integers(index.n_rows, size=1)
    sums = np.full(index.n_rows, np.inf)
    while len(seeds) < count:
        found = index.subset(index.place.put(drawn)).nearest(index.rows, 1)
        sums = np.minimum(sums, to_numpy(found.sums)[:, 0])
        sums[drawn] = 0
        size = min(max(1, len(seeds) // 4), count - len(seeds), np.count_nonzero(sums))
        if not size:
            break
        # The winners of a race with these rates are a weighted draw without replacement.
        drawn = np.argsort(-sums / rng.exponential(size=len(sums)), kind="stable")[:size]
        seeds = np.concatenate([seeds, drawn])
    return index.place.put(seeds)
