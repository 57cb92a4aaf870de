"""One case: gpuknn beside the fastest installed peer, with gpuknn's answers checked."""

import time
import warnings
from collections.abc import Collection
from unittest import mock

import numpy as np

import gpuknn
from gpuknn.search.engines.cpu.packing.prepare import INTEGERS
from tests.support import literal_votes
from tests.support.measures import Measure

from . import peers
from .harness import Bench, Split, timed

COLUMNS = ("case", "rows x columns", "queries", "gpuknn (s)", "fastest peer", "peer (s)", "ratio")
# Peers' threads spin for a while after a call, and would slow whatever runs next.
_SETTLE_SECONDS = 0.1


def warm_up() -> None:
    """Import everything and load the kernels, so that no case pays for that."""
    rows = np.random.default_rng(0).random((5000, 3), np.float32)
    with gpuknn.config_context(engine="tuned"):
        for fit in (peers.gpuknn_fit, *peers.installed(3, "euclidean").values()):
            fit(rows, np.arange(len(rows)) % 2, 5, "euclidean")(rows)


def is_exact(split: Split, k: int, metric: str, predicted: np.ndarray) -> bool:
    """Whether sampled predictions are those of a literal vote on direct float64 distances."""
    count = int(np.clip(5e7 / split.X.size, 2, 30))
    chosen = np.linspace(0, len(split.queries) - 1, count).astype(int)
    measure = Measure(metric)
    if metric == "mahalanobis":
        inverse = np.linalg.pinv(np.cov(split.X.T), rcond=1e-12, hermitian=True)
        measure = Measure(metric, params={"VI": inverse})
    parts = np.array_split(split.X, max(1, split.X.size // 10_000))
    rdist = np.hstack([measure.rdist(part, split.queries[chosen]) for part in parts])
    votes = [literal_votes.ballot(each, split.y, k).winner() for each in rdist]
    return bool((predicted[chosen] == votes).all())


def _seconds(fit: peers.Fit, split: Split, k: int, metric: str) -> tuple[float, np.ndarray]:
    """The time of fit and predict or, below 100 queries, of predict on a model in use."""
    time.sleep(_SETTLE_SECONDS)
    if len(split.queries) >= 100:
        return timed(lambda: fit(split.X, split.y, k, metric)(split.queries), seconds=2.0)
    predict = fit(split.X, split.y, k, metric)
    return timed(lambda: predict(split.queries), most=20)


def _expected_seconds(fit: peers.Fit, split: Split, k: int, metric: str) -> float:
    some = split.queries[: max(len(split.queries) // 20, 200)]
    time.sleep(_SETTLE_SECONDS)
    fitting, predict = timed(lambda: fit(split.X, split.y, k, metric), most=1)
    return fitting + timed(lambda: predict(some), most=1)[0] * len(split.queries) / len(some)


def _contenders(fits: dict[str, peers.Fit], split: Split, k: int, metric: str) -> list[str]:
    """The peers that could be the fastest, judged on some queries; a few take minutes on all."""
    if split.X.size * len(split.queries) < 3e9 or len(split.queries) < 400 or len(fits) == 1:
        return list(fits)
    times = {name: _expected_seconds(fit, split, k, metric) for name, fit in fits.items()}
    return [name for name, seconds in times.items() if seconds < 2 * min(times.values())]


def race(
    bench: Bench,
    case: str,
    split: Split,
    *,
    k: int = 10,
    metric: str = "euclidean",
    among: Collection[str] | None = None,
    also_float32: bool = False,
) -> None:
    """Print a row of `COLUMNS` and, if asked, another with the kernel's integer screens off."""
    fits = peers.installed(split.X.shape[1], metric)
    fits = {name: fit for name, fit in fits.items() if among is None or name in among}
    runs = {case: _seconds(peers.gpuknn_fit, split, k, metric)}
    if also_float32:
        with mock.patch.dict(INTEGERS, clear=True):
            runs[f"{case}, float32 screen"] = _seconds(peers.gpuknn_fit, split, k, metric)
    with warnings.catch_warnings(action="ignore"):
        times = {
            name: _seconds(fits[name], split, k, metric)[0]
            for name in _contenders(fits, split, k, metric)
        }
    best = min(times, key=times.__getitem__)
    size = "{:,} x {:,}".format(*split.X.shape), f"{len(split.queries):,}"
    for name, (ours, predicted) in runs.items():
        cells = name, *size, ours, best, times[best], f"{times[best] / ours:.1f}x"
        bench.row(*cells, correct=is_exact(split, k, metric, predicted))
