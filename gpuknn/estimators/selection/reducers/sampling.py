"""Random sampling."""

from dataclasses import KW_ONLY
from typing import Any

from ....backend import Array, to_numpy
from ....reduction import Classes, draw_from_classes, sample
from ....search import Index
from ...common.declaring import estimator
from ...common.parameters import check_share, make_rng
from .base import Reducer
from .strategy import class_counts, sets_counts


@estimator
class RandomSampling(Reducer):
    """Keep a random sample of the rows, drawn without replacement.

    Parameters
    ----------
    fraction : float, default=0.3
        The share to keep, above 0 and up to 1, to the nearest row. A class that the draw misses
        adds the row nearest its mean.
    stratify : bool, default=True
        Whether each class gets its own share of the sample.
    $random_state
    sampling_strategy : str, list, dict, float or callable, default="all"
        The classes that are sampled: "all"; "not minority" or "auto", all but the smallest;
        "majority", the largest; "not majority"; or those listed. The others keep every row.

        In place of `fraction`, it may give the rows to keep: as a dict from class to count, as a
        function of y that returns one or, for two classes, as the ratio of smaller to larger.
    $search_parameters

    Attributes
    ----------
    $reducer_attributes

    See Also
    --------
    SampledKNNClassifier : Samples, and then classifies.
    shrink : Finds a more accurate set of the same size.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuknn import RandomSampling
    >>> X_kept, y_kept = RandomSampling(0.04).fit_resample(*load_iris(return_X_y=True))
    >>> y_kept
    array([0, 0, 1, 1, 2, 2])
    """

    fraction: float = 0.3
    _: KW_ONLY
    stratify: bool = True
    random_state: Any = None

    def _check_parameters(self) -> None:
        check_share(self.fraction, "fraction", allow_all=True)

    def _keep(self, index: Index, classes: Classes, is_spared: Array) -> Array:
        return sample(classes, self.fraction, self.stratify, make_rng(self.random_state))

    def _keep_by_strategy(self, index: Index, classes: Classes, names: list[Any], y: Any) -> Array:
        if not sets_counts(self.sampling_strategy):
            return super()._keep_by_strategy(index, classes, names, y)
        counts = class_counts(self.sampling_strategy, names, to_numpy(classes.sizes()), y)
        return draw_from_classes(classes, counts, make_rng(self.random_state))
