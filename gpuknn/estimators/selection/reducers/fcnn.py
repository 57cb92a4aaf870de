"""Fast condensing."""

from ....backend import Array
from ....reduction import Classes, fast_condense, mask_of
from ....search import Index
from ...common.declaring import estimator
from .base import Reducer


@estimator
class FastCondensedNearestNeighbor(Reducer):
    """FCNN1 (Angiulli 2007), which needs no random order.

    The store starts with the row nearest each class mean. In each round, every stored row
    nominates the closest wrongly classified row of its cell, and all nominees join.

    Parameters
    ----------
    $sampling_strategy
    $search_parameters

    Attributes
    ----------
    $reducer_attributes
    """

    def _keep(self, index: Index, classes: Classes, is_spared: Array) -> Array:
        return mask_of(index, fast_condense(index, classes, is_spared))
