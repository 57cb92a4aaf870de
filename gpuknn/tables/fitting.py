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
        if method == AUTO:
            yield _fit_auto(data, wishes)
            continue
        encoder, points, k, weights = tuned()
        start, metric = time.perf_counter(), wishes.metric_for(encoder)
        classifier = make_classifier(method, Vote(k, weights, metric))
        if wishes.balanced:
            classifier.set_params(class_weight="balanced")
        classifier.fit(points, data.codes)
        yield Fitted(classifier, Choice(encoder, k, weights, metric), time.perf_counter() - start)


def _fit_auto(data: Dataset, wishes: Wishes) -> Fitted:
    start, encoder = time.perf_counter(), Encoder.keeping_columns(data.rows)
    class_weight = "balanced" if wishes.balanced else None
    classifier: Any = gpuknn.LearnedKNNClassifier(class_weight=class_weight, random_state=0)

    def fit(some: Dataset) -> Any:
        return classifier.fit(encoder.encode(some.rows), some.codes, groups=some.groups)

    # Where learning does not pay, this classifier keeps one-hot rows. So a sample goes first.
    if (
        is_too_wide(data)
        and not fit(data.take(np.sort(shuffled(len(data))[: 2 * JUDGES]))).is_learned_
    ):
        classifier = gpuknn.KNeighborsClassifierCV(metric="heom", class_weight=class_weight)
    fit(data)
    distance = "learned" if getattr(classifier, "is_learned_", False) else "plain"
    choice = Choice(encoder, classifier.n_neighbors_, classifier.weights_, distance)
    return Fitted(classifier, choice, time.perf_counter() - start)
