"""Choosing the scaling, k and the weights, by the leave-one-out accuracy of training rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..backend import Array, to_numpy
from ..estimators import Labels, index_of
from ..inputs import is_read_only_map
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
_WEIGHTS = ("uniform", "distance")


@dataclass(frozen=True)
class Wishes:
    """What the user has fixed. The rest is chosen."""

    metric: str = "euclidean"
    scaling: str | None = None
    k: int | None = None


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
    metric: str,
    use: Callable[[VoteRule, Voters], Array],
) -> list[tuple[Array, Array]]:
    """For blocks of the rows `ids`: those rows, and what `use` makes of the other rows' vote."""
    index = index_of(points, metric, copy=False)
    with index.place.active():
        labels, rule = Labels(data.classes, index.place.put(data.codes)), VoteRule(index.metric)
        polls = Electorate(index, lambda: [labels.codes]).polls(
            None, k, Asked(index.place.put(ids))
        )
        return [
            (to_numpy(voters.own_rows), to_numpy(use(rule, labels.of_voters(voters))))
            for _, voters in polls
        ]


def _accuracies(points: Array, data: Dataset, most: int, metric: str, n_judges: int) -> Array:
    """(weights, k) leave-one-out accuracies, each averaged with those at nearby k."""

    def count(rule: VoteRule, voters: Voters) -> Array:
        return outcomes_by_k([replace(rule, weighting=Weighting(w)) for w in _WEIGHTS], voters)

    ids = np.sort(shuffled(len(data))[:n_judges])
    counts = np.sum(
        [each for _, each in others_voting(points, data, ids, most, metric, count)], axis=0
    )
    return smoothed(score("accuracy", counts))


def _best_scaling(data: Dataset, metric: str) -> str:
    # Named columns have units, which must not matter; those of an array may share one.
    scalings = ("standard", "range") if data.schema else ("none", "standard", "range")
    sample = data.take(np.sort(shuffled(len(data))[:JUDGES]))
    most = min(MAX_NEIGHBORS, len(sample) - 1)
    if not most:
        return scalings[0]

    def accuracy(scaling: str) -> float:
        points = Encoder.learn(sample.rows, scaling).encode(sample.rows)
        return _accuracies(points, sample, most, metric, JUDGES).max()

    scores = np.array([*map(accuracy, scalings)])
    # The first that is within a standard error of the best: a smaller lead may be luck.
    error = np.sqrt(scores.max() * (1 - scores.max()) / len(sample))
    return scalings[np.argmax(scores >= scores.max() - error)]


def learn_encoder(data: Dataset, wishes: Wishes) -> Encoder:
    if not is_read_only_map(data.rows.numbers):
        return Encoder.learn(data.rows, wishes.scaling or _best_scaling(data, wishes.metric))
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
    points, most = encoder.encode(data.rows), min(MAX_NEIGHBORS, len(data) - 1)
    if wishes.k is not None or not most:
        return Tuned(encoder, points, wishes.k or 1, "uniform")
    accuracies = _accuracies(points, data, most, wishes.metric, n_judges)
    # The first best: the smallest k, and then plain votes.
    k, rule = divmod(int(accuracies.T.argmax()), len(_WEIGHTS))
    return Tuned(encoder, points, k + 1, _WEIGHTS[rule])
