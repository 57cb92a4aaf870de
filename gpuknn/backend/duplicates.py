"""Finding the rows of a matrix that are equal."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from . import ops
from .blocks import block_rows, fill_blocks, run_tasks, spans
from .place import HOST, Array, namespace, place_of

_MANY_QUERIES = 1000
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 512, 32
# With fewer for a typical query, finding the duplicates may cost more than it saves.
_MANY_DUPLICATES = 4
_MIN_SHARE_ROWS = 2**15
# What a missing value adds to a fingerprint.
_MISSING = -0.618


def _fingerprints(rows: Array, threads: int = 1) -> Array:
    """A 31-bit number for each row that is equal for duplicates, and seldom for others."""
    place = place_of(rows)
    xp, n_columns = place.xp, rows.shape[1]
    mixture = xp.sin(xp.astype(place.arange(1, n_columns + 1), xp.float64))

    def digest(block: slice) -> Array:
        # BLAS may round equal rows differently; only the leading digits are kept.
        values = xp.astype(rows[block, :], xp.float64)
        mixed = values @ mixture
        if xp.any(xp.isnan(mixed)):
            mixed = xp.where(xp.isnan(values), _MISSING, values) @ mixture
        spread = xp.log(xp.abs(mixed) + 1e-300) * 64.0 + 0.3 * xp.sign(mixed)
        return xp.astype((spread - xp.floor(spread)) * 2.0**31, xp.int64)

    return fill_blocks(
        digest, spans(rows.shape[0], block_rows(place, 16 * n_columns + 32, threads)), threads
    )


def has_duplicates(rows: Array, many: float) -> bool:
    """Whether a typical row has more than `many` duplicates, as judged from a sample."""
    (n_rows, n_columns), place = rows.shape, place_of(rows)
    sample = HOST.put(ops.take(rows, ops.scattered_order(place, n_rows, _SAMPLE_ROWS)))
    # Rows that differ in a few of their columns are no duplicates, and that is quicker to see.
    for stride in sorted({math.ceil(n_columns / _SAMPLE_COLUMNS), 1}, reverse=True):
        counts = HOST.xp.unique_counts(_fingerprints(sample[:, ::stride])).counts
        # A coincidence or two in a small sample says little.
        n_pairs = max(0, int((counts * (counts - 1)).sum()) - 4)
        if n_rows * n_pairs / len(sample) ** 2 <= many:
            return False
    return True


def _runs_among(rows: Array, keys: Array) -> tuple[Array, Array]:
    """`runs_of_duplicates` for some rows, whose keys hold a fingerprint and a row number."""
    place = place_of(rows)
    # Sorting keys that end in the row is several times faster than a stable argsort.
    xp, order = place.xp, place.xp.sort(keys, stable=False)
    order &= 2**32 - 1
    ones = place.full(rows.shape[1], 1.0, xp.float32)

    def differs(block: slice) -> Array:
        ids = order[block.start : block.stop + 1]
        taken = ops.unflushed(ops.take(rows, ids))
        is_number = taken == taken
        is_unlike = (taken[1:, :] != taken[:-1, :]) & (is_number[1:, :] | is_number[:-1, :])
        unequal = xp.astype(is_unlike, xp.float32)
        return (unequal @ ones > 0) | (ids[1:] < ids[:-1])

    blocks = spans(order.shape[0] - 1, block_rows(place, 24 * rows.shape[1]))
    return order, xp.concat([place.full(1, True, xp.bool), fill_blocks(differs, blocks)])


def map_runs(rows: Array, threads: int, use: Callable[[Array, Array], Any]) -> list[Any]:
    """`use(*runs_of_duplicates)` for each thread's share of the rows. No run is split."""
    place, prints = place_of(rows), _fingerprints(rows, threads)
    xp, n_shares = place.xp, min(threads, 1 + rows.shape[0] // _MIN_SHARE_ROWS, 127)
    if n_shares == 1:
        return [use(*_runs_among(rows, prints << 32 | place.arange(rows.shape[0])))]
    blocks = spans(rows.shape[0], block_rows(place, 24, threads))
    shares = fill_blocks(lambda b: xp.astype(prints[b] * n_shares >> 31, xp.int8), blocks, threads)

    def use_share(share: int) -> Any:
        ids = ops.flatnonzero(shares == share)
        return use(*_runs_among(rows, ops.take(prints, ids) << 32 | ids)) if ids.shape[0] else None

    return [each for each in run_tasks(use_share, range(n_shares), threads) if each is not None]


def runs_of_duplicates(rows: Array, threads: int = 1) -> tuple[Array, Array]:
    """An order in which duplicates follow each other, ascending, and a mask of where runs start."""
    orders, masks = zip(*map_runs(rows, threads, lambda *runs: runs), strict=True)
    return namespace(rows).concat(orders), namespace(rows).concat(masks)


class Repeats(NamedTuple):
    """Queries of which only the first duplicates need an answer."""

    firsts: Array  # (distinct,)
    answers: Array  # (queries,): each one's position in `firsts`

    def spread(self, answered: Array, threads: int) -> Array:
        """A row for each query, given one for each of `firsts`."""
        size = block_rows(place_of(answered), 8 * math.prod(answered.shape[1:]) + 8, threads)
        blocks = spans(self.answers.shape[0], size)
        return fill_blocks(
            lambda b: ops.take(answered, self.answers[b]), blocks, threads, blas=False
        )


def repeated_queries(
    queries: Array, limits: Sequence[Array | None], threads: int
) -> Repeats | None:
    """The duplicates among queries, whose `limits` must agree too; None if they seem few."""
    if queries.shape[0] < _MANY_QUERIES or not has_duplicates(queries, _MANY_DUPLICATES):
        return None
    return find_repeats(queries, limits, threads)


def find_repeats(queries: Array, limits: Sequence[Array | None], threads: int) -> Repeats:
    """`repeated_queries`, however few they are."""
    order, is_first = runs_of_duplicates(queries, threads)
    for values in (ops.take(each, order) for each in limits if each is not None):
        is_first[1:] |= values[1:] != values[:-1]
    answers = namespace(order).empty_like(order)
    ops.put(answers, order, ops.run_numbers(is_first))
    return Repeats(ops.take(order, ops.flatnonzero(is_first)), answers)
