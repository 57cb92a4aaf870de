"""Template reduction (Fayed and Atiya 2009): drop the rows whose chains shorten sharply.

A row goes if d_0 > alpha * d_1, the first two steps of its chain. Later steps need no test, since
each x_j starts a chain of its own.
"""

import numpy as np

from ..backend import Array, map_blocks, ops, progress
from ..search import Index
from .chains import Linker, Links
from .classes import Classes

MULTICLASS = ("pairwise", "rest")


def templates_of(index: Index, classes: Classes, alpha: float, multiclass: str) -> Array:
    """A mask of the rows that `alpha` keeps."""
    if alpha == np.inf:
        return index.place.full(index.n_rows, True, index.place.xp.bool)
    return chain_ratios(index, classes, multiclass, alpha) <= alpha


def chain_ratios(
    index: Index, classes: Classes, multiclass: str, floor: float = 1.0, rows: Array | None = None
) -> Array:
    """Each row's d_0 / d_1: any alpha keeps just the rows whose ratio is at most alpha.

    Under "pairwise" it is the least against any one other class. Ratios up to `floor`, the least
    alpha of interest, are known only to be that small. Given ascending `rows`, only they take part.
    """
    place, linker = index.place, Linker(index, classes, rows)
    n_rows, n_classes = linker.rows.shape[0], linker.present.shape[0]
    if n_classes == 1:
        return place.full(n_rows, 1.0, place.xp.float64)
    if multiclass == "rest":
        return _ratios(index, linker.against_rest())
    # A far class spares nearly every row, so few rows need to meet every class.
    ratios, first = place.full(n_rows, place.xp.inf, place.xp.float64), 0
    with progress("Chaining", n_classes, "classes") as advance:
        while first < n_classes and (at := ops.flatnonzero(ratios > floor)).shape[0]:
            count = max(1, min(3 * first, n_classes - first))
            rivals = linker.present[first : first + count]
            least = _least_ratios(linker, ops.take(linker.rows, at), rivals)
            ops.put(ratios, at, place.xp.minimum(ops.take(ratios, at), least))
            first += count
            advance(count)
    return ratios


def _least_ratios(linker: Linker, rows: Array, rivals: Array) -> Array:
    """The least ratio of each of `rows` against the classes `rivals`, its own aside."""
    place, count = linker.index.place, rivals.shape[0]
    xp = place.xp

    def least(rows: Array) -> Array:
        size = rows.shape[0]
        cells = ops.flatnonzero(rivals[:, None] != linker.classes.take(rows).codes)
        links = linker.against(ops.take(rows, cells % size), ops.take(rivals, cells // size))
        table = place.full(count * size, xp.inf, xp.float64)  # (rivals, rows), flat
        ops.put(table, cells, _ratios(linker.index, links))
        return xp.min(xp.reshape(table, (count, size)), axis=0)

    return map_blocks(least, rows, width=4 * count, searches=True)


def _ratios(index: Index, links: Links) -> Array:
    """The least float64 alpha at which d_0 > alpha * d_1 is false, or 1 if both steps are 0."""
    xp = index.place.xp
    d_0, d_1 = (index.metric.to_distances(link.rdist[:, 0]) for link in links)
    divisors = xp.where(d_1 > 0, d_1, 1.0)
    with np.errstate(over="ignore"):
        quotients = d_0 / divisors
        # The quotient and the product round differently, by one place at most.
        below = xp.nextafter(quotients, xp.zeros_like(quotients))
        above = xp.nextafter(quotients, xp.full_like(quotients, xp.inf))
        ratios = xp.where(d_0 > quotients * divisors, above, quotients)
        ratios = xp.where(d_0 > below * divisors, ratios, below)
    return xp.where(d_0 > 0, xp.where(d_1 > 0, ratios, xp.inf), 1.0)
