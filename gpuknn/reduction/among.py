"""Questions from some training rows to others, which are gathered a block at a time."""

from ..backend import ops
from ..backend.blocks import fill_blocks, memory_share, scratch_bytes, spans
from ..backend.place import Array
from ..search.index import Index
from ..search.matches import Matches, renumber

# For fewer queries than this, masking rows that are already prepared beats preparing a subset.
_FEW_QUERIES = 256


def nearest_in(
    target: Index, index: Index, rows: Array, k: int = 1, ceilings: Array | None = None
) -> Matches:
    """The k nearest rows of `target` for the given `rows` of `index`."""

    def search(block: slice) -> Matches:
        with memory_share(0.7):
            limits = None if ceilings is None else ceilings[block]
            return target.nearest(index.take(rows[block]), k, ceilings=limits)

    size = scratch_bytes() // (4 * (8 * index.n_columns + 16 * k))
    return Matches(*fill_blocks(search, spans(rows.shape[0], size), blas=False))


def nearest_among(index: Index, rows: Array, is_candidate: Array, k: int = 1) -> Matches:
    """The k nearest rows in the mask `is_candidate` for each of `rows`, which may be in it too."""
    place = index.place
    if rows.shape[0] > _FEW_QUERIES:
        candidates = ops.flatnonzero(is_candidate)
        return renumber(nearest_in(index.subset(candidates), index, rows, k), candidates)
    groups = place.xp.astype(is_candidate, place.xp.int64)
    left_out = place.zeros(rows.shape[0], place.xp.int64)
    return index.nearest(index.take(rows), k, groups=groups, query_groups=left_out)
