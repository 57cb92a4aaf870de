"""Declaring an estimator's parameters as fields, with the shared ones written once."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeVar, dataclass_transform

Estimator = TypeVar("Estimator", bound=type)


@dataclass_transform(eq_default=False)
def estimator(cls: Estimator) -> Estimator:
    """Make the constructor that scikit-learn wants from the fields."""
    dataclass(eq=False, repr=False, match_args=False)(cls)
    return cls


@estimator
class SearchParameters:
    """The parameters of every estimator that searches."""

    _: KW_ONLY
    metric: Any = "minkowski"
    p: float = 2
    metric_params: dict[str, Any] | None = None
    n_jobs: int | None = None
    device: str | None = None


@estimator
class TreeParameters(SearchParameters):
    """Those of the estimators that carry scikit-learn's names."""

    _: KW_ONLY
    algorithm: str = "auto"
    leaf_size: int = 30
