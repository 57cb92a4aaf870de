"""Choosing the scaling, k and the weights, by the leave-one-out accuracy of training rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..backend import Array, to_numpy
from ..estimators import index_of
from ..inputs import is_read_only_map
from ..search import RowFilter
from ..voting import Weighting, vote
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


def nearest_others(points: Array, ids: Array, k: int, metric: str) -> tuple[Array, Array]:
    """The distances and rows of the k nearest other rows of each of `ids`."""
    index = index_of(points, metric, copy=False)
    with index.place.active():
        own = index.place.put(ids)
        rdist, rows = index.nearest(index.own(own), k, RowFilter(own_rows=own))
        return to_numpy(index.metric.to_distances(rdist)), to_numpy(rows)


def _accuracies(points: Array, data: Dataset, most: int, metric: str, n_judges: int) -> Array:
    """(weights, k) leave-one-out accuracies, each averaged with those at nearby k."""
    ids = np.sort(shuffled(len(data))[:n_judges])
    distances, rows = nearest_others(points, ids, most, metric)
    ks = np.arange(1, most + 1)
    # One lucky k says less than a stretch of good ones.
    window = np.abs(np.log(ks[:, None] / ks)) < np.log(1.45)
    curves = []
    for rule in _WEIGHTS:
        weights = Weighting(rule)(distances)
        winners = vote.running_winners(data.codes[rows], weights, len(data.classes))
        hits = (to_numpy(winners) == data.codes[ids, None]).sum(axis=0)
        curves.append(window @ hits / (window.sum(axis=1) * len(ids)))
    return np.array(curves)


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
