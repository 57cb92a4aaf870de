"""`fit` plus `predict` as a new process's first job, with the kernels on disk and without any."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from .harness import Bench, Split
from .race import is_exact

_SETS = {
    "usps": "euclidean",
    "letter": "euclidean",
    "shuttle": "euclidean",
    "debian_minilm": "cosine",
    "mnist": "euclidean",
}
_JOB = """
import sys, time, numpy as np
from {module} import KNeighborsClassifier
X, y, queries = (np.load(name + ".npy") for name in ("X", "y", "queries"))
start = time.perf_counter()
predicted = KNeighborsClassifier(10, metric="{metric}", n_jobs=-1).fit(X, y).predict(queries)
print(time.perf_counter() - start)
np.save("predicted.npy", predicted)
"""
_LOAD = """
import time
from gpuknn import KNeighborsClassifier
from gpuknn.search.engines.cpu.native.library import DENSE
start = time.perf_counter()
problem = DENSE.problem()
print(time.perf_counter() - start if problem == "" else "nan")
"""


def _seconds(code: str, folder: Path, cache: Path | None = None) -> float:
    """What `code` prints in a new process, with an empty home and, unless given, an empty cache."""
    with tempfile.TemporaryDirectory() as home:
        env = {"HOME": home, "GPUKNN_CACHE_DIR": str(cache or home)}
        env["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        command = [sys.executable, "-c", code]
        return float(subprocess.check_output(command, cwd=folder, env=os.environ | env))


def _median(code: str, folder: Path, cache: Path | None = None) -> float:
    first = _seconds(code, folder, cache)
    return float(
        np.median([first, *(_seconds(code, folder, cache) for _ in range(2 * (first < 1)))])
    )


def _race(bench: Bench, name: str, split: Split, folder: Path, cache: Path) -> None:
    for part in ("X", "y", "queries"):
        np.save(folder / part, getattr(split, part))
    metric, cells, correct = _SETS[name], [], True
    theirs = _median(_JOB.format(module="sklearn.neighbors", metric=metric), folder)
    for kernels in (cache, None):
        ours = _median(_JOB.format(module="gpuknn", metric=metric), folder, kernels)
        correct &= is_exact(split, 10, metric, np.load(folder / "predicted.npy"))
        cells += [ours, f"{theirs / ours:.1f}x"]
    bench.row(name, theirs, *cells, correct=correct)


def run(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder, cache = Path(temporary), Path(temporary, "kernels")
        bench.table("The dense kernels", "to compile and check (s)", "to load (s)")
        compiling, loading = _seconds(_LOAD, folder, cache), _median(_LOAD, folder, cache)
        bench.row(compiling, loading, correct=not np.isnan(loading))
        columns = "scikit-learn (s)", "kernels on disk (s)", "ratio", "no kernels (s)", "ratio"
        bench.table("A fresh process: fit and predict, k = 10", "set", *columns)
        for name in _SETS:
            if bench.wants(name) and (split := bench.load(name)):
                _race(bench, name, split, folder, cache)
