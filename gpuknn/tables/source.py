"""What every table offers: named columns, in blocks of rows."""

import difflib
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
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
    has_header: bool | None = None
    # As in the model's training file. These hold where the file itself shows nothing.
    trained_decimal: str | None = None
    trained_day_first: bool | None = None


class Block(NamedTuple):
    cells: dict[str, Array]  # by column: text, as objects or a Categorical; or numbers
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
    has_header = True  # if not, its columns are named 1, 2, ...
    label: str | None = None  # the column that the file itself says is the label

    def __init__(self, title: str, names: Sequence[str], dialect: Dialect) -> None:
        self.title, self.names, self.dialect = title, list(names), dialect
        self.notes: dict[str, str] = {}  # by topic, so that reading twice says nothing twice
        decimal = dialect.decimal or dialect.trained_decimal
        self.numbers = NumberReader(decimal, dialect.decimal != ",", dialect.gaps)
        self.dates = DateReader(dialect.day_first, dialect.gaps, dialect.trained_day_first)
        self.ends = {"first": 0, "last": -1}  # positions in `names`, short of any padding
        self.vectors: dict[str, list[str]] = {}  # the names of each vector's parts
        # What the format declares of its columns:
        self.measured: set[str] = set()  # numbers, to be used whatever they look like
        self.nominal: set[str] = set()  # categories
        self.texts: set[str] = set()  # stored as text, where numbers could have been
        self.index: set[str] = set()  # a data frame's index

    def _add_vector(self, name: str, length: int) -> None:
        """Put a column for each of a vector's values in its place."""
        if length:
            at, parts = self.names.index(name), [f"{name}[{i}]" for i in range(length)]
            self.names[at : at + 1] = self.vectors[name] = parts
            self.measured.update(parts)

    def _whole_columns(self, names: Sequence[str]) -> list[str]:
        owners = {part: name for name, parts in self.vectors.items() for part in parts}
        return list(dict.fromkeys(owners.get(name, name) for name in names))

    def _parts(self, name: str, vectors: Array, lines: Array) -> dict[str, Array]:
        """The columns of some vectors' values. A missing vector has only missing values."""
        parts = self.vectors[name]
        values = np.full((len(vectors), len(parts)), np.nan)
        for row, vector in enumerate(vectors):
            if np.ndim(vector) and (length := len(vector)):
                if length != len(parts):
                    raise ValueError(
                        f"{self.title}, {self.unit} {lines[row]}, column {quoted(name)} has "
                        f"{length} values, but others have {len(parts)}. Give every row as many, "
                        "or ignore the column."
                    )
                values[row] = vector
        return dict(zip(parts, values.T, strict=True))

    def columns(self, *wanted: str) -> list[str]:
        """As `find`, for a user's names, where a vector stands for its parts."""
        found = []
        for name in wanted:
            is_position = fold(name) in self.ends and not self.has(name)
            own = self.names[self.ends[fold(name)]] if is_position else name
            found += self.vectors.get(own) or self.find(own)
        return found

    def blocks(self, names: Sequence[str], as_text: Set[str]) -> Iterator[Block]:
        """The columns `names`, in blocks that are never empty; `as_text` keeps their spelling."""
        raise NotImplementedError

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.names)

    def rename(self, names: Sequence[str]) -> None:
        self.names, self._vocabulary = list(names), Vocabulary(names)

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
            + f"Its columns are {listing(self.names, 20)}."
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
        for name, dtype in zip(list(self.names), frame.dtypes, strict=True):
            is_plain = isinstance(dtype, np.dtype) and dtype.kind != "O"
            if not is_plain and self.names.count(name) == 1:
                first = self._series(name, 256).dropna()
                if len(first) and _is_vector(first.iloc[0]):
                    self._add_vector(name, len(first.iloc[0]))

    def rename(self, names: Sequence[str]) -> None:
        super().rename(names)
        self._columns = dict(zip(names, self._frame.columns, strict=True))

    def _series(self, name: str, n_rows: int | None = None) -> pd.Series:
        column = self._frame[self._columns[name]]
        return (
            column.iloc[:n_rows]
            if hasattr(column, "iloc")
            else pd.Series(column[:n_rows].to_list())
        )

    def blocks(self, names: Sequence[str], as_text: Set[str]) -> Iterator[Block]:
        cells: dict[str, Array] = {}
        lines = np.arange(len(self._frame))
        for name in self._whole_columns(names):
            if name in self.vectors:
                cells |= self._parts(name, self._series(name).to_numpy(), lines)
            else:
                cells[name] = series_cells(self._series(name))
        if len(lines):
            yield Block(cells, lines)


def _is_vector(cell: object) -> bool:
    is_sequence = isinstance(cell, list | tuple | np.ndarray)
    return is_sequence and all(isinstance(each, Real) for each in cell)  # type: ignore[attr-defined]
