"""Output files: checked before any work, never an input, and whole or not at all."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, TextIO

import click

from .common import note

OUTPUT = click.Path(dir_okay=False, writable=True)
_DATA_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".npy", ".npz", ".gz", ".xlsx")


def check_output(path: str, *inputs: str | None) -> None:
    if not Path(path).absolute().parent.is_dir():
        raise ValueError(f"The folder of {path} does not exist.")
    if os.path.isfile(path):
        for name in filter(None, inputs):
            if os.path.samestat(os.stat(path), _stat(name)):
                raise ValueError(f"{path} is an input, and is never overwritten. Name a new file.")


def _stat(name: str) -> os.stat_result:
    return os.fstat(0) if name == "-" else os.stat(name)


def check_model_output(path: str, *inputs: str | None) -> None:
    check_output(path, *inputs)
    if Path(path).suffix.lower() in _DATA_SUFFIXES:
        raise ValueError(f"{path} is a name for data. Name the model such as model.gpuknn.")


def table_separator(path: str, *inputs: str | None) -> str:
    """Check where a table is to go ("-" is standard output), and give its separator."""
    if path != "-":
        check_output(path, *inputs)
    suffix = Path(path).suffix.lower()
    if suffix in (*_DATA_SUFFIXES[3:], ".json", ".gpuknn"):
        raise ValueError(f"The output is plain text, not {suffix}. Name a .csv or .tsv file.")
    return "\t" if suffix == ".tsv" else ","


@contextmanager
def text_output(path: str) -> Iterator[TextIO]:
    """UTF-8, whatever the locale."""
    from ..storage import replacing

    with nullcontext(sys.stdout.buffer) if path == "-" else replacing(path) as binary:
        stream = io.TextIOWrapper(binary, "utf-8", newline="")
        try:
            yield stream
        finally:
            stream.detach()


def save_model(model: Any, path: str) -> None:
    from ..storage import save

    save(model, path)
    note(f"Saved {model.n_samples_fit_:,} rows to {path} ({os.path.getsize(path):,} bytes).")


def check_plot(path: str, *inputs: str | None) -> None:
    from importlib.util import find_spec

    check_output(path, *inputs)
    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"A plot is a .png, .svg or .pdf file, which {path} is not.")
    if find_spec("matplotlib") is None:
        raise ValueError("--plot needs matplotlib. Install gpuknn's 'plot' extra.")


@contextmanager
def plot_output(path: str, size: tuple[float, float] = (6.4, 4.8)) -> Iterator[Any]:
    """Axes to draw on, which are then saved."""
    from matplotlib.figure import Figure

    from ..storage import replacing

    figure = Figure(size, dpi=150, layout="constrained")
    yield figure.add_subplot()
    with replacing(path) as stream:
        figure.savefig(stream, format=Path(path).suffix[1:].lower())
    note(f"Drew {path}.")
