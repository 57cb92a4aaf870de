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

    Parameters
    ----------
    n_splits : int, at least 3
    patience : int
        Stop after this many passes in a row that drop nothing.
    $random_state
    $sampling_strategy
    $search_parameters

    Attributes
    ----------
    $reducer_attributes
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
