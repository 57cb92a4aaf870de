"""The reducers beside imbalanced-learn's, and beside one search of all rows against all rows.

imbalanced-learn takes many minutes on "Hart on magic";
`--only "Wilson|Tomek|All|mnist"` skips it.
"""

from functools import partial
from importlib.util import find_spec

import numpy as np

import gpuknn

from .harness import Bench, timed
from .race import warm_up

_ROWS_CHECKED = 10  # of those kept, and of those dropped


def _nearest_others(X: np.ndarray, row: int, k: int) -> np.ndarray:
    """By direct float64 subtraction."""
    blocks = np.array_split(X, len(X) // 256)
    sums = np.concatenate([np.square(block - X[row].astype(float)).sum(1) for block in blocks])
    sums[row] = np.inf
    return np.argsort(sums, kind="stable")[:k]


def _wilson_keeps(X: np.ndarray, y: np.ndarray, row: int) -> bool:
    labels = y[_nearest_others(X, row, 3)].tolist()
    return max(labels, key=labels.count) == y[row]


def _all_knn_keeps(X: np.ndarray, y: np.ndarray, row: int) -> bool:
    labels = y[_nearest_others(X, row, 3)].tolist()
    return all(max(labels[:k], key=labels[:k].count) == y[row] for k in (1, 2, 3))


def _tomek_keeps(X: np.ndarray, y: np.ndarray, row: int) -> bool:
    [other] = _nearest_others(X, row, 1)
    return y[other] == y[row] or _nearest_others(X, other, 1)[0] != row


def _is_right(reducer: object, X: np.ndarray, y: np.ndarray) -> bool:
    """The definition on some kept and dropped rows, or the property that the method promises."""
    kept, name = reducer.sample_indices_, type(reducer).__name__
    if "Condensed" in name:
        return gpuknn.KNeighborsClassifier(1).fit(X[kept], y[kept]).score(X, y) == 1
    if getattr(reducer, "repeat", False):
        return len(gpuknn.EditedNearestNeighbors().fit_resample(X[kept], y[kept])[1]) == len(kept)
    rules = {
        "EditedNearestNeighbors": _wilson_keeps,
        "TomekLinks": _tomek_keeps,
        "AllKNN": _all_knn_keeps,
    }
    if keeps := rules.get(name):
        dropped, count = np.setdiff1d(np.arange(len(y)), kept), _ROWS_CHECKED
        rng = np.random.default_rng(0)
        return all(keeps(X, y, row) for row in rng.choice(kept, count)) and not any(
            keeps(X, y, row) for row in rng.choice(dropped, count)
        )
    # The tests hold the other methods to their definitions, which are too slow to run here.
    return len(kept) < len(y) and set(y[kept]) == set(y)


def _beside_imbalanced_learn(bench: Bench) -> None:
    from imblearn import under_sampling as peer

    everyone = {"sampling_strategy": "all", "n_jobs": -1}
    pairs = {
        "Wilson": (
            gpuknn.EditedNearestNeighbors(),
            peer.EditedNearestNeighbours(kind_sel="mode", **everyone),
        ),
        "Tomek": (gpuknn.TomekLinks(), peer.TomekLinks(**everyone)),
        "All-kNN": (gpuknn.AllKNN(), peer.AllKNN(kind_sel="mode", allow_minority=True, **everyone)),
        "Hart": (
            gpuknn.CondensedNearestNeighbor(random_state=0),
            peer.CondensedNearestNeighbour(random_state=0),
        ),
    }
    bench.table(
        "Reducers beside imbalanced-learn (its Hart differs: it condenses the larger class only)",
        "case", "rows", "gpuknn s", "imbalanced-learn s", "times faster", "kept", "kept by peer",
    )  # fmt: skip
    cases = [(method, name) for name in ("magic", "mnist") for method in ("Wilson", "Tomek")]
    for method, name in [*cases, ("All-kNN", "magic"), ("Hart", "magic")]:
        case = f"{method} on {name}"
        if not bench.wants(case) or (split := bench.load(name)) is None:
            continue
        X = np.concatenate([split.X, split.queries])[:20_000]
        y = np.concatenate([split.y, split.truth])[:20_000]
        ours, theirs = pairs[method]
        seconds, (_, kept) = timed(partial(ours.fit_resample, X, y), seconds=2)
        peer_seconds, (_, peer_kept) = timed(partial(theirs.fit_resample, X, y))
        cells = seconds, peer_seconds, f"{peer_seconds / seconds:,.1f}", len(kept), len(peer_kept)
        bench.row(case, len(y), *cells, correct=_is_right(ours, X, y))


def _beside_one_search(bench: Bench) -> None:
    from sklearnex.neighbors import NearestNeighbors

    reducers = [
        gpuknn.RandomSampling(random_state=0),
        gpuknn.EditedNearestNeighbors(),
        gpuknn.EditedNearestNeighbors(repeat=True),
        gpuknn.TomekLinks(),
        gpuknn.HoldoutEditing(random_state=0),
        gpuknn.Multiedit(random_state=0),
        gpuknn.CondensedNearestNeighbor(random_state=0),
        gpuknn.FastCondensedNearestNeighbor(),
        gpuknn.TemplateReduction(),
    ]
    reducers = [reducer for reducer in reducers if bench.wants(f"{reducer} on all of mnist")]
    if not reducers or (split := bench.load("mnist")) is None:
        return
    X, y = split.X, split.y
    search, _ = timed(lambda: NearestNeighbors(n_neighbors=4).fit(X).kneighbors(X))
    bench.table(
        f"Reducers on all of mnist, where intelex searches all rows against all in {search:.3g} s",
        "reducer", "seconds", "share of that search", "rows kept", "1-NN test accuracy %",
    )  # fmt: skip
    for reducer in reducers:
        seconds, kept = timed(partial(reducer.fit_resample, X, y))
        accuracy = gpuknn.KNeighborsClassifier(1).fit(*kept).score(split.queries, split.truth)
        cells = seconds, seconds / search, len(kept[1]), f"{100 * accuracy:.2f}"
        bench.row(f"`{reducer}`", *cells, correct=_is_right(reducer, X, y))


def run(bench: Bench) -> None:
    warm_up()
    if find_spec("imblearn"):
        _beside_imbalanced_learn(bench)
    if find_spec("sklearnex"):
        _beside_one_search(bench)
