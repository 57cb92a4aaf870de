"""Fast condensing."""

from ....backend import Array
from ....reduction import Classes, fast_condense, mask_of
from ....search import Index
from ...common.declaring import estimator
from .base import Reducer


@estimator
class FastCondensedNearestNeighbor(Reducer):
    """Keep few rows, by which 1-NN still classifies all the others rightly.

    This is fast condensing, FCNN1, which draws nothing at random. It starts from the row nearest
    each class mean. In each round, every kept row brings in the closest of the rows that it
    classifies wrongly. Noisy rows are all kept, so edit noisy data first.

    Parameters
    ----------
    $sampling_strategy
    $search_parameters

    Attributes
    ----------
    $reducer_attributes

    See Also
    --------
    CondensedNearestNeighbor : Reaches the same goal a row at a time.
    EditedNearestNeighbors : Drops the noisy rows.

    References
    ----------
    F. Angiulli (2007). Fast nearest neighbor condensation for large data sets classification. IEEE
    Transactions on Knowledge and Data Engineering 19.

    Examples
    --------
    >>> from gpuknn import FastCondensedNearestNeighbor
    >>> X, y = [[0], [1], [2], [6], [7], [8]], ["a", "a", "a", "b", "b", "b"]
    >>> FastCondensedNearestNeighbor().fit_resample(X, y)
    ([[1], [7]], ['a', 'b'])
    """

    def _keep(self, index: Index, classes: Classes, is_spared: Array) -> Array:
        return mask_of(index, fast_condense(index, classes, is_spared))
