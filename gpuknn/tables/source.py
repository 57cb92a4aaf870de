"""What every table offers: named columns, in blocks of rows."""

import difflib
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..backend import Array
from .dates import DateReader
from .numbers import AmbiguousCellError, NumberReader
from .words import Vocabulary, as_texts, fold

BLOCK_CELLS = 2**20


@dataclass(frozen=True)
class Dialect:
    """What the user has said about how a file is written. None leaves it to the file."""

    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    encoding: str = "utf-8"
    gaps: frozenset[str] | None = None  # folded, and with "" among them


class Block(NamedTuple):
    cells: dict[str, Array]  # by column: an object array of text, or an array of numbers
    lines: Array  # where each row starts in the file, from 1


def listing(names: Sequence[object], most: int = 8) -> str:
    """The first few of `names`, quoted, for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(quoted(str(name)) for name in names[:most]) + more


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


class Source:
    """A table that can be read any number of times."""

    unit = "row"  # what `Block.lines` counts

    def __init__(self, title: str, names: Sequence[str], dialect: Dialect) -> None:
        self.title, self.names, self.dialect = title, list(names), dialect
        self.notes: dict[str, str] = {}  # by topic, so that reading twice says nothing twice
        self.numbers = NumberReader(dialect.decimal, dialect.decimal != ",", dialect.gaps)
        self.dates = DateReader(dialect.day_first, dialect.gaps)

    def blocks(self, names: Sequence[str], as_text: Set[str]) -> Iterator[Block]:
        """The columns `names`, in blocks that are never empty; `as_text` keeps their spelling."""
        raise NotImplementedError

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.names)

    def has(self, name: str) -> bool:
        return self._vocabulary.position(name) >= 0

    def find(self, *wanted: str) -> list[str]:
        """This table's own spelling of each name."""
        absent = [name for name in wanted if not self.has(name)]
        if not absent:
            return [self.names[self._vocabulary.position(name)] for name in wanted]
        if fold(absent[0]) in map(fold, self.names):
            raise ValueError(
                f"{self.title} has several columns named {quoted(absent[0])}. Rename or remove "
                "all but one."
            )
        close = difflib.get_close_matches(absent[0], set(self.names) - set(wanted), 1, 0.75)
        raise ValueError(
            f"{self.title} has no column {listing(absent)}. "
            + (f"Did you mean {quoted(close[0])}? " if close else "")
            + f"Its header names {listing(self.names, 20)}."
        )

    def fault(self, line: int, name: str, text: str, problem: str) -> ValueError:
        return ValueError(
            f"{self.title}, {self.unit} {line}, column {quoted(name)}: {quoted(text.strip())} "
            f"{problem}"
        )

    def read(self, reader: Callable[[Array], Array], block: Block, name: str) -> Array:
        """`reader` on a column of `block`, with the place of any cell that it finds ambiguous."""
        try:
            return reader(block.cells[name])
        except AmbiguousCellError as error:
            row = np.argmax(as_texts(block.cells[name]) == error.text)
            raise self.fault(block.lines[row], name, error.text, str(error)) from None


def series_cells(series: pd.Series) -> Array:
    """A data frame's column in the form of `Block.cells`."""
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf":
        return series.to_numpy()
    return np.where(series.isna(), "", series.astype(object).map(str).to_numpy(object))


class FrameSource(Source):
    """A pandas or polars data frame."""

    def __init__(self, frame: pd.DataFrame, dialect: Dialect) -> None:
        super().__init__("X", [str(name).strip() for name in frame.columns], dialect)
        self._frame, self._columns = frame, dict(zip(self.names, frame.columns, strict=True))

    def blocks(self, names: Sequence[str], as_text: Set[str]) -> Iterator[Block]:
        def cells(name: str) -> Array:
            column = self._frame[self._columns[name]]
            return series_cells(column if hasattr(column, "iloc") else pd.Series(column.to_list()))

        if len(self._frame):
            yield Block({name: cells(name) for name in names}, np.arange(len(self._frame)))
