"""Estimators that decide from all the training rows within a fixed radius."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np

from ...backend import Array, ops, to_numpy
from ...search import Members, map_within, within as members_within
from ...voting import Averager, Poll, Voters, VoteRule, Weighting, vote
from ..common.base import Call
from ..common.deciding import probabilities_in, side_by_side, warn_of_missing_means
from ..common.declaring import TreeParameters, estimator
from ..common.explaining import ExplainedEstimator
from ..common.filtering import Filter
from ..common.indexed import IndexedState
from ..common.labels import Labels
from ..common.outliers import decoded, outlier_labels
from ..common.outputs import MultiOutputClassifier, read_outputs
from ..common.searches import RadiusNeighborsMixin, check_radius
from ..common.serving import named, with_more_names
from ..common.state import FittedAttribute
from .regressor import IndexedRegressor


class _RadiusVoter(RadiusNeighborsMixin, ExplainedEstimator):
    weights: Any
    temperature: float | None

    def _check_parameters(self) -> None:
        check_radius(self.radius)
        Weighting(self.weights, self.temperature)

    def _vote_rule(self, state: IndexedState) -> VoteRule:
        weighting = Weighting(self.weights, self.temperature)
        tie_break = getattr(self, "tie_break", "nearest")
        return VoteRule(state.index.metric, weighting, tie_break, is_padded=True)

    def _polls(self, call: Call) -> Iterator[Poll]:
        for members in members_within(call.state.index, call.queries, check_radius(self.radius)):
            yield members.queries, _as_voters(call, members)

    def _decide(
        self,
        call: Call,
        allowed: Filter,
        decide: Callable[[IndexedState, VoteRule, Voters], list[Array]],
        width: int,
    ) -> tuple[list[Array], Array]:
        """`decide` over each query's neighbours, and the host mask of queries that have none."""
        radius, rule = check_radius(self.radius), self._vote_rule(call.state)

        def answer(some: Call) -> tuple[Array, ...]:
            def reduce(members: Members) -> tuple[Array, ...]:
                answers = decide(some.state, rule, _as_voters(some, members))
                return rule.has_vote(members.rdist[:, 0]), *answers

            index = some.state.index
            threads = index.threads if rule.is_thread_safe else 1
            return tuple(
                map_within(index, some.queries, radius, reduce, width=width, threads=threads)
            )

        (has_voters, *answers), _ = allowed.answers(call, answer)
        return answers, ~to_numpy(has_voters)


def _as_voters(call: Call, members: Members) -> Voters:
    own_rows = members.queries if call.queries is None else None
    rows = ops.at_least(members.indices, 0)
    return Voters(members.rdist, rows.shape[1], rows, own_rows=own_rows)


@estimator
class RadiusNeighborsRegressor(TreeParameters, _RadiusVoter, IndexedRegressor):
    """Predict the weighted mean target of the training rows within a radius of each query.

    Parameters
    ----------
    radius : float, default=1.0
        The greatest distance of a row that counts. A row at exactly this distance does.
    $weights
    $tree_parameters
    $search_or_precomputed_parameters

    Attributes
    ----------
    $served_attributes

    See Also
    --------
    KNeighborsRegressor : Averages a fixed number of rows.
    RadiusNeighborsClassifier : Predicts classes.

    Examples
    --------
    >>> from gpuknn import RadiusNeighborsRegressor
    >>> RadiusNeighborsRegressor(1).fit([[0], [2], [9]], [3, 4, 50]).predict([[1]])
    array([3.5])
    """

    radius: float = 1.0
    _: KW_ONLY
    weights: Any = "uniform"
    temperature: float | None = None

    def predict(self, X: Any, *, among: Any = None, within: Any = None) -> Array:
        """Predict the targets of each query.

        Parameters
        ----------
        $queries
        $filters

        Returns
        -------
        y : float64 array of shape (queries,) or (queries, outputs)
            The weighted means. A query with no neighbour gets NaN, with a warning.
        """
        call, allowed = self._call(X), self._filter(among, within)
        targets, place = call.state.targets, call.state.index.place

        def average(state: IndexedState, rule: VoteRule, voters: Voters) -> list[Array]:
            return [Averager(state.targets.values).means(voters, rule.weights(voters))]

        (means,), is_alone = self._decide(call, allowed, average, targets.values.shape[1])
        if is_alone.any():  # Those that a filter allows no row have come back as 0.
            with place.active():
                means = place.xp.where(place.put(is_alone)[:, None], place.xp.nan, means)
        warn_of_missing_means(~is_alone, "no neighbors within specified radius")
        return targets.shaped(means, call.home)


