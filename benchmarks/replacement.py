"""Radius search, regression, sparse rows and other metrics, beside scikit-learn on every core."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import neighbors
from sklearn.feature_extraction.text import TfidfTransformer

import gpuknn

from .harness import Bench, gaussian, timed

K = 10


def _compare(
    bench: Bench, case: str, work: Callable[..., Any], agree: Callable[[Any, Any], bool]
) -> None:
    """Time `work(library, **options)` for both libraries."""
    if not bench.wants(case):
        return
    work(gpuknn)  # Compiles the kernel, or loads it.
    seconds, ours = timed(lambda: work(gpuknn))
    peer_seconds, theirs = timed(lambda: work(neighbors, n_jobs=-1))
    bench.row(case, seconds, peer_seconds, peer_seconds / seconds, correct=agree(ours, theirs))


def _close(ours: Any, theirs: Any) -> bool:
    return np.allclose(ours, theirs, rtol=1e-6, atol=1e-7)


def _nearly_always_close(ours: Any, theirs: Any) -> bool:
    """scikit-learn's rounding may swap a row at the edge of a neighbourhood."""
    return np.isclose(ours, theirs, rtol=1e-6, atol=1e-7).mean() > 0.999


def _radius_cases(bench: Bench, n_rows: int, n_columns: int, n_queries: int, count: int) -> None:
    X, y, queries, _ = gaussian(n_rows, n_columns, n_queries)
    X, queries = X.astype(np.float64), queries.astype(np.float64)
    radius = float(np.median(gpuknn.knn(X, queries[:50], count).distances[:, -1]))
    shape = f"{n_rows:,} x {n_columns}, {n_queries:,} queries, about {count} each"

    def search(library: Any, **options: Any) -> Any:
        return library.NearestNeighbors(radius=radius, **options).fit(X).radius_neighbors(queries)

    def same_rows(ours: Any, theirs: Any) -> bool:
        return all(np.array_equal(a, np.sort(b)) for a, b in zip(ours[1], theirs[1], strict=True))

    def classify(library: Any, **options: Any) -> Any:
        model = library.RadiusNeighborsClassifier(radius, outlier_label=0, **options)
        return model.fit(X, y).predict_proba(queries)

    _compare(bench, f"radius search, {shape}", search, same_rows)
    _compare(bench, f"radius classifier, {shape}", classify, _close)


def _regression_case(bench: Bench, n_rows: int, n_columns: int, n_queries: int) -> None:
    X, _, queries, _ = gaussian(n_rows, n_columns, n_queries)
    y = np.sin(X.sum(axis=1, dtype=np.float64))

    def regress(library: Any, **options: Any) -> Any:
        return library.KNeighborsRegressor(K, **options).fit(X, y).predict(queries)

    case = f"regression, {n_rows:,} x {n_columns}, {n_queries:,} queries"
    _compare(bench, case, regress, _nearly_always_close)


def _metric_case(bench: Bench, case: str, X: Any, queries: Any, **metric: Any) -> None:
    def search(library: Any, **options: Any) -> Any:
        return (
            library.NearestNeighbors(n_neighbors=K, **metric, **options)
            .fit(X)
            .kneighbors(queries)[0]
        )

    _compare(bench, case, search, _close)


def _documents(n_rows: int, n_words: int, length: int, skew: float) -> Any:
    """TF-IDF rows of `length` words each, whose frequency falls as 1 / rank ** skew."""
    shares = np.arange(1, n_words + 1) ** -skew
    words = np.random.default_rng(0).choice(n_words, n_rows * length, p=shares / shares.sum())
    counts = sparse.coo_array((np.ones(len(words)), (np.arange(len(words)) // length, words)))
    return TfidfTransformer().fit_transform(counts.tocsr())


def _gower_case(bench: Bench, missing: float) -> None:
    case = f"gower, 100,000 x 15, 10,000 queries, {missing:.0%} gaps (peer: Manhattan)"
    if not bench.wants(case):
        return
    rng, n_rows, n_all = np.random.default_rng(0), 100_000, 110_000
    codes = rng.integers(0, [2, 3, 4, 6, 10, 20, 40], (n_all, 7))
    values = np.concat([rng.normal(size=(n_all, 8)), codes], axis=1)
    is_gap = rng.random(values.shape) < missing
    frame = pd.DataFrame(values).astype(dict.fromkeys(range(8, 15), "str")).mask(is_gap)

    def ours() -> Any:
        return (
            gpuknn.NearestNeighbors(K, metric="gower")
            .fit(frame[:n_rows])
            .kneighbors(frame[n_rows:])
        )

    def theirs() -> Any:
        model = neighbors.NearestNeighbors(n_neighbors=K, p=1, algorithm="brute", n_jobs=-1)
        return model.fit(values[:n_rows]).kneighbors(values[n_rows:])

    gpuknn.knn(frame[:2000], metric="gower")
    (seconds, found), (peer_seconds, _) = timed(ours), timed(theirs)
    X, queries = np.split(np.where(is_gap, np.nan, values), [n_rows])
    ranges = np.nanmax(X[:, :8], axis=0) - np.nanmin(X[:, :8], axis=0)
    expected = []
    for query in queries[:10]:
        gaps = np.abs(X - query)
        terms = np.concat([gaps[:, :8] / ranges, np.minimum(gaps[:, 8:], 1)], axis=1)
        expected.append(np.sort(np.nanmean(terms, axis=1))[:K])
    correct = _close(found.distances[:10], expected)
    bench.row(case, seconds, peer_seconds, peer_seconds / seconds, correct=correct)


def run(bench: Bench) -> None:
    bench.table(
        "Beside scikit-learn's neighbours", "case", "gpuknn (s)", "scikit-learn (s)", "ratio"
    )
    for sizes in [(200_000, 3, 50_000, 30), (200_000, 3, 10_000, 500), (100_000, 32, 5_000, 30)]:
        _radius_cases(bench, *sizes)
    for shape in [(200_000, 4, 50_000), (100_000, 32, 5_000)]:
        _regression_case(bench, *shape)
    for name, skew in [("Zipf", 1.0), ("uniform", 0.0)]:
        case = f"sparse cosine, 50,000 x 20,000, 2,000 queries, 80 {name} words a row"
        if bench.wants(case):
            rows = _documents(52_000, 20_000, 80, skew)
            _metric_case(bench, case, rows[:50_000], rows[50_000:], metric="cosine")
    for missing in (0, 0.05):
        _gower_case(bench, missing)
    X, _, queries, _ = gaussian(30_000, 32, 1_000)
    X, queries = X.astype(np.float64), queries.astype(np.float64)
    for metric, params, prepare in [
        ("seuclidean", {"V": X.var(axis=0)}, np.asarray),
        ("correlation", None, np.asarray),
        ("hamming", None, np.round),
        ("jaccard", None, np.signbit),
        ("canberra", None, np.asarray),
    ]:
        case = f"{metric}, 30,000 x 32, 1,000 queries"
        _metric_case(bench, case, prepare(X), prepare(queries), metric=metric, metric_params=params)
    places = np.random.default_rng(0).uniform(-1.5, 1.5, (220_000, 2))
    case = "haversine, 200,000 places, 20,000 queries"
    _metric_case(bench, case, places[:200_000], places[200_000:], metric="haversine")
