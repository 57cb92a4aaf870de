"""Counting votes. `codes` (queries, entries) holds the voters' classes, in order of precedence.

A class scores the sum of its voters' `weights` (None for all ones), added in that order. A tie goes
to the tied class that is met first or, with `tie_break="label"`, to the lowest code.
"""

import numpy as np

from ..backend import Array, namespace, ops, place_of

TIE_BREAKS = ("nearest", "label")
#: Scores this close to the highest tie with it: sums that are equal on paper can round apart.
TIED = 1 - 2.0**-42
_FEW_VOTES, _MANY_QUERIES = 12, 512


def check_tie_break(tie_break: object) -> None:
    if tie_break not in TIE_BREAKS:
        raise ValueError(f"tie_break must be one of {TIE_BREAKS}; got {tie_break!r}.")


def first_ranks(codes: Array) -> Array:
    """For each neighbour, the rank at which its class is first met."""
    place = place_of(codes)
    xp, (n_queries, k) = place.xp, codes.shape
    order = xp.argsort(codes, axis=1, stable=True)
    ranked = ops.take_in_rows(codes, order)
    is_new = place.full((n_queries, k), True, xp.bool)
    is_new[:, 1:] = ranked[:, 1:] != ranked[:, :-1]
    runs = ops.run_numbers(xp.reshape(is_new, (-1,)))
    firsts = xp.reshape(ops.take(order[is_new], runs), (n_queries, k))
    return ops.take_in_rows(firsts, xp.argsort(order, axis=1))


def slots_of(codes: Array, n_classes: int) -> tuple[Array, int]:
    """Where each neighbour's class keeps its score, in a table that is never much wider than k."""
    k = codes.shape[1]
    return (codes, n_classes) if n_classes <= 8 * k else (first_ranks(codes), k)


def _first_of_commonest(codes: Array, n_classes: int) -> Array:
    """`leading_entries` without weights, by comparing all pairs: in bytes, along the queries."""
    place, (n_queries, k) = place_of(codes), codes.shape
    xp = place.xp
    by_rank = place.empty((k, n_queries), xp.int8 if n_classes < 2**7 else xp.int32)
    by_rank[...] = xp.astype(codes, by_rank.dtype).T
    agree = xp.astype(by_rank[:, None, :] == by_rank, xp.int8)  # (k, k, queries)
    counts = xp.sum(agree, axis=0, dtype=xp.int8)
    is_top = xp.astype(counts == xp.max(counts, axis=0), xp.int8)
    earliness = xp.astype(k - place.arange(k), xp.int8)[:, None]
    return k - xp.astype(xp.max(is_top * earliness, axis=0), xp.int64)


def _scores(codes: Array, weights: Array | None, n_classes: int) -> Array:
    """The score of each entry's class."""
    slots, width = slots_of(codes, n_classes)
    return ops.take_in_rows(ops.tally(slots, weights, width), slots)


def leads(codes: Array, weights: Array, n_classes: int) -> Array:
    """By how much the highest score exceeds the next: (queries,)."""
    slots, width = slots_of(codes, n_classes)
    xp, scores = namespace(codes), ops.tally(slots, weights, width + 1)
    top = xp.argmax(scores, axis=1, keepdims=True)
    others = xp.where(place_of(codes).arange(width + 1) == top, 0.0, scores)
    return ops.take_in_rows(scores, top)[:, 0] - xp.max(others, axis=1)


def first_of_top(scores: Array) -> Array:
    """Along the last axis, where the first score is that ties with the highest."""
    xp = namespace(scores)
    is_top = scores >= TIED * xp.max(scores, axis=-1, keepdims=True)
    return xp.argmax(xp.astype(is_top, xp.int8), axis=-1)


def _is_one_query(codes: Array) -> bool:
    """Whether the array calls of a full count would take far longer than the counting."""
    return isinstance(codes, np.ndarray) and len(codes) == 1


def is_one_unanimous(codes: Array) -> bool:
    """Whether there is one query, on the host, and all its voters have one class."""
    return _is_one_query(codes) and len(set(codes[0].tolist())) == 1


def clear_winner_of_one(codes: Array, weights: Array | None) -> Array | None:
    """The winner, if there is one query, on the host, and no tie to break: (1,)."""
    if not _is_one_query(codes):
        return None
    scores = np.bincount(codes[0], None if weights is None else weights[0])
    leaders = (scores >= TIED * scores[scores.argmax()]).nonzero()[0]
    return leaders if len(leaders) == 1 else None


def leading_entries(codes: Array, weights: Array | None, n_classes: int) -> Array:
    """The first entry of the class that wins when a tie goes to the class met first: (queries,)."""
    if weights is None and codes.shape[1] <= _FEW_VOTES and codes.shape[0] >= _MANY_QUERIES:
        return _first_of_commonest(codes, n_classes)
    return first_of_top(_scores(codes, weights, n_classes))


def winners(
    codes: Array, weights: Array | None, n_classes: int, tie_break: str = "nearest"
) -> Array:
    """The winning code of each query: (queries,)."""
    if codes.shape[1] == 1:
        return codes[:, 0]
    if tie_break == "nearest":
        return ops.take_in_rows(codes, leading_entries(codes, weights, n_classes)[:, None])[:, 0]
    xp, scores = namespace(codes), _scores(codes, weights, n_classes)
    is_top = scores == xp.max(scores, axis=1, keepdims=True)
    return xp.min(xp.where(is_top, codes, n_classes), axis=1)


def with_winner_ahead(probabilities: Array, winning: Array) -> Array:
    """`probabilities` whose argmax is `winning`: a tie's winner is raised by the last bit."""
    place = place_of(probabilities)
    xp = place.xp
    is_lost = xp.argmax(probabilities, axis=1) != winning
    is_raised = is_lost[:, None] & (place.arange(probabilities.shape[1]) == winning[:, None])
    top = xp.max(probabilities, axis=1, keepdims=True)
    raised = xp.nextafter(top, xp.full_like(top, 2.0))
    return xp.where(is_raised & (top > 0), raised, probabilities)


def shares(scores: Array, winning: Array) -> Array:
    """(queries, classes) scores as probabilities whose argmax is `winning`; 0 with no votes."""
    xp = namespace(scores)
    totals = xp.sum(scores, axis=1, keepdims=True)
    return with_winner_ahead(scores / xp.where(totals > 0, totals, 1.0), winning)


def probabilities(codes: Array, weights: Array | None, n_classes: int) -> Array:
    """Each class's share of the vote: (queries, classes)."""
    return shares(ops.tally(codes, weights, n_classes), winners(codes, weights, n_classes))
