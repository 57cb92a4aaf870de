"""Random sampling."""

from dataclasses import KW_ONLY
from typing import Any

from ....backend import Array
from ....reduction import Classes, sample
from ....search import Index
from ...common.declaring import estimator
from ...common.parameters import check_share, make_rng
from ..choosing import RowChooser
from .base import Reducer


class Sampler(RowChooser):
    """What `RandomSampling` shares with the classifier that samples."""

    fraction: float
    stratify: bool
    random_state: Any

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_share(self.fraction, "fraction", allow_all=True)

    def _keep(self, index: Index, classes: Classes) -> Array:
        return sample(classes, self.fraction, self.stratify, make_rng(self.random_state))


@estimator
class RandomSampling(Sampler, Reducer):
    """Keep a random sample of the rows, drawn without replacement.

    Parameters
    ----------
    fraction : float in (0, 1]
        The share to keep, to the nearest row. A class that the draw misses adds the row nearest
        its mean.
    stratify : bool
        Give each class its own share of the sample.
    $random_state
    $search_parameters

    Attributes
    ----------
    $reducer_attributes
    """

    fraction: float = 0.3
    _: KW_ONLY
    stratify: bool = True
    random_state: Any = None
