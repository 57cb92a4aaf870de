"""Iterative case filtering."""

from ....backend import Array
from ....reduction import Classes, filter_cases
from ....search import Index
from ...common.base import check_count
from ...common.declaring import estimator
from .base import Reducer


@estimator
class IterativeCaseFiltering(Reducer):
    """ICF: Wilson editing, and then drop the rows that lie deep inside their class.

    A row's local set is the rows that are nearer than its nearest row of another class. Each pass
    drops, all at once, the rows whose local set is larger than the number of local sets that hold
    them. The time grows with the local sets, up to the square of a well separated class's size.

    Parameters
    ----------
    n_neighbors : int, default=3
        The k of Wilson editing.
    $sampling_strategy
    $search_parameters

    Attributes
    ----------
    $reducer_attributes

    See Also
    --------
    DROP : Also edits and then condenses, a row at a time.

    References
    ----------
    H. Brighton and C. Mellish (2002). Advances in instance selection for instance-based learning
    algorithms. Data Mining and Knowledge Discovery 6.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuknn import IterativeCaseFiltering
    >>> X_kept, y_kept = IterativeCaseFiltering().fit_resample(*load_iris(return_X_y=True))
    >>> len(y_kept) < 100
    True
    """

    n_neighbors: int = 3

    def _check_parameters(self) -> None:
        check_count(self.n_neighbors, "n_neighbors")

    def _keep(self, index: Index, classes: Classes, is_spared: Array) -> Array:
        k = index.check_k(self.n_neighbors, leave_self_out=True)
        return filter_cases(index, classes, k, is_spared)
