"""Handing the outcome of a vote back to the user."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...backend import (
    Array,
    Place,
    namespace,
    place_of,
    to_numpy,
)
from ...voting import vote


def require_voters(has_voters: Array) -> None:
    """Refuse the queries that have no distance to any training row."""
    if (alone := np.flatnonzero(~to_numpy(has_voters))).size:
        raise ValueError(
            f"Row {alone[0]} of X has no value in any column that a training row has, so no row "
            f"can vote on it ({alone.size} such in all). Fill in a value, or drop it."
        )


def warn_of_missing_means(has_voters: Array, cause: str) -> None:
    if not to_numpy(has_voters).all():
        warnings.warn(f"One or more samples have {cause}; predicting NaN.", stacklevel=3)


def probabilities_in(home: Place, probabilities: Array) -> Array:
    """`probabilities` in `home`. Rounding them to its float32 does not change their argmax."""
    if not home.has_float64:
        wide = to_numpy(probabilities)
        table = wide.reshape(-1, wide.shape[-1])
        table = vote.with_winner_ahead(table.astype(np.float32), table.argmax(axis=1))
        probabilities = table.reshape(wide.shape)
    return home.put(probabilities)


def side_by_side(columns: Sequence[Array]) -> Any:
    """The predictions for each output as one array. One output stays a vector."""
    if len(columns) == 1:
        return columns[0]
    if len(set(map(place_of, columns))) > 1:
        columns = [*map(to_numpy, columns)]
    with place_of(columns[0]).active():
        return namespace(columns[0]).stack(columns, axis=1)
