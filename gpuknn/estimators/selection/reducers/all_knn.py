"""All-kNN editing."""

from ....backend import Array
from ....reduction import Classes, all_knn_edit
from ....search import Index
from ...common.base import check_count
from ...common.declaring import estimator
from .base import Reducer


@estimator
class AllKNN(Reducer):
    """Drop every row that its k nearest other rows outvote at any k up to `n_neighbors`.

    All rows are judged at once, from one search. imbalanced-learn's class of this name edits again
    at each k, among the rows left.

    Parameters
    ----------
    n_neighbors : int, default=3
        The largest k.
    $sampling_strategy
    $search_parameters

    Attributes
    ----------
    $reducer_attributes

    See Also
    --------
    EditedNearestNeighbors : Votes at one k, and so drops fewer rows.

    References
    ----------
    I. Tomek (1976). An experiment with the edited nearest-neighbor rule. IEEE Transactions on
    Systems, Man, and Cybernetics 6.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuknn import AllKNN
    >>> len(AllKNN().fit(*load_iris(return_X_y=True)).sample_indices_)
    144
    """

    n_neighbors: int = 3

    def _check_parameters(self) -> None:
        check_count(self.n_neighbors, "n_neighbors")

    def _keep(self, index: Index, classes: Classes, is_spared: Array) -> Array:
        return all_knn_edit(index, classes, index.check_k(self.n_neighbors, leave_self_out=True))
