"""The `gpuknn` command in fresh processes: start-up, default accuracy, and a million predictions.

The peer is the script that one would otherwise write with pandas and scikit-learn.
"""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from pyarrow import csv

import gpuknn
from gpuknn.tables.dataset import Choices, Dataset
from gpuknn.tables.files import DataFile
from gpuknn.tables.source import Dialect
from gpuknn.tables.training import read_training

from .harness import Bench, timed

GPUKNN = ("-m", "gpuknn")
TABLES = {"titanic": "Survived", "adult_sample": "class", "german_credit": "default"}
# A table with fewer rows is tested on every fold, and a larger one on the first.
_FOLDS, _FEW_ROWS = 5, 2000

_PEER = """
import sys, pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
train, new = map(pd.read_csv, sys.argv[1:3])
numbers, words = list(train.filter(like="number")), list(train.filter(like="word"))
encoder = make_column_transformer(
    (StandardScaler(), numbers), (OneHotEncoder(sparse_output=False), words)
)
model = make_pipeline(encoder, KNeighborsClassifier(5, n_jobs=-1)).fit(train, train.label)
pd.DataFrame({"prediction": model.predict(new)}).to_csv(sys.argv[3], index=False)
"""
# A child's peak starts from its parent's, so a small process stands between.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _python(*words: object) -> str:
    command = [sys.executable, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def _seconds_and_megabytes(*words: object) -> tuple[float, int]:
    seconds, peak = timed(lambda: _python("-c", _MEASURE, sys.executable, *words), most=1)
    return seconds, int(peak) // (2**20 if sys.platform == "darwin" else 2**10)


def _write_table(path: Path, n_rows: int, seed: int, copies: int = 1) -> None:
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(n_rows, 8)).round(3)
    table = pd.DataFrame(numbers).add_prefix("number")
    for column in range(2):
        table[f"word{column}"] = rng.choice(["north", "east", "south", "west"], n_rows)
    table["label"] = np.where(numbers[:, 0] + numbers[:, 1] > 0, "yes", "no")
    header, body = table.to_csv(index=False).split("\n", 1)
    path.write_text(f"{header}\n{body * copies}")


def _predictions(bench: Bench, folder: Path) -> None:
    bench.table(
        "`gpuknn predict`: 20,000 training rows, 8 columns of numbers and 2 of categories, k = 5",
        "rows", "seconds", "peak MB", "peer's seconds", "peer's peak MB", "speed-up",
    )  # fmt: skip
    train, new, model, ours, theirs = (
        folder / name for name in ("train.csv", "new.csv", "model", "ours.csv", "theirs.csv")
    )
    _write_table(train, 20_000, 0)
    _python(*GPUKNN, "fit", train, "--label", "label", "-k", 5, "--scale", "standard", "-o", model)
    _write_table(new, 100_000, 1)
    _python(*GPUKNN, "predict", model, new, "-o", ours)  # fills the compile cache
    for copies in (1, 10):
        _write_table(new, 100_000, 1, copies)
        seconds, peak = _seconds_and_megabytes(*GPUKNN, "predict", model, new, "-o", ours)
        peer_seconds, peer_peak = _seconds_and_megabytes("-c", _PEER, train, new, theirs)
        bench.row(
            f"{100_000 * copies:,}", seconds, peak, peer_seconds, peer_peak, peer_seconds / seconds,
            correct=ours.read_text() == theirs.read_text(),
        )  # fmt: skip


def _read(path: Path) -> Dataset:
    return read_training(DataFile(path, path.name, Dialect()).table(["label"]), Choices("label"))


def _read_with_arrow(path: Path, sep: str = ",", decimal: str = ".") -> object:
    """The library that gpuknn reads with, on one thread as there, and with no checks."""
    return csv.read_csv(
        path,
        csv.ReadOptions(use_threads=False),
        csv.ParseOptions(delimiter=sep),
        csv.ConvertOptions(decimal_point=decimal, auto_dict_encode=True),
    )


def _reading(bench: Bench, path: Path) -> None:
    title = "Reading 200,000 rows of CSV. gpuknn also checks the rows and types the columns"
    bench.table(title, "file", "seconds", "`pandas.read_csv`", "ratio", "Arrow alone")
    _write_table(path, 200_000, 0)
    table = pd.read_csv(path)
    numbers = list(table.filter(like="number"))
    is_gap = np.random.default_rng(0).random((len(table), len(numbers))) < 0.05
    with_gaps = table.assign(**table[numbers].mask(is_gap))
    for name, rows, dialect in [
        ("8 columns of numbers, 3 of text", table, {}),
        ("with gaps", with_gaps, {}),
        ("with decimal commas", table, {"sep": ";", "decimal": ","}),
    ]:
        rows.to_csv(path, index=False, **dialect)
        seconds, data = timed(partial(_read, path), most=3)
        peer_seconds, _ = timed(partial(pd.read_csv, path, **dialect), most=3)
        arrow_seconds, _ = timed(partial(_read_with_arrow, path, **dialect), most=3)
        is_same = np.array_equal(data.rows.numbers, rows[numbers], equal_nan=True)
        bench.row(
            name, seconds, peer_seconds, seconds / peer_seconds, arrow_seconds, correct=is_same
        )


