"""Checks of the shares and seeds that the sampling estimators take."""

from numbers import Real

import numpy as np


def check_share(value: object, name: str, *, allow_all: bool) -> float:
    """`value` as a share above 0 and below 1, or up to 1 with `allow_all`."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    share = float(value) if is_number else 0.0  # type: ignore[arg-type]
    if not (0 < share < 1 or (allow_all and share == 1)):
        allowed = "(0, 1]" if allow_all else "(0, 1)"
        raise ValueError(f"{name} must be a number in {allowed}; got {value!r}.")
    return share


def make_rng(random_state: object) -> np.random.Generator:
    """A generator for a user's `random_state`; as in scikit-learn, None follows NumPy's seed."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return np.random.default_rng((random_state or np.random).randint(2**31, size=4))
    try:
        return np.random.default_rng(random_state)  # type: ignore[arg-type]
    except (TypeError, ValueError) as error:
        raise ValueError(
            "random_state must be None, an integer of at least 0, or a NumPy Generator or "
            f"RandomState; got {random_state!r}."
        ) from error
