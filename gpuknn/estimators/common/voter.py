"""Classifiers that decide from each query's k nearest rows."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from ...backend import Array, is_foreign_array, to_numpy
from ...search import check_result_size
from ...voting import Voters, VoteRule, decide
from .base import Call, IndexedClassifier, check_count
from .deciding import probabilities_in, require_voters, side_by_side
from .filtering import NO_FILTER, Filter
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

        def decision(rule: VoteRule, voters: Voters) -> list[Array]:
            return call.state.votes(rule, count, voters)

        return self._decide(call, decision, width, k, wants_winners=count is VoteRule.winners)

    def _decide(
        self,
        call: Call,
        decision: Callable[[VoteRule, Voters], list[Array]],
        width: int,
        k: int | None = None,
        wants_winners: bool = False,
    ) -> tuple[Array, ...]:
        """The arrays of `decision`. A query with no voter is an error."""
        state, rule = call.state, self._vote_rule(call.state)
        check_result_size(state.index.count_queries(call.queries), width, "values")
        rows_weigh_alike = state.weights is None and len(state.outputs) == 1
        may_stop_early = wants_winners and rows_weigh_alike and rule.has_fixed_places

        def is_decided(voters: Voters) -> Array:
            return rule.is_decided(state.labels.of_voters(voters))

        def decide_block(voters: Voters) -> tuple[Array, ...]:
            has_voters = [rule.has_vote(voters.rdist[:, 0])] if rule.may_lack_voters else []
            return *decision(rule, voters), *has_voters

        answers = decide(
            call.state.electorate(rule.shares_ties), call.queries, self._checked_k(call, k),
            decide_block, width=width, is_decided=is_decided if may_stop_early else None,
            is_thread_safe=rule.is_thread_safe,
        )  # fmt: skip
        if rule.may_lack_voters:
            require_voters(answers[-1])
        return answers[:-1] if rule.may_lack_voters else answers

    def predict(self, X: Any) -> Array:
        """Predict the class of each query.

        Parameters
        ----------
        $queries

        Returns
        -------
        $predictions
        """
        return self._predict(self._call(X))

    def _predict(self, call: Call, allowed: Filter = NO_FILTER) -> Array:
        outputs = call.state.outputs
        vote = partial(self._vote, count=VoteRule.winners, width=len(outputs))
        pairs = zip(outputs, allowed.required(call, vote), strict=True)
        return side_by_side([labels.decode(codes, call.home) for labels, codes in pairs])

    def predict_proba(self, X: Any) -> Any:
        """Give each class's share of the vote.

        Parameters
        ----------
        $queries

        Returns
        -------
        $probabilities
        """
        return self._predict_proba(self._call(X))

    def _predict_proba(self, call: Call, allowed: Filter = NO_FILTER) -> Any:
        width = sum(labels.n_classes for labels in call.state.outputs)
        shares = allowed.required(
            call, partial(self._vote, count=VoteRule.probabilities, width=width)
        )
        tables = [probabilities_in(call.home, each) for each in shares]
        return tables if len(tables) > 1 else tables[0]


def check_ks(ks: Iterable[int]) -> list[int]:
    values = to_numpy(ks).tolist() if is_foreign_array(ks) else ks
    if not isinstance(values, Iterable) or not (values := list(values)):
        raise ValueError(f"ks must list one or more values of k, such as [1, 5]; got {ks!r}.")
    return [check_count(k, "Each of ks") for k in values]


class MultiKVoter(NeighborVoter):
    """A classifier that can vote at several values of k after one search."""

    def _vote_by_k(self, call: Call, count: Callable[..., Array], ks: Any, width: int) -> Array:
        counts = check_ks(ks)
        if len(call.state.outputs) > 1:
            raise ValueError("Votes at several k need a model that was fitted on one column of y.")
        return self._vote(call, partial(count, ks=counts), width * len(counts), max(counts))[0]

    def predict_multi_k(self, X: Any, ks: Iterable[int]) -> Array:
        """Predict at several values of k, from one search.

        Parameters
        ----------
        $queries
        $ks

        Returns
        -------
        $predictions_by_k

        Examples
        --------
        >>> from gpuknn import KNeighborsClassifier
        >>> model = KNeighborsClassifier().fit([[0], [2], [3]], ["a", "b", "b"])
        >>> model.predict_multi_k([[0.5]], [1, 3]).tolist()
        [['a', 'b']]
        """
        call = self._call(X)
        codes = self._vote_by_k(call, VoteRule.winners_by_k, ks, 1)
        return call.state.labels.decode(codes, call.home)

    def predict_proba_multi_k(self, X: Any, ks: Iterable[int]) -> Array:
        """Give each class's share of the vote at several values of k, from one search.

        These are plain shares, even in a model whose `predict_proba` is calibrated.

        Parameters
        ----------
        $queries
        $ks

        Returns
        -------
        $probabilities_by_k

        Examples
        --------
        >>> from gpuknn import KNeighborsClassifier
        >>> model = KNeighborsClassifier().fit([[0], [2], [3], [4]], ["a", "b", "b", "b"])
        >>> model.predict_proba_multi_k([[0.5]], [1, 4]).tolist()
        [[[1.0, 0.0], [0.25, 0.75]]]
        """
        call = self._call(X)
        n_classes = call.state.labels.n_classes
        shares = self._vote_by_k(call, VoteRule.probabilities_by_k, ks, n_classes)
        return probabilities_in(call.home, shares)
