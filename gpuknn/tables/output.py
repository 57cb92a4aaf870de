"""Writing tables in which users' text stays text."""

import csv
import re
from collections.abc import Iterable
from types import SimpleNamespace
from typing import TextIO

import numpy as np

from ..backend import Array
from .words import categorize

_NUMBER = re.compile(r"[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?|[+-]")
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def inert(text: str) -> str:
    """`text` with an apostrophe before it if a spreadsheet would otherwise run it."""
    is_formula = text.lstrip().startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(text)
    return "'" + text if is_formula else text


def readable(values: Array, digits: int = 8) -> Array:
    """Computed floats without the noise in their last digits."""
    distinct, positions = np.unique(values, return_inverse=True)
    return np.array([float(f"{value:.{digits}g}") for value in distinct.tolist()])[positions]


def _cells(column: Array) -> list[object]:
    if column.dtype.kind in "biuf":
        return column.tolist()
    distinct = categorize(column)
    texts = [inert(str(text)) for text in distinct.categories]
    return np.array([*texts, ""], object)[distinct.codes].tolist()


def write_rows(stream: TextIO, rows: Iterable[Iterable[object]], separator: str) -> None:
    lines: list[str] = []
    # `csv` quotes a cell that holds a CR only if its lines end in CRLF, so they are changed after.
    csv.writer(SimpleNamespace(write=lines.append), delimiter=separator).writerows(rows)
    stream.write("".join([line[:-2] + "\n" for line in lines]))


def write_header(stream: TextIO, names: Iterable[str], separator: str) -> None:
    write_rows(stream, [map(inert, names)], separator)


def write_columns(stream: TextIO, columns: Iterable[Array], separator: str) -> None:
    write_rows(stream, zip(*map(_cells, columns), strict=True), separator)
