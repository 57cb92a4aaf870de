"""AKNN (Shen, Liu, Jiang and Wu 2017): the votes at k = `first`..K merged into one.

Each rule turns the (queries, K) neighbours into weights for the common vote.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ..backend import Array, namespace, ops, place_of
from .leaders import LARGEST_K, leading_ranks
from .rule import Voters, VoteRule


def summed_counts(voters: Voters, is_counted: Array) -> Array:
    """AKNN1: a neighbour counts once at each k that includes it."""
    xp = namespace(is_counted)
    from_last = xp.cumulative_sum(xp.flip(is_counted, axis=1), axis=1)
    return xp.broadcast_to(xp.flip(from_last, axis=1), voters.codes.shape)


def summed_winners(voters: Voters, is_counted: Array) -> Array:
    """AKNN2: the winner at each k counts once."""
    xp, k = namespace(is_counted), voters.codes.shape[1]
    if k > LARGEST_K:
        raise ValueError(f"With rule='winners', max_neighbors can be {LARGEST_K:,} at most.")
    # A class's wins go to its nearest neighbour, so a tie is settled in neighbour order.
    leaders = leading_ranks(voters.codes, voters.n_classes)
    return ops.tally(leaders, xp.broadcast_to(is_counted, leaders.shape), k)


#: Each rule, and the first k that its paper uses.
AKNN_RULES: dict[str, tuple[Callable[[Voters, Array], Array], int]] = {
    "counts": (summed_counts, 2),
    "winners": (summed_winners, 1),
}


@dataclass(frozen=True)
class AdaptiveRule(VoteRule):
    """One of `AKNN_RULES`. Both ends of the range of k are capped at the neighbours that vote."""

    name: str = "counts"
    first_k: int | None = None

    def weights(self, voters: Voters) -> Array:
        place, (merge_votes, usual_first_k) = place_of(voters.codes), AKNN_RULES[self.name]
        xp, ks = place.xp, place.arange(1, voters.codes.shape[1] + 1)[None, :]
        last_k = ks[:, -1:]
        if self.may_lack_voters:
            last_k = xp.count_nonzero(self.has_vote(voters.rdist), axis=1, keepdims=True)
        is_counted = (ks >= ops.at_most(last_k, self.first_k or usual_first_k)) & (ks <= last_k)
        return merge_votes(voters, xp.astype(is_counted, xp.float64))
