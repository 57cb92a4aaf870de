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
    """Drop every row whose label loses the vote of its k nearest other rows.

    This is Wilson editing, which removes noise and smooths the boundary. All rows are judged at
    once. A rare class looks like noise, so spare it with `sampling_strategy`.

    Parameters
    ----------
    $editing_parameters
    $sampling_strategy
    $search_parameters

    Attributes
    ----------
    $reducer_attributes

    See Also
    --------
    AllKNN : Votes at every k up to a maximum, and so drops more rows.
    audit_labels : Ranks the doubtful labels, and drops nothing.

    References
    ----------
    D. L. Wilson (1972). Asymptotic properties of nearest neighbor rules using edited data. IEEE
    Transactions on Systems, Man, and Cybernetics 2.

    Examples
    --------
    >>> from gpuknn import EditedNearestNeighbors
    >>> X, y = [[0], [1], [2], [3], [7], [8], [9]], ["a", "b", "a", "a", "b", "b", "b"]
    >>> EditedNearestNeighbors().fit(X, y).sample_indices_
    array([0, 2, 3, 4, 5, 6])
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
