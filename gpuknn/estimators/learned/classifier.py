"""`LearnedKNNClassifier`: the tuned vote, among rows in the learned space."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ...backend import HOST, Array, choose_place, ops, place_of, to_numpy
from ...inputs import coded_training_rows, decoded_table, take_rows
from ...learning import LabeledRows
from ...voting import LOG_LOSS
from ..adaptive.leave_one_out import check_tuning
from ..adaptive.tuned import KNeighborsClassifierCV
from ..common.base import Call
from ..common.features import Features
from ..common.indexed import GivenRows, IndexedState
from ..common.indexing import index_of
from ..common.labels import Labels, check_labels, check_sample_weight, joined_labels, row_weights
from ..common.outputs import read_outputs
from ..common.parameters import make_rng
from ..common.serving import named, with_more_names
from ..common.weighted import weighed
from .base import Learner
from .cross_validation import OwnRows, cross_validated
from .training_set import MOST_JUDGED, TrainingSet, n_held_out

#: If fewer rows can be held out, no map is learned, so that all rows can tune the vote.
_FEWEST_HELD_OUT = 10
_ROWS_TO_CHOOSE_BY = 500


class LearnedKNNClassifier(Learner, KNeighborsClassifierCV):
    """Learn the distance from the labels, and classify by the vote of the exact nearest rows.

    The map is that of `LearnedDistance`. Some rows are kept from it, to tune and calibrate the vote
    as `KNeighborsClassifierCV` does; in the end, all rows vote. With `X=None`, a method answers by
    five-fold cross-validation, which takes five new fits.

    Parameters
    ----------
    $scored_class_weight
    scoring : {"accuracy", "balanced_accuracy", "f1_macro", "neg_log_loss"}, default="accuracy"
        What the vote maximises on the held-out rows.
    max_neighbors : int, default=100
        The number of rows that vote. If the plain distance is kept, it is the last k to try.
    outlier_label : label, default=None
        What `predict` gives a query whose `score_samples` is below `outlier_rate`. None gives every
        query a class.
    outlier_rate : float, default=0.05
        About this share of ordinary queries gets `outlier_label`.
    n_components : int, default=32
        The number of columns of the learned space.
    hidden_units : int, default=None
        The width of a network's hidden layer. With 0, the map is linear in the features. None is
        from 128 to 512: more for many rows, and fewer for very many features.
    $learning_parameters

    Attributes
    ----------
    $learning_attributes
    $tuning_attributes
        Only the held-out rows are scored.
    $output_attributes
    $served_attributes

    See Also
    --------
    LearnedDistance : The map alone, to put before any estimator.
    KNeighborsClassifierCV : The same tuned vote, under a fixed distance.

    References
    ----------
    J. Goldberger, S. Roweis, G. Hinton and R. Salakhutdinov (2004). Neighbourhood components
    analysis. Advances in Neural Information Processing Systems 17.

    H.-J. Ye, H.-H. Yin and D.-C. Zhan (2024). Modern neighborhood components analysis.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from gpuknn import LearnedKNNClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = LearnedKNNClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    weights = "softmax"
    _keeps_last_k = False
    _finds_copies = False  # Mapped rows no longer show how coarse the columns are.
    _fixed_at_fit = (*KNeighborsClassifierCV._fixed_at_fit, *Learner._fixed_at_fit)

    def __init__(
        self,
        *,
        class_weight: Any = None,
        scoring: str = "accuracy",
        max_neighbors: int = 100,
        outlier_label: Any = None,
        outlier_rate: float = 0.05,
        n_components: int = 32,
        hidden_units: int | None = None,
        max_steps: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.class_weight = class_weight
        self.scoring = scoring
        self.max_neighbors = max_neighbors
        self.outlier_label = outlier_label
        self.outlier_rate = outlier_rate
        self.n_components = n_components
        self.hidden_units = hidden_units
        self.max_steps = max_steps
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        return tags

    def fit(
        self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None, *, ids: Any = None
    ) -> Self:
        """Learn the map, keep the rows, and choose the vote.

        Parameters
        ----------
        $dense_rows
            A frame may hold text, dates and missing values.
        $labels
        groups : array of shape (rows,), default=None
            A name or number for each row. Rows then learn from, and are judged by, other groups.
            `within` can name a group, and `partial_fit` then needs groups too.
        sample_weight : array of shape (rows,), default=None
            Scales each row's vote, and how much it counts in the score. The map learns alike from
            all rows whose weight is above zero.
        $ids

        Returns
        -------
        $self
        """
        return self._start(X, y, None, sample_weight, ids, groups)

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
        """Add rows, and any new classes. They vote at once, and the map stays as it was trained.

        The first call is a `fit`. Categories that it did not meet stay unseen.

        Parameters
        ----------
        $dense_rows
        $labels
        $classes
        $scored_sample_weight
        $ids
        $groups

        Returns
        -------
        $self

        Examples
        --------
        >>> from gpuknn import LearnedKNNClassifier
        >>> model = LearnedKNNClassifier().fit([[0], [1], [5], [6]], ["a", "a", "b", "b"])
        >>> model.partial_fit([[20], [21]], ["c", "c"]).predict([[22]]).tolist()
        ['c']
        """
        with self._write_lock():
            if not self.__sklearn_is_fitted__():
                return self._start(X, y, classes, sample_weight, ids, groups)
            state = self._grown_state(X, y, classes, sample_weight)
            state = with_more_names(self._state, state, ids, groups)
            if state.names.groups is not None:
                regrouped = state.learned["training_set"].regrouped(
                    state.names.groups.codes, self._state.n_given
                )
                state = replace(state, learned={**state.learned, "training_set": regrouped})
            self._adopt(self._tuned_if_due(state))
        return self

    def _start(
        self, X: Any, y: Any, classes: Any, sample_weight: Any, ids: Any, groups: Any
    ) -> Self:
        check_tuning(self)
        state = self._first_state(X, y, classes, sample_weight, groups)
        self._adopt(self._tuned(named(state, ids, groups)))
        return self

    def _first_state(
        self, X: Any, y: Any, classes: Any, sample_weight: Any, groups: Any = None
    ) -> IndexedState:
        seed = int(make_rng(self.random_state).integers(2**62))
        rows, categories = coded_training_rows(X, self._threads(HOST), copy=True)
        n_rows, n_columns = rows.shape
        (labels,) = read_outputs(check_labels(y, n_rows), n_rows, HOST, classes)
        if sample_weight is not None:
            sample_weight = check_sample_weight(sample_weight, n_rows)
        groups = self._group_codes(
            groups, rows, row_weights(labels, self.class_weight, sample_weight)
        )
        training_set = TrainingSet(n_rows, rows, groups, np.arange(0), seed)
        state = self._trained(
            training_set, categories, labels, sample_weight,
            features=Features.of(X, n_columns, self), home=place_of(X),
        )  # fmt: skip
        return _without_useless_rows(state)

    def _trained(
        self, given: TrainingSet, categories: Any, labels: Labels, sample_weight: Any, **fields: Any
    ) -> IndexedState:
        """An untuned state, whose map has seen neither the held-out rows nor those with no vote."""
        settings, rng = self._settings(), np.random.default_rng(given.seed)
        rows: Array = given.rows
        weights = row_weights(labels, self.class_weight, sample_weight)
        voting = np.arange(given.n_rows) if weights is None else np.flatnonzero(weights)
        codes = np.zeros(given.n_rows, np.int64)
        codes[voting] = ops.numbered_as_met(to_numpy(labels.codes)[voting])
        data = LabeledRows(rows, choose_place(rows, self.device), codes, given.groups, voting)
        seen, judged = data.split(n_held_out(len(voting)), rng)
        if len(judged) < _FEWEST_HELD_OUT:
            seen, settings = data, settings._replace(max_steps=0)
        mapping = self._learn(seen, categories, settings, rng)
        if mapping.network is None:
            judged = data.sample(MOST_JUDGED, rng)
        points = mapping(rows, data.place, self._threads(data.place))
        index = index_of(points, "euclidean", device=self.device, n_jobs=self.n_jobs, copy=False)
        training_set = replace(given, judged=judged)
        state = IndexedState(
            parameters=self._fixed_parameters(),
            learned={"mapping": mapping, "categories": categories, "training_set": training_set},
            index=index,
            outputs=(Labels(labels.classes, index.place.put(labels.codes)),),
            given=GivenRows(sample_weight),
            **fields,
        )
        return weighed(state, self.class_weight)

    def _without(self, state: IndexedState, is_left_out: Array) -> IndexedState:
        """The state of a new fit, in which some rows have a weight of zero."""
        training_set, weights = state.learned["training_set"], state.given.sample_weights
        if is_left_out.all():
            raise ValueError("X=None needs rows in several folds, but all of them share one.")
        labels = Labels(state.labels.classes, to_numpy(state.labels.codes))
        weights = np.where(is_left_out, 0.0, 1.0 if weights is None else weights)
        return self._tuned(
            self._trained(
                training_set, state.learned["categories"], labels, weights,
                features=state.features, home=HOST,
            )
        )  # fmt: skip

    def _grown_state(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> IndexedState:
        state = self._fitted()
        rows, place = self._coded(state, X), state.index.place
        n_old, n_new = state.index.n_rows, rows.shape[0]
        (later,) = read_outputs(check_labels(y, n_new), n_new, place, classes)
        state = replace(
            state,
            index=state.index.extended(self._points(state, rows)),
            outputs=(joined_labels(state.labels, later, place),),
            given=state.given.extended(n_old, n_new, sample_weight),
            learned={**state.learned, "training_set": state.learned["training_set"].extended(rows)},
        )
        return _without_useless_rows(weighed(state, self.class_weight))

    def _tuned(
        self, state: IndexedState, groups: Array | None = None, judged_rows: Array | None = None
    ) -> IndexedState:
        training_set, numbers = state.learned["training_set"], state.given.numbers
        numbers = np.arange(state.index.n_rows) if numbers is None else numbers
        if training_set.groups is not None:
            groups = state.index.place.put(ops.numbered_as_met(training_set.groups[numbers]))
        judged, tuner = self._unseen_rows(state), copy(self)
        # The map was trained for a vote of all rows at a temperature of 1. A few held-out rows
        # would choose worse than that, by chance.
        tuner._keeps_last_k = is_learned = state.learned["mapping"].network is not None
        tuner.temperature = 1.0 if is_learned and len(judged) < _ROWS_TO_CHOOSE_BY else None
        tuned = KNeighborsClassifierCV._tuned(tuner, state, groups, judged)
        # More rows vote than in a batch, which can call for a sharper vote. A softer one gets more
        # held-out rows right only by chance.
        if is_learned and self.scoring != LOG_LOSS and tuned.learned["temperature_"] > 1:
            tuner.temperature = 1.0
            return KNeighborsClassifierCV._tuned(tuner, state, groups, judged)
        return tuned

    def _unseen_rows(self, state: IndexedState) -> Array:
        numbers = state.given.numbers
        numbers = np.arange(state.index.n_rows) if numbers is None else numbers
        return np.flatnonzero(np.isin(numbers, state.learned["training_set"].judged))

    def _without_rows(self, state: IndexedState, numbers: Array) -> IndexedState:
        learned = {**state.learned, "training_set": state.learned["training_set"].without(numbers)}
        return super()._without_rows(replace(state, learned=learned), numbers)

    def _rows_as_given(self, state: IndexedState, rows: Array) -> Any:
        if (held := state.learned["training_set"].rows) is None:
            raise ValueError("A model that has had rows of weight zero keeps its rows mapped only.")
        with (place := place_of(held)).active():
            coded = to_numpy(take_rows(held, place.put(rows)))
        return decoded_table(coded, state.learned["categories"])

    def _points(self, state: IndexedState, rows: Array) -> Array:
        return state.learned["mapping"](rows, state.index.place, state.index.threads)

    def _call(self, X: Any) -> Call:
        state = self._fitted()
        if X is None:
            raise ValueError("X=None would judge rows by a map that has seen their labels. Pass X.")
        if not isinstance(X, OwnRows):
            return Call(state, self._points(state, self._coded(state, X)), place_of(X))
        rows = state.learned["training_set"].rows
        with place_of(rows).active():
            own = take_rows(rows, place_of(rows).put(X.numbers))
        return Call(state, self._points(state, own), HOST)

    predict = cross_validated(KNeighborsClassifierCV.predict)
    predict_proba = cross_validated(KNeighborsClassifierCV.predict_proba)
    predict_set = cross_validated(KNeighborsClassifierCV.predict_set)
    predict_multi_k = cross_validated(KNeighborsClassifierCV.predict_multi_k)
    predict_proba_multi_k = cross_validated(KNeighborsClassifierCV.predict_proba_multi_k)
    score_samples = cross_validated(KNeighborsClassifierCV.score_samples)
    kneighbors = cross_validated(KNeighborsClassifierCV.kneighbors)
    kneighbors_graph = cross_validated(KNeighborsClassifierCV.kneighbors_graph)


def _without_useless_rows(state: IndexedState) -> IndexedState:
    if not state.given.n_left_out:
        return state
    training_set = replace(state.learned["training_set"], rows=None)
    return replace(state, learned={**state.learned, "training_set": training_set})
