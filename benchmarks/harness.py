"""What the suites share: data, the stopwatch, and the table that they print."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Split(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    queries: np.ndarray
    truth: np.ndarray


def gaussian(n_rows: int, n_columns: int, n_queries: int, xp: Any = np) -> Split:
    rng = xp.random.default_rng(0)
    rows = rng.standard_normal((n_rows + n_queries, n_columns), np.float32)
    y = rng.integers(0, 10, len(rows))
    return Split(rows[:n_rows], y[:n_rows], rows[n_rows:], y[n_rows:])


def embeddings(n_rows: int, n_columns: int, n_queries: int, xp: Any = np) -> Split:
    """Unit-length rows in 1,000 clusters, whose variance falls as 1 / i along random axes."""
    rng = xp.random.default_rng(0)
    axes = xp.linalg.qr(rng.standard_normal((n_columns, n_columns)))[0]
    mixing = (axes / xp.sqrt(xp.arange(1, n_columns + 1))[:, None]).astype(np.float32)
    clusters = rng.integers(0, 1000, n_rows + n_queries)
    rows = rng.standard_normal((len(clusters), n_columns), np.float32)
    rows *= 0.6
    rows += rng.standard_normal((1000, n_columns), np.float32)[clusters]
    rows = rows @ mixing
    rows /= xp.linalg.norm(rows, axis=1, keepdims=True)
    return Split(rows[:n_rows], clusters[:n_rows] % 10, rows[n_rows:], clusters[n_rows:] % 10)


def timed(work: Callable[[], Any], seconds: float = 1.0, most: int = 7) -> tuple[float, Any]:
    """The best time of up to `most` runs, stopping once `seconds` are spent, and the result."""
    times: list[float] = []
    while not times or (sum(times) < seconds and len(times) < most):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


@dataclass
class Bench:
    data: Path | None
    only: str = ""
    n_wrong: int = 0
    _heading: str = ""  # held back until its table has a row

    def wants(self, case: str) -> bool:
        return re.search(self.only, case) is not None

    def load(self, name: str, dtype: Any = np.float32) -> Split | None:
        """A set from `--data` in its own split, or shuffled and split 80/20; None if absent."""
        if self.data is None or not (self.data / f"{name}.npz").exists():
            return None
        with np.load(self.data / f"{name}.npz", allow_pickle=False) as file:
            X, y, n_train = file["X"].astype(dtype), file["y"], int(file.get("n_train", 0))
        if not n_train:
            order = np.random.default_rng(0).permutation(len(X))
            X, y, n_train = X[order], y[order], len(X) * 4 // 5
        return Split(X[:n_train], y[:n_train], X[n_train:], y[n_train:])

    def table(self, title: str, *columns: str) -> None:
        """Start a Markdown table, whose last column is the check of the answers."""
        rule = "|---" * (len(columns) + 1)
        self._heading = f"\n### {title}\n\n| {' | '.join(columns)} | answers |\n{rule}|\n"

    def row(self, *cells: object, correct: bool) -> None:
        self.n_wrong += not correct
        texts = [f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells]
        print(
            f"{self._heading}| {' | '.join(texts)} | {'ok' if correct else 'WRONG'} |", flush=True
        )
        self._heading = ""
