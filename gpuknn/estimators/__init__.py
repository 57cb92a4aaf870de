"""The public functions and estimators: they validate, encode labels, and compose."""

from .._lazy import homes_in_stub, names_in_stub

__getattr__, __all__ = names_in_stub(__name__)

#: The names of the reducers, which are the classes of `selection/reducers`, less its base.
REDUCERS = [
    name
    for name, home in homes_in_stub(__name__).items()
    if home and home.startswith("selection.reducers.") and home != "selection.reducers.base"
    if name[0].isupper()
]
