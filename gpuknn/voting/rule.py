"""`VoteRule`: how a query's neighbours become a class, probabilities, or weights for a mean."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..backend import Array, namespace, ops
from ..metrics import Metric
from . import vote
from .running import RunningVote
from .voters import Voters
from .weights import Weighting

#: The winner where no neighbour has a vote.
NO_CLASS = -1
# Keeps a lead clear of rounding errors.
_MARGIN = 1 + 2.0**-30


@dataclass(frozen=True)
class VoteRule:
    """A weighted vote. Padding, and a row that has no distance to the query, take no part.

    Under `tie_break="nearest"`, rows that tie for the last places share them, and a tie of classes
    goes to the one with the nearest member, then to the larger, then to the first in `classes_`.
    Under "label", the first k rows vote and the first in `classes_` wins a tie.
    """

    metric: Metric
    weighting: Weighting = field(default_factory=Weighting)
    tie_break: str = "nearest"
    is_padded: bool = False  # whether some queries may have fewer neighbours than places
    balance: float = 0.0  # a vote is divided by this power of its class's relative size

    def __post_init__(self) -> None:
        vote.check_tie_break(self.tie_break)

    @property
    def shares_ties(self) -> bool:
        return self.tie_break != "label"

    @property
    def may_lack_voters(self) -> bool:
        return self.is_padded or self.metric.undefined_rdist < math.inf

    @property
    def is_thread_safe(self) -> bool:
        """A user's function need not be."""
        return not callable(self.weighting.rule)

    @cached_property
    def _weighting(self) -> Weighting:
        temperature = self.weighting.temperature or self.metric.softmax_temperature
        return replace(self.weighting, temperature=temperature)

    def has_vote(self, rdist: Array) -> Array:
        return rdist < self.metric.undefined_rdist

    def at(self, voters: Voters, k: int) -> Voters:
        """The voters for a smaller k."""
        return replace(voters, k=k) if self.shares_ties else voters.first(k)

    def _by_distance(self, rdist: Array, is_voter: Array | None = None) -> Array | None:
        """What one row weighs at each of the ascending distances; None if all weigh 1."""
        if self.may_lack_voters:
            is_voter = self.has_vote(rdist) if is_voter is None else is_voter & self.has_vote(rdist)
        if is_voter is not None:
            return self._weighting.of_voters(self.metric.to_distances(rdist), is_voter)
        if self.weighting.is_uniform:
            return None
        return self._weighting(self.metric.to_distances(rdist))

    def _by_place(self, voters: Voters) -> Array | None:
        """What each entry weighs by its distance and by the places that it fills."""
        if voters.is_plain:
            return self._by_distance(voters.rdist)
        if callable(self.weighting.rule):  # It is given k distances, and may weigh them by rank.
            return voters.spread(self._by_distance(voters.rdist_by_rank()))
        shares = voters.shares()
        if self.weighting.is_uniform and not self.may_lack_voters:
            return shares
        return shares * self._by_distance(voters.rdist, shares > 0)

    def class_factors(self, class_sizes: Array) -> Array:
        """What `balance` multiplies each class's votes by: (classes,)."""
        xp = namespace(class_sizes)
        sizes = ops.at_least(xp.astype(class_sizes, xp.float64), 1.0)
        return (xp.mean(sizes) / sizes) ** self.balance

    def _times_factors(self, weights: Array | None, voters: Voters) -> Array | None:
        factors = [voters.weights]
        if self.balance:
            factors.append(ops.take(self.class_factors(voters.class_sizes), voters.codes))
        for each in factors:
            weights = weights if each is None else each if weights is None else weights * each
        return weights

    def weights(self, voters: Voters) -> Array | None:
        """What each entry adds to the score of its class; None if all add 1."""
        return self._times_factors(self._by_place(voters), voters)

    def settled(self, voters: Voters) -> tuple["VoteRule", Voters]:
        """A rule and voters that give the same vote with no more weighing, under any labels."""
        settled = replace(
            voters, weights=self.weights(voters), counts=None, k=voters.rdist.shape[1]
        )
        return VoteRule(self.metric, tie_break=self.tie_break, is_padded=self.is_padded), settled

    def _winners(self, voters: Voters, weights: Array | None) -> Array:
        codes, rdist, last = voters.codes, voters.rdist, voters.rdist.shape[1] - 1
        if not (self.shares_ties and last):
            return vote.winners(codes, weights, voters.n_classes, self.tie_break)
        if (winner := vote.clear_winner_of_one(codes, weights)) is not None:
            return winner
        leading = vote.leading_entries(codes, weights, voters.n_classes)[:, None]
        winners = ops.take_in_rows(codes, leading)[:, 0]
        # Only where the next entry is as near could another order give another winner.
        following = ops.take_in_rows(rdist, ops.at_most(leading + 1, last))
        is_level = (following == ops.take_in_rows(rdist, leading)) & (leading < last)
        if (unsure := ops.flatnonzero(is_level)).shape[0]:
            some = voters.select(unsure)
            order = some.fair_order()
            if weights is not None:
                weights = ops.take_in_rows(ops.take(weights, unsure), order)
            fair = vote.winners(ops.take_in_rows(some.codes, order), weights, voters.n_classes)
            ops.put(winners, unsure, fair)
        return winners

    def winners(self, voters: Voters) -> Array:
        """The winning class of each query, or `NO_CLASS`: (queries,)."""
        # A user's function is called even so, since it may refuse the query.
        if not callable(self.weighting.rule) and vote.is_one_unanimous(voters.codes):
            return self._if_voted(voters.codes[:, 0], voters.rdist[:, 0])
        return self._if_voted(self._winners(voters, self.weights(voters)), voters.rdist[:, 0])

    @property
    def has_fixed_places(self) -> bool:
        """Whether a place weighs the same, whichever class fills it. `is_decided` needs that."""
        return not self.balance

    def is_decided(self, voters: Voters) -> Array:
        """Whether the winner stands, whichever rows tie for the last places. Rows weigh alike."""
        xp, weights = namespace(voters.rdist), self._by_place(voters)
        weights = voters.n_rows() if weights is None else weights
        sure = xp.where(voters.rdist < voters.kth_rdist(), weights, 0.0)
        at_stake = xp.sum(weights * _MARGIN - sure, axis=1)
        return vote.leads(voters.codes, sure, voters.n_classes) > at_stake

    def probabilities(self, voters: Voters) -> Array:
        """Each class's share of the vote, or zeros if nobody voted: (queries, classes)."""
        weights = self.weights(voters)
        scores = ops.tally(voters.codes, weights, voters.n_classes)
        return vote.shares(scores, self._winners(voters, weights))

    @property
    def can_run(self) -> bool:
        """Whether `running_weights` serve every k."""
        return not self._weighting.depends_on_k

    def running_weights(self, running: RunningVote) -> Array | None:
        """What each entry adds once all its rows vote."""
        voters = running.voters
        weights = self._by_distance(voters.rdist)
        if voters.counts is not None:
            weights = voters.counts if weights is None else weights * voters.counts
        return self._times_factors(weights, voters)

    def winners_by_k(
        self, voters: Voters, ks: list[int], running: RunningVote | None = None
    ) -> Array:
        """`winners` at each of `ks`: (queries, len(ks)). Several rules can share one `running`."""
        if not self.can_run or len(ks) < 4:
            xp = namespace(voters.rdist)
            return xp.stack([self.winners(self.at(voters, k)) for k in ks], axis=1)
        running = running or RunningVote(voters, ks, self.tie_break)
        return self._if_voted(running.winners(self.running_weights(running)), voters.rdist[:, :1])

    def probabilities_by_k(self, voters: Voters, ks: list[int]) -> Array:
        """`probabilities` at each of `ks`: (queries, len(ks), classes)."""
        xp, n_classes = namespace(voters.rdist), voters.n_classes
        if not self.can_run or len(ks) < 4:
            return xp.stack([self.probabilities(self.at(voters, k)) for k in ks], axis=1)
        running = RunningVote(voters, ks, self.tie_break)
        weights = self.running_weights(running)
        scores = xp.reshape(running.scores(weights), (-1, n_classes))
        shares = vote.shares(scores, xp.reshape(running.winners(weights), (-1,)))
        return xp.reshape(shares, (voters.rdist.shape[0], len(ks), n_classes))

    def _if_voted(self, winners: Array, nearest_rdist: Array) -> Array:
        if not self.may_lack_voters:
            return winners
        return namespace(winners).where(self.has_vote(nearest_rdist), winners, NO_CLASS)
