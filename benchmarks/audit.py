"""`audit_labels` on sets with 5% of their labels flipped at random, beside cleanlab."""

from functools import partial
from importlib.util import find_spec

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import gpuknn

from .harness import Bench, embeddings, timed

FLIPPED = 0.05


def _ours(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return gpuknn.audit_labels(X, y).score


def _rank_vote(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    neighbors = NearestNeighbors(n_neighbors=10, n_jobs=-1).fit(X).kneighbors()[1]
    return (y[neighbors] != y[:, None]) @ (1 / np.arange(1, 11))


def _cleanlab(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Scores alone: `find_label_issues`, which would also name the suspects, takes longer."""
    from cleanlab.rank import get_label_quality_scores

    model = KNeighborsClassifier(10, weights="distance", n_jobs=-1)
    return -get_label_quality_scores(y, cross_val_predict(model, X, y, method="predict_proba"))


def run(bench: Bench) -> None:
    methods = {"1/rank vote of 10, scikit-learn": _rank_vote}
    if find_spec("cleanlab"):
        methods["cleanlab, scikit-learn 5-fold kNN"] = _cleanlab
    bench.table(
        "Finding flipped labels", "data", "method", "AUROC", "flips in the top 5%", "seconds",
        "times gpuknn's",
    )  # fmt: skip
    for name in ("letter", "pendigits", "embeddings"):
        if not bench.wants(name):
            continue
        split = embeddings(20_000, 128, 0) if name == "embeddings" else bench.load(name)
        if split is None:
            continue
        X = np.concatenate([split.X, split.queries])
        truth = np.concatenate([split.y, split.truth]).astype(np.int64)
        rng, y, n_classes = np.random.default_rng(0), truth.copy(), truth.max() + 1
        flips = rng.choice(len(y), round(FLIPPED * len(y)), replace=False)
        y[flips] = (y[flips] + rng.integers(1, n_classes, len(flips))) % n_classes
        _ours(X, y)  # loads the compiled kernels
        results = {
            method: timed(partial(find, X, y))
            for method, find in {"gpuknn": _ours, **methods}.items()
        }
        for method, (seconds, score) in results.items():
            auroc = roc_auc_score(y != truth, score)
            found = np.isin(np.argsort(-score, kind="stable")[: len(flips)], flips).mean()
            ratio = seconds / results["gpuknn"][0]
            bench.row(
                f"{name} {len(X):,} x {X.shape[1]}", method, f"{auroc:.4f}", f"{found:.1%}",
                seconds, ratio, correct=auroc > 0.95,
            )  # fmt: skip
