"""What sharing ties costs, and how well `KNeighborsClassifierCV` knows what it knows."""

from functools import partial

import numpy as np
from sklearn.metrics import balanced_accuracy_score, log_loss

import gpuknn

from .harness import Bench, Split, timed


def _load(bench: Bench, name: str) -> Split | None:
    return bench.load(name) if bench.wants(name) else None


def _standardised(split: Split) -> Split:
    mean, scale = split.X.mean(axis=0), split.X.std(axis=0)
    return split._replace(X=(split.X - mean) / scale, queries=(split.queries - mean) / scale)


def _classify(split: Split, tie_break: str, method: str = "predict") -> np.ndarray:
    model = gpuknn.KNeighborsClassifier(10, tie_break=tie_break).fit(split.X, split.y)
    return getattr(model, method)(split.queries)


def _many_tied(n_rows: int) -> Split:
    """27 distinct rows, so that each query ties with a 27th of them."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (n_rows + 2000, 3)).astype(np.float32)
    y = (X.sum(axis=1) + rng.normal(size=len(X)) > 3).astype(np.int64)
    return Split(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


def _ties(bench: Bench) -> None:
    bench.table(
        "Sharing ties: fit and predict, k = 10", "data", "call", "first k rows, s",
        "shared, s", "ratio",
    )  # fmt: skip
    for name in ("mnist", "letter", "skin"):
        if (split := _load(bench, name)) is None:
            continue
        order = np.random.default_rng(1).permutation(len(split.y))
        shuffled = split._replace(X=split.X[order], y=split.y[order])
        for method in ("predict", "predict_proba"):
            expected = _classify(shuffled, "nearest", method)
            first, _ = timed(partial(_classify, split, "label", method), 2, 15)
            shared, found = timed(partial(_classify, split, "nearest", method), 2, 15)
            bench.row(
                name, method, first, shared, shared / first, correct=np.allclose(found, expected)
            )
    bench.table(
        "2,000 queries among many tied rows", "rows", "tied with each query", "predict_proba, s"
    )
    for n_rows in (10**4, 10**5, 10**6) if bench.wants("tied") else ():
        X, y, queries, _ = _many_tied(n_rows)
        model = gpuknn.KNeighborsClassifier(10).fit(X, y)
        seconds, shares = timed(partial(model.predict_proba, queries))
        expected = y[(queries[0] == X).all(axis=1)].mean()
        bench.row(
            f"{n_rows:,}", f"{n_rows // 27:,}", seconds, correct=np.isclose(shares[0, 1], expected)
        )


def _calibration(bench: Bench) -> None:
    levels = (0.8, 0.9, 0.95)
    bench.table(
        "KNeighborsClassifierCV", "data", "vote", "fit, s", "its search alone, s", "accuracy",
        "plain vote of 10", "log loss",
        *(f"sets at {level}: coverage, size" for level in levels),
    )  # fmt: skip
    for name in ("debian_minilm", "letter", "magic"):
        if (split := _load(bench, name)) is None:
            continue
        X, y, queries, truth = _standardised(split) if name == "magic" else split
        metric = "cosine" if name == "debian_minilm" else "euclidean"
        plain = gpuknn.KNeighborsClassifier(10, metric=metric).fit(X, y)
        search, _ = timed(partial(plain.kneighbors, None, 50))
        seconds, model = timed(partial(gpuknn.KNeighborsClassifierCV(metric=metric).fit, X, y))
        shares, is_true = model.predict_proba(queries), truth[:, None] == model.classes_
        sets = (model.predict_set(queries, level) for level in levels)
        bench.row(
            name, f"{model.weights_}, k = {model.n_neighbors_}", seconds, search,
            f"{model.score(queries, truth):.1%}", f"{plain.score(queries, truth):.1%}",
            log_loss(truth, shares, labels=model.classes_),
            *(f"{each[is_true].mean():.1%}, {each.sum(axis=1).mean():.2f}" for each in sets),
            correct=np.array_equal(model.classes_[shares.argmax(axis=1)], model.predict(queries)),
        )  # fmt: skip


def _outliers(bench: Bench) -> None:
    bench.table(
        "outlier_rate=0.05, with two classes held out of training", "data", "held out",
        "known rejected", "others rejected",
    )  # fmt: skip
    if (split := _load(bench, "fashion_resnet18")) is None:
        return
    for held_out in ([8, 9], [1, 8], [0, 6]):
        is_kept, is_known = ~np.isin(split.y, held_out), ~np.isin(split.truth, held_out)
        model = gpuknn.KNeighborsClassifierCV(metric="cosine", outlier_label=-1)
        is_rejected = model.fit(split.X[is_kept], split.y[is_kept]).predict(split.queries) == -1
        known, others = is_rejected[is_known].mean(), is_rejected[~is_known].mean()
        bench.row(
            "fashion_resnet18",
            held_out,
            f"{known:.1%}",
            f"{others:.1%}",
            correct=0.04 <= known <= 0.06,
        )


def _rare_class(bench: Bench) -> None:
    bench.table(
        "Standardised magic, with one class cut to 5% of the training rows", "method", "result"
    )
    if (split := _load(bench, "magic")) is None:
        return
    X, y, queries, truth = _standardised(split)
    common, rare = np.flatnonzero(y == 0)[:9500], np.flatnonzero(y == 1)[:500]
    X, y = X[np.r_[common, rare]], y[np.r_[common, rare]]
    for scoring in ("accuracy", "balanced_accuracy"):
        for name, model in {
            "KNeighborsClassifierCV": gpuknn.KNeighborsClassifierCV(scoring=scoring).fit(X, y),
            "shrink to 5%": gpuknn.shrink(X, y, keep=0.05, scoring=scoring, random_state=0),
        }.items():
            score = balanced_accuracy_score(truth, model.predict(queries))
            bench.row(
                f"{name}, for {scoring}", f"{score:.1%} balanced accuracy", correct=score > 0.5
            )
    n_accused = y[gpuknn.audit_labels(X, y).suspects].sum()
    bench.row("audit_labels", f"{n_accused} of the 500 accused", correct=n_accused <= 150)


def run(bench: Bench) -> None:
    for table in (_ties, _calibration, _outliers, _rare_class):
        table(bench)
