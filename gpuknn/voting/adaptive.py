"""AKNN (Shen, Liu, Jiang and Wu 2017): the votes at k = `first`..K merged into one.

Each rule turns the (queries, K) classes of the neighbours into ballots for the common vote.
"""

from collections.abc import Callable

from ..backend import ops
from ..backend.place import Array, place_of
from .vote import running_winners


def summed_counts(codes: Array, first: int, _n_classes: int) -> tuple[Array, Array]:
    """AKNN1: a neighbour counts once at each k that includes it."""
    place, k = place_of(codes), codes.shape[1]
    weights = k + 1 - ops.at_least(place.arange(1, k + 1), first)
    return codes, place.xp.broadcast_to(place.xp.astype(weights, place.xp.float64), codes.shape)


def summed_winners(codes: Array, first: int, n_classes: int) -> tuple[Array, Array]:
    """AKNN2: the winner at each k counts once."""
    place, k = place_of(codes), codes.shape[1]
    winners = running_winners(codes, None, n_classes)[:, first - 1 :]
    # The neighbours go first with no weight, so that a tie is still settled in their order.
    ballots = place.xp.concat([codes, winners], axis=1)
    weights = place.xp.astype(place.arange(ballots.shape[1]) >= k, place.xp.float64)
    return ballots, place.xp.broadcast_to(weights, ballots.shape)


#: Each rule, and the first k that its paper uses.
RULES: dict[str, tuple[Callable[[Array, int, int], tuple[Array, Array]], int]] = {
    "counts": (summed_counts, 2),
    "winners": (summed_winners, 1),
}
