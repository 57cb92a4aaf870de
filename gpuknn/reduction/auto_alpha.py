"""Choosing the alpha of template reduction by the accuracy that it leaves on held-out rows."""

import math

import numpy as np

from ..backend import Array, ops
from ..search import Index
from ..voting import Weighting
from .classes import Classes
from .judging import Judge
from .sampling import sample
from .templates import chain_ratios

# Each step triples alpha - 1. A finer grid gives a harmful alpha more chances to pass by luck.
ALPHAS = (1.05, 1.15, 1.45, 2.35, 5.0)
HELD_OUT = 0.2
TOLERANCE = 0.005


def choose_alpha(
    index: Index,
    classes: Classes,
    k: int,
    weighting: Weighting,
    multiclass: str,
    rng: np.random.Generator,
) -> float:
    """The smallest of `ALPHAS` that costs at most `TOLERANCE`; else infinity, to drop no row."""
    is_held = sample(classes, HELD_OUT, True, rng)
    held, rest = ops.flatnonzero(is_held), ops.flatnonzero(~is_held)
    allowed_errors = math.floor(TOLERANCE * held.shape[0])
    if not allowed_errors:
        return math.inf  # One row is more than the tolerance, so these rows cannot tell.
    index = index.blind_to_others(classes.codes, rest)
    xp, judge = index.place.xp, Judge.of(index, classes, weighting)
    truth = judge.classes.take(held).codes

    def n_right(voters: Array) -> int:
        predicted = judge.only(voters).winners(held, min(k, voters.shape[0]), are_voters=False)
        return int(xp.count_nonzero(predicted == truth))

    ratios = chain_ratios(index, classes, multiclass, ALPHAS[0], rest)
    enough, n_tried = n_right(rest) - allowed_errors, 0
    for alpha in ALPHAS:
        kept = rest[ratios <= alpha]
        if kept.shape[0] > n_tried and n_right(kept) >= enough:
            return alpha
        n_tried = kept.shape[0]
    return math.inf
