"""Exact k-nearest-neighbour classification for large data sets, on CPU and GPU."""

# joblib and SciPy import these, which Python refuses to load once the main thread has ended.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401

from ._lazy import names_in_stub

__version__ = "0.3.0"

__getattr__, __all__ = names_in_stub(__name__)


def __dir__() -> list[str]:
    return list(__all__)
