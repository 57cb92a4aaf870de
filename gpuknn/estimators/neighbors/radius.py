"""Estimators that decide from all the training rows within a fixed radius."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from ...backend import Array, ops, to_numpy
from ...search import Members, map_within
from ...voting import Averager, Voters, VoteRule, Weighting, vote
from ..common.base import Call
from ..common.deciding import probabilities_in, side_by_side, warn_of_missing_means
from ..common.indexed import IndexedState
from ..common.labels import Labels
from ..common.outliers import decoded, outlier_labels
from ..common.outputs import MultiOutputClassifier, read_outputs
from ..common.searches import RadiusNeighborsMixin, check_radius
from ..common.serving import ServedEstimator, named, with_more_names
from ..common.state import FittedAttribute
from .regressor import IndexedRegressor


class _RadiusVoter(RadiusNeighborsMixin):
    weights: Any
    temperature: float | None

    def _check_parameters(self) -> None:
        check_radius(self.radius)
        Weighting(self.weights, self.temperature)

    def _vote_rule(self, state: IndexedState, tie_break: str = "nearest") -> VoteRule:
        weighting = Weighting(self.weights, self.temperature)
        return VoteRule(state.index.metric, weighting, tie_break, is_padded=True)

    def _decide(
        self, call: Call, rule: VoteRule, decide: Callable[[Voters], list[Array]], width: int
    ) -> tuple[list[Array], Array]:
        """`decide` over each query's neighbours, and the host mask of queries that have none."""
        index = call.state.index

        def reduce(members: Members) -> tuple[Array, ...]:
            own_rows = members.queries if call.queries is None else None
            rows = ops.at_least(members.indices, 0)
            voters = Voters(members.rdist, rows.shape[1], rows, own_rows=own_rows)
            return ~rule.has_vote(members.rdist[:, 0]), *decide(voters)

        threads = index.threads if rule.is_thread_safe else 1
        is_alone, *answers = map_within(
            index, call.queries, check_radius(self.radius), reduce, width=width, threads=threads
        )
        return answers, to_numpy(is_alone)


class RadiusNeighborsRegressor(_RadiusVoter, IndexedRegressor):
    """Predict the weighted mean target of the training rows within `radius`, its edge included.

    Parameters
    ----------
    radius : float
    weights, temperature
        As for `KNeighborsClassifier`.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, device
        As for `NearestNeighbors`.
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Any = "uniform",
        temperature: float | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.radius = radius
        self.weights = weights
        self.temperature = temperature
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    def predict(self, X: Any) -> Array:
        """Each query's float64 targets; NaN, with a warning, for a query with no neighbour."""
        call = self._call(X)
        rule, targets = self._vote_rule(call.state), call.state.targets

        def average(voters: Voters) -> list[Array]:
            return [Averager(targets.values).means(voters, rule.weights(voters))]

        (means,), is_alone = self._decide(call, rule, average, targets.values.shape[1])
        warn_of_missing_means(~is_alone, "no neighbors within specified radius")
        return targets.shaped(means, call.home)


class RadiusNeighborsClassifier(_RadiusVoter, ServedEstimator, MultiOutputClassifier):
    """Classify by the vote of the training rows within `radius`, its edge included.

    Parameters
    ----------
    radius : float
    weights, tie_break, temperature
        As for `KNeighborsClassifier`.
    outlier_label : None, "most_frequent", a label, or a list with a label for each output
        The answer for a query with no neighbour. None makes such a query an error.
    algorithm, leaf_size, metric, p, metric_params, n_jobs, device
        As for `NearestNeighbors`.

    Attributes
    ----------
    classes_ : array of shape (classes,)
        With several outputs, a list of such arrays.
    outlier_label_ : list with a label for each output, or None
    """

    _fixed_at_fit = (*MultiOutputClassifier._fixed_at_fit, "outlier_label")

    outlier_label_ = FittedAttribute()

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Any = "uniform",
        outlier_label: Any = None,
        tie_break: str = "nearest",
        temperature: float | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.radius = radius
        self.weights = weights
        self.outlier_label = outlier_label
        self.tie_break = tie_break
        self.temperature = temperature
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any, *, ids: Any = None) -> Self:
        """Keep a copy of the rows `X` and their labels `y`, which may have a column per output."""
        return self._start(X, y, None, ids)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, *, ids: Any = None) -> Self:
        """Add rows, and any new classes, as `KNeighborsClassifier.partial_fit` does."""
        with self._write_lock():
            if not self.__sklearn_is_fitted__():
                return self._start(X, y, classes, ids)
            state = self._fitted()
            index, outputs = self._with_more_rows(state, X, y, classes)
            index, learned = index.learnt(outputs[0].codes), self._outlier_labels(outputs)
            grown = replace(state, index=index, outputs=outputs, learned=learned)
            self._adopt(with_more_names(state, grown, ids, None))
        return self

    def _without_rows(self, state: IndexedState, numbers: Array) -> IndexedState:
        state = super()._without_rows(state, numbers)
        return replace(state, learned=self._outlier_labels(state.outputs))

    def _start(self, X: Any, y: Any, classes: Any, ids: Any) -> Self:
        self._check_parameters()
        vote.check_tie_break(self.tie_break)
        index = self._build_index(X, y=y)
        outputs = read_outputs(y, index.n_rows, index.place, classes)
        learned = self._outlier_labels(outputs)
        self._adopt(named(self._new_state(X, index, outputs=outputs, learned=learned), ids, None))
        return self

    def _outlier_labels(self, outputs: Sequence[Labels]) -> dict[str, Any]:
        return {"outlier_label_": outlier_labels(self.outlier_label, outputs)}

    def _vote(
        self, call: Call, count: Callable[[VoteRule, Voters], Array], width: int
    ) -> tuple[list[Array], Array]:
        state, rule = call.state, self._vote_rule(call.state, self.tie_break)

        answers, is_alone = self._decide(call, rule, partial(state.votes, rule, count), width)
        if state.learned["outlier_label_"] is None and is_alone.any():
            raise ValueError(
                f"No neighbors found for test samples {np.flatnonzero(is_alone)!r}. Use a larger "
                "radius, or set outlier_label."
            )
        return answers, is_alone

    def predict(self, X: Any) -> Array:
        """The class of each query; with `X=None`, of each training row, judged by the others."""
        state, _, home = call = self._call(X)
        winners, is_alone = self._vote(call, VoteRule.winners, len(state.outputs))
        columns = []
        for output, (labels, codes) in enumerate(zip(state.outputs, winners, strict=True)):
            if is_alone.any():
                label = state.learned["outlier_label_"][output]
                _outlier_shares(labels, label)
                columns.append(decoded(labels, codes, is_alone, label, home))
            else:
                columns.append(labels.decode(codes, home))
        return side_by_side(columns)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote: (queries, classes), or a list of them, one per output."""
        state, _, home = call = self._call(X)
        place, width = state.index.place, sum(labels.n_classes for labels in state.outputs)
        shares, is_alone = self._vote(call, VoteRule.probabilities, width)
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
