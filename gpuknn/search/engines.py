"""Which engine serves a job."""

from ..backend.place import Place
from .engine import Engine
from .metrics import Metric
from .portable import PortableEngine


def choose_engine(place: Place, metric: Metric, wish: str, n_terms: float) -> Engine:
    """The engine for a job of `n_terms` (queries x rows x columns), given the `engine` setting."""
    return PortableEngine(place)
