"""Scoring many sets of predictions at once, from counts that can be added up block by block."""

from collections.abc import Callable

import numpy as np

from ..backend import Array, to_numpy

LOG_LOSS = "neg_log_loss"


def outcomes(winners: Array, truth: Array, weights: Array | None, n_classes: int) -> Array:
    """What the (rows, sets) `winners` come to, on the host: (3, sets, classes).

    For each class: the weight of its rows that are predicted right, of the rows that are predicted
    to be of it, and of all its rows.
    """
    winners, truth = to_numpy(winners).T, to_numpy(truth)
    weights = np.ones(len(truth)) if weights is None else to_numpy(weights)
    counts = np.empty((3, len(winners), n_classes))
    for number, predicted in enumerate(winners):
        counts[0, number] = np.bincount(truth, weights * (predicted == truth), n_classes)
        # `NO_CLASS` is -1.
        counts[1, number] = np.bincount(predicted + 1, weights, n_classes + 1)[1:]
    counts[2] = np.bincount(truth, weights, n_classes)
    return counts


def _per_class(sizes: Array) -> Array:
    """What divides a class's hits, for a mean of hits / `sizes` over the classes that have any."""
    return np.where(sizes > 0, sizes, 1) * (sizes > 0).sum(axis=-1, keepdims=True)


#: Each score adds up the classes' right predictions, divided by this of `predicted` and `actual`.
_DIVISORS: dict[str, Callable[[Array, Array], Array]] = {
    "accuracy": lambda _predicted, actual: actual.sum(axis=-1, keepdims=True),
    "balanced_accuracy": lambda _predicted, actual: _per_class(actual),
    "f1_macro": lambda predicted, actual: _per_class((predicted + actual) / 2),
}


def score(scoring: str, counts: Array) -> Array:
    """The score of each set, from its `outcomes`."""
    right, divisors = counts[0], _DIVISORS[scoring](*counts[1:])
    if divisors.shape[-1] == 1:  # Divided once, equal counts give equal scores.
        right = right.sum(axis=-1, keepdims=True)
    return (right / divisors).sum(axis=-1)


def credits(scoring: str, winners: Array, truth: Array, class_weights: Array) -> Array:
    """What each row earns, so that the mean is the score: (rows, sets) -> (sets, rows)."""
    counts = outcomes(winners, truth, class_weights[truth], len(class_weights))
    worth = len(truth) * class_weights / _DIVISORS[scoring](*counts[1:])
    return (truth == winners.T) * worth[:, truth]


def check_scoring(scoring: object, *others: str) -> str:
    """`scoring` if it is a known score or among `others`. "log_loss" stands for `LOG_LOSS`."""
    names, scoring = [*_DIVISORS, *others], LOG_LOSS if scoring == "log_loss" else scoring
    if not isinstance(scoring, str) or scoring not in names:
        raise ValueError(f"scoring must be one of {names}; got {scoring!r}.")
    return scoring


def balances_for(scoring: str, class_sizes: Array) -> tuple[float, ...]:
    """The values of `VoteRule.balance` worth trying, if the user has not weighted the classes."""
    sizes = to_numpy(class_sizes)
    is_even = sizes.max() <= 1.25 * sizes[sizes > 0].min()
    return (0.0,) if is_even or scoring in ("accuracy", LOG_LOSS) else (0.0, 0.5, 1.0)


def smoothed(scores: Array) -> Array:
    """Scores at k = 1, 2, ..., averaged over nearby k. One lucky k says less than a stretch."""
    ks = np.arange(1, scores.shape[-1] + 1)
    lows, highs = np.searchsorted(ks, ks / 1.45), np.searchsorted(ks, ks * 1.45)
    so_far = np.cumulative_sum(scores, axis=-1, include_initial=True)
    # Rounded, so that stretches of equal scores tie.
    return ((so_far[..., highs] - so_far[..., lows]) / (highs - lows)).round(12)