def _auto_and_learned(table: pd.DataFrame, fold: int, folder: Path) -> list[float]:
    """The accuracy of each on one fold, in percent."""
    is_test = np.arange(len(table)) % _FOLDS == fold
    train, test, paths = table[~is_test], table[is_test], (folder / "a.csv", folder / "b.csv")
    for rows, path in zip((train, test), paths, strict=True):
        rows.to_csv(path, index=False)
    text = _python(*GPUKNN, "evaluate", paths[0], "--test", paths[1], "--label", "label", "--json")
    model = gpuknn.LearnedKNNClassifier(random_state=0)
    model.fit(train.drop(columns="label"), train.label)
    learned = model.score(test.drop(columns="label"), test.label)
    return [100 * json.loads(text)["accuracy"], 100 * learned]


def _auto(bench: Bench, data: Path, folder: Path) -> None:
    bench.table(
        "`gpuknn evaluate` with only `--label`, beside `LearnedKNNClassifier`: accuracy %",
        "table", "command", "class",
    )  # fmt: skip
    results = []
    for path in sorted(data.glob("tables/*.csv.gz")):
        if bench.wants(f"auto on {(name := path.name.removesuffix('.csv.gz'))}"):
            table = pd.read_csv(path)
            folds = range(_FOLDS if len(table) < _FEW_ROWS else 1)
            results.append(np.mean([_auto_and_learned(table, fold, folder) for fold in folds], 0))
            floor = 100 * table.label.value_counts(normalize=True).max()
            bench.row(name, *map("{:.2f}".format, results[-1]), correct=results[-1][0] > floor)
    if len(results) > 1:
        ours, learned = np.mean(results, axis=0)
        bench.row("mean", f"{ours:.2f}", f"{learned:.2f}", correct=ours > learned - 0.3)


def _many_categories(bench: Bench, folder: Path) -> None:
    bench.table(
        "`gpuknn fit` on 200,000 rows of 20 text columns, each with 60 values",
        "labels", "file MB", "seconds", "peak MB", "model MB",
    )  # fmt: skip
    rng, path, model = np.random.default_rng(0), folder / "wide.csv", folder / "model"
    codes = rng.integers(0, 60, (200_000, 20))
    table = pd.DataFrame(np.array([f"v{code:02}" for code in range(60)])[codes]).add_prefix("word")
    labels = {"set by two columns": codes[:, 0] > codes[:, 1], "random": rng.random(200_000) < 0.5}
    for name, y in labels.items():
        if bench.wants(f"categories, {name}"):
            table.assign(label=y.astype(int)).to_csv(path, index=False)
            words = *GPUKNN, "fit", path, "--label", "label", "-o", model
            seconds, peak = _seconds_and_megabytes(*words)
            file_size, size = (each.stat().st_size / 1e6 for each in (path, model))
            bench.row(name, file_size, seconds, peak, size, correct=peak < 1000 and size < 100)


def run(bench: Bench) -> None:
    if bench.wants("help"):
        bench.table("Start-up", "command", "seconds")
        seconds, text = timed(lambda: _python(*GPUKNN, "--help"))
        bench.row("`gpuknn --help`", seconds, correct="evaluate" in text)
    if bench.wants("evaluate") and bench.data is not None:
        title = "`gpuknn evaluate` with only `--label`"
        bench.table(title, "file", "5-fold accuracy", "commonest class", "seconds")
        for name, label in TABLES.items():
            if (path := bench.data / "csv" / f"{name}.csv").exists():
                words = *GPUKNN, "evaluate", path, "--label", label, "--json"
                seconds, text = timed(lambda words=words: _python(*words), seconds=6, most=2)
                accuracy, floor = (json.loads(text)[key] for key in ("accuracy", "majority_share"))
                bench.row(name, accuracy, floor, seconds, correct=accuracy > floor)
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if bench.data is not None:
            _auto(bench, bench.data, folder)
        if bench.wants("read"):
            _reading(bench, folder / "table.csv")
        _many_categories(bench, folder)
        if bench.wants("predict"):
            _predictions(bench, folder)
