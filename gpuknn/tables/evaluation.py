"""Judging methods on rows that they have not seen. All tuning happens without those rows too."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..backend import Array, ops, progress
from ..inputs import is_read_only_map
from ..voting import Weighting
from .dataset import Dataset, codes_among
from .encoder import Encoder
from .methods import Vote, make_classifier
from .tuning import JUDGES, Wishes, others_voting, shuffled, tune

FOLDS = 5
#: Above five times this many rows, one fold of this size says enough.
LARGEST_FOLD = 20_000


class Choice(NamedTuple):
    encoder: Encoder
    k: int
    weights: str


@dataclass
class Outcome:
    """One method's results, fold by fold."""

    predicted: list[Array] = field(default_factory=list)
    n_kept: list[int] = field(default_factory=list)
    seconds: float = 0.0  # to fit and predict


@dataclass
class Evaluation:
    protocol: str
    classes: Array  # those of the training rows, and then those that only test rows have
    outcomes: dict[str, Outcome]
    truth: list[Array] = field(default_factory=list)
    n_train: list[int] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)


def _folds(data: Dataset) -> tuple[str, Iterator[tuple[Dataset, Dataset]]]:
    n_rows = len(data)
    # Dealing the rows out class by class spreads each class evenly, however small it is.
    order = shuffled(n_rows)
    appearance = ops.numbered_as_met(data.codes)
    order = order[np.argsort(appearance[order], kind="stable")]
    n_folds = min(n_rows, max(FOLDS, -(-n_rows // LARGEST_FOLD)))
    folds = np.empty(n_rows, np.int64)
    folds[order] = np.arange(n_rows) % n_folds
    splits = (
        (data.take(np.flatnonzero(folds != fold)), data.take(np.flatnonzero(folds == fold)))
        for fold in range(n_folds if n_folds <= FOLDS else 1)
    )
    return f"{n_folds}-fold cross-validation" if n_folds <= FOLDS else "held-out rows", splits


def _in_terms_of(train: Dataset, test: Dataset) -> Dataset:
    """`test` with the classes of `train` first, so that codes mean the same in both."""
    codes = codes_among(train.classes, test.classes)
    if (codes < 0).all():
        raise ValueError(
            f"No test label is among the training labels: the first are {str(test.classes[0])!r} "
            f"and {str(train.classes[0])!r}. Label both files alike."
        )
    unknown = test.classes[codes < 0]
    codes[codes < 0] = len(train.classes) + np.arange(len(unknown))
    classes = np.concatenate([train.classes.astype(object), unknown.astype(object)])
    return replace(test, classes=classes, codes=codes[test.codes])


def evaluate_methods(
    data: Dataset, test: Dataset | None, methods: Sequence[str], wishes: Wishes
) -> Evaluation:
    if test is not None:
        test = _in_terms_of(data, test)
        protocol, splits = "the test file", iter([(data, test)])
    elif len(data) < 2:
        raise ValueError("One labelled row is too few to evaluate on. Add rows, or pass --test.")
    elif is_read_only_map(data.rows.numbers):
        return _leave_one_out(data, methods, wishes)
    else:
        protocol, splits = _folds(data)
    classes = data.classes if test is None else test.classes
    result = Evaluation(protocol, classes, {method: Outcome() for method in methods})
    with progress("Evaluating", None, "fits") as advance:
        for train, unseen in splits:
            encoder, points, k, weights = tune(train, wishes)
            queries = encoder.encode(unseen.rows)
            result.truth.append(unseen.codes)
            result.n_train.append(len(train))
            result.choices.append(Choice(encoder, k, weights))
            for method, outcome in result.outcomes.items():
                classifier = make_classifier(method, Vote(k, weights, wishes.metric))
                start = time.perf_counter()
                outcome.predicted.append(classifier.fit(points, train.codes).predict(queries))
                outcome.seconds += time.perf_counter() - start
                outcome.n_kept.append(classifier.n_samples_fit_)
                advance(1)
    return result


def _leave_one_out(data: Dataset, methods: Sequence[str], wishes: Wishes) -> Evaluation:
    """kNN on a mapped file, of which a fold would be a copy."""
    if list(methods) != ["knn"]:
        raise ValueError("To evaluate a method other than knn on a .npy file, pass --test.")
    # The rows that choose k are not the rows that are scored.
    order = shuffled(len(data))
    n_judges = min(JUDGES, len(data) // 2) if wishes.k is None else 0
    encoder, points, k, weights = tune(data, wishes, n_judges)
    if k == len(data):
        raise ValueError(f"k is {k}, but each row has only {k - 1} others.")
    ids, start = np.sort(order[n_judges : n_judges + LARGEST_FOLD]), time.perf_counter()
    polls = others_voting(
        points, data, ids, k, wishes.metric,
        lambda rule, voters: replace(rule, weighting=Weighting(weights)).winners(voters),
    )  # fmt: skip
    ids, winners = map(np.concatenate, zip(*polls, strict=True))
    outcome = Outcome([winners], [len(data)], time.perf_counter() - start)
    choices = [Choice(encoder, k, weights)]
    truth = [data.codes[ids]]
    return Evaluation("leave-one-out", data.classes, {"knn": outcome}, truth, [len(data)], choices)
