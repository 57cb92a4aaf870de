"""The tasks that turn a block's neighbours into its answers, by the single machine's rules."""

from dataclasses import dataclass

from ..backend import Array
from ..estimators import require_voters
from ..voting import Voters, VoteRule
from .shard import Found, Queries


@dataclass(frozen=True)
class Election:
    """A rule and the classes that it chooses among. It holds no rows, so it travels light."""

    rule: VoteRule
    classes: Array

    def voters(self, found: Found) -> Voters:
        return Voters(found.rdist, found.codes, len(self.classes), found.weights)

    def _required_voters(self, found: Found) -> Voters:
        require_voters(self.rule.has_vote(found.rdist[:, 0]))
        return self.voters(found)

    def neighbors(self, found: Found, _queries: Queries) -> tuple[Array, Array]:
        return self.rule.metric.to_distances(found.rdist), found.indices

    def predictions(self, found: Found, _queries: Queries) -> tuple[Array]:
        return (self.classes[self.rule.winners(self._required_voters(found))],)

    def predictions_by_k(self, found: Found, _queries: Queries, ks: list[int]) -> tuple[Array]:
        return (self.classes[self.rule.winners_by_k(self._required_voters(found), ks)],)

    def probabilities(self, found: Found, _queries: Queries) -> tuple[Array]:
        return (self.rule.probabilities(self._required_voters(found)),)
