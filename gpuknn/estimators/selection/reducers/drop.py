"""DROP1 to DROP5."""

from ....backend import Array
from ....reduction import DROP_VARIANTS, Classes, drop_rows
from ....search import Index
from ...common.base import check_count
from ...common.declaring import estimator
from .base import Reducer


@estimator
class DROP(Reducer):
    """Decremental reduction: drop a row if those that it votes for do as well without it.

    A row's associates are the rows that have it among their k nearest kept rows. The rows are
    visited in turn, and one goes if at least as many of its associates are classified rightly
    without it as with it. These votes are of exactly k rows, by distance and then by row.

    Parameters
    ----------
    variant : {1, 2, 3, 4, 5}, default=3
        1 visits in row order, and a dropped row stops being an associate. 2 visits by falling
        distance to the nearest kept row of another class. 3 first drops what Wilson editing would,
        and 4 only those of them that pass the test above. 5 makes one pass by rising distance, and
        then passes like 2's until none drops a row.
    n_neighbors : int, default=3
        The k of the votes. Use the same k to classify by the rows kept.
    $sampling_strategy
    $search_parameters

    Attributes
    ----------
    $reducer_attributes

    See Also
    --------
    IterativeCaseFiltering : Also edits and then condenses, but drops many rows at a time.

    References
    ----------
    D. R. Wilson and T. R. Martinez (2000). Reduction techniques for instance-based learning
    algorithms. Machine Learning 38.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuknn import DROP
    >>> X_kept, y_kept = DROP().fit_resample(*load_iris(return_X_y=True))
    >>> len(y_kept) < 30
    True
    """

    variant: int = 3
    n_neighbors: int = 3

    def _check_parameters(self) -> None:
        if check_count(self.variant, "variant") not in DROP_VARIANTS:
            raise ValueError(f"variant must be one of {DROP_VARIANTS}; got {self.variant!r}.")
        check_count(self.n_neighbors, "n_neighbors")

    def _keep(self, index: Index, classes: Classes, is_spared: Array) -> Array:
        k = index.check_k(self.n_neighbors, leave_self_out=True)
        return drop_rows(index, classes, k, int(self.variant), is_spared)
