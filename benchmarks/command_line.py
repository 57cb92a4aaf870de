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

from gpuknn.tables.dataset import Choices, Dataset
from gpuknn.tables.files import DataFile
from gpuknn.tables.source import Dialect
from gpuknn.tables.training import read_training

from .harness import Bench, timed

GPUKNN = ("-m", "gpuknn")
TABLES = {"titanic": "Survived", "adult_sample": "class", "german_credit": "default"}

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
    if bench.wants("read"):
        with TemporaryDirectory() as folder:
            _reading(bench, Path(folder, "table.csv"))
    if bench.wants("predict"):
        with TemporaryDirectory() as folder:
            _predictions(bench, Path(folder))
