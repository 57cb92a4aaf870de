"""Multiedit."""

from dataclasses import KW_ONLY
from typing import Any

from ....backend import Array
from ....reduction import Classes, multiedit_rows
from ....search import Index
from ...common.base import check_count
from ...common.declaring import estimator
from ...common.parameters import make_rng
from .base import Reducer


@estimator
class Multiedit(Reducer):
    """Split into random blocks, drop the rows that 1-NN on the next block gets wrong, and repeat.

    It clears the region where classes overlap. It is severe on small or sparse classes, since each
    row is judged by only one block.

    Parameters
    ----------
    n_splits : int, default=3
        The number of blocks, at least 3.
    patience : int, default=5
        It stops after this many passes in a row that drop nothing.
    $random_state
    $sampling_strategy
    $search_parameters

    Attributes
    ----------
    $reducer_attributes

    See Also
    --------
    EditedNearestNeighbors : Judges each row by all the others, and so keeps more.

    References
    ----------
    P. A. Devijver and J. Kittler (1982). Pattern Recognition: A Statistical Approach.
    Prentice Hall.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuknn import Multiedit
    >>> X_kept, y_kept = Multiedit(random_state=0).fit_resample(*load_iris(return_X_y=True))
    >>> 100 < len(y_kept) < 150
    True
    """

    n_splits: int = 3
    _: KW_ONLY
    patience: int = 5
    random_state: Any = None

    def _check_parameters(self) -> None:
        check_count(self.n_splits, "n_splits", minimum=3)
        check_count(self.patience, "patience")

    def _keep(self, index: Index, classes: Classes, is_spared: Array) -> Array:
        rng = make_rng(self.random_state)
        return multiedit_rows(index, classes, int(self.n_splits), self.patience, rng, is_spared)
