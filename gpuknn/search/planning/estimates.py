"""What a sample says about a search: how many rows a screen or a tree would let through."""

import math
from statistics import NormalDist

from ...backend import Array, namespace, ops

_PROBES = 32
# The ratio of the two ranks between which the growth of neighbours' distances is measured.
_RANK_RATIO = 8
# A box reaches about this much further than a ball that holds as many rows.
_BOX_REACH = 1.5


def quantiles(values: Array, share: float) -> Array:
    """Along the last axis."""
    return namespace(values).sort(values, stable=False)[..., int(share * (values.shape[-1] - 1))]


def probe_squares(vectors: Array) -> Array:
    """Rough squared distances from the first few points to the others: (..., probes, others)."""
    xp = namespace(vectors)
    lengths = xp.vecdot(vectors, vectors)
    squares = (-2.0 * vectors[..., :_PROBES, :]) @ xp.matrix_transpose(vectors[..., _PROBES:, :])
    squares += lengths[..., :_PROBES, None]
    squares += lengths[..., None, _PROBES:]
    return ops.at_least(squares, 0.0)


def effective_rank(vectors: Array) -> float:
    """The number of equally varying directions that would give the vectors' inner products."""
    xp, half = namespace(vectors), min(vectors.shape[0] // 2, 128)
    lengths = xp.sqrt(xp.vecdot(vectors[: 2 * half, :], vectors[: 2 * half, :]))
    units = vectors[: 2 * half, :] / ops.at_least(lengths, 1e-30)[:, None]
    # The centre is that of a few rows, so all vectors lean the same way.
    first, second = (part - xp.mean(part, axis=0) for part in (units[:half, :], units[half:, :]))
    products, scale = first @ second.T, float(xp.sum(first * first) * xp.sum(second * second))
    return scale / max(float(xp.sum(products * products)), 1e-9)


def _radii_at(squares: Array, rank: float) -> tuple[Array, int, float]:
    """Each probe's distance at a usable rank, that rank, and the factor that leads on to `rank`.

    A small sample holds less than one of a query's neighbours, so `rank` may be a fraction.
    """
    xp, n_others = namespace(squares), squares.shape[1]
    near = min(max(2, round(rank)), n_others // _RANK_RATIO)
    ascending = xp.sort(squares, axis=1, stable=False)
    radii, wider = xp.sqrt(ascending[:, near - 1]), xp.sqrt(ascending[:, near * _RANK_RATIO - 1])
    growth = float(quantiles(radii / ops.at_least(wider, 1e-30), 0.5))
    return radii, near, max(growth, 1 / _RANK_RATIO) ** math.log(near / rank, _RANK_RATIO)


def _deviations(share: float) -> float:
    """The value of a standard normal variable that has this `share` below it."""
    return NormalDist().inv_cdf(min(max(share, 1e-12), 1 - 1e-6))


class SelectivityEstimate:
    """A few sampled rows, taken as queries among the rest of the sample."""

    def __init__(self, centred: Array, n_rows: int, k: int) -> None:
        self.xp = xp = namespace(centred)
        self.n_rows, self.k = n_rows, min(k, n_rows)
        self.squares = probe_squares(xp.astype(centred, xp.float64))
        self.share = self.squares.shape[1] / n_rows
        self.radii, rank, self.shrink = _radii_at(self.squares, self.k * self.share)
        self.n_within_radii = max(self._count_within(self.squares, self.radii * 1.0001), rank)
        self.length = math.sqrt(float(quantiles(xp.vecdot(centred, centred), 0.75)))

    def _count_within(self, squares: Array, radii: Array) -> float:
        return int(self.xp.count_nonzero(squares <= (radii * radii)[:, None])) / _PROBES

    def candidates(self, squares: Array, slack: float, square_slack: float) -> float:
        """Rows a query must refine, if a screen sees `squares` and allows for these errors."""
        radii = self.radii * self.shrink + slack
        radii = self.xp.sqrt(radii * radii + square_slack) / self.shrink
        exactly, n_others = self.n_within_radii, squares.shape[1]
        passed = self._count_within(squares, radii * 1.0001)
        if passed > max(n_others / 8, 4 * exactly):
            is_blurred = float(self.xp.sum(radii)) > 1.1 * float(self.xp.sum(self.radii))
            if is_blurred or self._count_within(squares, self.radii * 1.0001) > 2 * exactly:
                # A screen this loose passes a share of all rows, however many there are.
                return passed / self.share
        # Among more rows the neighbours lie further out in the tail, where slack costs more.
        shift = max(0.0, _deviations(passed / n_others) - _deviations(exactly / n_others))
        return self.n_rows * NormalDist().cdf(_deviations(self.k / self.n_rows) + shift)

    def passing(self, stage_squares: Array, slack: float) -> list[float]:
        """The share of all pairs that are within their limit after each stage but the last."""
        xp, radii = self.xp, self.radii * self.shrink + slack
        so_far, limits = 0.0, xp.astype(radii * radii, stage_squares.dtype)[:, None]
        shares: list[float] = []
        for stage in range(stage_squares.shape[0] - 1):
            so_far = so_far + stage_squares[stage, ...]
            shares.append(int(xp.count_nonzero(so_far <= limits)) / math.prod(so_far.shape))
        return shares

    def visited(self, tree_squares: Array, leaf_rows: int) -> float:
        """The share of the rows that lie in leaves whose boxes a query reaches."""
        leaf_radii, _, shrink = _radii_at(tree_squares, leaf_rows * self.share)
        reached = self._count_within(
            tree_squares, self.radii * self.shrink + leaf_radii * shrink * _BOX_REACH
        )
        return max(reached / tree_squares.shape[1], min(1.0, 8 * leaf_rows / self.n_rows))
