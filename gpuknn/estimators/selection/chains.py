"""Nearest-neighbour chains, and the reducer and classifier that are built on them."""

import math
from numbers import Real
from typing import Any, Self

from ...backend import Array, is_foreign_array, place_of, to_numpy
from ...reduction import (
    MULTICLASS,
    Chains,
    Classes,
    Linker,
    chain_ratios,
    choose_alpha,
    follow,
    kept_rows,
)
from ...search import Index
from ...voting import VoteRule, Weighting
from ..common.indexed import IndexedState
from ..common.indexing import index_of
from ..common.labels import Labels, check_labels, encode_labels
from ..common.parameters import make_rng
from ..common.state import FittedAttribute
from .reducer import Reducer, ReducingClassifier, classes_of

_DUDANI = Weighting("dudani")


def nearest_neighbor_chains(
    X: Any,
    y: Any,
    *,
    against: Any = None,
    metric: Any = "euclidean",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    device: str | None = None,
    n_jobs: int | None = None,
) -> Chains:
    """Follow each row's chain to the class boundary.

    A chain goes from the row to its nearest row in the other class, then to that row's nearest in
    the first class, and so on until two rows are each other's nearest. Its steps never lengthen.

    Parameters
    ----------
    X : array of shape (rows, columns)
    y : array of shape (rows,)
    against : label, optional
        The other class; the chain of one of its own rows is that row alone. None runs each chain
        against all other classes together.
    metric, p, metric_params, device, n_jobs
        As for `NearestNeighbors`.

    Returns
    -------
    Chains
        `indices` (rows, longest) starts with the row itself and is padded with -1; `distances`
        (rows, longest - 1) has the length of each step and is padded with NaN; `lengths` (rows,)
        counts the rows in each chain. All are in the library and on the device of `X`.
    """
    if metric == "precomputed":
        raise ValueError("Chains need the rows themselves, not metric='precomputed'.")
    index = index_of(X, metric, p, metric_params, y=y, device=device, n_jobs=n_jobs, copy=False)
    labels = encode_labels(check_labels(y, index.n_rows), index.place)
    with index.place.active():
        linker = Linker(index, Classes(labels.codes, labels.n_classes))
        if against is None:
            links = linker.against_rest()
        else:
            links = linker.against_one(_code_of(against, labels))
        chains = follow(index, links)
    return Chains(*map(place_of(X).put, chains))


def _code_of(label: Any, labels: Labels) -> int:
    names = to_numpy(labels.classes)
    label = to_numpy(label) if is_foreign_array(label) else label
    if to_numpy(label).ndim or label not in list(names):
        raise ValueError(f"against must be None or one of the classes {names}; got {label!r}.")
    return list(names).index(label)


def _check_rule(alpha: object, multiclass: object, allowed: str = "a number above 1") -> None:
    if not isinstance(alpha, Real) or not float(alpha) > 1:
        raise ValueError(f"alpha must be {allowed}; got {alpha!r}.")
    if multiclass not in MULTICLASS:
        raise ValueError(f"multiclass must be one of {MULTICLASS}; got {multiclass!r}.")


def _templates(index: Index, classes: Classes, alpha: float, multiclass: str) -> Array:
    if alpha == math.inf:
        return index.place.full(index.n_rows, True, index.place.xp.bool)
    return chain_ratios(index, classes, multiclass, alpha) <= alpha


class TemplateReduction(Reducer):
    """TRKNN (Fayed and Atiya 2009): drop the rows that lie deep inside their class.

    A row goes if the first step of its chain is more than `alpha` times the second; see
    `nearest_neighbor_chains`. Noise makes short second steps, so edit noisy data first.

    Parameters
    ----------
    alpha : float above 1
        A larger value keeps more rows.
    multiclass : "pairwise" or "rest"
        Keep a row that any one other class spares, or treat all other classes as one, which drops
        far more.
    metric, p, metric_params, n_jobs, device
        As for `NearestNeighbors`.

    Attributes
    ----------
    sample_indices_ : array of shape (kept,)
        The rows kept, ascending.
    """

    _takes_sparse = True

    def __init__(
        self,
        alpha: float = 1.2,
        *,
        multiclass: str = "pairwise",
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.alpha = alpha
        self.multiclass = multiclass
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    def _check_parameters(self) -> None:
        _check_rule(self.alpha, self.multiclass)

    def _keep(self, index: Index, classes: Classes) -> Array:
        return _templates(index, classes, float(self.alpha), self.multiclass)


class TWKNNClassifier(ReducingClassifier):
    """TWKNN (Yang, Song and Li 2011): template reduction, then a vote with Dudani's weights.

    Parameters
    ----------
    n_neighbors : int
        Capped at the rows kept.
    alpha : "auto" or float above 1
        As for `TemplateReduction`. "auto" takes the smallest value, of a grid from 1.05 to 5, that
        costs at most half a point of accuracy on a stratified fifth of the rows. If there is none,
        or the fifth has fewer than 200 rows, it keeps every row.
    multiclass : "pairwise" or "rest"
        As for `TemplateReduction`.
    random_state : int, numpy.random.Generator or RandomState, optional
        Draws the fifth.
    metric, p, metric_params, n_jobs, device
        As for `NearestNeighbors`.

    Attributes
    ----------
    classes_ : array of shape (classes,)
    alpha_ : float
        The value used; infinity if "auto" chose to keep every row.
    sample_indices_ : array of shape (n_samples_fit_,)
        The rows that vote, ascending.
    """

    _takes_sparse = True
    _fixed_at_fit = (*ReducingClassifier._fixed_at_fit, "alpha", "multiclass", "random_state")

    alpha_ = FittedAttribute()

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        alpha: float | str = "auto",
        multiclass: str = "pairwise",
        random_state: Any = None,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.alpha = alpha
        self.multiclass = multiclass
        self.random_state = random_state
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    def _check_parameters(self) -> None:
        super()._check_parameters()
        alpha = math.inf if self.alpha == "auto" else self.alpha
        _check_rule(alpha, self.multiclass, "'auto' or a number above 1")

    def _vote_rule(self, state: IndexedState) -> VoteRule:
        return VoteRule(state.index.metric, _DUDANI)

    def fit(self, X: Any, y: Any) -> Self:
        """Choose alpha, and keep a copy of the rows of `X` that it spares, with their labels."""
        self._check_parameters()
        index, labels = self._index_and_labels(X, y, copy=False)
        classes = classes_of(labels)
        with index.place.active():
            if self.alpha == "auto":
                rng, k = make_rng(self.random_state), self.n_neighbors
                alpha = choose_alpha(index, classes, k, _DUDANI, self.multiclass, rng)
            else:
                alpha = float(self.alpha)
            kept = kept_rows(index, classes, _templates(index, classes, alpha, self.multiclass))
        self._adopt(self._state_of_kept(X, index, labels, kept, alpha_=alpha))
        return self
