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

    See Also
    --------
    EditedNearestNeighbors : Drops the rows that several neighbours outvote.

    References
    ----------
    I. Tomek (1976). Two modifications of CNN. IEEE Transactions on Systems, Man, and Cybernetics 6.

    Examples
    --------
    >>> from gpuknn import TomekLinks
    >>> X, y = [[0], [2], [5], [6], [9], [11]], ["a", "a", "a", "b", "b", "b"]
    >>> TomekLinks().fit(X, y).sample_indices_
    array([0, 1, 4, 5])
    """

    def _keep(self, index: Index, classes: Classes, is_spared: Array) -> Array:
        return without_tomek_links(index, classes)
