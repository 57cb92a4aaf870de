"""`sampling_strategy`, which names the classes that a reducer may take rows from.

Classes are numbered as first met, and `names` and `sizes` are in that order, on the host.
"""

import warnings
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from ....backend import Array, ops, to_numpy
from ....reduction import Classes, mask_of
from ....search import Index, RowFilter

STRATEGIES = ("all", "auto", "not minority", "majority", "not majority")
# A class is rare if the largest is this many times its size. Of a handful of rows, "most" is noise.
_RARITY, _FEWEST_ROWS = 5, 10


def spared_classes(strategy: Any, names: list[Any], sizes: Array) -> Array:
    """A mask of the classes that keep all their rows."""
    codes = np.arange(len(names))
    if isinstance(strategy, list | tuple | np.ndarray):
        return ~np.isin(codes, _codes_of(strategy, names))
    if not (isinstance(strategy, str) and strategy in STRATEGIES):
        raise ValueError(
            f"sampling_strategy must be one of {STRATEGIES}, or a list of the classes to reduce; "
            f"got {strategy!r}. Only RandomSampling also takes counts, as a dict or a ratio."
        )
    if strategy == "all":
        return np.zeros(len(names), bool)
    is_named = codes == (sizes.argmax() if "majority" in strategy else sizes.argmin())
    return ~is_named if strategy == "majority" else is_named


def sets_counts(strategy: Any) -> bool:
    return isinstance(strategy, dict | Real) or callable(strategy)


def class_counts(strategy: Any, names: list[Any], sizes: Array, y: Any) -> Array:
    """The rows to keep of each class, from a dict, a function of `y` that gives one, or a ratio."""
    if isinstance(strategy, Real):
        if len(names) != 2 or not sizes.min() / sizes.max() <= strategy <= 1:
            raise ValueError(
                "A number as sampling_strategy is the size of the smaller of two classes over that "
                f"of the larger, from its present value up to 1; got {strategy!r} for classes of "
                f"{sizes.tolist()} rows."
            )
        strategy = {names[1 - sizes.argmin()]: int(sizes.min() / strategy)}
    wanted, counts = strategy(y) if callable(strategy) else strategy, sizes.copy()
    for code, count in zip(_codes_of(wanted, names), wanted.values(), strict=True):
        if not (isinstance(count, Integral) and 0 <= int(count) <= sizes[code]):
            raise ValueError(
                f"sampling_strategy asks for {count!r} rows of class {names[code]!r}, which has "
                f"{sizes[code]}. Ask for a whole number up to that."
            )
        counts[code] = count
    return counts


def _codes_of(labels: Iterable[Any], names: list[Any]) -> list[int]:
    codes = {name: code for code, name in enumerate(names)}
    labels = [each.item() if isinstance(each, np.generic) else each for each in labels]
    if unknown := [label for label in labels if label not in codes]:
        raise ValueError(f"sampling_strategy names {unknown}, which y lacks. It has {names}.")
    return [codes[label] for label in labels]


def depleted_classes(sizes: Array, left: Array) -> Array:
    """A mask of the rare classes that have under half their rows `left`."""
    return (sizes >= _FEWEST_ROWS) & (_RARITY * sizes <= sizes.max()) & (2 * left < sizes)


def warn_of_rare_classes(
    reducer: str, index: Index, classes: Classes, names: list[Any], kept: Array
) -> None:
    """Warn if most rows of a rare class are lost: dropped, and nearest to another class's row.

    A condenser drops most rows of every class, but loses none.
    """
    place, sizes, left = (
        index.place,
        to_numpy(classes.sizes()),
        to_numpy(classes.take(kept).sizes()),
    )
    is_at_risk = depleted_classes(sizes, left)
    if not is_at_risk.any():
        return
    dropped = ops.flatnonzero(
        ops.take(place.put(is_at_risk), classes.codes) & ~mask_of(index, kept)
    )
    nearest = index.nearest(index.own(dropped), 1, RowFilter(among=kept)).indices[:, 0]
    lost = dropped[classes.take(nearest).codes != classes.take(dropped).codes]
    warn_of_harm(reducer, names, sizes, left, 2 * to_numpy(classes.take(lost).sizes()) > sizes)


def warn_of_harm(
    reducer: str, names: list[Any], sizes: Array, left: Array, is_harmed: Array
) -> None:
    if harmed := np.flatnonzero(is_harmed).tolist():
        code, more = harmed[0], f", and likewise of {len(harmed) - 1} more" * (len(harmed) > 1)
        warnings.warn(
            f"{reducer} kept only {left[code]} of the {sizes[code]} rows of the rare class "
            f"{names[code]!r}{more}. To spare it, set sampling_strategy to 'not minority', or to a "
            "list of the classes to reduce.",
            stacklevel=4,
        )
