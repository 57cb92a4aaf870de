"""The learned distance beside CatBoost on tables, and beside plain kNN and scikit-learn's NCA.

The tables are `tables/*.csv.gz` under `--data`, shuffled, with the class in the column "label".
"""

import os
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpuknn

from .harness import Bench

_FOLDS = 5
#: A table with fewer rows is tested on every fold, and a larger one on the first.
_FEW_ROWS = 2000
_WIDE_SETS = ("debian_minilm", "fashion_resnet18", "mnist", "fashion_mnist")
_MAX_MEMORY = 200 * 10**6


def _fit(model: Any, X: Any, y: Any) -> tuple[float, float]:
    """The seconds that it takes, by the clock and on the CPU."""
    start = time.perf_counter(), time.process_time()
    model.fit(X, y)
    return time.perf_counter() - start[0], time.process_time() - start[1]


def _ours() -> Any:
    return gpuknn.LearnedKNNClassifier(random_state=0)


def _catboost(texts: list[str]) -> Any:
    from catboost import CatBoostClassifier
    from joblib import cpu_count

    return CatBoostClassifier(
        one_hot_max_size=64, cat_features=texts, verbose=False, allow_writing_files=False,
        thread_count=int(os.environ.get("OMP_NUM_THREADS", cpu_count())),
    )  # fmt: skip


def _cross_validate(make: Callable[[], Any], X: pd.DataFrame, y: np.ndarray) -> np.ndarray:
    """The mean over the folds of the accuracy in percent, and of the seconds to fit."""
    results = []
    for fold in range(_FOLDS if len(y) < _FEW_ROWS else 1):
        is_test, model = np.arange(len(y)) % _FOLDS == fold, make()
        seconds = _fit(model, X[~is_test], y[~is_test])
        results.append([100 * np.mean(model.predict(X[is_test]).ravel() == y[is_test]), *seconds])
    return np.mean(results, axis=0)


def _tables(bench: Bench) -> None:
    has_peer, results = find_spec("catboost") is not None, []
    bench.table(
        "Tables: accuracy %, and seconds to fit one fold (CPU seconds)", "table", "rows x columns",
        "gpuknn", "seconds", *("CatBoost", "seconds") * has_peer,
    )  # fmt: skip

    def cells(figures: np.ndarray) -> list[str]:
        return [text for a, s, cpu in figures for text in (f"{a:.2f}", f"{s:.1f} ({cpu:.1f})")]

    for path in sorted(bench.data.glob("tables/*.csv.gz")) if bench.data else ():
        if not bench.wants(f"table {(name := path.name.removesuffix('.csv.gz'))}"):
            continue
        X = pd.read_csv(path)
        y = pd.factorize(X.pop("label"))[0]
        figures = [_cross_validate(_ours, X, y)]
        if has_peer:
            texts = [column for column in X if X[column].dtype.kind not in "biuf"]
            filled = X.fillna(dict.fromkeys(texts, "")).astype(dict.fromkeys(texts, object))
            figures.append(_cross_validate(partial(_catboost, texts), filled, y))
        results.append(figures)
        beats_guessing = figures[0][0] > 100 * np.bincount(y).max() / len(y)
        bench.row(name, f"{len(X):,} x {X.shape[1]}", *cells(figures), correct=beats_guessing)
    if len(results) > 1:
        totals = np.sum(results, axis=0) / [len(results), 1, 1]
        bench.row("mean; total seconds", "", *cells(totals), correct=not bench.n_wrong)


def _wide_sets(bench: Bench) -> None:
    bench.table(
        "Embeddings and images", "set", "rows x columns", "10-NN %", "learned %", "seconds (CPU)"
    )
    for name in _WIDE_SETS:
        if not bench.wants(f"wide {name}") or (split := bench.load(name)) is None:
            continue
        X, y, queries, truth = split
        plain = gpuknn.KNeighborsClassifier(10).fit(X, y).score(queries, truth)
        seconds = _fit(model := _ours(), X, y)
        learned = model.score(queries, truth)
        bench.row(
            name, f"{len(X):,} x {X.shape[1]}", f"{100 * plain:.2f}", f"{100 * learned:.2f}",
            "{:.1f} ({:.1f})".format(*seconds), correct=learned > plain,
        )  # fmt: skip


def _linear(bench: Bench) -> None:
    if not bench.wants("linear") or (split := bench.load("letter", np.float64)) is None:
        return
    bench.table("No hidden layer, on 10,000 rows of letter", "map", "3-NN %", "seconds (CPU)")
    X, y = split.X[:10_000], split.y[:10_000]
    plain = gpuknn.KNeighborsClassifier(3).fit(X, y).score(split.queries, split.truth)
    maps = {
        "LearnedDistance(hidden_units=0)": gpuknn.LearnedDistance(hidden_units=0, random_state=0),
        "scikit-learn's NCA, on z-scores": make_pipeline(
            StandardScaler(), NeighborhoodComponentsAnalysis(random_state=0)
        ),
    }
    for name, model in maps.items():
        seconds = _fit(model, X, y)
        voter = gpuknn.KNeighborsClassifier(3).fit(model.transform(X), y)
        accuracy = voter.score(model.transform(split.queries), split.truth)
        cells = f"{100 * accuracy:.2f}", "{:.1f} ({:.1f})".format(*seconds)
        bench.row(name, *cells, correct=accuracy > plain)


def _growth(bench: Bench) -> None:
    """A random network of 8 of the 32 columns gives the 5 classes."""
    if not bench.wants("growth"):
        return
    bench.table(
        "Growth, under max_memory=200MB", "rows", "accuracy %", "seconds (CPU)", "scratch MB"
    )
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1_010_000, 32), np.float32)
    y = (np.abs(X[:, :8] @ rng.standard_normal((8, 16))) @ rng.standard_normal((16, 5))).argmax(1)
    for n_rows in (100_000, 1_000_000):
        with gpuknn.config_context(max_memory=_MAX_MEMORY):
            tracemalloc.start()
            seconds = _fit(model := _ours(), X[:n_rows], y[:n_rows])
            held, peak = tracemalloc.get_traced_memory()
            tracemalloc.stop()
        bench.row(
            f"{n_rows:,}", f"{100 * model.score(X[-10_000:], y[-10_000:]):.2f}",
            "{:.1f} ({:.1f})".format(*seconds), round((peak - held) / 1e6),
            correct=peak - held < _MAX_MEMORY,
        )  # fmt: skip


def run(bench: Bench) -> None:
    rows = np.random.default_rng(0).normal(size=(3000, 8))
    gpuknn.LearnedKNNClassifier(max_steps=20).fit(rows, rows[:, 0] > 0)  # loads the kernels
    for part in (_tables, _wide_sets, _linear, _growth):
        part(bench)
