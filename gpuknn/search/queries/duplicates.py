"""Which training rows are copies of each other."""

from ...backend import Array, ops, place_of
from ...inputs import is_sparse
from ..engines.deduplicated import runs_of_copies, typical_copies
from ..index import Index

_SAMPLE_ROWS = 512


def has_copies(index: Index, many: float) -> bool:
    """Whether a typical row seems to have more than `many` copies."""
    if is_sparse(index.rows):
        return False
    sample = index.take(ops.scattered_order(index.place, index.n_rows, _SAMPLE_ROWS))
    return typical_copies(sample, index.n_rows) > many


def kinds_of_rows(index: Index) -> Array | None:
    """A number for each row that only its copies share; None if they are too few to matter."""
    if not has_copies(index, 8):
        return None
    with (home := place_of(index.rows)).active():
        order, is_first = runs_of_copies(index.rows, index.threads)
        kinds = home.empty(index.n_rows, home.xp.int64)
        ops.put(kinds, order, ops.run_numbers(is_first))
    return index.place.put(kinds)
