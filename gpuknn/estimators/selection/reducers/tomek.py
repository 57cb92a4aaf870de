"""Tomek links."""

from ....backend import Array
from ....reduction import Classes, without_tomek_links
from ....search import Index
from ...common.declaring import estimator
from .base import Reducer


@estimator
class TomekLinks(Reducer):
    """Drop both rows of each pair of mutual nearest neighbours whose labels differ.

    Parameters
    ----------
    $sampling_strategy
    $search_parameters

    Attributes
    ----------
    $reducer_attributes
    """

    def _keep(self, index: Index, classes: Classes, is_spared: Array) -> Array:
        return without_tomek_links(index, classes)
