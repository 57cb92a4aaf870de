"""Scratch memory and start-up time."""

import subprocess
import sys
import tracemalloc

import gpuknn

from .harness import Bench, gaussian, timed
from .race import is_exact, warm_up

_SMALL_JOB = """
import numpy as np
from {} import KNeighborsClassifier
X = np.random.default_rng(0).random((120, 4))
print(KNeighborsClassifier(1).fit(X, np.arange(120) // 40).predict(X[-1:])[0])
"""


def _python(code: str) -> list[str]:
    return subprocess.check_output([sys.executable, "-c", code], text=True).split()


def _memory(bench: Bench) -> None:
    bench.table("Scratch memory", "rows x columns", "engine", "max_memory (MB)", "peak (MB)")
    split = gaussian(1_000_000, 64, 1000)
    for engine in ("tuned", "portable"):
        for megabytes in (32, 1000):
            with gpuknn.config_context(engine=engine, max_memory=f"{megabytes}MB"):
                tracemalloc.start()
                model = gpuknn.KNeighborsClassifier(10).fit(split.X, split.y)
                predicted = model.predict(split.queries)
                # What is still held is the model and the result. The kernel allocates nothing.
                held, peak = tracemalloc.get_traced_memory()
                tracemalloc.stop()
            correct = peak - held < megabytes * 1e6 and is_exact(split, 10, "euclidean", predicted)
            bench.row("1,000,000 x 64", engine, megabytes, (peak - held) / 1e6, correct=correct)


def _start_up(bench: Bench) -> None:
    bench.table(
        "A fresh process: import, fit 120 x 4, predict", "gpuknn (s)", "scikit-learn (s)", "ratio"
    )
    (ours, answer), (theirs, expected) = (
        timed(lambda module=module: _python(_SMALL_JOB.format(module)), seconds=5)
        for module in ("gpuknn", "sklearn.neighbors")
    )
    bench.row(ours, theirs, f"{ours / theirs:.2f} of its time", correct=answer == expected)


def run(bench: Bench) -> None:
    warm_up()
    for name, part in {"memory": _memory, "start-up": _start_up}.items():
        if bench.wants(name):
            part(bench)
