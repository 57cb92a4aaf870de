"""Holdout editing."""

from dataclasses import KW_ONLY
from typing import Any

from ....backend import Array
from ....reduction import Classes, holdout_edit
from ....search import Index
from ...common.declaring import estimator
from ...common.parameters import check_share, make_rng
from .base import Reducer


@estimator
class HoldoutEditing(Reducer):
    """Split the rows at random, and keep the test rows that 1-NN on the others gets right.

    Parameters
    ----------
    test_size : float, default=0.5
        The share of the rows that is tested, above 0 and below 1. The rest only judge, and are
        dropped.
    $random_state
    $sampling_strategy
    $search_parameters

    Attributes
    ----------
    $reducer_attributes

    See Also
    --------
    Multiedit : Tests every row, and repeats.
    EditedNearestNeighbors : Judges each row by all the others, and so keeps more.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuknn import HoldoutEditing
    >>> X_kept, y_kept = HoldoutEditing(random_state=0).fit_resample(*load_iris(return_X_y=True))
    >>> 60 < len(y_kept) <= 75
    True
    """

    test_size: float = 0.5
    _: KW_ONLY
    random_state: Any = None

    def _check_parameters(self) -> None:
        check_share(self.test_size, "test_size", allow_all=False)

    def _keep(self, index: Index, classes: Classes, is_spared: Array) -> Array:
        return holdout_edit(index, classes, self.test_size, make_rng(self.random_state))
