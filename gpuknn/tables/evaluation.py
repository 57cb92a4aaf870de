"""Judging methods on rows that they have not seen. All tuning happens without those rows too."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from ..backend import HOST, Array, ops, progress, run_tasks, spans, thread_count
from ..inputs import is_read_only_map
from ..voting import Weighting
from .dataset import Dataset, codes_among
from .fitting import AUTO, Choice, Fitted, fit_methods, resolved
from .source import BLOCK_CELLS
from .tuning import JUDGES, Wishes, others_voting, shuffled, tune
from .twins import fingerprints

FOLDS = 5
#: Above five times this many rows, one fold of this size says enough.
LARGEST_FOLD = 20_000
#: With more classes, their probabilities would cost more than all the rest.
_MOST_CLASSES_FOR_LOSS = 1000
_SMALL_CELLS = 10**6


@dataclass
class Outcome:
    """One method's results, fold by fold."""

    predicted: list[Array] = field(default_factory=list)
    #: The probability that each row's own class got; no folds if the classes are too many.
    true_shares: list[Array] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    n_kept: list[int] = field(default_factory=list)
    seconds: float = 0.0  # to fit and predict, summed over the folds

    def extend(self, more: "Outcome") -> None:
        self.predicted += more.predicted
        self.true_shares += more.true_shares
        self.choices += more.choices
        self.n_kept += more.n_kept
        self.seconds += more.seconds


@dataclass
class Evaluation:
    protocol: str
    classes: Array  # those of the training rows, and then those that only test rows have
    outcomes: dict[str, Outcome]
    truth: list[Array] = field(default_factory=list)
    n_train: list[int] = field(default_factory=list)
    has_twin: list[Array] = field(default_factory=list)  # whether a training row equals each row
    majority: list[int] = field(default_factory=list)  # the training rows' commonest class


def _folds(data: Dataset) -> tuple[str, Iterator[tuple[Dataset, Dataset]]]:
    n_rows = len(data)
    groups = np.arange(n_rows) if data.groups is None else data.groups
    first_rows = np.unique(groups, return_index=True)[1]
    if len(first_rows) < 2:
        raise ValueError("All rows are of one group, so none can be held out. Pass --test.")
    # Dealing the groups out class by class spreads each class evenly, however small it is.
    order = shuffled(len(first_rows))
    appearance = ops.numbered_as_met(data.codes)[first_rows]
    order = order[np.argsort(appearance[order], kind="stable")]
    n_folds = min(len(order), max(FOLDS, -(-n_rows // LARGEST_FOLD)))
    folds = np.empty(len(order), np.int64)
    folds[order] = np.arange(len(order)) % n_folds
    folds = folds[groups]
    splits = (
        (data.take(np.flatnonzero(folds != fold)), data.take(np.flatnonzero(folds == fold)))
        for fold in range(n_folds if n_folds <= FOLDS else 1)
    )
    protocol = f"{n_folds}-fold cross-validation" if n_folds <= FOLDS else "held-out rows"
    return protocol + ("" if data.groups is None else " by group"), splits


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
    methods = list(dict.fromkeys(resolved(method, data, wishes) for method in methods))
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
    # A small table's network trains on one core, so its folds share the cores out.
    is_small = len(data) * (data.rows.numbers.shape[1] + len(data.rows.words)) <= _SMALL_CELLS
    threads = thread_count(HOST, None) if is_small and methods == [AUTO] else 1
    with progress("Evaluating", None, "fits") as advance:

        def judge(split: tuple[Dataset, Dataset]) -> list[Outcome]:
            found = []
            for fitted in fit_methods(split[0], methods, wishes):
                found.append(_outcome(fitted, split[1]))
                advance(1)
            return found

        while some := list(islice(splits, FOLDS if threads > 1 else 1)):
            for (train, unseen), found in zip(
                some, run_tasks(judge, some, threads, blas=threads > 1), strict=True
            ):
                result.truth.append(unseen.codes)
                result.n_train.append(len(train))
                result.has_twin.append(np.isin(fingerprints(unseen.rows), fingerprints(train.rows)))
                result.majority.append(int(np.bincount(train.codes).argmax()))
                for outcome, more in zip(result.outcomes.values(), found, strict=True):
                    outcome.extend(more)
    return result


def _outcome(fitted: Fitted, unseen: Dataset) -> Outcome:
    outcome = Outcome(choices=[fitted.choice], n_kept=[fitted.classifier.n_samples_fit_])
    start = time.perf_counter()
    _score(fitted, unseen, outcome)
    outcome.seconds = fitted.seconds + time.perf_counter() - start
    return outcome


def _score(fitted: Fitted, unseen: Dataset, outcome: Outcome) -> None:
    classifier, encode = fitted.classifier, fitted.choice.encoder.encode
    if len(unseen.classes) > _MOST_CLASSES_FOR_LOSS:
        outcome.predicted.append(classifier.predict(encode(unseen.rows)))
        return
    known, predicted, true_shares = classifier.classes_, [], []
    for block in spans(len(unseen), 4 * BLOCK_CELLS // len(known)):
        shares = classifier.predict_proba(encode(unseen.rows.take(block)))
        predicted.append(known[shares.argmax(axis=1)])
        true_shares.append(np.sum(shares, axis=1, where=unseen.codes[block, None] == known))
    outcome.predicted.append(np.concatenate(predicted))
    outcome.true_shares.append(np.concatenate(true_shares))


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
        points, data, ids, k, wishes,
        lambda rule, voters: replace(rule, weighting=Weighting(weights)).winners(voters),
    )  # fmt: skip
    ids, winners = map(np.concatenate, zip(*polls, strict=True))
    choice, seconds = Choice(encoder, k, weights, wishes.metric), time.perf_counter() - start
    outcome = Outcome([winners], [], [choice], [len(data)], seconds)
    _, kinds, counts = np.unique(fingerprints(data.rows), return_inverse=True, return_counts=True)
    return Evaluation(
        "leave-one-out", data.classes, {"knn": outcome}, [data.codes[ids]], [len(data)],
        [counts[kinds[ids]] > 1], [int(np.bincount(data.codes).argmax())],
    )  # fmt: skip
