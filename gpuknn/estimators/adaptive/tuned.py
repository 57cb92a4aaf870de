"""`KNeighborsClassifierCV`: the classifier that tunes itself, and knows when it does not know."""

from dataclasses import KW_ONLY, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from ...backend import Array, ops, to_numpy
from ...voting import Tuning, Voters, VoteRule, least_probability
from ..common.base import Call
from ..common.deciding import probabilities_in, side_by_side
from ..common.declaring import TreeParameters, estimator
from ..common.indexed import IndexedState
from ..common.outliers import decoded, outlier_labels
from ..common.serving import named, with_more_names
from ..common.state import FittedAttribute
from ..common.weighted import WeightedVoter
from .leave_one_out import check_tuning, remoteness_of_rows, tune

# A change tunes anew up to so many rows, and beyond that once their number moves by this factor.
_ALWAYS_TUNED_ROWS, _RETUNING_GROWTH = 4096, 9 / 8


def check_share(value: object, name: str) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ValueError(f"{name} must be a number above 0 and below 1; got {value!r}.")
    return float(value)


def learned_from(tuning: Tuning) -> dict[str, Any]:
    """The tuning, and the public attributes that describe it."""
    weighting = tuning.rule.weighting
    return {
        "tuning": tuning,
        "n_neighbors_": tuning.k,
        "weights_": weighting.rule or "uniform",
        "temperature_": weighting.temperature if weighting.rule == "softmax" else None,
        "balance_": tuning.rule.balance,
        "cv_scores_": tuning.scores,
    }


