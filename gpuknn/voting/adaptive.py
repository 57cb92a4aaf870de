"""AKNN (Shen, Liu, Jiang and Wu 2017): the votes at k = `first`..K merged into one.

Each rule gives the entries their weights in the common vote. `is_counted` (queries, K) says which
values of k count.
"""

from collections.abc import Callable
from dataclasses import dataclass

from ..backend import Array, namespace, ops, place_of
from . import vote
from .leaders import LARGEST_K
from .rule import VoteRule
from .voters import Voters


def summed_counts(_rule: VoteRule, voters: Voters, is_counted: Array) -> Array:
    """AKNN1: a neighbour counts once at each k that includes it."""
    xp = namespace(is_counted)
    from_last = xp.cumulative_sum(xp.flip(is_counted, axis=1), axis=1)
    return voters.spread(xp.flip(from_last, axis=1))


def summed_winners(rule: VoteRule, voters: Voters, is_counted: Array) -> Array:
    """AKNN2: the winner at each k counts once. A class's wins go to its first entry."""
    place, k, n_entries = place_of(is_counted), voters.k, voters.codes.shape[1]
    if k > LARGEST_K:
        raise ValueError(f"With rule='winners', max_neighbors can be {LARGEST_K:,} at most.")
    xp, winners = place.xp, rule.winners_by_k(voters, [*range(1, k + 1)])
    firsts = vote.first_ranks(xp.concat([voters.codes, winners], axis=1))[:, n_entries:]
    wins = xp.broadcast_to(is_counted, firsts.shape)
    return ops.tally(ops.at_most(firsts, n_entries - 1), wins, n_entries)


#: Each rule, and the first k that its paper uses.
AKNN_RULES: dict[str, tuple[Callable[[VoteRule, Voters, Array], Array], int]] = {
    "counts": (summed_counts, 2),
    "winners": (summed_winners, 1),
}


@dataclass(frozen=True)
class AdaptiveRule(VoteRule):
    """One of `AKNN_RULES`. Both ends of the range of k are capped at the neighbours that vote."""

    name: str = "counts"
    first_k: int | None = None

    @property
    def has_fixed_places(self) -> bool:
        return False

    def weights(self, voters: Voters) -> Array:
        place, (merge_votes, usual_first_k) = place_of(voters.codes), AKNN_RULES[self.name]
        xp, ks = place.xp, place.arange(1, voters.k + 1)[None, :]
        last_k = ks[:, -1:]
        if self.may_lack_voters:
            last_k = xp.count_nonzero(self.has_vote(voters.rdist_by_rank()), axis=1, keepdims=True)
        first_k = ops.at_least(ops.at_most(last_k, self.first_k or usual_first_k), 1)
        is_counted = xp.astype((ks >= first_k) & (ks <= last_k), xp.float64)
        return merge_votes(VoteRule(self.metric), voters, is_counted)
