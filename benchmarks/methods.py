"""The multi-k votes, TWKNN and the neighbourhood methods, each beside its natural yardstick."""

import tracemalloc
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

import gpuknn
from tests.support import literal_methods as literal, reference
from tests.support.literal_votes import Ballot

from .harness import Bench, Split, timed

CHECKED_QUERIES = 40


def run(bench: Bench) -> None:
    for suite in (choosing_k, aknn, twknn, neighborhoods):
        suite(bench)


def _sets(bench: Bench, case: str, names: str, *header: str) -> Iterator[tuple[str, Split]]:
    """The wanted sets that `--data` has, after the `header` of their table."""
    for name in names.split():
        if bench.wants(f"{case} {name}") and (split := bench.load(name)) is not None:
            if header:
                bench.table(*header)
                header = ()
            yield name, split


def _fit_predict(model: Any, split: Split) -> np.ndarray:
    return model.fit(split.X, split.y).predict(split.queries)


def choosing_k(bench: Bench) -> None:
    header = ("Choosing k in 1..30", "set", "gpuknn s", "5-fold GridSearchCV s", "speed-up")
    for name, (X, y, _, _) in _sets(bench, "choose", "letter", *header, "k, ours and theirs"):
        ours, model = timed(partial(gpuknn.KNeighborsClassifierCV(30).fit, X, y))
        grid = GridSearchCV(KNeighborsClassifier(n_jobs=-1), {"n_neighbors": range(1, 31)}, cv=5)
        theirs, _ = timed(partial(grid.fit, X, y))
        plain = partial(
            gpuknn.KNeighborsClassifier, weights=model.weights_, temperature=model.temperature_
        )
        correct = all(
            model.cv_scores_[k - 1] == plain(k).fit(X, y).score(None, y) for k in (1, 4, 30)
        )
        chosen = f"{model.n_neighbors_}, {grid.best_params_['n_neighbors']}"
        bench.row(name, ours, theirs, f"{theirs / ours:.0f}x", chosen, correct=correct)


def aknn(bench: Bench) -> None:
    header = ("AKNN at K = 50", "set", "rule", "AKNN s", "kNN at k = 50, s", "ratio")
    for name, split in _sets(bench, "aknn", "letter skin usps mnist", *header):
        plain = gpuknn.KNeighborsClassifier(50)
        _fit_predict(plain, split)
        plain_time, _ = timed(partial(_fit_predict, plain, split), 2.0, 15)
        table = gpuknn.pairwise_distances(split.queries[:CHECKED_QUERIES], split.X)
        for rule, first in (("counts", 2), ("winners", 1)):
            model = gpuknn.AKNNClassifier(50, rule=rule)
            seconds, predicted = timed(partial(_fit_predict, model, split), 2.0, 15)
            expected = [literal.aknn_vote(row, split.y, 50, rule, first)[0] for row in table]
            correct = np.array_equal(predicted[:CHECKED_QUERIES], expected)
            bench.row(name, rule, seconds, plain_time, seconds / plain_time, correct=correct)


def twknn(bench: Bench) -> None:
    title, names = "TWKNN, alpha='auto': the worst of 5 seeds", "banana magic letter pendigits usps"
    columns = ("set", "alpha_", "rows kept %", "accuracy %", "all rows %", "fit + predict s")
    for name, split in _sets(bench, "twknn", names, title, *columns):
        whole = _fit_predict(gpuknn.KNeighborsClassifier(weights="dudani"), split)
        full, runs = 100 * np.mean(whole == split.truth), []
        for seed in range(5):
            model = gpuknn.TWKNNClassifier(random_state=seed)
            seconds, predicted = timed(partial(_fit_predict, model, split), most=1)
            kept = 100 * model.n_samples_fit_ / len(split.X)
            runs.append((100 * np.mean(predicted == split.truth), model.alpha_, kept, seconds))
        ours, alpha, kept, _ = min(runs)
        cells = (alpha, kept, f"{ours:.2f}", f"{full:.2f}", min(run[-1] for run in runs))
        bench.row(name, *cells, correct=ours >= full - 1)


def neighborhoods(bench: Bench) -> None:
    columns = (
        "set",
        "method",
        "s",
        "two passes of products, s",
        "ratio",
        "scratch MB",
        "accuracy %",
    )
    names = "letter shuttle skin fashion_mnist"
    for name, split in _sets(bench, "neighborhoods", names, "NEC and FK3N", *columns):
        per_query = _product_seconds(split)
        for method, model, n_queries in (
            ("NEC", gpuknn.NeighborhoodClassifier(), len(split.queries)),
            ("FK3N", gpuknn.FK3NClassifier(), len(split.X) + len(split.queries)),
        ):
            _fit_predict(
                clone(model), Split(*(part[:3000] for part in split))
            )  # Loads the kernels.
            tracemalloc.start()
            seconds, predicted = timed(partial(_fit_predict, model, split), most=1)
            held, peak = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            if seconds < 10:  # Tracing slows the many small allocations of a short job.
                seconds, _ = timed(partial(_fit_predict, model, split))
            products, accuracy = 2 * n_queries * per_query, 100 * np.mean(predicted == split.truth)
            correct = peak - held <= gpuknn.get_config()["max_memory"]
            if method == "NEC":
                correct &= np.array_equal(predicted[:CHECKED_QUERIES], _nec(split))
            else:
                # Direct profiles of every row would take hours, so FK3N is checked on fewer rows.
                correct &= _fk3n_matches_direct(split)
            cells = (seconds, products, seconds / products, round((peak - held) / 1e6))
            bench.row(name, method, *cells, f"{accuracy:.2f}", correct=correct)


def _product_seconds(split: Split) -> float:
    """The time for each query of float32 products with all rows, at the best of three shapes."""
    times = []
    for height, width in ((256, 2048), (1024, 4096), (2048, 16_384)):
        left, right = split.queries[:height], split.X[:width].T
        out = np.empty((len(left), right.shape[1]), np.float32)
        times.append(timed(partial(np.matmul, left, right, out=out), 0.5)[0] / out.size)
    return min(times) * len(split.X)


def _nec(split: Split) -> list[Any]:
    X, queries = literal.scaled(split.X, split.queries[:CHECKED_QUERIES])
    winners = []
    for far in cdist(queries, X):
        is_member = far <= far.min() + 0.1 * np.ptp(far)
        winners.append(Ballot(split.y, far, is_member * 1.0).winner())
    return winners


def _fk3n_matches_direct(split: Split) -> bool:
    X, y, queries = split.X[:300], split.y[:300], split.queries[:CHECKED_QUERIES]
    rows, asked = literal.scaled(X, queries)
    voters = literal.fk3n_voters(rows, y, asked, 10, 0.1, "relative")
    expected = [reference.vote(y[some]) for some in voters]
    return np.array_equal(gpuknn.FK3NClassifier().fit(X, y).predict(queries), expected)
