"""Awkward data, beside scikit-learn and faiss."""

from importlib.util import find_spec

import numpy as np

import gpuknn
from tests.support.cliffs import CASES, make
from tests.support.measures import Measure

from . import peers
from .harness import Bench, Split, timed
from .race import COLUMNS, race, warm_up


def _search_alone(bench: Bench, label: str, split: Split, metric: str) -> None:
    """A vote counts every row that ties for the last place, which a search need not find."""
    X, y, queries, _ = split
    ours, found = timed(lambda: gpuknn.knn(X, queries, 10, metric=metric))
    theirs, _ = timed(lambda: peers.faiss_fit(X, y, 10, metric)(queries))
    cells = "{:,} x {:,}".format(*X.shape), f"{len(queries):,}", ours, "faiss", theirs
    correct = (found.indices[:5] == Measure(metric).knn(X, queries[:5], 10)[1]).all()
    bench.row(f"{label}, search alone", *cells, f"{theirs / ours:.1f}x", correct=correct)


def run(bench: Bench) -> None:
    warm_up()
    bench.table("Awkward data: fit and predict, k = 10", *COLUMNS)
    for case in CASES:
        name, metric, *_ = case
        if bench.wants(label := f"{name}, {metric}"):
            X, queries = make(case)
            y = np.random.default_rng(0).integers(0, 10, len(X) + len(queries))
            split = Split(X, y[: len(X)], queries, y[len(X) :])
            # faiss has no Mahalanobis distance, and Hamming's for bits only.
            has_faiss = metric != "mahalanobis" and (metric != "hamming" or X.max() == 1)
            among = ["scikit-learn", "faiss"] if has_faiss else ["scikit-learn"]
            race(bench, label, split, metric=metric, among=among)
            if metric in ("cosine", "hamming") and has_faiss and find_spec("faiss"):
                _search_alone(bench, label, split, metric)