@estimator
class RadiusNeighborsClassifier(TreeParameters, _RadiusVoter, MultiOutputClassifier):
    """Classify each query by the vote of the training rows within a radius.

    Parameters
    ----------
    radius : float, default=1.0
        The greatest distance of a row that votes. A row at exactly this distance does.
    $weights
    outlier_label : label, "most_frequent" or list of labels, default=None
        The answer for a query with no neighbour; a list has one for each output. None makes such a
        query an error.
    tie_break : {"nearest", "label"}, default="nearest"
        Under "nearest", a tie of classes goes to the one with the nearest member, then to the
        larger. Under "label", as in scikit-learn, it goes to the first in `classes_`.
    $tree_parameters
    $search_or_precomputed_parameters

    Attributes
    ----------
    $output_attributes
    outlier_label_ : list or None
        The label that a query with no neighbour gets, for each output.
    $served_attributes

    See Also
    --------
    NeighborhoodClassifier : Sets a radius for each query, which is never empty.
    KNeighborsClassifier : A fixed number of rows vote.

    Examples
    --------
    >>> from gpuknn import RadiusNeighborsClassifier
    >>> model = RadiusNeighborsClassifier(2, outlier_label="most_frequent")
    >>> model.fit([[0], [1], [8]], ["a", "a", "b"]).predict([[7], [50]]).tolist()
    ['b', 'a']
    """

    _fixed_at_fit = (*MultiOutputClassifier._fixed_at_fit, "outlier_label")

    outlier_label_ = FittedAttribute()

    radius: float = 1.0
    _: KW_ONLY
    weights: Any = "uniform"
    outlier_label: Any = None
    tie_break: str = "nearest"
    temperature: float | None = None

    def fit(self, X: Any, y: Any, *, ids: Any = None, groups: Any = None) -> Self:
        """Keep a copy of the training rows and their labels. A read-only memory map is not copied.

        Parameters
        ----------
        $rows
        $output_labels
        $ids
        $groups

        Returns
        -------
        $self
        """
        return self._start(X, y, None, ids, groups)

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, *, ids: Any = None, groups: Any = None
    ) -> Self:
        """Add rows, and any new classes. Answers are those of one `fit` on all the rows so far.

        Parameters
        ----------
        $rows
        $output_labels
        $classes
        $ids
        $groups

        Returns
        -------
        $self

        Examples
        --------
        >>> from gpuknn import RadiusNeighborsClassifier
        >>> model = RadiusNeighborsClassifier(2).fit([[0], [5]], ["a", "b"])
        >>> model.partial_fit([[9]], ["c"]).predict([[8]]).tolist()
        ['c']
        """
        with self._write_lock():
            if not self.__sklearn_is_fitted__():
                return self._start(X, y, classes, ids, groups)
            state = self._fitted()
            index, outputs = self._with_more_rows(state, X, y, classes)
            learned = self._outlier_labels(outputs)
            grown = replace(state, index=index, outputs=outputs, learned=learned).relearnt()
            self._adopt(with_more_names(state, grown, ids, groups))
        return self

    def _without_rows(self, state: IndexedState, numbers: Array) -> IndexedState:
        state = super()._without_rows(state, numbers)
        return replace(state, learned=self._outlier_labels(state.outputs))

    def _start(self, X: Any, y: Any, classes: Any, ids: Any, groups: Any) -> Self:
        self._check_parameters()
        vote.check_tie_break(self.tie_break)
        index = self._build_index(X, y=y)
        outputs = read_outputs(y, index.n_rows, index.place, classes)
        learned = self._outlier_labels(outputs)
        self._adopt(named(self._new_state(X, index, outputs=outputs, learned=learned), ids, groups))
        return self

    def _outlier_labels(self, outputs: Sequence[Labels]) -> dict[str, Any]:
        return {"outlier_label_": outlier_labels(self.outlier_label, outputs)}

    def _vote(
        self, call: Call, allowed: Filter, count: Callable[[VoteRule, Voters], Array], width: int
    ) -> tuple[list[Array], Array]:
        answers, is_alone = self._decide(
            call, allowed, lambda state, rule, voters: state.votes(rule, count, voters), width
        )
        if call.state.learned["outlier_label_"] is None and is_alone.any():
            raise ValueError(
                f"No neighbors found for test samples {np.flatnonzero(is_alone)!r}. Use a larger "
                "radius, or set outlier_label."
            )
        return answers, is_alone

    def predict(self, X: Any, *, among: Any = None, within: Any = None) -> Array:
        """Predict the class of each query, or `outlier_label` if it has no neighbour.

        Parameters
        ----------
        $queries
        $filters

        Returns
        -------
        $output_predictions
        """
        state, _, home = call = self._call(X)
        allowed = self._filter(among, within)
        winners, is_alone = self._vote(call, allowed, VoteRule.winners, len(state.outputs))
        columns = []
        for output, (labels, codes) in enumerate(zip(state.outputs, winners, strict=True)):
            if is_alone.any():
                label = state.learned["outlier_label_"][output]
                _outlier_shares(labels, label)
                columns.append(decoded(labels, codes, is_alone, label, home))
            else:
                columns.append(labels.decode(codes, home))
        return side_by_side(columns)

    def predict_proba(self, X: Any, *, among: Any = None, within: Any = None) -> Any:
        """Give each class's share of the vote.

        A query with no neighbour gets 1 for `outlier_label` if that is a class, and 0 for the rest.

        Parameters
        ----------
        $queries
        $filters

        Returns
        -------
        $output_probabilities
        """
        state, _, home = call = self._call(X)
        allowed = self._filter(among, within)
        place, width = state.index.place, sum(labels.n_classes for labels in state.outputs)
        shares, is_alone = self._vote(call, allowed, VoteRule.probabilities, width)
        for output, (labels, table) in enumerate(zip(state.outputs, shares, strict=True)):
            if is_alone.any():
                fallback = _outlier_shares(labels, state.learned["outlier_label_"][output])
                with place.active():
                    table = place.xp.where(place.put(is_alone)[:, None], place.put(fallback), table)
            shares[output] = probabilities_in(home, table)
        return shares if len(shares) > 1 else shares[0]


def _outlier_shares(labels: Labels, label: Any) -> Array:
    """The probabilities of a query with no neighbour, on the host: (classes,)."""
    is_label = to_numpy(labels.classes) == label
    if not is_label.any():
        message = f"Outlier label {label} is not in training classes, so outliers have a "
        warnings.warn(message + "probability of 0 for every class.", stacklevel=3)
    return is_label.astype(np.float64)
