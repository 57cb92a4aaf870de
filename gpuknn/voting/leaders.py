"""The winner of the unweighted vote at every k, from two sorts and with no step for each k."""

from ..backend import Array, namespace, place_of

# Three ranks must fit in an int64.
LARGEST_K = 2**21 - 1


def leading_ranks(codes: Array, n_classes: int) -> Array:
    """Column j: the rank at which the winner among the first j + 1 neighbours is first met.

    Several small numbers are packed into each integer, since sorting values is far faster than
    sorting positions. k is at most `LARGEST_K`.
    """
    place, k = place_of(codes), codes.shape[1]
    xp, bits = place.xp, k.bit_length()
    dtype = xp.int32 if bits + max(2 * bits, n_classes.bit_length()) < 32 else xp.int64
    low, steps = (1 << bits) - 1, xp.astype(place.arange(k), dtype)
    by_class = xp.sort((xp.astype(codes, dtype) << bits) | steps, axis=1, stable=False)
    classes, ranks = by_class >> bits, by_class & low
    # Each class is now a run. Its start, and the rank there, are carried along the run.
    starts = (steps << bits) | ranks
    if k > 1:
        starts[:, 1:] *= xp.astype(classes[:, 1:] != classes[:, :-1], dtype)
    # A standing is (votes so far, how early the class was met), so the highest one leads.
    standings = ((steps << bits) | low) - _running_maximum(starts)
    by_rank = xp.sort((ranks << (2 * bits)) | standings, axis=1, stable=False)
    leaders = _running_maximum(by_rank & (4**bits - 1))
    return xp.astype(low - (leaders & low), xp.int64)


def _running_maximum(matrix: Array) -> Array:
    """Each entry raised, in place, to the largest on its left."""
    xp, step = namespace(matrix), 1
    while step < matrix.shape[1]:
        matrix[:, step:] = xp.maximum(matrix[:, step:], matrix[:, :-step])
        step *= 2
    return matrix
