"""Accuracy against rows kept, for every reducer and `shrink`, on clean and on noisy labels.

It prints the means over ten public sets, and redraws docs/images/reducers.png. Voronoi condensing
is left out, since it refuses all of them but banana.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler

import gpuknn

from .harness import Bench, Split

SETS = (
    "banana", "german", "ionosphere", "letter", "magic",
    "optdigits", "pendigits", "pima", "usps", "wdbc",
)  # fmt: skip
NOISES = {"clean": 0.0, "10% of the labels flipped": 0.1}
PICTURE = Path(__file__).parents[1] / "docs" / "images" / "reducers.png"
_KS = (1, 3, 5, 9)
_SMALL_SET = 2000

_WILSON, _HART = gpuknn.EditedNearestNeighbors(), gpuknn.CondensedNearestNeighbor(random_state=0)
#: By family, each a list of reducers or a classifier that shrinks itself.
METHODS = {
    "baselines": {
        "all rows": [],
        **{f"random {s:.0%}": [gpuknn.RandomSampling(s, random_state=0)] for s in (0.1, 0.3)},
    },
    "editing": {
        "Wilson": [_WILSON],
        "repeated Wilson": [gpuknn.EditedNearestNeighbors(repeat=True)],
        "All-kNN": [gpuknn.AllKNN()],
        "Tomek": [gpuknn.TomekLinks()],
        "holdout": [gpuknn.HoldoutEditing(random_state=0)],
        "Multiedit": [gpuknn.Multiedit(random_state=0)],
    },
    "condensing": {
        "Hart": [_HART],
        "FCNN": [gpuknn.FastCondensedNearestNeighbor()],
        "templates": [gpuknn.TemplateReduction()],
    },
    "both": {
        "Wilson, Hart": [_WILSON, _HART],
        "ICF": [gpuknn.IterativeCaseFiltering()],
        **{f"DROP{variant}": [gpuknn.DROP(variant)] for variant in range(1, 6)},
    },
    "shrink": {"shrink 3%": gpuknn.ShrunkClassifier(keep="3%", random_state=0)},
}


class Point(NamedTuple):
    kept: float  # percent of the rows
    accuracy: float  # percent
    k: int | None
    keeps_classes: bool


def _splits(whole: Split, noise: float) -> Iterator[Split]:
    """Five folds of a small set, or else one split: standardised, with training labels flipped."""
    X, y = np.concatenate([whole.X, whole.queries]), np.concatenate([whole.y, whole.truth])
    y, rows, rng = np.unique(y, return_inverse=True)[1], np.arange(len(y)), np.random.default_rng(0)
    folds = [rows % 5 == fold for fold in range(5)]
    for is_test in folds if len(y) < _SMALL_SET else [rows >= len(whole.y)]:
        scaled, labels = StandardScaler().fit(X[~is_test]).transform(X), y[~is_test]
        others = (labels + rng.integers(1, y.max() + 1, len(labels))) % (y.max() + 1)
        labels = np.where(rng.random(len(labels)) < noise, others, labels)
        yield Split(scaled[~is_test], labels, scaled[is_test], y[is_test])


def _measure(method: object, split: Split) -> list[float]:
    """The share of the rows kept, that of the classes, and the test accuracy at each k."""
    X, y = split.X, split.y
    if isinstance(method, list):
        for reducer in method:
            X, y = clone(reducer).fit_resample(X, y)
        ks = [min(k, len(y)) for k in _KS]
        predicted = gpuknn.KNeighborsClassifier(1).fit(X, y).predict_multi_k(split.queries, ks)
    else:
        model = clone(method).fit(X, y)
        y, predicted = model.prototype_labels_, model.predict(split.queries)[:, None]
    accuracies = (predicted == split.truth[:, None]).mean(axis=0)
    return [len(y) / len(split.y), len(set(y)) / len(set(split.y)), *accuracies]


def _point(method: object, sets: list[list[Split]]) -> Point:
    """The means over the sets, at the one k that does best over all of them."""
    by_set = [np.mean([_measure(method, split) for split in splits], axis=0) for splits in sets]
    kept, classes, *accuracies = np.mean(by_set, axis=0)
    k = _KS[np.argmax(accuracies)] if isinstance(method, list) else None
    return Point(100 * kept, 100 * max(accuracies), k, classes == 1)


def _draw(points: dict[str, dict[str, Point]]) -> None:
    figure = Figure(figsize=(9, 10), layout="constrained")
    for axes, (title, found) in zip(figure.subplots(2, sharex=True), points.items(), strict=True):
        for (family, methods), marker in zip(METHODS.items(), "xos^D", strict=True):
            axes.scatter(
                *zip(*(found[name][:2] for name in methods), strict=True),
                marker=marker,
                label=family,
            )
        axes.set(title=title, xscale="log", xlim=(1.5, 230), ylabel="mean test accuracy, %")
        axes.set_xticks([2, 5, 10, 20, 50, 100], ["2", "5", "10", "20", "50", "100"])
        axes.grid(alpha=0.3)
    axes.set_xlabel("mean rows kept, %")
    axes.legend(loc="center left")
    figure.draw_without_rendering()
    for axes, found in zip(figure.axes, points.values(), strict=True):
        _label(axes, found)
    figure.savefig(PICTURE, dpi=100)


def _label(axes: object, found: dict[str, Point]) -> None:
    """Name each point at the first nearby spot that covers no marker and no other name."""
    centers, taken = axes.transData.transform([point[:2] for point in found.values()]), []
    spots = [(x, y) for y in (0, 9, -9, 18, -18, 27, -27) for x in (7, -7)]
    for name, point in found.items():
        for x, y in spots:
            text = axes.annotate(
                name, point[:2], (x, y), textcoords="offset points", fontsize=8, va="center",
                ha="left" if x > 0 else "right",
            )  # fmt: skip
            box = text.get_window_extent()
            if (x, y) == spots[-1] or not (
                box.count_overlaps(taken) or box.padded(4).count_contains(centers)
            ):
                break
            text.remove()
        taken.append(box)
        if y:
            line = {"arrowstyle": "-", "linewidth": 0.5}
            axes.annotate("", point[:2], (x, y), textcoords="offset points", arrowprops=line)


def run(bench: Bench) -> None:
    wholes = [bench.load(name) for name in SETS]
    if None in wholes:
        return
    sets = {title: [[*_splits(each, noise)] for each in wholes] for title, noise in NOISES.items()}
    points: dict[str, dict[str, Point]] = {title: {} for title in NOISES}
    columns = [
        f"{each}{side}" for side in ("", ", noisy") for each in ("kept %", "accuracy %", "k")
    ]
    bench.table("Means over ten sets", "method", *columns)
    methods = {name: each for family in METHODS.values() for name, each in family.items()}
    for name in filter(bench.wants, methods):
        for title in NOISES:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*rare class")
                points[title][name] = _point(methods[name], sets[title])
        found = [points[title][name] for title in NOISES]
        cells = [cell for p in found for cell in (f"{p.kept:.1f}", f"{p.accuracy:.1f}", p.k or "")]
        bench.row(name, *cells, correct=all(point.keeps_classes for point in found))
    if not bench.only:
        _draw(points)
