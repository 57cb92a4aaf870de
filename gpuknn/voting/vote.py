"""The common vote. `codes` (queries, k) holds the neighbours' classes, nearest first.

A class scores the sum of its neighbours' `weights` (None for all ones), added in neighbour order.
A tie goes to the tied class met first or, with `tie_break="label"`, to the lowest code.
"""

from ..backend import Array, namespace, ops, place_of
from .leaders import LARGEST_K, leading_ranks

TIE_BREAKS = ("nearest", "label")
_FEW_VOTES, _MANY_VOTES, _MANY_QUERIES = 20, 64, 512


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


def _slots(codes: Array, n_classes: int) -> tuple[Array, int]:
    """Where each neighbour's class keeps its score, in a table that is never much wider than k."""
    k = codes.shape[1]
    return (codes, n_classes) if n_classes <= 8 * k else (first_ranks(codes), k)


def _winners_of_few(codes: Array, n_classes: int, tie_break: str) -> Array:
    """`winners` without weights, by comparing all pairs: in bytes, along the queries."""
    place, (n_queries, k) = place_of(codes), codes.shape
    xp = place.xp
    by_rank = place.empty((k, n_queries), xp.int8 if n_classes < 2**7 else xp.int32)
    by_rank[...] = xp.astype(codes, by_rank.dtype).T
    agree = xp.astype(by_rank[:, None, :] == by_rank, xp.int8)  # (k, k, queries)
    counts = xp.sum(agree, axis=0, dtype=xp.int8)
    is_top = xp.astype(counts == xp.max(counts, axis=0), by_rank.dtype)
    if tie_break == "label":
        return n_classes - xp.astype(xp.max(is_top * (n_classes - by_rank), axis=0), codes.dtype)
    earliness = xp.astype(k - place.arange(k), by_rank.dtype)[:, None]
    ranks = k - xp.astype(xp.max(is_top * earliness, axis=0), xp.int64)
    return ops.take_in_rows(codes, ranks[:, None])[:, 0]


def _winners_by_score(
    codes: Array, slots: Array, table: Array, n_classes: int, tie_break: str
) -> Array:
    """`winners`, given each neighbour's slot in the `table` of scores."""
    xp = namespace(codes)
    if codes.shape[1] >= max(_MANY_VOTES, 2 * n_classes):
        # The slots are the codes, and only a tie needs another look at so many neighbours.
        winning = xp.argmax(table, axis=1)
        n_top = xp.count_nonzero(table == xp.max(table, axis=1, keepdims=True), axis=1)
        tied = ops.flatnonzero(n_top > 1)
        some = ops.take(codes, tied)
        ops.put(
            winning, tied, _first_of_top(some, some, ops.take(table, tied), n_classes, tie_break)
        )
        return winning
    return _first_of_top(codes, slots, table, n_classes, tie_break)


def _first_of_top(
    codes: Array, slots: Array, table: Array, n_classes: int, tie_break: str
) -> Array:
    xp, scores = namespace(codes), ops.take_in_rows(table, slots)
    if tie_break == "label":
        is_top = scores == xp.max(scores, axis=1, keepdims=True)
        return xp.min(xp.where(is_top, codes, n_classes), axis=1)
    return ops.take_in_rows(codes, xp.argmax(scores, axis=1)[:, None])[:, 0]


def winners(
    codes: Array, weights: Array | None, n_classes: int, tie_break: str = "nearest"
) -> Array:
    """The winning code of each query: (queries,)."""
    if codes.shape[1] == 1:
        return codes[:, 0]
    if weights is None and codes.shape[1] <= _FEW_VOTES and codes.shape[0] >= _MANY_QUERIES:
        return _winners_of_few(codes, n_classes, tie_break)
    slots, width = _slots(codes, n_classes)
    return _winners_by_score(codes, slots, ops.tally(slots, weights, width), n_classes, tie_break)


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


def probabilities(
    codes: Array, weights: Array | None, n_classes: int, tie_break: str = "nearest"
) -> Array:
    """Each class's share of the vote: (queries, classes)."""
    table = ops.tally(codes, weights, n_classes)
    return shares(table, _winners_by_score(codes, codes, table, n_classes, tie_break))


def running_winners(
    codes: Array, weights: Array | None, n_classes: int, tie_break: str = "nearest"
) -> Array:
    """Column j holds the winner among the first j + 1 neighbours: (queries, k)."""
    place = place_of(codes)
    xp, (n_queries, k) = place.xp, codes.shape
    if weights is None and tie_break == "nearest" and k <= LARGEST_K:
        return ops.take_in_rows(codes, leading_ranks(codes, n_classes))
    slots, width = _slots(codes, n_classes)
    starts = place.arange(n_queries) * width
    totals = place.zeros(n_queries * width, xp.float64)
    met_at = place.full(n_queries * width, k, xp.int64)
    leader, lead, lead_priority = codes[:, 0], place.full(n_queries, -1.0, xp.float64), starts
    result = place.empty((n_queries, k), codes.dtype)
    for rank in range(k):
        # Weights are not negative, so only the class that just gained can take the lead.
        cells, priority = starts + slots[:, rank], codes[:, rank]
        total = ops.take(totals, cells) + (1.0 if weights is None else weights[:, rank])
        ops.put(totals, cells, total)
        if tie_break == "nearest":
            priority = ops.at_most(ops.take(met_at, cells), rank)
            ops.put(met_at, cells, priority)
        leads = (total > lead) | ((total == lead) & (priority < lead_priority))
        leader = xp.where(leads, codes[:, rank], leader)
        lead, lead_priority = xp.maximum(lead, total), xp.where(leads, priority, lead_priority)
        result[:, rank] = leader
    return result
