"""Choosing the scaling, k and the weights, by the leave-one-out accuracy of training rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..backend import Array, to_numpy
from ..estimators import Labels, index_of
from ..inputs import MOST_CATEGORIES, is_read_only_map
from ..voting import (
    Asked,
    Electorate,
    Voters,
    VoteRule,
    Weighting,
    outcomes_by_k,
    score,
    smoothed,
)
from .dataset import Dataset
from .encoder import Encoder

MAX_NEIGHBORS = 50
#: Rows whose leave-one-out accuracy decides, however many there are.
JUDGES = 4000
#: The most memory that one-hot columns may take, in values.
_MOST_ONE_HOT_CELLS = 2**24
_WEIGHTS = ("uniform", "distance")


@dataclass(frozen=True)
class Wishes:
    """What the user has fixed. The rest is chosen."""

    metric: str = "euclidean"
    scaling: str | None = None
    k: int | None = None
    balanced: bool = False

    def metric_for(self, encoder: Encoder) -> str:
        """HEOM is the Euclidean distance of range-scaled, one-hot rows, without their width."""
        return "heom" if encoder.keeps_columns else self.metric


class Tuned(NamedTuple):
    encoder: Encoder
    points: Array  # the training rows, encoded
    k: int
    weights: str


def shuffled(n_rows: int) -> Array:
    """The same random order in every run."""
    return np.random.RandomState(0).permutation(n_rows)


def others_voting(
    points: Array,
    data: Dataset,
    ids: Array,
    k: int,
    wishes: Wishes,
    use: Callable[[VoteRule, Voters], Array],
) -> list[tuple[Array, Array]]:
    """For blocks of the rows `ids`: those rows, and what `use` makes of the other rows' vote."""
    index = index_of(points, wishes.metric, copy=False)
    with index.place.active():
        labels, rule = Labels(data.classes, index.place.put(data.codes)), VoteRule(index.metric)
        weights = (1 / np.bincount(data.codes)[data.codes]) if wishes.balanced else None
        factors, groups = (a if a is None else index.place.put(a) for a in (weights, data.groups))
        electorate = Electorate(index, lambda: [labels.codes], factors, groups)
        polls = electorate.polls(None, k, Asked(index.place.put(ids)))
        return [
            (to_numpy(voters.own_rows), to_numpy(use(rule, labels.of_voters(voters))))
            for _, voters in polls
        ]


def _accuracies(points: Array, data: Dataset, most: int, wishes: Wishes, n_judges: int) -> Array:
    """(weights, k) leave-one-out accuracies, each averaged with those at nearby k."""

    def count(rule: VoteRule, voters: Voters) -> Array:
        return outcomes_by_k([replace(rule, weighting=Weighting(w)) for w in _WEIGHTS], voters)

    ids = np.sort(shuffled(len(data))[:n_judges])
    counts = np.sum(
        [each for _, each in others_voting(points, data, ids, most, wishes, count)], axis=0
    )
    return smoothed(score("balanced_accuracy" if wishes.balanced else "accuracy", counts))


def _most_neighbors(data: Dataset) -> int:
    n_left_out = 1 if data.groups is None else int(np.bincount(data.groups).max())
    return min(MAX_NEIGHBORS, len(data) - n_left_out)


def is_too_wide(data: Dataset) -> bool:
    """Whether one-hot columns would take far more memory than the table does."""
    width = sum(len(cells.categories) for cells in data.rows.words)
    return width * len(data) > _MOST_ONE_HOT_CELLS and width > 8 * len(data.rows.words)


def _best_scaling(data: Dataset, wishes: Wishes) -> str:
    # Named columns have units, which must not matter; those of an array may share one.
    scalings = ("standard", "range") if data.schema else ("none", "standard", "range")
    sample = data.take(np.sort(shuffled(len(data))[:JUDGES]))
    most = _most_neighbors(sample)
    if not most:
        return scalings[0]

    def accuracy(scaling: str) -> float:
        points = Encoder.learn(sample.rows, scaling).encode(sample.rows)
        return _accuracies(points, sample, most, wishes, JUDGES).max()

    scores = np.array([*map(accuracy, scalings)])
    # The first that is within a standard error of the best: a smaller lead may be luck.
    error = np.sqrt(scores.max() * (1 - scores.max()) / len(sample))
    return scalings[np.argmax(scores >= scores.max() - error)]


def learn_encoder(data: Dataset, wishes: Wishes) -> Encoder:
    is_crowded = any(len(cells.categories) > MOST_CATEGORIES for cells in data.rows.words)
    may_use_heom = wishes.metric == "euclidean" and wishes.scaling in (None, "range")
    if may_use_heom and (is_crowded or is_too_wide(data)):
        return Encoder.keeping_columns(data.rows)
    if not is_read_only_map(data.rows.numbers):
        return Encoder.learn(data.rows, wishes.scaling or _best_scaling(data, wishes))
    if wishes.scaling not in (None, "none"):
        raise ValueError(
            "A .npy file is searched where it lies, so it cannot be scaled. Scale its columns "
            "first, or save it with its labels as .npz."
        )
    return Encoder.identity(data.rows.numbers.shape[1])


def tune(data: Dataset, wishes: Wishes, n_judges: int = JUDGES) -> Tuned:
    if wishes.k is not None and wishes.k > len(data):
        raise ValueError(f"k is {wishes.k}, but there are only {len(data):,} rows to train on.")
    encoder = learn_encoder(data, wishes)
    points, most = encoder.encode(data.rows), _most_neighbors(data)
    if wishes.k is not None or not most:
        return Tuned(encoder, points, wishes.k or 1, "uniform")
    wishes = replace(wishes, metric=wishes.metric_for(encoder))
    accuracies = _accuracies(points, data, most, wishes, n_judges)
    # The first best: the smallest k, and then plain votes.
    k, rule = divmod(int(accuracies.T.argmax()), len(_WEIGHTS))
    return Tuned(encoder, points, k + 1, _WEIGHTS[rule])
