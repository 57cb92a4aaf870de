"""Estimators that decide from all the training rows within a fixed radius."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ..backend import ops
from ..backend.place import Array, Place, is_foreign_array, namespace, place_of, to_numpy
from ..search.building import learnt
from ..search.index import Index
from ..search.matches import NO_ROW
from ..search.radius import Members, map_within
from ..voting import vote
from ..voting.means import weighted_means
from ..voting.weights import Weighting
from .labels import Labels
from .neighbors import RadiusNeighborsMixin, check_radius
from .outputs import MultiOutputClassifier
from .regressor import IndexedRegressor


def member_weights(members: Members, weighting: Weighting) -> Array:
    """The weight of each place, which is 0 where it is padding: (queries, places)."""
    place = place_of(members.indices)
    xp, is_member = place.xp, members.indices != NO_ROW
    if weighting.is_uniform:
        return xp.astype(is_member, xp.float64)
    if not callable(weighting.rule):
        # Padding repeats the farthest member, which leaves the named rules' weights as they are.
        distances = xp.where(is_member, members.distances, 0.0)
        distances = xp.where(is_member, distances, xp.max(distances, axis=1, keepdims=True))
        return xp.where(is_member, weighting(distances), 0.0)
    # A user's function must see no padding, so queries go to it by their number of neighbours.
    weights = place.zeros(is_member.shape, xp.float64)
    for count in set(to_numpy(members.counts).tolist()) - {0}:
        some = ops.flatnonzero(members.counts == count)
        part = place.zeros((some.shape[0], weights.shape[1]), xp.float64)
        part[:, :count] = weighting(ops.take(members.distances, some)[:, :count])
        ops.put(weights, some, part)
    return weights


class _RadiusVoter(RadiusNeighborsMixin):
    weights: Any
    temperature: float

    def _check_parameters(self) -> None:
        check_radius(self.radius)
        Weighting(self.weights, self.temperature)

    def _decide(
        self, X: Any, decide: Callable[[Array, Array], list[Array]], width: int
    ) -> tuple[list[Array], Array, Place]:
        """`decide(rows, weights)`, the host mask of queries with no neighbour, and their place."""
        queries, home = self._check_queries(X)
        weighting = Weighting(self.weights, self.temperature)

        def reduce(members: Members) -> tuple[Array, ...]:
            rows = ops.at_least(members.indices, 0)
            return members.counts == 0, *decide(rows, member_weights(members, weighting))

        # A user's function need not be safe to call from several threads.
        threads = 1 if callable(weighting.rule) else self._index.threads
        is_alone, *answers = map_within(
            self._index, queries, check_radius(self.radius), reduce, width=width, threads=threads
        )
        return answers, to_numpy(is_alone), home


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
        temperature: float = 0.07,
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
        self._fitted_index()
        values = self._targets.values
        (means,), is_alone, home = self._decide(
            X, lambda rows, weights: [weighted_means(values, rows, weights)], values.shape[1]
        )
        if is_alone.any():
            message = (
                "One or more samples have no neighbors within specified radius; predicting NaN."
            )
            warnings.warn(message, stacklevel=2)
        return self._targets.shaped(means, home)


class RadiusNeighborsClassifier(_RadiusVoter, MultiOutputClassifier):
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

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Any = "uniform",
        outlier_label: Any = None,
        tie_break: str = "nearest",
        temperature: float = 0.07,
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

    def fit(self, X: Any, y: Any) -> Self:
        """Keep a copy of the rows `X` and their labels `y`, which may have a column per output."""
        return self._start(X, y, None)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add rows, and any new classes, as `KNeighborsClassifier.partial_fit` does."""
        if not self.__sklearn_is_fitted__():
            return self._start(X, y, classes)
        index = self._extend_index(X)
        outputs = self._joined_outputs(y, index.n_rows - self._index.n_rows, classes)
        return self._adopt_voters(None, learnt(index, outputs[0].codes), outputs)

    def _start(self, X: Any, y: Any, classes: Any) -> Self:
        self._check_parameters()
        vote.check_tie_break(self.tie_break)
        index = self._build_index(X, y=y)
        outputs = self._read_outputs(y, index.n_rows, index.place, classes)
        return self._adopt_voters(X, index, outputs)

    def _adopt_voters(self, X: Any, index: Index, outputs: list[Labels]) -> Self:
        outlier_labels = _outlier_labels(self.outlier_label, outputs, self.tie_break)
        self._adopt(X, index)
        self._adopt_outputs(outputs)
        self.outlier_label_ = outlier_labels
        return self

    def _vote(self, X: Any, rule: Any, width: int) -> tuple[list[Array], Array, Place]:
        vote.check_tie_break(self.tie_break)

        def decide(rows: Array, weights: Array) -> list[Array]:
            xp = namespace(weights)
            # A query with no neighbour gets a placeholder, which the caller replaces.
            weights[:, 0] = xp.where(xp.any(weights > 0, axis=1), weights[:, 0], 1.0)
            return [
                rule(ops.take(labels.codes, rows), weights, labels.n_classes, self.tie_break)
                for labels in self._outputs
            ]

        answers, is_alone, home = self._decide(X, decide, width)
        if self.outlier_label_ is None and is_alone.any():
            raise ValueError(
                f"No neighbors found for test samples {np.flatnonzero(is_alone)!r}. Use a larger "
                "radius, or set outlier_label."
            )
        return answers, is_alone, home

    def _outlier_shares(self, output: int) -> Array:
        """The probabilities of a query with no neighbour, on the host: (classes,)."""
        label = self.outlier_label_[output]  # type: ignore[index]
        is_label = to_numpy(self._outputs[output].classes) == label
        if not is_label.any():
            message = f"Outlier label {label} is not in training classes, so outliers have a "
            warnings.warn(message + "probability of 0 for every class.", stacklevel=3)
        return is_label.astype(np.float64)

    def predict(self, X: Any) -> Array:
        """The class of each query; with `X=None`, of each training row, judged by the others."""
        self._fitted_index()
        winners, is_alone, home = self._vote(X, vote.winners, len(self._outputs))
        columns = []
        for output, (labels, codes) in enumerate(zip(self._outputs, winners, strict=True)):
            if is_alone.any():
                self._outlier_shares(output)
                classes = _with_label(to_numpy(labels.classes), self.outlier_label_[output])  # type: ignore[index]
                codes = np.where(is_alone, labels.n_classes, to_numpy(codes))
                labels = Labels(classes, codes)
            columns.append(labels.decode(codes, home))
        return self._joined_predictions(columns)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote: (queries, classes), or a list of them, one per output."""
        self._fitted_index()
        width = sum(labels.n_classes for labels in self._outputs)
        shares, is_alone, home = self._vote(X, vote.probabilities, width)
        with home.active():
            for output, table in enumerate(map(home.put, shares)):
                if is_alone.any():
                    fallback = home.put(self._outlier_shares(output))
                    table = home.xp.where(home.put(is_alone)[:, None], fallback, table)
                shares[output] = table
        return shares if self._more_labels else shares[0]


def _with_label(classes: Array, label: Any) -> Array:
    """`classes` and then `label`, in the same dtype if it can hold the label."""
    joined = np.append(classes, label)
    narrow = joined.astype(classes.dtype)
    return narrow if narrow[-1] == joined[-1] else joined


def _outlier_labels(wish: Any, outputs: list[Labels], tie_break: str) -> list[Any] | None:
    if wish is None:
        return None
    if isinstance(wish, str) and wish == "most_frequent":
        return [_most_frequent(labels, tie_break) for labels in outputs]
    wish = to_numpy(wish).tolist() if is_foreign_array(wish) or hasattr(wish, "shape") else wish
    chosen = list(wish) if isinstance(wish, list | tuple) else [wish] * len(outputs)
    if len(chosen) != len(outputs):
        raise ValueError(
            f"outlier_label has {len(chosen)} labels, but y has {len(outputs)} outputs."
        )
    for label, labels in zip(chosen, outputs, strict=True):
        classes = to_numpy(labels.classes)
        is_number = np.asarray(label).dtype.kind in "biuf"
        if np.ndim(label) or is_number != (classes.dtype.kind in "biuf"):
            raise TypeError(
                f"outlier_label must be one label of the classes' kind ({classes.dtype}); got "
                f"{label!r}."
            )
    return chosen


def _most_frequent(labels: Labels, tie_break: str) -> Any:
    winner = vote.winners(to_numpy(labels.codes)[None, :], None, labels.n_classes, tie_break)
    return to_numpy(labels.classes)[winner].tolist()[0]
