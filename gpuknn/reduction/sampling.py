"""Random choices of rows. They are drawn on the host, so that a seed means the same everywhere."""

import numpy as np

from ..backend import Array, place_of, to_numpy
from .classes import Classes


def share_out(sizes: Array, total: int) -> Array:
    """Apportion `total` to `sizes` in whole numbers, by the largest remainder method."""
    shares, remainders = np.divmod(sizes * total, sizes.sum())
    shares[np.argsort(-remainders, kind="stable")[: total - shares.sum()]] += 1
    return shares


def draw_from_classes(classes: Classes, counts: Array, rng: np.random.Generator) -> Array:
    """A mask of `counts[c]` random rows of each class c."""
    codes = to_numpy(classes.codes)
    shuffled = rng.permutation(len(codes))
    by_class = shuffled[np.argsort(codes[shuffled], kind="stable")]
    sizes = np.bincount(codes, minlength=classes.n_classes)
    keep = np.empty(len(codes), bool)
    keep[by_class] = np.arange(len(codes)) < np.repeat(sizes.cumsum() - sizes + counts, sizes)
    return place_of(classes.codes).put(keep)


def sample(classes: Classes, fraction: float, stratify: bool, rng: np.random.Generator) -> Array:
    """A mask of `fraction` of the rows, to the nearest row, drawn without replacement."""
    if not stratify:
        classes = Classes(classes.codes * 0, 1)
    sizes = to_numpy(classes.sizes())
    return draw_from_classes(classes, share_out(sizes, round(fraction * int(sizes.sum()))), rng)
