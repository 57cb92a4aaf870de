"""AKNN (Shen, Liu, Jiang and Wu 2017): the votes at k = `first`..K merged into one.

Each rule turns the (queries, K) classes of the neighbours into ballots for the common vote.
"""

from collections.abc import Callable

from ..backend import ops
from ..backend.place import Array, place_of
from .leaders import LARGEST_K, leading_ranks


def summed_counts(codes: Array, first: int, _n_classes: int) -> tuple[Array, Array]:
    """AKNN1: a neighbour counts once at each k that includes it."""
    place, k = place_of(codes), codes.shape[1]
    weights = k + 1 - ops.at_least(place.arange(1, k + 1), first)
    return codes, place.xp.broadcast_to(place.xp.astype(weights, place.xp.float64), codes.shape)


def summed_winners(codes: Array, first: int, n_classes: int) -> tuple[Array, Array]:
    """AKNN2: the winner at each k counts once."""
    k = codes.shape[1]
    if k > LARGEST_K:
        raise ValueError(f"With rule='winners', max_neighbors can be {LARGEST_K:,} at most.")
    # A class's wins go to its nearest neighbour, so a tie is settled in neighbour order.
    return codes, ops.tally(leading_ranks(codes, n_classes)[:, first - 1 :], None, k)


#: Each rule, and the first k that its paper uses.
RULES: dict[str, tuple[Callable[[Array, int, int], tuple[Array, Array]], int]] = {
    "counts": (summed_counts, 2),
    "winners": (summed_winners, 1),
}
