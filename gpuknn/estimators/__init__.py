"""The public functions and estimators: they validate, encode labels, and compose."""

from .._lazy import names_in_stub

__getattr__, __all__ = names_in_stub(__name__)
