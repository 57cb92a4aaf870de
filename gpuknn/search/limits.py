"""How many neighbours a user may ask for."""

from numbers import Integral

MAX_RESULTS = 2**31


def check_k(k: object, n_rows: int, leave_self_out: bool, name: str = "n_neighbors") -> int:
    """A user's k, which `n_rows` training rows must be able to fill."""
    if not isinstance(k, Integral) or isinstance(k, bool):
        raise TypeError(f"{name} must be an integer of at least 1; got {k!r}.")
    available = n_rows - leave_self_out
    if not 1 <= int(k) <= available:
        others = ", and each row is left out of its own neighbours" if leave_self_out else ""
        raise ValueError(
            f"Expected 1 <= {name} <= {available}, but {name} = {k}: there are "
            f"n_samples_fit = {n_rows} training rows{others}."
        )
    return int(k)


def check_result_size(n_queries: int, k: int, unit: str = "neighbours") -> None:
    if n_queries * k > MAX_RESULTS:
        raise ValueError(
            f"{n_queries:,} queries times {k:,} {unit} is more than the limit of "
            f"{MAX_RESULTS:,} results. Ask in batches, or for fewer {unit}."
        )
