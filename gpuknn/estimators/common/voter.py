"""Classifiers that decide from each query's k nearest rows."""

from collections.abc import Callable
from typing import Any

from ...backend import Array
from ...search import Matches
from ...voting import Voters, VoteRule
from .base import Call, IndexedClassifier
from .deciding import decide_by_nearest, probabilities_in, require_voters, side_by_side
from .indexed import IndexedState
from .searches import KNeighborsMixin


class NeighborVoter(KNeighborsMixin, IndexedClassifier):
    """Searches once and votes in blocks. Subclasses change `_default_k` or `_vote_rule`."""

    def _vote_rule(self, state: IndexedState) -> VoteRule:
        return VoteRule(state.index.metric)

    def _vote(
        self,
        call: Call,
        count: Callable[[VoteRule, Voters], Array],
        width: int,
        k: int | None = None,
    ) -> tuple[Array, ...]:
        """For each output, what `count` makes of the voters: `width` values a query in all."""
        state, rule = call.state, self._vote_rule(call.state)

        def decide(matches: Matches) -> tuple[Array, ...]:
            answers = tuple(state.votes(rule, count, matches))
            return (
                (*answers, rule.has_vote(matches.rdist[:, 0])) if rule.may_lack_voters else answers
            )

        answers = decide_by_nearest(
            state.index, call.queries, self._checked_k(call, k), decide,
            width=width, is_thread_safe=rule.is_thread_safe,
        )  # fmt: skip
        if rule.may_lack_voters:
            require_voters(answers[-1])
        return answers[: len(state.outputs)]

    def predict(self, X: Any) -> Array:
        """The class of each query; with `X=None`, of each training row, judged by the others."""
        call = self._call(X)
        outputs = call.state.outputs
        pairs = zip(outputs, self._vote(call, VoteRule.winners, len(outputs)), strict=True)
        return side_by_side([labels.decode(codes, call.home) for labels, codes in pairs])

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote, in the order of `classes_`: (queries, classes).

        With several outputs, a list of such arrays.
        """
        call = self._call(X)
        width = sum(labels.n_classes for labels in call.state.outputs)
        shares = self._vote(call, VoteRule.probabilities, width)
        tables = [probabilities_in(call.home, each) for each in shares]
        return tables if len(tables) > 1 else tables[0]
