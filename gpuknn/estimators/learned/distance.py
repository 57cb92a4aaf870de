"""`LearnedDistance`: the learned map as a transformer."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from ...backend import HOST, Array, choose_place, place_of
from ...inputs import coded_training_rows
from ...learning import LabeledRows
from ..common.declaring import estimator
from ..common.features import Features
from ..common.parameters import make_rng
from ..common.state import State
from .base import Learner, codes_of


@dataclass(frozen=True, eq=False, kw_only=True)
class DistanceState(State):
    features: Features


@estimator
class LearnedDistance(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Learner):
    """Map rows to points among which the nearest, by Euclidean distance, share a class.

    This is neighbourhood components analysis, trained in batches, with a small network as the map.
    It takes arrays, and data frames with text, dates and missing values.

    Parameters
    ----------
    n_components : int, default=64
        The number of columns of the result.
    hidden_units : int or None, default=256
        The width of a network's hidden layer. With 0, the map is linear in the features. None is
        from 128 to 512: more for many rows, and fewer for very many features.
    $learning_parameters

    Attributes
    ----------
    $learning_attributes
    $column_attributes

    See Also
    --------
    LearnedKNNClassifier : The same map, with a vote that is tuned on rows which it has not seen.

    Notes
    -----
    The map has seen the training labels. Whatever judges the mapped training rows by each other,
    such as a later step's `cv_scores_`, is therefore too hopeful. Score the whole pipeline instead.

    References
    ----------
    J. Goldberger, S. Roweis, G. Hinton and R. Salakhutdinov (2004). Neighbourhood components
    analysis. Advances in Neural Information Processing Systems 17.

    H.-J. Ye, H.-H. Yin and D.-C. Zhan (2024). Modern neighborhood components analysis.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from gpuknn import LearnedDistance
    >>> X, y = load_wine(return_X_y=True)
    >>> LearnedDistance(2, random_state=0).fit(X, y).transform(X).shape
    (178, 2)
    """

    n_components: int = 64
    _: KW_ONLY
    hidden_units: int | None = 256
    max_steps: int | None = None
    random_state: Any = None
    n_jobs: int | None = None
    device: str | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return self._latest_state().learned["mapping"].width

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn the map. No rows are kept.

        Parameters
        ----------
        $dense_rows
            A frame may hold text, dates and missing values.
        $labels
        groups : array of shape (rows,), default=None
            A name or number for each row. Rows then learn only from those of other groups.

        Returns
        -------
        $self
        """
        # A map that had memorised meaningless labels would flatter every later step.
        settings = self._settings()._replace(has_fixed_width=True, margin=2.0)
        rng = make_rng(self.random_state)
        rows, categories = coded_training_rows(X, self._threads(HOST), copy=False)
        (n_rows, n_columns), fixed = rows.shape, self._fixed_parameters()
        features, codes = Features.of(X, n_columns, self), codes_of(y, n_rows, "y")
        groups = self._group_codes(groups, rows)
        data = LabeledRows(rows, choose_place(rows, self.device), codes, groups, np.arange(n_rows))
        learned = {
            "mapping": self._learn(data, categories, settings, rng),
            "categories": categories,
        }
        self._adopt(DistanceState(parameters=fixed, features=features, learned=learned))
        return self

    def transform(self, X: Any) -> Array:
        """Map rows to the learned space.

        Parameters
        ----------
        X : array or data frame of shape (rows, columns)
            Any rows with the columns of the training rows.

        Returns
        -------
        points : float32 array of shape (rows, n_components)
            The mapped rows, in the array library of X.
        """
        state = self._fitted()
        rows = self._coded(state, X)
        place = choose_place(rows, self.device)
        return place_of(X).put(state.learned["mapping"](rows, place, self._threads(place)))
