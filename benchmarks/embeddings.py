"""Real models' embeddings by cosine, beside the exact peers and faiss' approximate indexes."""

from collections.abc import Iterator
from importlib.util import find_spec
from itertools import product
from typing import Any

import numpy as np

import gpuknn

from . import peers
from .harness import Bench, Split, timed
from .race import COLUMNS, is_exact, race, warm_up

SETS = ("debian_minilm", "debian_e5", "fashion_resnet18")
_K, _LEAST_RECALL, _TUNING_QUERIES = 10, 0.95, 1000
# Enough calls for the planner to have prepared the rows for steady use.
_WARMING_CALLS = 4


def _approximate(n_columns: int) -> Iterator[tuple[str, list[str]]]:
    """Each faiss index and its settings. PQ has 4 bits for two columns, and exact reranking."""
    yield "HNSW16", [f"efSearch={size}" for size in (16, 24, 32, 48, 64, 96, 128, 192, 256)]
    probes = (2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
    yield "IVF256,Flat", [f"nprobe={count}" for count in probes]
    yield (
        f"IVF256,PQ{n_columns // 2}x4fs,RFlat",
        [f"nprobe={count},k_factor_rf={factor}" for count, factor in product(probes, (2, 4, 8))],
    )


def _recall(found: np.ndarray, truth: np.ndarray) -> float:
    return float((found[:, :, None] == truth[: len(found), None, :]).any(axis=1).mean())


def _fastest(index: Any, settings: list[str], queries: np.ndarray, truth: np.ndarray) -> Any:
    """(seconds, setting, recall) for the quickest setting that reaches the recall, or None."""
    import faiss

    def search(setting: str, count: int, most: int) -> tuple[float, str, float]:
        faiss.ParameterSpace().set_index_parameters(index, setting)
        seconds, (_, found) = timed(lambda: index.search(queries[:count], _K), 2.0, most)
        return seconds, setting, _recall(found, truth)

    promising: list[tuple[float, str, float]] = []
    for setting in settings:
        if (trial := search(setting, _TUNING_QUERIES, 1))[2] > _LEAST_RECALL - 0.005:
            promising.append(trial)
        if len(promising) == 5:
            break
    results = (search(setting, len(queries), 3) for _, setting, _ in sorted(promising))
    return next((result for result in results if result[2] >= _LEAST_RECALL), None)


def _in_use(bench: Bench, name: str, split: Split) -> None:
    import faiss

    model = gpuknn.KNeighborsClassifier(_K, metric="cosine").fit(split.X, split.y)
    for _ in range(_WARMING_CALLS):
        predicted = model.predict(split.queries)
    ours, (_, truth) = timed(lambda: model.kneighbors(split.queries), seconds=2.0)
    correct = is_exact(split, _K, "cosine", predicted)
    rows, queries = peers.unit_rows(split.X), peers.unit_rows(split.queries)
    for kind, settings in _approximate(rows.shape[1]):
        index = faiss.index_factory(rows.shape[1], kind, faiss.METRIC_L2)
        building, _ = timed(lambda index=index: (index.train(rows), index.add(rows)), most=1)
        if best := _fastest(index, settings, queries, truth):
            theirs, setting, recall = best
            cells = f"{kind}; {setting}", recall, building, theirs, f"{theirs / ours:.1f}x"
            bench.row(name, ours, *cells, correct=correct)


def run(bench: Bench) -> None:
    warm_up()
    bench.table("Embeddings: fit and predict, k = 10", *COLUMNS)
    for name in SETS:
        if bench.wants(f"exact {name}") and (split := bench.load(name)):
            race(bench, name, split, metric="cosine")
    columns = "set", "gpuknn (s)", "faiss index", "recall", "to build (s)", "faiss (s)", "ratio"
    bench.table("Embeddings: a model in use, k = 10", *columns)
    for name in SETS if find_spec("faiss") else ():
        if bench.wants(f"in use {name}") and (split := bench.load(name)):
            _in_use(bench, name, split)
