"""Template reduction (Fayed and Atiya 2009): drop the rows whose chains shorten sharply.

A row goes if d_0 > alpha * d_1, the first two steps of its chain. Later steps need no test, since
each x_j starts a chain of its own.
"""

import sys
from itertools import pairwise

import numpy as np

from ..backend import Array, map_blocks, ops, progress, to_numpy
from ..search import Index, ScaledIndex
from .chains import Linker, Links
from .classes import Classes

MULTICLASS = ("pairwise", "rest")
# After this many classes, one of `_growing_steps`, it is clear which rows are hard to spare.
_TRIED_FIRST = 4
# A search by scaled distance pays with this many classes, and this many chains saved for each row.
_MANY_CLASSES, _CHAINS_PER_SEARCHED_ROW = 64, 32
_SHORTLIST = 3
_BELOW_ROUNDING = 1 - 2.0**-40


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
    xp, codes = place.xp, classes.take(linker.rows).codes
    ratios, pending = place.full(n_rows, xp.inf, xp.float64), place.arange(n_rows)
    with progress("Chaining", n_classes, "classes") as advance:
        # A far class spares nearly every row, so few rows need to try every class.
        for first, stop in pairwise(_growing_steps(n_classes)):
            if first == _TRIED_FIRST:
                pending = _settle_large_classes(linker, codes, pending, ratios)
            rivals = linker.present[first:stop]
            rivals = xp.broadcast_to(rivals, (pending.shape[0], stop - first))
            least = _least_ratios(linker, ops.take(linker.rows, pending), rivals)
            ops.put(ratios, pending, xp.minimum(ops.take(ratios, pending), least))
            pending = pending[ops.take(ratios, pending) > floor]
            advance(stop - first)
            if not pending.shape[0]:
                break
    return ratios


def _growing_steps(total: int) -> list[int]:
    """0, 1, 4, 16 and so on, and then `total`."""
    return [0, *(4**power for power in range(total.bit_length()) if 4**power < total), total]


def _least_ratios(linker: Linker, rows: Array, rivals: Array) -> Array:
    """The least ratio of each of `rows` against its own list of `rivals`, its own class aside."""
    place, count = linker.index.place, rivals.shape[1]
    xp = place.xp

    def least(rows: Array, rivals: Array) -> Array:
        is_rival = rivals != linker.classes.take(rows).codes[:, None]  # (rows, count)
        cells = ops.flatnonzero(is_rival)
        links = linker.against(ops.take(rows, cells // count), rivals[is_rival])
        table = place.full(rows.shape[0] * count, xp.inf, xp.float64)
        ops.put(table, cells, _ratios(linker.index, links))
        return xp.min(xp.reshape(table, (-1, count)), axis=1)

    return map_blocks(least, rows, rivals, width=4 * count, searches=True)


def _settle_large_classes(linker: Linker, codes: Array, pending: Array, ratios: Array) -> Array:
    """Set the `ratios` of most `pending` rows of classes that have many; return the others.

    Give each row z of another class a scale: its distance back to the class. A row's ratio is
    d(x, z) / scale for one z of each rival, so only the classes of the first few z by that quotient
    need trying, once they give a ratio below the next quotient.
    """
    index, place, n_classes = linker.index, linker.index.place, linker.present.shape[0]
    if n_classes < _MANY_CLASSES or index.metric.undefined_rdist < np.inf:
        return pending
    xp, n_chains = place.xp, linker.classes.take(ops.take(linker.rows, pending)).sizes() * n_classes
    n_others = linker.rows.shape[0] - linker.class_rows.sizes
    for code in to_numpy(ops.flatnonzero(n_chains > _CHAINS_PER_SEARCHED_ROW * n_others)).tolist():
        others, scales = linker.rows[codes != code], place.zeros(index.n_rows, xp.float64)
        back = linker.nearest(others, place.full(others.shape[0], code, xp.int64)).rdist[:, 0]
        ops.put(scales, others, ops.at_least(index.metric.to_distances(back), sys.float_info.min))
        is_own = ops.take(codes, pending) == code
        own, rows = pending[is_own], ops.take(linker.rows, pending[is_own])
        k = min(_SHORTLIST + 1, others.shape[0])
        quotients, near = ScaledIndex(index, scales).nearest(index.rows, rows, k)
        least = _least_ratios(linker, rows, ops.take(linker.classes.codes, near[:, :-1]))
        ops.put(ratios, own, xp.minimum(ops.take(ratios, own), least))
        is_open = ops.take(ratios, own) >= quotients[:, -1] * _BELOW_ROUNDING
        pending = xp.concat([pending[~is_own], own[is_open]])
    return pending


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
