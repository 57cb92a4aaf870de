"""DROP, ICF, Voronoi condensing and the adaptive distance, and template reduction's worst case."""

import tracemalloc
from functools import partial

import numpy as np

import gpuknn

from .harness import Bench, Split, timed
from .race import warm_up

_BUDGET_MB = 256
_QUERIES_CHECKED = 20


def _hybrid_pair() -> dict[str, object]:
    return {"DROP3": gpuknn.DROP(), "ICF": gpuknn.IterativeCaseFiltering()}


def _hybrids(bench: Bench) -> None:
    bench.table(
        f"DROP3 and ICF on all the rows of a set, under max_memory={_BUDGET_MB}MB",
        "case", "rows", "seconds", "rows kept",
    )  # fmt: skip
    for name in ("letter", "mnist"):
        for method, reducer in _hybrid_pair().items():
            if (
                not bench.wants(case := f"{method} on {name}")
                or (split := bench.load(name)) is None
            ):
                continue
            X, y = np.concatenate([split.X, split.queries]), np.concatenate([split.y, split.truth])
            with gpuknn.config_context(max_memory=f"{_BUDGET_MB}MB"):
                seconds, _ = timed(partial(reducer.fit, X, y), seconds=3)
            kept = reducer.sample_indices_
            # The tests hold them to their definitions, which are too slow to run here.
            bench.row(case, len(y), seconds, len(kept), correct=set(y[kept]) == set(y))


def _peak_megabytes(reducer: object, X: np.ndarray, y: np.ndarray, budget: int) -> float:
    tracemalloc.start()
    try:
        with gpuknn.config_context(max_memory=f"{budget}MB"):
            reducer.fit(X, y)
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def _hybrid_memory(bench: Bench) -> None:
    bench.table(
        "Their peak memory, which may exceed that of one search of all rows by `max_memory`",
        "case", "peak MB", "search MB", "max_memory MB",
    )  # fmt: skip
    for name, budget in {"letter": 32, "mnist": _BUDGET_MB}.items():
        cases = {f"memory of {method} on {name}": each for method, each in _hybrid_pair().items()}
        cases = {case: reducer for case, reducer in cases.items() if bench.wants(case)}
        if not cases or (split := bench.load(name)) is None:
            continue
        X, y = np.concatenate([split.X, split.queries]), np.concatenate([split.y, split.truth])
        search = _peak_megabytes(gpuknn.TomekLinks(), X, y, budget)
        for case, reducer in cases.items():
            peak = _peak_megabytes(reducer, X, y, budget)
            bench.row(case, peak, search, budget, correct=peak < search + budget)


def _voronoi(bench: Bench) -> None:
    bench.table(
        "Voronoi condensing of uniform rows in three wavy bands, with 1% of the labels random",
        "case", "seconds", "rows kept", "of a million queries, answers changed",
    )  # fmt: skip
    for n_rows, n_columns in ((100_000, 2), (20_000, 3)):
        if not bench.wants(case := f"Voronoi {n_rows:,} x {n_columns}"):
            continue
        rng = np.random.default_rng(0)
        X, queries = rng.random((n_rows, n_columns)), rng.uniform(-0.2, 1.2, (10**6, n_columns))
        y = np.floor(3 * X[:, 0] + np.sin(9 * X[:, 1:]).sum(axis=1) / 2).astype(int) % 3
        y = np.where(rng.random(n_rows) < 0.01, rng.integers(0, 3, n_rows), y)
        seconds, kept = timed(partial(gpuknn.VoronoiCondensing().fit_resample, X, y))
        before, after = (
            gpuknn.KNeighborsClassifier(1).fit(*rows).predict(queries) for rows in ((X, y), kept)
        )
        n_changed = np.count_nonzero(before != after)
        bench.row(case, seconds, len(kept[1]), n_changed, correct=not n_changed)


def _is_adaptive_vote(model: object, split: Split) -> bool:
    """Whether the shares are those of dividing every distance, for some queries without ties."""
    radii = np.empty(len(split.y))
    for label in np.unique(split.y):
        is_own = split.y == label
        radii[is_own] = gpuknn.knn(split.X[~is_own], split.X[is_own], 1).distances[:, 0]
    queries = split.queries[:_QUERIES_CHECKED]
    for query, shares in zip(queries, model.predict_proba(queries), strict=True):
        blocks = np.array_split(split.X, len(split.X) // 256)
        squares = np.concatenate(
            [np.square(block - query.astype(float)).sum(1) for block in blocks]
        )
        quotients = np.sqrt(squares) / radii
        *voters, following = np.argsort(quotients)[:6]
        expected = (split.y[voters][:, None] == model.classes_).mean(axis=0)
        if quotients[following] > quotients[voters[-1]] and not np.allclose(shares, expected):
            return False
    return True


def _adaptive(bench: Bench) -> None:
    bench.table(
        "The adaptive distance beside plain kNN, at k = 5",
        "case", "fit s", "predict s", "plain predict s", "ratio", "accuracy %", "plain accuracy %",
    )  # fmt: skip
    for name in ("letter", "mnist", "magic"):
        if not bench.wants(case := f"adaptive on {name}") or (split := bench.load(name)) is None:
            continue
        fit, model = timed(partial(gpuknn.AdaptiveDistanceClassifier().fit, split.X, split.y))
        plain = gpuknn.KNeighborsClassifier().fit(split.X, split.y)
        (ours, found), (theirs, plain_found) = (
            timed(partial(each.predict, split.queries), seconds=3) for each in (model, plain)
        )
        accuracies = (f"{100 * np.mean(each == split.truth):.2f}" for each in (found, plain_found))
        cells = fit, ours, theirs, ours / theirs, *accuracies
        bench.row(case, *cells, correct=_is_adaptive_vote(model, split))


def _rare_classes(bench: Bench) -> None:
    bench.table("Template reduction of 20,000 x 16 Gaussian rows", "case", "seconds", "rows kept")
    rows = np.arange(20_000)
    X = np.random.default_rng(0).standard_normal((len(rows), 16), np.float32)
    for case, y in {
        "templates, 10 even classes": rows % 10,
        "templates, one class and 1,000 of three rows": np.where(rows < 3000, 1 + rows % 1000, 0),
    }.items():
        if bench.wants(case):
            seconds, (_, kept) = timed(partial(gpuknn.TemplateReduction().fit_resample, X, y))
            bench.row(case, seconds, len(kept), correct=set(kept) == set(y))


def run(bench: Bench) -> None:
    warm_up()
    for part in (_hybrids, _hybrid_memory, _voronoi, _adaptive, _rare_classes):
        part(bench)
