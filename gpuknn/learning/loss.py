"""The loss of neighbourhood components analysis, and its gradient.

Row i takes its label from row j with probability p_ij, in proportion to exp(-d_ij). With q_i the
total of p_ij over its own class, its loss is -log(q_i + FLOOR).
"""

from ..backend import Array, namespace, ops

#: Bounds the loss and the pull of a row that is mislabelled, or has no classmate to find.
FLOOR = 1e-3
#: Added to squared distances, which keeps the root smooth where rows coincide.
SMOOTHING = 1e-3
#: Added to the distance of a pair that must not vote.
EXCLUDED = 1e4
# Far lower exponents would give subnormal numbers, which are slow.
_LARGEST_EXPONENT = 30.0


def distances(queries: Array, voters: Array) -> Array:
    """Smoothed Euclidean distances, from one matrix product: (queries, voters)."""
    xp = namespace(queries)
    center = xp.mean(voters, axis=0)
    queries, voters = queries - center, voters - center
    left, right = (xp.vecdot(each, each)[:, None] for each in (queries, voters))
    squares = (
        xp.concat([-2 * queries, left + SMOOTHING, xp.ones_like(left)], axis=1)
        @ xp.concat([voters, xp.ones_like(right), right], axis=1).T
    )
    # Rounding can make a square negative.
    return xp.sqrt(ops.at_least(squares, SMOOTHING / 2))


def _vote(lengths: Array, is_classmate: Array) -> tuple[Array, Array, Array]:
    """The voters' weights, each query's total of them, and its own class's share."""
    xp = namespace(lengths)
    exponents = xp.min(lengths, axis=1, keepdims=True) - lengths
    ops.clip_in_place(exponents, _LARGEST_EXPONENT)
    weights = xp.exp(exponents)
    totals = xp.sum(weights, axis=1)
    return weights, totals, xp.vecdot(weights, is_classmate) / totals


def row_losses(lengths: Array, is_classmate: Array, floor: float = FLOOR) -> Array:
    """Each query's loss, from its distances to the voters and 1 where they share its class."""
    return -namespace(lengths).log(_vote(lengths, is_classmate)[2] + floor)


def gradient(mapped: Array, codes: Array, exclusions: Array) -> Array:
    """The gradient in `mapped` of the mean loss of a batch whose rows vote on each other.

    `exclusions` (rows, rows) is `EXCLUDED` for a row and itself or its group, and else 0.
    """
    xp, n_rows = namespace(mapped), mapped.shape[0]
    lengths = distances(mapped, mapped)
    lengths += exclusions
    pulls = xp.astype(codes[:, None] == codes, mapped.dtype)
    weights, totals, shares = _vote(lengths, pulls)
    # The slope of loss_i in d_ij is p_ij (same_ij - q_i) / (q_i + FLOOR), and that of d_ij in z_i
    # is (z_i - z_j) / d_ij.
    pulls -= shares[:, None]
    pulls *= weights
    pulls /= lengths
    factors = 1 / (n_rows * totals * (shares + FLOOR))[:, None]
    # The column of ones makes each product yield the sums of `pulls` too.
    padded = xp.concat([mapped, xp.ones_like(factors)], axis=1)
    both = factors * (pulls @ padded) + pulls.T @ (factors * padded)
    return both[:, -1:] * mapped - both[:, :-1]
