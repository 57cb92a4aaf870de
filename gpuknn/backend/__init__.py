"""The device switch, transfers, threads, and the operations that the Array API lacks."""

from .._lazy import names_in_stub

__getattr__, __all__ = names_in_stub(__name__)
