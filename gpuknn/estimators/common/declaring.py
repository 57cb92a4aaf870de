"""Declaring an estimator's parameters as fields, with the shared ones written once."""

from dataclasses import KW_ONLY, dataclass
from inspect import cleandoc
from string import Template
from typing import Any, TypeVar, dataclass_transform

Estimator = TypeVar("Estimator", bound=type)

#: Each stands in a docstring as "$name", on a line of its own.
_ENTRIES = {
    "random_state": """
        random_state : int, numpy.random.Generator or RandomState, default=None
            Seeds the random draws. None follows NumPy's global seed.""",
    "sampling_strategy": """
        sampling_strategy : str or list of classes, default="all"
            The classes that may lose rows: "all"; "not minority" or "auto", all but the smallest;
            "majority", the largest; "not majority"; or those listed. The others keep every row.""",
    "search_parameters": """
        metric : str or callable, default="minkowski"
            The distance: any that `NearestNeighbors` takes, except "precomputed".
        p : float, default=2
            The power of the Minkowski metric.
        metric_params : dict, default=None
            The metric's own parameters, such as "w", "V", "VI" or "categorical".
        n_jobs : int, default=None
            CPU threads. None and -1 use every core.
        device : {"auto", "cpu", "cuda", "cuda:N"}, default=None
            Where to compute. None defers to `set_config`.""",
    "learning_parameters": """
        max_steps : int, default=None
            The most training steps before the cool-down. None grows with the root of the rows.
        random_state : int, numpy.random.Generator or RandomState, default=None
            A seed repeats the training on one machine. None follows NumPy's global seed.
        n_jobs : int, default=None
            CPU threads. None and -1 use every core.
        device : {"auto", "cpu", "cuda", "cuda:N"}, default=None
            Where to compute. None defers to `set_config`. "auto" trains where the rows are.""",
    "learning_attributes": """
        feature_importances_ : array of shape (columns,)
            Each column's share of the distances between rows.
        is_learned_ : bool
            False if learning did not beat the plain distance on held-out rows, which was kept.
        n_steps_ : int
            The training steps taken.""",
    "reducer_attributes": """
        sample_indices_ : array of shape (kept,)
            The rows kept, ascending.
        n_samples_fit_ : int
            The number of rows before reducing.""",
}


def documented(cls: Estimator) -> Estimator:
    """Fill the shared entries into the docstring."""
    if cls.__doc__:
        entries = {name: cleandoc(text) for name, text in _ENTRIES.items()}
        cls.__doc__ = Template(cleandoc(cls.__doc__)).substitute(entries)
    return cls


@dataclass_transform(eq_default=False)
def estimator(cls: Estimator) -> Estimator:
    """Make the constructor that scikit-learn wants from the fields, and fill in the docstring."""
    dataclass(eq=False, repr=False, match_args=False)(documented(cls))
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
