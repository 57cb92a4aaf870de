"""The ways of standing in for many training rows with at most `size` prototypes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ....backend import Array, ops, to_numpy
from ....reduction import (
    Classes,
    Clusters,
    Prototypes,
    chain_ratios,
    draw_from_classes,
    drop_rows,
    hart_condense,
    k_means,
    kept_rows,
    least_of_groups,
    move_prototypes,
    share_out,
    wilson_among,
)
from ....search import Index

# k-means gains little from more rows for each centre, or from more rounds.
_ROWS_PER_CENTER, _LEAST_CLUSTERED, _ROUNDS = 16, 4000, 4
# Editing compares all its rows with each other, so it gets a sample of about this many terms.
_EDITING_TERMS = 2e11
_EDITING_NEIGHBORS, _DROP_NEIGHBORS = 5, 3
# DROP3 visits the rows one by one, so beyond this many it would take longer than all the others.
_MOST_DROP_ROWS = 5000


@dataclass
class Source:
    """Training rows to make candidates from. Every candidate has a prototype of every class."""

    index: Index
    classes: Classes
    rows: Array  # ascending, with at least one of each class
    seed: int
    _done: dict[tuple[str, int], Any] = field(default_factory=dict)

    def candidate(self, method: str, size: int) -> Prototypes:
        return METHODS[method](self, min(size, self.rows.shape[0]))

    def sample(self, size: int) -> Prototypes:
        return self._prototypes(self._draw(size))

    def condensed(self, size: int) -> Prototypes:
        return self._condense(self.rows, size)

    def edited_and_condensed(self, size: int) -> Prototypes:
        return self._condense(self._edited(size), size)

    def templates(self, size: int) -> Prototypes:
        """Template reduction of edited rows, at the alpha that just fills the budget."""
        rows = self._edited(size)
        ratios = self._once(
            "ratios",
            rows.shape[0],
            lambda: chain_ratios(self.index, self.classes, "rest", rows=rows),
        )
        order = ops.take(rows, self.index.place.xp.argsort(ratios, stable=True))
        return self._first(self._each_class_first(order), size)

    def drop3(self, size: int) -> Prototypes:
        """The rows that DROP3 keeps, or a random part of them."""

        def reduce() -> Array:
            if self.rows.shape[0] <= _DROP_NEIGHBORS:
                return self.rows
            index, classes = self.index.subset(self.rows), self.classes.take(self.rows)
            is_spared = index.place.zeros(index.n_rows, index.place.xp.bool)
            keep = drop_rows(index, classes, _DROP_NEIGHBORS, 3, is_spared)
            return kept_rows(self.index, self.classes, keep, self.rows)

        return self._first(self._shuffled(self._once("DROP3", 0, reduce)), size)

    def medoids(self, size: int) -> Prototypes:
        return self._clusters(size).medoids(self.index, self.classes)

    def centers(self, size: int) -> Prototypes:
        return self._clusters(size).means(self.index)

    def moved_centers(self, size: int) -> Prototypes:
        return move_prototypes(self.index, self.classes, self.rows, self.centers(size), self._rng())

    def _rng(self) -> np.random.Generator:
        # A candidate must not depend on which others were made before it.
        return np.random.default_rng(self.seed)

    def _once(self, name: str, size: int, make: Callable[[], Any]) -> Any:
        if (name, size) not in self._done:
            self._done[name, size] = make()
        return self._done[name, size]

    def _prototypes(self, rows: Array) -> Prototypes:
        return Prototypes.of_rows(self.index, self.classes, rows)

    def _first(self, rows: Array, size: int) -> Prototypes:
        return self._prototypes(rows[: min(size, rows.shape[0])])

    def _quotas(self, size: int) -> Array:
        """One for each class, and the rest of `size` in proportion to the classes."""
        sizes = to_numpy(self.classes.take(self.rows).sizes())
        return sizes if size >= sizes.sum() else 1 + share_out(sizes - 1, size - len(sizes))

    def _draw(self, size: int) -> Array:
        classes = self.classes.take(self.rows)
        return self.rows[draw_from_classes(classes, self._quotas(size), self._rng())]

    def _pool_size(self, wanted: int, size: int) -> int:
        """The rows to work on: as `wanted`, and twice `size` at least."""
        return min(self.rows.shape[0], max(2 * size, wanted))

    def _clusters(self, size: int) -> Clusters:
        def cluster() -> Clusters:
            rows = self._draw(self._pool_size(max(_ROWS_PER_CENTER * size, _LEAST_CLUSTERED), size))
            return k_means(self.index, self.classes, rows, self._quotas(size), self._rng(), _ROUNDS)

        return self._once("clusters", size, cluster)

    def _edited(self, size: int) -> Array:
        # Without a screen, every term is computed directly, which is far slower.
        terms = _EDITING_TERMS / (1 if self.index.metric.screen_norm == 2 else 200)
        n_rows = self._pool_size(math.isqrt(int(terms / (self.index.n_columns + 16))), size)

        def edit() -> Array:
            rows = self._draw(n_rows)
            if n_rows <= _EDITING_NEIGHBORS:
                return rows
            keep = wilson_among(self.index, self.classes, rows, _EDITING_NEIGHBORS)
            return kept_rows(self.index, self.classes, keep, rows)

        return self._once("edited", n_rows, edit)

    def _each_class_first(self, order: Array) -> Array:
        """`order` with the first row of each class brought to the front."""
        place, codes = self.index.place, ops.take(self.classes.codes, order)
        firsts = least_of_groups(codes, codes)
        is_later = ops.bincount(firsts, order.shape[0]) == 0
        return place.xp.concat([ops.take(order, firsts), order[is_later]])

    def _shuffled(self, rows: Array) -> Array:
        """`rows` in a random order that starts with one of each class."""
        order = self.index.place.put(self._rng().permutation(rows.shape[0]))
        return self._each_class_first(ops.take(rows, order))

    def _condense(self, rows: Array, size: int) -> Prototypes:
        """The first rows to join Hart's store."""
        stored = hart_condense(self.index, self.classes, self._shuffled(rows), enough=size)
        return self._first(stored, size)


#: Of methods that do equally well with equally many prototypes, the first is chosen.
REAL_ROW_METHODS: dict[str, Callable[[Source, int], Prototypes]] = {
    "medoids": Source.medoids,
    "edited and condensed": Source.edited_and_condensed,
    "condensed": Source.condensed,
    "templates": Source.templates,
    "DROP3": Source.drop3,
    "random sample": Source.sample,
}
METHODS = {"moved centers": Source.moved_centers, "centers": Source.centers, **REAL_ROW_METHODS}


def methods_for(n_rows: int, has_centers: bool) -> list[str]:
    """The names of the methods that are worth trying."""
    if has_centers:  # Beside them, DROP3 adds time and no accuracy.
        return [name for name in METHODS if name != "DROP3"]
    return [name for name in REAL_ROW_METHODS if name != "DROP3" or n_rows <= _MOST_DROP_ROWS]
