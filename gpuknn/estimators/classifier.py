"""The k-nearest-neighbour classifier."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..backend import ops
from ..backend.growth import appended
from ..backend.place import Array, Place, is_foreign_array, place_of, to_numpy
from ..search.building import learnt
from ..search.index import Index
from ..search.matches import Matches
from ..voting import vote
from ..voting.weights import Weighting
from .base import check_count
from .labels import Labels, check_sample_weight, row_weights
from .outputs import MultiOutputClassifier
from .voter import NeighborVoter


def check_ks(ks: Iterable[int]) -> list[int]:
    values = to_numpy(ks).tolist() if is_foreign_array(ks) else ks
    if not isinstance(values, Iterable) or not (values := list(values)):
        raise ValueError(f"ks must list one or more values of k, such as [1, 5]; got {ks!r}.")
    return [check_count(k, "Each of ks") for k in values]


@dataclass(frozen=True)
class GivenRows:
    """What the user gave for the indexed rows, on the host."""

    sample_weights: Array | None = None
    numbers: Array | None = None  # among all the rows given, if any were left out
    n_left_out: int = 0

    def extended(self, n_old: int, n_new: int, sample_weight: Any) -> "GivenRows":
        weights, numbers = self.sample_weights, self.numbers
        if weights is not None or sample_weight is not None:
            more = 1.0 if sample_weight is None else sample_weight
            more = check_sample_weight(more, n_new, may_be_zero=True)
            weights = appended(np.ones(n_old) if weights is None else weights, more)
        if numbers is not None:
            numbers = appended(numbers, np.arange(n_new) + n_old + self.n_left_out)
        return GivenRows(weights, numbers, self.n_left_out)

    def subset(self, is_kept: Array) -> "GivenRows":
        kept = np.flatnonzero(is_kept)
        return GivenRows(
            None if self.sample_weights is None else self.sample_weights[kept],
            kept if self.numbers is None else self.numbers[kept],
            self.n_left_out + len(is_kept) - len(kept),
        )


class KNeighborsClassifier(NeighborVoter, MultiOutputClassifier):
    """Classify by the vote of the exact k nearest training rows.

    Parameters
    ----------
    n_neighbors : int
    weights : "uniform", "distance", "dudani", "softmax" or callable
        "distance" is 1 / d, where exact matches alone count if there are any; "dudani" is
        (d_k - d) / (d_k - d_1); "softmax" is exp(-(d - d_1) / temperature). A callable maps the
        (queries, k) distances to weights.
    class_weight : None, "balanced" or dict
        Multiplies the votes of each class.
    tie_break : "nearest" or "label"
        A tie goes to the tied class met first or, as in scikit-learn, to the first in `classes_`.
    temperature : float
    algorithm, leaf_size, metric, p, metric_params, n_jobs, device
        As for `NearestNeighbors`.

    Attributes
    ----------
    classes_ : array of shape (classes,)
        With several outputs, a list of such arrays.
    n_samples_fit_ : int
        The rows that vote, which excludes those of weight zero.
    device_, engine_ : str
    """

    _given = GivenRows()

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        class_weight: Any = None,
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
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.class_weight = class_weight
        self.tie_break = tie_break
        self.temperature = temperature
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    @property
    def _weighting(self) -> Weighting:  # type: ignore[override]
        return Weighting(self.weights, self.temperature)

    @property
    def _tie_break(self) -> str:  # type: ignore[override]
        vote.check_tie_break(self.tie_break)
        return self.tie_break

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Keep a copy of the rows `X` and their labels `y`, which may have a column per output.

        A row's `sample_weight` scales its vote. Rows of weight zero are left out; the others keep
        their numbers.
        """
        return self._start(X, y, None, sample_weight)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, and any new classes. Answers are those of one `fit` on all the rows so far.

        `classes` is optional. It gives `predict_proba` columns for classes that are yet to come.
        """
        if not self.__sklearn_is_fitted__():
            return self._start(X, y, classes, sample_weight)
        index, n_old = self._extend_index(X), self._index.n_rows
        outputs = self._joined_outputs(y, index.n_rows - n_old, classes)
        given = self._given.extended(n_old, index.n_rows - n_old, sample_weight)
        return self._adopt_voters(None, index, outputs, given)

    def _start(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> Self:
        check_count(self.n_neighbors, "n_neighbors")
        vote.check_tie_break(self.tie_break)
        Weighting(self.weights, self.temperature)
        index = self._build_index(X, y=y)
        outputs = self._read_outputs(y, index.n_rows, index.place, classes)
        if sample_weight is not None:
            sample_weight = check_sample_weight(sample_weight, index.n_rows)
        return self._adopt_voters(X, index, outputs, GivenRows(sample_weight))

    def _adopt_voters(self, X: Any, index: Index, outputs: list[Labels], given: GivenRows) -> Self:
        """Weigh the rows, and keep those that have a vote."""
        if self.class_weight is not None and len(outputs) > 1:
            raise ValueError("class_weight needs a y of one column. Use sample_weight instead.")
        weights = row_weights(outputs[0], self.class_weight, given.sample_weights)
        has_idle_rows, place = weights is not None and not weights.all(), index.place
        with place.active():
            if weights is not None:
                kept = place.put(np.flatnonzero(weights))
                votes = ops.take(place.put(weights), kept)
                if has_idle_rows:
                    index, given = index.subset(kept), given.subset(weights > 0)
                    outputs = [replace(each, codes=ops.take(each.codes, kept)) for each in outputs]
                outputs[0] = replace(outputs[0], weights=votes)
        if has_idle_rows or X is None:
            index = learnt(index, outputs[0].codes)
        self._adopt(X, index)
        self._adopt_outputs(outputs)
        self._given = given
        return self

    def _check_queries(self, X: Any) -> tuple[Array | None, Place]:
        if X is None and self._given.n_left_out:
            raise ValueError(
                f"X=None cannot answer for the {self._given.n_left_out} rows of weight zero, which "
                "'fit' left out. Drop them before 'fit', or pass X."
            )
        return super()._check_queries(X)

    def _graph_width(self) -> int:
        return self._index.n_rows + self._given.n_left_out

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        found = super().kneighbors(X, n_neighbors)
        if self._given.numbers is not None:
            with (home := place_of(found.indices)).active():
                numbers = ops.take(home.put(self._given.numbers), found.indices)
            found = found._replace(indices=numbers)
        return found if return_distance else found.indices

    def _vote_on_each_output(self, X: Any, rule: Any, width: int) -> tuple[Any, Place]:
        def decide(matches: Matches) -> tuple[Array, ...]:
            weights = self._ballots(matches)[1]
            return tuple(
                rule(
                    ops.take(each.codes, matches.indices), weights, each.n_classes, self._tie_break
                )
                for each in self._outputs
            )

        return self._decide(X, None, decide, width=width)

    def predict(self, X: Any) -> Array:
        """The class of each query; with `X=None`, of each training row, judged by the others."""
        if not self._more_labels:
            return super().predict(X)
        codes, home = self._vote_on_each_output(X, vote.winners, len(self._outputs))
        pairs = zip(self._outputs, codes, strict=True)
        return self._joined_predictions([labels.decode(each, home) for labels, each in pairs])

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote: (queries, classes), or a list of them, one per output."""
        if not self._more_labels:
            return super().predict_proba(X)
        width = sum(labels.n_classes for labels in self._outputs)
        shares, home = self._vote_on_each_output(X, vote.probabilities, width)
        return [home.put(each) for each in shares]

    def predict_multi_k(self, X: Any, ks: Iterable[int]) -> Array:
        """The prediction at each k of `ks`, from one search: (queries, len(ks))."""
        counts = check_ks(ks)
        if self._more_labels:
            raise ValueError("predict_multi_k needs a model that was fitted on one column of y.")
        codes, home = self._decide(
            X, max(counts), lambda matches: self._winners_by_k(matches, counts), width=len(counts)
        )
        return self._labels.decode(codes, home)
