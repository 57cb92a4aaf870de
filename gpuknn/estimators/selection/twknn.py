"""Template reduction and a weighted vote, as one classifier."""

import math
from dataclasses import KW_ONLY
from typing import Any, Self

from ...reduction import (
    choose_alpha,
    kept_rows,
    templates_of,
)
from ...voting import VoteRule, Weighting
from ..common.declaring import estimator
from ..common.indexed import IndexedState
from ..common.parameters import make_rng
from ..common.state import FittedAttribute
from .choosing import ReducingClassifier, classes_of
from .reducers.templates import check_rule

_DUDANI = Weighting("dudani")


@estimator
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
    $search_parameters

    Attributes
    ----------
    classes_ : array of shape (classes,)
    alpha_ : float
        The value used; infinity if "auto" chose to keep every row.
    sample_indices_ : array of shape (n_samples_fit_,)
        The rows that vote, ascending.
    """

    _fixed_at_fit = (*ReducingClassifier._fixed_at_fit, "alpha", "multiclass", "random_state")

    alpha_ = FittedAttribute()

    n_neighbors: int = 5
    _: KW_ONLY
    alpha: float | str = "auto"
    multiclass: str = "pairwise"
    random_state: Any = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        alpha = math.inf if self.alpha == "auto" else self.alpha
        check_rule(alpha, self.multiclass, "'auto' or a number above 1")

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
            kept = kept_rows(index, classes, templates_of(index, classes, alpha, self.multiclass))
        self._adopt(self._state_of_kept(X, index, labels, kept, alpha_=alpha))
        return self
