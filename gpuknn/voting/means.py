"""The regressors' vote: a weighted mean of the neighbours' targets."""

from ..backend import Array, block_rows, fill_blocks, ops, place_of, spans, to_numpy
from ..inputs import is_sparse
from ..metrics import ordered_sum


def _targets_of(targets: Array, rows: Array) -> Array:
    """`targets[rows]`, dense and in the place of `rows`: (queries, k, outputs)."""
    if not is_sparse(targets):
        return ops.take(targets, rows)
    dense = targets[to_numpy(rows).ravel()].toarray().reshape(*rows.shape, targets.shape[1])
    return place_of(rows).put(dense)


def weighted_means(targets: Array, rows: Array, weights: Array | None) -> Array:
    """(queries, outputs) means of `targets[rows]`; NaN where the (queries, k) weights are all 0.

    Terms are added in a fixed order, which trailing weights of zero do not disturb.
    """
    place = place_of(rows)
    xp, k = place.xp, rows.shape[1]
    if weights is not None:
        # With the largest at 1, no product overflows.
        largest = xp.max(weights, axis=1, keepdims=True)
        weights = weights / xp.where(largest > 0, largest, xp.nan)

    def means(block: slice) -> Array:
        # (queries, outputs, k)
        values = xp.permute_dims(_targets_of(targets, rows[block, :]), (0, 2, 1))
        if weights is None:
            return ops.divide(ordered_sum(values), k)
        some = weights[block, None, :]
        return ordered_sum(values * some) / ordered_sum(some)

    size = block_rows(place, 24 * k * targets.shape[1])
    return fill_blocks(means, spans(rows.shape[0], size), blas=False)
