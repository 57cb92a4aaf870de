"""Wilson editing."""

from dataclasses import KW_ONLY

from ....backend import Array
from ....reduction import Classes, repeated_wilson, wilson_edit
from ....search import Index
from ...common.base import check_count
from ...common.declaring import estimator
from .base import Reducer


@estimator
class EditedNearestNeighbors(Reducer):
    """Wilson editing: drop every row that its k nearest other rows outvote, all at once.

    Parameters
    ----------
    n_neighbors : int
    repeat : bool
        Edit the rows left again, until none is dropped.
    $sampling_strategy
    $search_parameters

    Attributes
    ----------
    $reducer_attributes
    """

    n_neighbors: int = 3
    _: KW_ONLY
    repeat: bool = False

    def _check_parameters(self) -> None:
        check_count(self.n_neighbors, "n_neighbors")

    def _keep(self, index: Index, classes: Classes, is_spared: Array) -> Array:
        k = index.check_k(self.n_neighbors, leave_self_out=True)
        if self.repeat:
            return repeated_wilson(index, classes, k, is_spared)
        return wilson_edit(index, classes, k)
