"""A model in service: small changes, filters, and the latency of one-row calls."""

import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn import neighbors

from gpuknn import KNeighborsClassifier

from .harness import Bench, Split, embeddings, timed

N_ROWS, N_COLUMNS, N_QUERIES, N_GROUPS, K = 1_000_000, 128, 10_000, 1000, 5


def _milliseconds(call: Callable[[int], Any], count: int) -> np.ndarray:
    times = np.empty(count)
    for number in range(count):
        start = time.perf_counter()
        call(number)
        times[number] = 1e3 * (time.perf_counter() - start)
    return times


def _compare(bench: Bench, case: str, ours: float, name: str, theirs: float, correct: Any) -> None:
    cells = (f"{each:.3g}" if each < 100 else f"{each:,.0f}" for each in (ours, theirs))
    bench.row(case, next(cells), name, next(cells), ours / theirs, correct=bool(correct))


def _latency(bench: Bench, name: str, model: Any, queries: np.ndarray) -> None:
    answers: list[Any] = []
    asked = queries[np.arange(N_QUERIES) % len(queries)]
    times = _milliseconds(lambda n: answers.append(model.predict(asked[n : n + 1])), N_QUERIES)
    median, slow = np.percentile(times, [50, 99.9])
    correct = (np.concat(answers) == model.predict(asked)).all()
    _compare(bench, f"one row, 99.9th percentile, {name}", slow, "the median", median, correct)


def _among(bench: Bench, model: Any, data: Split) -> None:
    import faiss

    flat, queries = faiss.IndexFlatL2(N_COLUMNS), data.queries[:1000]
    flat.add(data.X)
    for share in (0.01, 0.1, 0.9):
        is_allowed = np.random.default_rng(0).random(N_ROWS) < share
        ids, bits = np.flatnonzero(is_allowed), np.packbits(is_allowed, bitorder="little")
        ours, found = timed(lambda ids=ids: model.kneighbors(queries, among=ids))  # type: ignore[misc]
        selector = faiss.IDSelectorBitmap(bits)
        start = time.perf_counter()
        squares, _ = flat.search(queries, K, params=faiss.SearchParameters(sel=selector))
        theirs = time.perf_counter() - start
        correct = np.allclose(found.distances**2, squares, atol=1e-5)
        case = f"`among` {share:.0%} of the rows, 1,000 queries"
        _compare(bench, case, 1e3 * ours, "faiss with an `IDSelector`", 1e3 * theirs, correct)


def _within(bench: Bench, model: Any, data: Split, groups: np.ndarray) -> None:
    within = np.random.default_rng(1).choice(groups, N_QUERIES)

    def fit_each() -> dict[int, Any]:
        return {
            group: neighbors.KNeighborsClassifier(K).fit(data.X[rows], data.y[rows])
            for group in np.unique(within)
            for rows in [np.flatnonzero(groups == group)]
        }

    fitting, peers = timed(fit_each, most=1)

    def loop() -> np.ndarray:
        shares = np.zeros((N_QUERIES, len(model.classes_)))
        for group, peer in peers.items():
            asked = np.flatnonzero(within == group)
            shares[asked[:, None], peer.classes_] = peer.predict_proba(data.queries[asked])
        return shares

    theirs, expected = timed(loop, 2)
    for when, most, peer, seconds in (
        ("first call", 1, "fitting and calling a scikit-learn model each", fitting + theirs),
        ("later calls", 7, "calling a scikit-learn model each", theirs),
    ):
        ours, found = timed(lambda: model.predict_proba(data.queries, within=within), 5, most)
        # The peer's float32 products swap a few rows that are almost equally near.
        correct = np.isclose(found, expected).all(axis=1).mean() > 0.999
        case = f"`within` 1,000 groups, 10,000 queries, {when}"
        _compare(bench, case, 1e3 * ours, peer, 1e3 * seconds, correct)


def _changes(bench: Bench, model: Any, data: Split, groups: np.ndarray) -> None:
    X, y, queries, truth = data

    def add(n: int) -> None:
        model.partial_fit(queries[-n - 1][None], truth[-n - 1][None], groups=groups[:1])
        model.predict(queries[n : n + 1])

    def remove(n: int) -> None:
        model.remove(N_ROWS + n).predict(queries[n : n + 1])

    expected = model.predict(queries[:200])
    alone = np.median(_milliseconds(lambda n: model.predict(queries[n : n + 1]), 200))
    added = np.median(_milliseconds(add, 200))
    correct = not model.kneighbors(queries[-200:], 1).distances.any()
    _compare(bench, "add a row, then predict one", added, "predicting alone", alone, correct)
    removed = np.median(_milliseconds(remove, 200))
    correct = (model.predict(queries[:200]) == expected).all()
    _compare(bench, "remove a row, then predict one", removed, "predicting alone", alone, correct)

    before, _ = timed(lambda: model.predict(queries), 3)
    is_gone = np.random.default_rng(2).random(N_ROWS) < 0.1
    model.remove(np.flatnonzero(is_gone))
    after, found = timed(lambda: model.predict(queries), 3)
    fresh = KNeighborsClassifier(K).fit(X[~is_gone], y[~is_gone])
    correct = (found[:500] == fresh.predict(queries[:500])).all()
    case = "10,000 queries after removing 10%"
    _compare(bench, case, 1e3 * after, "before", 1e3 * before, correct)


def run(bench: Bench) -> None:
    bench.table("In service", "what", "ms", "against", "its ms", "ratio")
    if bench.wants("letter") and (letter := bench.load("letter")):
        model = KNeighborsClassifier(K).fit(letter.X, letter.y).prepare()
        _latency(bench, "letter", model, letter.queries)
    if not any(map(bench.wants, ("latency", "among", "within", "changes"))):
        return
    data, odds = embeddings(N_ROWS, N_COLUMNS, N_QUERIES), 1 / np.arange(10, N_GROUPS + 10)
    groups = np.random.default_rng(0).choice(N_GROUPS, N_ROWS, p=odds / odds.sum())
    model = KNeighborsClassifier(K).fit(data.X, data.y, groups=groups).prepare()
    if bench.wants("latency"):
        _latency(bench, "embeddings", model, data.queries)
    if bench.wants("among") and find_spec("faiss"):
        _among(bench, model, data)
    if bench.wants("within"):
        _within(bench, model, data, groups)
    if bench.wants("changes"):
        _changes(bench, model, data, groups)
