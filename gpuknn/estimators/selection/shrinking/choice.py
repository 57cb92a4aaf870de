"""Which candidates to try, and which of them to choose."""

import math
from collections.abc import Sequence

from .trials import Trial, Validation

# The ratio between successive sizes on the curve.
_STRIDE = 4
_SMALLER_SIZES = 2
# Three halvings of a stride find the least size to within a fifth.
_HALVINGS = 3


def _rank(trial: Trial) -> tuple[float, int]:
    return -trial.accuracy, trial.size


def best_within_budget(
    validation: Validation, methods: Sequence[str], full: Trial, budget: int
) -> Trial:
    """The most accurate candidate of at most `budget` prototypes."""
    best = validation.try_out(methods[0], budget)
    for method in methods[1:]:
        best = min(best, validation.try_out(method, budget, best), key=_rank)
    sizes = [best.size // _STRIDE**step for step in range(1, _SMALLER_SIZES + 1)]
    for size in (size for size in sizes if size >= validation.classes.n_classes):
        # Fewer prototypes can overfit less, but they must win by more than luck.
        smaller = validation.try_out(best.method, size, best)
        if smaller.accuracy > best.accuracy and smaller.is_within(0, best):
            best = smaller
    return min(best, full, key=_rank) if full.size <= budget else best


def smallest_within_loss(
    validation: Validation, methods: Sequence[str], full: Trial, max_loss: float
) -> Trial:
    """The smallest candidate found that loses at most `max_loss`, or else `full`."""
    chosen, too_small = full, 0

    def attempt(size: int, among: Sequence[str]) -> list[str]:
        """Try the methods, note the outcome, and rank them."""
        nonlocal chosen, too_small
        trials = sorted(
            (validation.try_out(method, size, full, max_loss) for method in among), key=_rank
        )
        passed = [trial for trial in trials if trial.is_within(max_loss, full)]
        chosen = min([chosen, *passed], key=lambda trial: trial.size)
        too_small = too_small if passed else size
        return [trial.method for trial in trials]

    size, ranked = validation.classes.n_classes, list(methods)
    while chosen is full and size < full.size:
        ranked, size = attempt(size, methods), size * _STRIDE
    for _ in range(_HALVINGS):
        size = round(math.sqrt(too_small * chosen.size))
        if too_small < size < chosen.size:
            attempt(size, ranked[:2])
    return chosen
