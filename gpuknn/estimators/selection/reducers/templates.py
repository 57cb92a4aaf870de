"""Template reduction."""

from dataclasses import KW_ONLY
from numbers import Real

from ....backend import Array
from ....reduction import MULTICLASS, Classes, templates_of
from ....search import Index
from ...common.declaring import estimator
from .base import Reducer


def check_rule(alpha: object, multiclass: object, allowed: str = "a number above 1") -> None:
    if not isinstance(alpha, Real) or not float(alpha) > 1:
        raise ValueError(f"alpha must be {allowed}; got {alpha!r}.")
    if multiclass not in MULTICLASS:
        raise ValueError(f"multiclass must be one of {MULTICLASS}; got {multiclass!r}.")


@estimator
class TemplateReduction(Reducer):
    """Drop the rows that lie deep inside their class.

    This is TRKNN. A row's chain goes to its nearest row of another class, and from there to the
    nearest row of its own class. The row is dropped if the first step is more than `alpha` times
    the second. Noise makes short second steps, so edit noisy data first.

    Parameters
    ----------
    alpha : float, default=1.2
        A number above 1. A larger one keeps more rows.
    $multiclass
    $sampling_strategy
    $search_parameters

    Attributes
    ----------
    $reducer_attributes

    See Also
    --------
    TWKNNClassifier : Chooses `alpha` by held-out accuracy, and classifies.
    nearest_neighbor_chains : Gives the chains.

    References
    ----------
    H. A. Fayed and A. F. Atiya (2009). A novel template reduction approach for the K-nearest
    neighbor method. IEEE Transactions on Neural Networks 20.

    Examples
    --------
    >>> from gpuknn import TemplateReduction
    >>> X, y = [[0], [1], [2], [6], [7], [8]], ["a", "a", "a", "b", "b", "b"]
    >>> TemplateReduction().fit_resample(X, y)
    ([[2], [6]], ['a', 'b'])
    """

    alpha: float = 1.2
    _: KW_ONLY
    multiclass: str = "pairwise"

    def _check_parameters(self) -> None:
        check_rule(self.alpha, self.multiclass)

    def _keep(self, index: Index, classes: Classes, is_spared: Array) -> Array:
        return templates_of(index, classes, float(self.alpha), self.multiclass)
