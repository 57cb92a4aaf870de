"""`decide`: an answer for each query, from its voters, in the order of the queries."""

import math
from collections.abc import Callable

import numpy as np

from ..backend import (
    Array,
    Repeats,
    block_rows,
    fill_blocks,
    find_repeats,
    memory_share,
    ops,
    place_of,
    repeated_queries,
    scratch_bytes,
    spans,
)
from ..inputs import RowsOf, is_sparse, stored
from .electorate import Asked, Electorate, Needs
from .voters import Voters

# An entry's code, weight, slot and score, and a few cells of the score table.
_BYTES_PER_VOTE = 64
_BYTES_PER_REPEAT = 64
# So few fit the smallest memory budget, and need no blocks.
_FEW_VOTES = 1024
# Equal queries that tie with more rows than this, as zero does under the cosine, are asked once.
_LONG_TIE = 512

Decision = Callable[[Voters], tuple[Array, ...]]


def decide(
    electorate: Electorate,
    queries: Array | None,
    k: int,
    decision: Decision,
    own_rows: Array | None = None,
    *,
    width: int = 0,
    is_decided: Callable[[Voters], Array] | None = None,
    is_thread_safe: bool = True,
) -> tuple[Array, ...]:
    """Join the arrays of `decision(voters)`, each of which has a row for each query.

    The other arguments are those of `Electorate.polls` and its `Needs`.
    """
    is_lone = queries is not None and queries.shape[0] == 1 and own_rows is None
    if is_lone and (voters := electorate.poll_one(queries, k)) is not None:
        return decision(voters)
    index = electorate.index
    threads = index.threads if is_thread_safe else 1

    def answer(asked: Array | None) -> tuple[Array, ...]:
        return _decide_each(
            electorate, asked, k, own_rows, decision, Needs(width, is_decided=is_decided), threads
        )

    with index.place.active():
        if (repeats := _repeats_among(electorate, queries, width)) is None:
            return answer(queries)
        with memory_share(0.75):
            decided = answer(ops.take(queries, repeats.firsts))
        return tuple(repeats.spread(part, threads) for part in decided)


def _repeats_among(electorate: Electorate, queries: Array | None, width: int) -> Repeats | None:
    """The duplicates among host queries, such as pixels, if they are many and memory allows."""
    if not (isinstance(queries, np.ndarray) and electorate.index.place.is_numpy):
        return None
    n_bytes = queries.nbytes + len(queries) * (_BYTES_PER_REPEAT + 8 * width)
    fits = 4 * n_bytes <= scratch_bytes()
    return repeated_queries(queries, (), electorate.index.threads) if fits else None


def in_cache(decision: Decision, voters: Voters, width: int, threads: int) -> tuple[Array, ...]:
    """`decision(voters)`, in blocks that fit a core's cache."""
    n_queries, n_entries = voters.rdist.shape
    if n_queries * (n_entries + width) <= _FEW_VOTES:
        return decision(voters)
    # Threads take turns at the GIL between array calls, so theirs must be longer ones.
    row_bytes, caches = _BYTES_PER_VOTE * n_entries + 40 * width, 1 if threads == 1 else 4
    blocks = spans(
        n_queries, block_rows(place_of(voters.rdist), row_bytes, 4 * threads, caches=caches)
    )
    blas = not voters.is_plain  # Tied rows are counted by matrix products.
    return fill_blocks(lambda block: decision(voters.select(block)), blocks, threads, blas=blas)


def _decide_each(
    electorate: Electorate,
    queries: Array | None,
    k: int,
    own_rows: Array | None,
    decision: Decision,
    needs: Needs,
    threads: int,
    is_distinct: bool = False,
) -> tuple[Array, ...]:
    index, place = electorate.index, electorate.index.place
    given = own_rows if queries is None else queries
    n_queries = index.n_rows if given is None else given.shape[0]
    outputs: list[Array] = []
    may_repeat = not (is_distinct or queries is None or index.is_sparse or is_sparse(queries))
    needs = needs._replace(most_places=_LONG_TIE + 8 * k if may_repeat else math.inf)
    for chosen, voters in electorate.polls(queries, k, Asked(own_rows), needs):
        answers = in_cache(decision, voters, needs.width, threads)
        if voters.rdist.shape[0] == n_queries and isinstance(chosen, slice):
            return answers
        if not outputs:
            outputs = [place.empty((n_queries, *each.shape[1:]), each.dtype) for each in answers]
            is_done = place.zeros(n_queries, place.xp.bool)
        done = place.full(voters.rdist.shape[0], True, place.xp.bool)
        for output, part in zip((*outputs, is_done), (*answers, done), strict=True):
            if isinstance(chosen, slice):
                output[chosen, ...] = part
            else:
                ops.put(output, chosen, part)
    waiting = ops.flatnonzero(~is_done) if outputs else place.arange(n_queries)
    for block in spans(waiting.shape[0], scratch_bytes() // (64 * index.n_columns)):
        if block.stop:
            rows = stored(RowsOf.of(queries, waiting)[block, :], place)
            repeats = find_repeats(rows, (), 1)
            distinct = ops.take(rows, repeats.firsts)
            answers = _decide_each(electorate, distinct, k, None, decision, needs, threads, True)
            outputs = outputs or [place.empty((n_queries, *a.shape[1:]), a.dtype) for a in answers]
            for output, part in zip(outputs, answers, strict=True):
                ops.put(output, waiting[block], repeats.spread(part, 1))
    return tuple(outputs)
