"""From a call's queries to an answer for each: search, decide in blocks, and hand it back."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...backend import (
    Array,
    Place,
    Repeats,
    block_rows,
    fill_blocks,
    join_blocks,
    memory_share,
    namespace,
    ops,
    place_of,
    repeated_queries,
    scratch_bytes,
    spans,
    to_numpy,
)
from ...search import Index, Matches
from ...voting import vote

# A neighbour's code, weight, slot and score, and a few cells of the score table.
_BYTES_PER_VOTE = 64
_BYTES_PER_REPEAT = 64
# So few fit the smallest memory budget, and need no blocks.
_FEW_VOTES = 1024


def decide_by_nearest(
    index: Index,
    queries: Array | None,
    k: int,
    decide: Callable[[Matches], tuple[Array, ...]],
    *,
    width: int = 0,
    is_thread_safe: bool = True,
) -> tuple[Array, ...]:
    """Join `decide` over the k nearest rows of checked queries, or of each training row.

    `width` is the number of values that `decide` makes for a query, if that is many.
    """
    if queries is not None and queries.shape[0] * (k + width) <= _FEW_VOTES:
        with index.place.active():
            return decide(index.nearest(queries, k))
    threads = index.threads if is_thread_safe else 1
    # Threads take turns at the GIL between array calls, so theirs must be longer ones.
    caches = 1 if threads == 1 else 4
    size = block_rows(index.place, _BYTES_PER_VOTE * k + 40 * width, 4 * threads, caches=caches)

    def decide_in_cache(matches: Matches) -> tuple[Array, ...]:
        parts = spans(matches.rdist.shape[0], size)
        return fill_blocks(lambda rows: decide(matches.select(rows)), parts, threads, blas=False)

    def decided_blocks(asked: Array | None) -> Iterator[tuple[slice, tuple[Array, ...]]]:
        for block, matches in index.blocks(asked, k, width=width):
            yield block, decide_in_cache(matches)

    with index.place.active():
        if (repeats := _repeats_among(index, queries, width)) is None:
            n_queries = index.n_rows if queries is None else queries.shape[0]
            return join_blocks(decided_blocks(queries), n_queries)
        with memory_share(0.75):
            distinct = ops.take(queries, repeats.firsts)
            decided = join_blocks(decided_blocks(distinct), distinct.shape[0])
    return tuple(repeats.spread(part, threads) for part in decided)


def _repeats_among(index: Index, queries: Array | None, width: int) -> Repeats | None:
    """The duplicates among host queries, such as pixels, if they are many and memory allows."""
    if not (isinstance(queries, np.ndarray) and index.place.is_numpy):
        return None
    n_bytes = queries.nbytes + len(queries) * (_BYTES_PER_REPEAT + 8 * width)
    fits = 4 * n_bytes <= scratch_bytes()
    return repeated_queries(queries, (), index.threads) if fits else None


def require_voters(has_voters: Array) -> None:
    """Refuse the queries that have no distance to any training row."""
    if (alone := np.flatnonzero(~to_numpy(has_voters))).size:
        raise ValueError(
            f"Row {alone[0]} of X has no value in any column that a training row has, so no row "
            f"can vote on it ({alone.size} such in all). Fill in a value, or drop it."
        )


def warn_of_missing_means(has_voters: Array, cause: str) -> None:
    if not to_numpy(has_voters).all():
        warnings.warn(f"One or more samples have {cause}; predicting NaN.", stacklevel=3)


def probabilities_in(home: Place, probabilities: Array) -> Array:
    """`probabilities` in `home`. Rounding them to its float32 does not change their argmax."""
    if not home.has_float64:
        wide = to_numpy(probabilities)
        probabilities = vote.with_winner_ahead(wide.astype(np.float32), wide.argmax(axis=1))
    return home.put(probabilities)


def side_by_side(columns: Sequence[Array]) -> Any:
    """The predictions for each output as one array. One output stays a vector."""
    if len(columns) == 1:
        return columns[0]
    if len(set(map(place_of, columns))) > 1:
        columns = [*map(to_numpy, columns)]
    with place_of(columns[0]).active():
        return namespace(columns[0]).stack(columns, axis=1)
