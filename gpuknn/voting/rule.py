"""`VoteRule`: how a query's neighbours become a class, probabilities, or weights for a mean."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from ..backend import Array, namespace, place_of
from ..metrics import Metric
from . import vote
from .weights import Weighting

#: The winner where no neighbour has a vote.
NO_CLASS = -1


class Voters(NamedTuple):
    """Each query's neighbours, nearest first. Every array is (queries, k)."""

    rdist: Array
    codes: Array  # their classes
    n_classes: int
    weights: Array | None = None  # the factors that the training rows bring to every vote

    def first(self, k: int) -> "Voters":
        weights = None if self.weights is None else self.weights[:, :k]
        return Voters(self.rdist[:, :k], self.codes[:, :k], self.n_classes, weights)


@dataclass(frozen=True)
class VoteRule:
    """A weighted vote. Padding, and a row that has no distance to the query, take no part."""

    metric: Metric
    weighting: Weighting = field(default_factory=Weighting)
    tie_break: str = "nearest"
    is_padded: bool = False  # whether some queries may have fewer neighbours than places

    def __post_init__(self) -> None:
        vote.check_tie_break(self.tie_break)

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

    def distance_weights(self, rdist: Array) -> Array | None:
        """What each neighbour weighs by its distance; None if all weigh 1."""
        if self.may_lack_voters:
            return self._weighting.of_voters(self.metric.to_distances(rdist), self.has_vote(rdist))
        if self.weighting.is_uniform:
            return None
        return self._weighting(self.metric.to_distances(rdist))

    def weights(self, voters: Voters) -> Array | None:
        """What each neighbour adds to the score of its class; None if all add 1."""
        weights = self.distance_weights(voters.rdist)
        if weights is None or voters.weights is None:
            return voters.weights if weights is None else weights
        return weights * voters.weights

    def winners(self, voters: Voters) -> Array:
        """The winning class of each query, or `NO_CLASS`: (queries,)."""
        winners = vote.winners(voters.codes, self.weights(voters), voters.n_classes, self.tie_break)
        return self._if_voted(winners, voters.rdist[:, 0])

    def probabilities(self, voters: Voters) -> Array:
        """Each class's share of the vote, or zeros if nobody voted: (queries, classes)."""
        weights = self.weights(voters)
        return vote.probabilities(voters.codes, weights, voters.n_classes, self.tie_break)

    def winners_by_k(self, voters: Voters, ks: list[int]) -> Array:
        """`winners` among the first k neighbours, for each of `ks`: (queries, len(ks))."""
        place = place_of(voters.codes)
        if self._weighting.depends_on_k or sum(ks) < 4 * max(ks):
            return place.xp.stack([self.winners(voters.first(k)) for k in ks], axis=1)
        weights = self.weights(voters)
        running = vote.running_winners(voters.codes, weights, voters.n_classes, self.tie_break)
        chosen = place.xp.take(running, place.put([k - 1 for k in ks]), axis=1)
        return self._if_voted(chosen, voters.rdist[:, :1])

    def _if_voted(self, winners: Array, nearest_rdist: Array) -> Array:
        if not self.may_lack_voters:
            return winners
        return namespace(winners).where(self.has_vote(nearest_rdist), winners, NO_CLASS)
