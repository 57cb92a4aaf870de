"""Every public estimator, function and command at a small size, a usual one, and ten times that.

Queries are a tenth of the rows, so a search that can prune nothing grows a hundredfold, and
everything else should grow about tenfold. Commands run in this process, without their start-up.
The checks are only that answers are plausible; the other suites and the tests compare them.
"""

import json
import shutil
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from click.testing import CliRunner
from sklearn.base import BaseEstimator, is_classifier, is_regressor

import gpuknn
from gpuknn.cli import main

from .harness import Bench, Split, timed

SIZES = (300, 3_000, 30_000)
N_COLUMNS, N_CLASSES = 16, 5
# Does the work, and says whether the answer is plausible.
Case = Callable[[], bool]


def _clusters(n_rows: int) -> Split:
    """Twenty overlapping clusters, with one label in twenty drawn afresh."""
    rng = np.random.default_rng(0)
    centers = rng.standard_normal((4 * N_CLASSES, N_COLUMNS), np.float32)
    clusters = rng.integers(0, len(centers), n_rows + n_rows // 10)
    rows = centers[clusters] + rng.standard_normal((len(clusters), N_COLUMNS), np.float32)
    y = np.where(rng.random(len(rows)) < 0.05, rng.permutation(clusters), clusters) % N_CLASSES
    return Split(rows[:n_rows], y[:n_rows], rows[n_rows:], y[n_rows:])


def _beats_chance(accuracy: Any) -> bool:
    return bool(accuracy > 1.5 / N_CLASSES)


def _use(model: Any, split: Split) -> bool:
    """Fit `model` and call its main method."""
    X, y, queries, truth = split
    if isinstance(model, gpuknn.VoronoiCondensing):  # It is for a few columns only.
        X = X[:, :2]
    if hasattr(model, "fit_resample"):
        return 0 < len(model.fit_resample(X, y)[1]) < len(y)
    model.fit(X, y)
    if is_classifier(model):
        return _beats_chance(model.score(queries, truth))
    if is_regressor(model):
        return bool(np.corrcoef(model.predict(queries), truth)[0, 1] > 0)
    if isinstance(model, gpuknn.LearnedDistance):
        voter = gpuknn.KNeighborsClassifier().fit(model.transform(X), y)
        return _beats_chance(voter.score(model.transform(queries), truth))
    graph = getattr(model, "transform", model.kneighbors_graph)(queries)
    return graph.shape == (len(queries), len(X))


def _estimators(split: Split) -> Iterator[tuple[str, Case]]:
    # A radius for each size that leaves no query alone.
    radius = float(gpuknn.knn(split.X, split.queries, k=1).distances.max())
    needs = {
        "RadiusNeighborsClassifier": {"radius": radius},
        "RadiusNeighborsRegressor": {"radius": radius},
        "ReducedClassifier": {
            "reducers": [gpuknn.EditedNearestNeighbors(), gpuknn.CondensedNearestNeighbor()],
            "classifier": gpuknn.KNeighborsClassifier(1),
        },
        "ShrunkClassifier": {"max_loss": 0.01},
    }
    for name in gpuknn.__all__:
        kind = getattr(gpuknn, name)
        if isinstance(kind, type) and issubclass(kind, BaseEstimator):
            model = kind(**needs.get(name, {}))
            if "random_state" in model.get_params():
                model.set_params(random_state=0)
            yield name, partial(_use, model, split)


def _functions(split: Split, folder: Path) -> Iterator[tuple[str, Case]]:
    X, y, queries, truth = split
    model, path = gpuknn.KNeighborsClassifier().fit(X, y), folder / "plain.gpuknn"
    gpuknn.save(model, path)

    def save() -> bool:
        gpuknn.save(model, path)
        return path.stat().st_size > X.nbytes

    yield "knn", lambda: (gpuknn.knn(X, queries).distances > 0).all()
    yield "pairwise_distances, to 100", lambda: gpuknn.pairwise_distances(X, X[:100])[9, 9] == 0
    yield "nearest_neighbor_chains", lambda: gpuknn.nearest_neighbor_chains(X, y)[2].min() >= 2
    yield "shrink", lambda: _beats_chance(gpuknn.shrink(X, y, keep="2%").score(queries, truth))
    yield "audit_labels", lambda: _beats_chance((gpuknn.audit_labels(X, y).suggested == y).mean())
    yield "save", save
    yield "load", lambda: gpuknn.load(path).n_samples_fit_ == len(X)


def _service(split: Split) -> Iterator[tuple[str, Case]]:
    """On fitted models. Each change is undone, so that every run does the same work."""
    X, y, queries, truth = split
    ids, groups = np.char.add("row ", np.arange(len(X)).astype(str)), np.arange(len(X)) % 10
    tuned = gpuknn.KNeighborsClassifierCV(weights="uniform").fit(X, y)
    model = gpuknn.KNeighborsClassifier().fit(X, y, ids=ids, groups=groups).prepare()

    def is_right(labels: Any) -> bool:
        return _beats_chance((labels == truth).mean())

    def change() -> bool:
        model.remove(ids[0]).partial_fit(X[:1], y[:1], ids=ids[:1], groups=groups[:1])
        return model.explain(X[:1])["id"][0] == ids[0]

    def on(convert: Callable[[Any], Any]) -> bool:
        learned = gpuknn.LearnedKNNClassifier(random_state=0).fit(convert(X), y)
        return is_right(np.asarray(learned.predict(convert(queries))))

    yield "predict, among half", lambda: is_right(model.predict(queries, among=ids[::2]))
    yield (
        "predict, within 10",
        lambda: is_right(model.predict(queries, within=groups[: len(queries)])),
    )
    yield "explain", lambda: len(model.explain(queries)) == 5 * len(queries)
    yield "remove, add and explain one row", change
    yield (
        "predict_set",
        lambda: tuned.predict_set(queries)[np.arange(len(truth)), truth].mean() > 0.6,
    )
    yield "score_samples", lambda: 0.2 < tuned.score_samples(queries).mean() < 0.8
    yield "LearnedKNNClassifier, on a frame", partial(on, pd.DataFrame)


def _command(*words: object) -> str:
    result = CliRunner().invoke(main, list(map(str, words)))
    if result.exit_code:
        raise RuntimeError(result.output) from result.exception
    return result.stdout


def _commands(split: Split, folder: Path) -> Iterator[tuple[str, Case]]:
    data, model, small = folder / "train.csv", folder / "table.gpuknn", folder / "small.gpuknn"
    table = pd.DataFrame(split.X.round(3)).add_prefix("x")
    table["x0"] = np.where(table["x0"] > 0, "north", "south")
    table.assign(label=split.y).to_csv(data, index=False)
    train = data, "--label", "label"
    _command("fit", *train, "-k", 5, "--scale", "standard", "-o", model)

    _command("fit", *train, "-o", tuned := folder / "tuned.gpuknn")

    named, first, later = folder / "named.gpuknn", folder / "first.csv", folder / "later.csv"
    for path, prefix in ((first, "a"), (later, "b")):
        table.assign(label=split.y, key=prefix + table.index.astype(str)).to_csv(path, index=False)
    _command("fit", first, *train[1:], "--id", "key", "-k", 5, "-o", named)

    def update() -> bool:
        shutil.copy(named, small)
        _command("update", small, "--add", later)
        return small.stat().st_size > named.stat().st_size

    def writes(command: str, *options: str) -> bool:
        _command(command, *train, *options, "-o", small)
        return gpuknn.load(small).score(table[:100], split.y[:100].astype(str)) > 1 / N_CLASSES

    def evaluate() -> bool:
        return _beats_chance(json.loads(_command("evaluate", *train, "--json"))["accuracy"])

    yield "gpuknn evaluate", evaluate
    yield "gpuknn fit", partial(writes, "fit")
    yield "gpuknn predict", lambda: _command("predict", model, data).count("\n") == len(table) + 1
    for option in (["--explain"], ["--confidence", "0.9"]):
        yield (
            f"gpuknn predict {option[0]}",
            lambda option=option: (
                _command("predict", tuned, data, *option).count("\n") > len(table)
            ),
        )
    yield "gpuknn shrink", partial(writes, "shrink", "--keep", "2%")
    yield "gpuknn update, adding as many", update
    yield "gpuknn audit", lambda: "suggested" in _command("audit", *train)


def _cases(n_rows: int, folder: Path) -> dict[str, Case]:
    split = _clusters(n_rows)
    folder.mkdir()
    return dict(
        [
            *_estimators(split),
            *_functions(split, folder),
            *_service(split),
            *_commands(split, folder),
        ]
    )


def _peak_megabytes(case: Case) -> float:
    """What Python and NumPy allocate at most, in a run of its own since tracing takes time."""
    tracemalloc.start()
    try:
        case()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def run(bench: Bench) -> None:
    bench.table(
        f"Growth with the number of rows, of {N_COLUMNS} float32 columns",
        "case", *(f"{size:,} rows (s)" for size in SIZES), "last step", f"peak MB at {SIZES[-1]:,}",
    )  # fmt: skip
    with TemporaryDirectory() as folder:
        by_size = [_cases(size, Path(folder, str(size))) for size in SIZES]
        for name in filter(bench.wants, by_size[0]):
            cases = [found[name] for found in by_size]
            peak = _peak_megabytes(cases[-1])  # first, as it also loads the kernels
            seconds, answers = zip(*(timed(case, 0.1, most=3) for case in cases), strict=True)
            growth = f"{seconds[-1] / seconds[-2]:.0f}x"
            bench.row(name, *seconds, growth, round(peak), correct=all(answers))
