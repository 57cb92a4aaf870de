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
    """Keep only the rows near a class boundary, and classify by their distance-weighted vote.

    This is TWKNN, of Yang, Song and Li (2011): `TemplateReduction`, and then Dudani's weights.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows vote. It is capped at the rows kept.
    alpha : "auto" or float, default="auto"
        A number above 1; a larger one keeps more rows. "auto" takes the smallest value, of a grid
        from 1.05 to 5, that costs at most half a point of accuracy on a held-out fifth of the rows.
        If there is none, or the fifth has fewer than 200 rows, it keeps every row.
    $multiclass
    $random_state
    $search_parameters

    Attributes
    ----------
    alpha_ : float
        The value used. It is infinite if "auto" chose to keep every row.
    sample_indices_ : array of shape (kept,)
        The numbers of the rows kept, ascending.
    $classifier_attributes

    See Also
    --------
    TemplateReduction : The reduction alone.

    Notes
    -----
    `kneighbors`, and `X=None`, refer to the rows kept rather than all those given to `fit`.

    Examples
    --------
    >>> from gpuknn import TWKNNClassifier
    >>> X, y = [[0], [1], [2], [6], [7], [8]], ["a", "a", "a", "b", "b", "b"]
    >>> model = TWKNNClassifier(alpha=1.3).fit(X, y)
    >>> model.sample_indices_.tolist(), model.predict([[0]]).tolist()
    ([1, 2, 3, 4], ['a'])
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
        """Choose `alpha_`, and keep a copy of the rows that it spares, with their labels.

        Parameters
        ----------
        $rows
        $labels

        Returns
        -------
        $self
        """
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
