"""The k-nearest-neighbour classifier."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

from ..backend import ops
from ..backend.place import Array, is_foreign_array, place_of, to_numpy
from ..voting.vote import check_tie_break
from ..voting.weights import Weighting
from .base import check_count
from .labels import row_weights
from .voter import NeighborVoter


class KNeighborsClassifier(NeighborVoter):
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
    n_samples_fit_ : int
        The rows that vote, which excludes those of weight zero.
    device_, engine_ : str
    """

    _row_numbers: Array | None = None  # of the indexed rows in the user's X, if any were left out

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
        check_tie_break(self.tie_break)
        return self.tie_break

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Keep a copy of the rows `X` and their labels `y`.

        A row's `sample_weight` scales its vote. Rows of weight zero are left out; the others keep
        their numbers.
        """
        check_count(self.n_neighbors, "n_neighbors")
        check_tie_break(self.tie_break)
        Weighting(self.weights, self.temperature)
        index, labels = self._index_and_labels(X, y)
        weights, kept = row_weights(labels, self.class_weight, sample_weight), None
        if weights is not None and not weights.all():
            kept = index.place.put(ops.flatnonzero(weights > 0))
            index, weights = index.subset(kept), weights[weights > 0]
            labels = replace(labels, codes=ops.take(labels.codes, kept))
        if weights is not None:
            labels = replace(labels, weights=index.place.put(weights))
        self._adopt(X, index)
        self._adopt_labels(labels)
        self._row_numbers = kept
        return self

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        found = super().kneighbors(X, n_neighbors)
        if self._row_numbers is not None:
            numbers = place_of(found.indices).put(self._row_numbers)
            found = found._replace(indices=ops.take(numbers, found.indices))
        return found if return_distance else found.indices

    def predict_multi_k(self, X: Any, ks: Iterable[int]) -> Array:
        """The prediction at each k of `ks`, from one search: (queries, len(ks))."""
        values = to_numpy(ks).tolist() if is_foreign_array(ks) else ks
        if not isinstance(values, Iterable) or not (values := list(values)):
            raise ValueError(f"ks must list one or more values of k, such as [1, 5]; got {ks!r}.")
        counts = [check_count(k, "Each of ks") for k in values]
        codes, home = self._decide(
            X, max(counts), lambda matches: self._winners_by_k(matches, counts), width=len(counts)
        )
        return self._labels.decode(codes, home)
