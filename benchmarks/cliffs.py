"""Awkward data, beside scikit-learn and faiss."""

import numpy as np

from tests.support.cliffs import CASES, make

from .harness import Bench, Split
from .race import COLUMNS, race, warm_up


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
            race(bench, label, split, metric=metric, among=["scikit-learn", *["faiss"] * has_faiss])
