"""The tasks that turn a block's voters into its answers, by the single machine's rules."""

from dataclasses import dataclass, replace

from ..backend import Array
from ..estimators import require_voters
from ..voting import Voters, VoteRule
from .shard import Queries


@dataclass(frozen=True)
class Election:
    """A rule and the classes that it chooses among. It holds no rows, so it travels light."""

    rule: VoteRule
    classes: Array
    class_sizes: Array

    def voters(self, found: Voters, queries: Queries) -> Voters:
        """`found`, with what no single shard knows."""
        _, codes, _, weights, numbers = queries
        found = replace(found, own_rows=numbers, own_weights=weights, own_codes=codes)
        return replace(found, class_sizes=self.class_sizes)

    def required_voters(self, found: Voters, queries: Queries) -> Voters:
        require_voters(self.rule.has_vote(found.rdist[:, 0]))
        return self.voters(found, queries)

    def neighbors(self, found: Voters, _queries: Queries) -> tuple[Array, Array]:
        return self.rule.metric.to_distances(found.rdist), found.rows

    def predictions(self, found: Voters, queries: Queries) -> tuple[Array]:
        return (self.classes[self.rule.winners(self.required_voters(found, queries))],)

    def predictions_by_k(self, found: Voters, queries: Queries, ks: list[int]) -> tuple[Array]:
        return (self.classes[self.rule.winners_by_k(self.required_voters(found, queries), ks)],)

    def probabilities(self, found: Voters, queries: Queries) -> tuple[Array]:
        return (self.rule.probabilities(self.required_voters(found, queries)),)

    def probabilities_by_k(self, found: Voters, queries: Queries, ks: list[int]) -> tuple[Array]:
        return (self.rule.probabilities_by_k(self.required_voters(found, queries), ks),)
