"""Hart condensing."""

from dataclasses import KW_ONLY
from typing import Any

from ....backend import Array, ops
from ....reduction import Classes, hart_condense, mask_of
from ....search import Index
from ...common.declaring import estimator
from ...common.parameters import make_rng
from .base import Reducer


@estimator
class CondensedNearestNeighbor(Reducer):
    """Keep a row only if 1-NN on the rows kept so far gets it wrong.

    This is Hart's condensing. It starts with the first row visited, or with all the rows of spared
    classes, and passes repeat until one adds nothing. The work is batched, and the result is that
    of the row-by-row original. Noisy rows are all kept, so edit noisy data first.

    Parameters
    ----------
    shuffle : bool, default=True
        Whether to visit the rows in a random order, rather than as given.
    $random_state
    $sampling_strategy
    $search_parameters

    Attributes
    ----------
    $reducer_attributes

    See Also
    --------
    FastCondensedNearestNeighbor : Reaches the same goal with no random order.
    EditedNearestNeighbors : Drops the noisy rows.

    References
    ----------
    P. E. Hart (1968). The condensed nearest neighbor rule. IEEE Transactions on Information
    Theory 14.

    Examples
    --------
    >>> from gpuknn import CondensedNearestNeighbor
    >>> X, y = [[0], [1], [2], [6], [7], [8]], ["a", "a", "a", "b", "b", "b"]
    >>> CondensedNearestNeighbor(shuffle=False).fit_resample(X, y)
    ([[0], [6]], ['a', 'b'])
    """

    _: KW_ONLY
    shuffle: bool = True
    random_state: Any = None

    def _keep(self, index: Index, classes: Classes, is_spared: Array) -> Array:
        order = index.place.arange(index.n_rows)
        if self.shuffle:
            order = index.place.put(make_rng(self.random_state).permutation(index.n_rows))
        spared = ops.flatnonzero(is_spared)
        order = index.place.xp.concat([spared, order[~ops.take(is_spared, order)]])
        return mask_of(index, hart_condense(index, classes, order, n_first=max(1, spared.shape[0])))
