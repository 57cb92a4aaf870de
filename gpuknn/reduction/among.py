"""Questions from some training rows to others, which are gathered a block at a time."""

from collections.abc import Callable

from ..backend import Array, fill_blocks, memory_share, ops, scratch_bytes, spans
from ..search import Index, Matches, nearest_in_rows, rows_in_copy

# For fewer queries than this, masking rows that are already prepared beats preparing a subset.
_FEW_QUERIES = 256
# So it does when the subset would have to be copied in more parts than this.
_MOST_COPIES = 2


def _in_blocks(index: Index, rows: Array, k: int, search: Callable[[Array], Matches]) -> Matches:
    def ask(block: slice) -> Matches:
        with memory_share(0.7):
            return search(index.take(rows[block]))

    size = scratch_bytes() // (4 * (8 * index.n_columns + 16 * k))
    return Matches(*fill_blocks(ask, spans(rows.shape[0], size), blas=False))


def nearest_in(target: Index, index: Index, rows: Array, k: int) -> Matches:
    """The k nearest rows of `target` for the given `rows` of `index`."""
    return _in_blocks(index, rows, k, lambda queries: target.nearest(queries, k))


def nearest_among(index: Index, rows: Array, is_candidate: Array, k: int = 1) -> Matches:
    """The k nearest rows in the mask `is_candidate` for each of `rows`, which may be in it too."""
    place, candidates = index.place, ops.flatnonzero(is_candidate)
    if rows.shape[0] > _FEW_QUERIES and candidates.shape[0] <= _MOST_COPIES * rows_in_copy(index):
        return nearest_in_rows(index, candidates, index.rows, rows, k)
    groups = place.xp.astype(is_candidate, place.xp.int64)

    def search(queries: Array) -> Matches:
        left_out = place.zeros(queries.shape[0], place.xp.int64)
        return index.nearest(queries, k, groups=groups, query_groups=left_out)

    return _in_blocks(index, rows, k, search)
