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
    fraction : float in (0, 1]
        The share to keep, to the nearest row. A class that the draw misses adds the row nearest
        its mean.
    stratify : bool
        Give each class its own share of the sample.
    $random_state
    $sampling_strategy
        In place of `fraction`, it may also give the rows to keep: as a dict from class to count, as
        a function of y that returns one or, for two classes, as the ratio of smaller to larger.
    $search_parameters

    Attributes
    ----------
    $reducer_attributes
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
