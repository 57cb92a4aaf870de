"""`shrink` beside kNN on all rows and on a random sample. It sees no test row."""

from functools import partial

import gpuknn

from .embeddings import SETS as EMBEDDINGS
from .harness import Bench, Split, timed

_BUDGETS = {
    "mnist": 0.02,
    "fashion_mnist": 0.02,
    "letter": 0.1,
    "magic": 0.02,
    "debian_minilm": 0.02,
}
_MAX_LOSS = 0.01


def _percent(model: object, split: Split) -> str:
    return f"{100 * model.score(split.queries, split.truth):.2f}"


def run(bench: Bench) -> None:
    bench.table(
        "shrink: test accuracy %, beside 5-NN on all rows and kNN on as many random rows",
        "case", "seconds", "rows kept", "method", "shrunk", "all rows", "random",
    )  # fmt: skip
    for name, share in _BUDGETS.items():
        goals = {
            f"{name}, keep {share:.0%}": {"keep": share},
            f"{name}, max_loss {_MAX_LOSS}": {"max_loss": _MAX_LOSS},
            f"{name}, real rows, keep {share:.0%}": {"keep": share, "real_rows": True},
        }
        goals = {case: goal for case, goal in goals.items() if bench.wants(case)}
        if not goals or (split := bench.load(name)) is None:
            continue
        X, y = split.X, split.y
        metric = "cosine" if name in EMBEDDINGS else "euclidean"
        full = _percent(gpuknn.KNeighborsClassifier(5, metric=metric).fit(X, y), split)
        for case, goal in goals.items():
            seconds, model = timed(
                partial(gpuknn.shrink, X, y, metric=metric, random_state=0, **goal), most=1
            )
            size = model.n_samples_fit_
            sample = gpuknn.RandomSampling(size / len(y), random_state=0).fit_resample(X, y)
            sampled = gpuknn.KNeighborsClassifierCV(15, metric=metric).fit(*sample)
            accuracies = _percent(model, split), full, _percent(sampled, split)
            is_valid = size <= goal.get("keep", 1) * len(y) and set(model.prototype_labels_) == set(
                y
            )
            bench.row(case, seconds, size, model.method_, *accuracies, correct=is_valid)
