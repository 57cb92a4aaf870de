"""From a method's name and training rows to a fitted classifier."""

import time
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

import gpuknn

from ..inputs import is_read_only_map
from .dataset import Dataset
from .encoder import Encoder
from .methods import METHODS, Vote, make_classifier
from .tuning import JUDGES, Wishes, is_too_wide, shuffled, tune

AUTO = "auto"


class Choice(NamedTuple):
    """What was chosen, by the training rows alone."""

    encoder: Encoder
    k: int
    weights: str
    distance: str  # "learned", "plain" if that was no worse, or a metric's name


class Fitted(NamedTuple):
    classifier: Any  # takes encoded rows, and answers with the codes of the classes
    choice: Choice
    seconds: float


def resolved(method: str, data: Dataset, wishes: Wishes) -> str:
    """The method to run. A k, a metric or a scale asks for plain kNN, and so does a mapped file."""
    if method not in (AUTO, *METHODS):
        raise ValueError(f"method must be one of {[AUTO, *METHODS]}; got {method!r}.")
    if wishes.balanced and method not in (AUTO, "knn"):
        raise ValueError(
            f"Only the methods auto and knn can balance the classes, and not {method}."
        )
    is_free = (wishes.k, wishes.metric, wishes.scaling) == (None, "euclidean", None)
    n_sources = len(data) if data.groups is None else data.groups.max() + 1
    can_learn = is_free and n_sources > 2 and not is_read_only_map(data.rows.numbers)
    return "knn" if method == AUTO and not can_learn else method


def fit_methods(data: Dataset, methods: Sequence[str], wishes: Wishes) -> Iterator[Fitted]:
    """Each of `methods` in turn. All but "auto" share one choice of scale, k and weights."""
    tuned = cache(lambda: tune(data, wishes))
    for method in (resolved(each, data, wishes) for each in methods):
        if method == AUTO and _may_learn(data, wishes):
            yield _fit_learned(data, wishes)
            continue
        encoder, points, k, weights = tuned()
        start, metric = time.perf_counter(), wishes.metric_for(encoder)
        classifier = make_classifier("knn" if method == AUTO else method, Vote(k, weights, metric))
        if wishes.balanced:
            classifier.set_params(class_weight="balanced")
        classifier.fit(points, data.codes)
        yield Fitted(classifier, Choice(encoder, k, weights, metric), time.perf_counter() - start)


def _may_learn(data: Dataset, wishes: Wishes) -> bool:
    """Where learning does not pay, one-hot rows are kept. If those are large, a sample decides."""
    if not is_too_wide(data):
        return True
    sample = data.take(np.sort(shuffled(len(data))[: 2 * JUDGES]))
    return _fit_learned(sample, wishes).classifier.is_learned_


def _fit_learned(data: Dataset, wishes: Wishes) -> Fitted:
    start, encoder = time.perf_counter(), Encoder.keeping_columns(data.rows)
    class_weight = "balanced" if wishes.balanced else None
    classifier = gpuknn.LearnedKNNClassifier(class_weight=class_weight, random_state=0)
    classifier.fit(encoder.encode(data.rows), data.codes, groups=data.groups)
    distance = "learned" if classifier.is_learned_ else "plain"
    choice = Choice(encoder, classifier.n_neighbors_, classifier.weights_, distance)
    return Fitted(classifier, choice, time.perf_counter() - start)