@estimator
class KNeighborsClassifierCV(TreeParameters, WeightedVoter):
    """Classify by the nearest rows, with k and the weights chosen from the training data.

    This is the classifier to start with. `fit` judges each training row by the others, in one
    search, and takes the best weighting and then the smallest best k. The same search calibrates
    `predict_proba`, `predict_set` and `score_samples`.

    Parameters
    ----------
    $tuning_parameters
    $scored_class_weight
    $tie_break
    $tree_parameters
    $search_or_precomputed_parameters

    Attributes
    ----------
    $tuning_attributes
    $output_attributes
    $served_attributes

    See Also
    --------
    KNeighborsClassifier : Votes at a k that you give, and searches nothing in `fit`.
    LearnedKNNClassifier : Also learns the distance, which is often more accurate.
    gpuknn.plot.accuracy_by_k : Draws `cv_scores_`.

    Notes
    -----
    The scores, probabilities and sets assume that a query is as near the training rows as they are
    to each other. If a tenth of the rows or more are exact copies, as after oversampling, no row is
    judged by its own copies. For rows that are only alike, such as augmented ones, pass `groups` to
    `fit`.

    References
    ----------
    G. Góra and A. Wojna (2002). RIONA: a new classification system combining rule induction and
    instance-based learning. Fundamenta Informaticae 51. It chooses k from one search.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuknn import KNeighborsClassifierCV
    >>> X, y = load_iris(return_X_y=True)
    >>> model = KNeighborsClassifierCV(outlier_label=-1).fit(X, y)
    >>> model.predict([[5.0, 3.4, 1.5, 0.2], [9.0, 9.0, 9.0, 9.0]])
    array([ 0, -1])
    """

    max_neighbors: int = 50
    _: KW_ONLY
    weights: Any = "auto"
    scoring: str = "accuracy"
    class_weight: Any = None
    outlier_label: Any = None
    outlier_rate: float = 0.05
    tie_break: str = "nearest"
    temperature: float | None = None

    _fixed_at_fit = (
        *WeightedVoter._fixed_at_fit, "max_neighbors", "weights", "scoring", "temperature",
        "tie_break",
    )  # fmt: skip

    _finds_copies = True

    n_neighbors_ = FittedAttribute()
    weights_ = FittedAttribute()
    temperature_ = FittedAttribute()
    balance_ = FittedAttribute()
    cv_scores_ = FittedAttribute()

    def _vote_rule(self, state: IndexedState) -> VoteRule:
        return replace(state.learned["tuning"].rule, metric=state.index.metric)

    def _default_k(self, state: IndexedState) -> int:
        return state.learned["n_neighbors_"]

    def fit(
        self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None, *, ids: Any = None
    ) -> Self:
        """Keep a copy of the training rows and their labels, and choose the vote.

        Parameters
        ----------
        $rows
        $output_labels
            Several outputs share one vote, which has the best mean score.
        $judging_groups
            `within` can also name these groups.
        $scored_sample_weight
        $ids

        Returns
        -------
        $self
        """
        check_tuning(self)
        state = named(self._first_state(X, y, None, sample_weight), ids, groups)
        self._adopt(self._tuned(state, _group_codes(state)))
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        ids: Any = None,
        groups: Any = None,
    ) -> Self:
        """Add rows, and any new classes. They vote at once.

        Up to 4,096 rows in all, the model is that of one `fit`. Beyond, the vote is chosen anew
        whenever the rows have grown by an eighth.

        Parameters
        ----------
        $rows
        $output_labels
        $classes
        $scored_sample_weight
        $ids
        $judging_groups
            Either all of a model's rows have groups, or none has.

        Returns
        -------
        $self

        Examples
        --------
        >>> from gpuknn import KNeighborsClassifierCV
        >>> model = KNeighborsClassifierCV().fit([[0], [1], [5], [6]], ["a", "a", "b", "b"])
        >>> model.partial_fit([[20], [21]], ["c", "c"]).predict([[19]]).tolist()
        ['c']
        """
        with self._write_lock():
            check_tuning(self)
            if self.__sklearn_is_fitted__():
                state = self._grown_state(X, y, classes, sample_weight)
                state = with_more_names(self._state, state, ids, groups)
            else:
                state = named(self._first_state(X, y, classes, sample_weight), ids, groups)
            self._adopt(self._tuned_if_due(state))
        return self

    def _without_rows(self, state: IndexedState, numbers: Array) -> IndexedState:
        left = super()._without_rows(state, numbers)
        pairs = zip(state.outputs, left.outputs, strict=True)
        is_small = left.index.n_rows <= max(_ALWAYS_TUNED_ROWS, self.max_neighbors)
        # Tuning refuses a single group. It must do so now, or the model could never be saved.
        is_one_group = left.names.groups is not None and left.names.groups.n_classes == 1
        if is_small or is_one_group or any(old.n_classes != new.n_classes for old, new in pairs):
            return self._tuned(left, _group_codes(left))
        return self._tuned_if_due(replace(left, learned={**left.learned, "has_lost_rows": True}))

    def _state_to_save(self) -> IndexedState:
        """A tuning has scores of single rows, and a file must hold none of a removed one."""
        learned = (state := self._fitted()).learned
        if not (learned.get("has_lost_rows") and learned["tuning"].calibrations):
            return state
        state = replace(state, learned={**learned, "standing": learned["tuning"]})
        return self._tuned(state, _group_codes(state))

    def _tuned_if_due(self, state: IndexedState) -> IndexedState:
        n_rows, n_tuned = state.index.n_rows, state.learned.get("n_rows_tuned", 0)
        is_due = n_tuned is not None and (
            n_rows <= _ALWAYS_TUNED_ROWS
            or max(n_rows, n_tuned) >= min(n_rows, n_tuned) * _RETUNING_GROWTH
        )
        return self._tuned(state, _group_codes(state)) if is_due else state

    def _tuned(
        self, state: IndexedState, groups: Array | None = None, judged_rows: Array | None = None
    ) -> IndexedState:
        """`state` with the vote that is best for the ascending host `judged_rows`, or for all."""
        self._outlier_labels(state)
        tuning = tune(self, state, groups, judged_rows)
        learned = learned_from(tuning) | {
            "has_lost_rows": False,
            "cv_scores_": state.home.put(tuning.scores),
            "n_rows_tuned": state.index.n_rows if groups is None or state.names.groups else None,
        }
        return replace(state, learned={**state.learned, **learned})

    def _outlier_labels(self, state: IndexedState) -> list[Any] | None:
        check_share(self.outlier_rate, "outlier_rate")
        return outlier_labels(self.outlier_label, state.outputs)

    def predict(self, X: Any, *, among: Any = None, within: Any = None) -> Array:
        """Predict the class of each query, or `outlier_label` if it is unlike the training rows.

        Under a filter, the vote stays as it was chosen for all the rows, and a query is an outlier
        if it is unlike the allowed ones. A query that is allowed no row gets `outlier_label` too,
        or is an error if there is none.

        Parameters
        ----------
        $queries
        $filters

        Returns
        -------
        $output_predictions
        """
        if self.outlier_label is None:
            return super().predict(X, among=among, within=within)
        state, _, home = call = self._call(X)
        tuning, stand_ins = _calibrated_tuning(state), self._outlier_labels(state) or []

        def answer(some: Call) -> tuple[Array, ...]:
            judge = self._among_allowed(some.state, tuning) if some.state.is_filtered else tuning

            def decision(rule: VoteRule, voters: Voters) -> list[Array]:
                winners = some.state.votes(rule, VoteRule.winners, rule.at(voters, tuning.k))
                return [*winners, judge.typicality(voters) < self.outlier_rate]

            k = max(tuning.k, tuning.remoteness_k)
            return self._decide(some, decision, len(state.outputs), k)

        (*winners, is_outlier), is_alone = self._filter(among, within).answers(call, answer)
        columns = zip(state.outputs, winners, stand_ins, strict=True)
        is_outlier = to_numpy(is_outlier) | is_alone
        return side_by_side(
            [decoded(ls, codes, is_outlier, label, home) for ls, codes, label in columns]
        )

    def _unseen_rows(self, state: IndexedState) -> Array:
        """On the host, the rows whose labels have had no part in the distance."""
        return np.arange(state.index.n_rows)

    def _among_allowed(self, state: IndexedState, tuning: Tuning) -> Tuning:
        """Fewer rows lie further apart, so those of a filter set their own outlier threshold."""

        def measure() -> Array:
            groups = _group_codes(state)
            if groups is not None and not to_numpy(groups).any():  # They are all of one group.
                groups = None
            rows, rule = self._unseen_rows(state), self._vote_rule(state)
            return remoteness_of_rows(state, rows, groups, rule, tuning.remoteness_k)

        return tuning._replace(remoteness=state.derived("remoteness", measure))

    def _probabilities(self, call: Call, least: list[float] | None = None) -> tuple[Array, ...]:
        """For each output, the calibrated probabilities, or whether they reach the `least`."""
        outputs, tuning = call.state.outputs, _calibrated_tuning(call.state)

        def decision(_rule: VoteRule, voters: Voters) -> list[Array]:
            pairs = zip(tuning.calibrations, outputs, strict=True)
            tables = [
                tuning.probabilities(each, labels.of_voters(voters)) for each, labels in pairs
            ]
            return tables if least is None else [t >= p for t, p in zip(tables, least, strict=True)]

        width = sum(labels.n_classes for labels in outputs)
        return self._decide(call, decision, width, tuning.probabilities_k)

    def predict_proba(self, X: Any, *, among: Any = None, within: Any = None) -> Any:
        """Give calibrated probabilities. The largest is that of the class that wins the vote.

        Under `class_weight` or `balance_`, they are those of classes that are weighted so. A filter
        leaves the calibration as it was fitted for all the rows.

        Parameters
        ----------
        $queries
        $filters

        Returns
        -------
        $output_probabilities
        """
        if not self._fitted().learned["tuning"].calibrations:
            return super().predict_proba(X, among=among, within=within)
        call = self._call(X)
        shares = self._filter(among, within).required(call, self._probabilities)
        tables = [probabilities_in(call.home, each) for each in shares]
        return tables if len(tables) > 1 else tables[0]

    def predict_set(self, X: Any, confidence: float = 0.9) -> Any:
        """Give each query the set of classes that it may belong to: a conformal prediction set.

        The confidence holds on average over queries, not for each class.

        Parameters
        ----------
        $queries
        $confidence

        Returns
        -------
        $sets
            With several outputs, a list of such arrays.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from gpuknn import KNeighborsClassifierCV
        >>> model = KNeighborsClassifierCV().fit(*load_iris(return_X_y=True))
        >>> sets = model.predict_set([[5.0, 3.4, 1.5, 0.2], [6.1, 2.8, 4.9, 1.6]], confidence=0.99)
        >>> [model.classes_[each].tolist() for each in sets]
        [[0], [1, 2]]
        """
        confidence, call = check_share(confidence, "confidence"), self._call(X)
        known = _calibrated_tuning(call.state).true_probabilities
        least = [least_probability(each, confidence) for each in known]
        sets = [call.home.put(each) for each in self._probabilities(call, least)]
        return sets if len(sets) > 1 else sets[0]

    def score_samples(self, X: Any) -> Array:
        """Say how typical each query is of the training rows. The lower, the more of an outlier.

        Parameters
        ----------
        $queries

        Returns
        -------
        $typicality

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from gpuknn import KNeighborsClassifierCV
        >>> model = KNeighborsClassifierCV().fit(*load_iris(return_X_y=True))
        >>> model.score_samples([[5.0, 3.4, 1.5, 0.2], [9.0, 9.0, 9.0, 9.0]]).round(2)
        array([1.  , 0.01])
        """
        call = self._call(X)
        tuning = _calibrated_tuning(call.state)

        def decision(_rule: VoteRule, voters: Voters) -> list[Array]:
            return [tuning.typicality(voters)]

        return call.home.put(self._decide(call, decision, 1, tuning.remoteness_k)[0])


def _group_codes(state: IndexedState) -> Array | None:
    """The group of each indexed row, numbered as met so that names cannot matter."""
    if (groups := state.names.groups) is None:
        return None
    codes = groups.codes if state.given.numbers is None else groups.codes[state.given.numbers]
    return state.index.place.put(ops.numbered_as_met(codes))


def _calibrated_tuning(state: IndexedState) -> Tuning:
    if not (tuning := state.learned["tuning"]).calibrations:
        raise ValueError(
            "This model was saved by gpuknn 0.2.0 or earlier, which kept no leave-one-out scores "
            "to judge queries by. Call 'fit' again."
        )
    return tuning
