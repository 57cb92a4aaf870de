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
    """TRKNN (Fayed and Atiya 2009): drop the rows that lie deep inside their class.

    A row goes if the first step of its chain is more than `alpha` times the second; see
    `nearest_neighbor_chains`. Noise makes short second steps, so edit noisy data first.

    Parameters
    ----------
    alpha : float above 1
        A larger value keeps more rows.
    multiclass : "pairwise" or "rest"
        Keep a row that any one other class spares, or treat all other classes as one, which drops
        far more.
    $sampling_strategy
    $search_parameters

    Attributes
    ----------
    $reducer_attributes
    """

    alpha: float = 1.2
    _: KW_ONLY
    multiclass: str = "pairwise"

    def _check_parameters(self) -> None:
        check_rule(self.alpha, self.multiclass)

    def _keep(self, index: Index, classes: Classes, is_spared: Array) -> Array:
        return templates_of(index, classes, float(self.alpha), self.multiclass)
