"""Which training rows are duplicates of each other."""

from ...backend import Array, ops, place_of
from ...inputs import is_sparse
from ..engines.deduplicated import runs_of_duplicates, typical_duplicates
from ..index import Index

_SAMPLE_ROWS = 512


def has_duplicates(index: Index, many: float) -> bool:
    """Whether a typical row seems to have more than `many` duplicates."""
    if is_sparse(index.rows):
        return False
    sample = index.take(ops.scattered_order(index.place, index.n_rows, _SAMPLE_ROWS))
    return typical_duplicates(sample, index.n_rows) > many


def duplicate_numbers(index: Index) -> Array | None:
    """A number for each row that only its duplicates share; None if they are too few to matter."""
    if not has_duplicates(index, 8):
        return None
    with (home := place_of(index.rows)).active():
        order, is_first = runs_of_duplicates(index.rows, index.threads)
        numbers = home.empty(index.n_rows, home.xp.int64)
        ops.put(numbers, order, ops.run_numbers(is_first))
    return index.place.put(numbers)
