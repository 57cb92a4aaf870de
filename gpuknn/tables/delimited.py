"""CSV and TSV, parsed by the standard library, whose reader tells each row's line in the file."""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from ..backend.place import Array
from .numbers import NumberReader, decimal_marks
from .source import BLOCK_CELLS, Block, Dialect, Source
from .words import fold

# A text that splits evenly at two of these was split by the earlier: "1,5;2,5".
SEPARATORS = "\t;|,"
HEADER_LINES = 100
_SAMPLE_CELLS = 20_000
_LINE_END = re.compile(r"\r\n?|\n")


class _Header(NamedTuple):
    fit: tuple[int, bool, float]  # the larger, the likelier
    separator: str
    cells: list[str]
    lines_above: int
    last_line: int


def _likeliest_header(lines: list[str], separator: str, expected: set[str]) -> _Header:
    """The row that has the most `expected` names, or else the first as wide as most rows."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, above = [], 0
    with suppress(csv.Error):  # under a wrong separator, a wide row is one overlong cell
        for cells in reader:
            if _is_filled(cells):
                rows.append((cells, above, reader.line_num))
            above = reader.line_num
    if not rows:
        return _Header((-1, False, 0.0), separator, [], 0, 0)
    width, count = Counter(len(cells) for cells, _, _ in reversed(rows)).most_common(1)[0]
    evenness = count / len(rows) if width > 1 else 0.5

    def header(cells: list[str], above: int, last: int) -> _Header:
        n_named = len(expected.intersection(map(fold, cells))) if expected else 0
        is_whole = len(cells) > 0.8 * width and sum(map(bool, cells)) >= len(cells) / 2
        return _Header((n_named, is_whole, evenness), separator, cells, above, last)

    best = header(*rows[0])
    for row in rows[1:]:
        if best.fit[:2] == (len(expected), True):
            break
        best = max(best, header(*row), key=lambda candidate: candidate.fit)
    return best


def _is_filled(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


class DelimitedSource(Source):
    """A text table. Its header, and so its separator, is the row that has the `expected` names."""

    unit = "line"

    def __init__(self, path: Path, title: str, dialect: Dialect, expected: Sequence[str]) -> None:
        self.path, self.title, self.dialect = path, title, dialect
        with self._open() as file:
            lines = list(islice(file, HEADER_LINES))
        wanted = set(map(fold, expected))
        header = max(
            (_likeliest_header(lines, mark, wanted) for mark in dialect.separator or SEPARATORS),
            # A column of "1,5" is split by nothing, and names that hold a comma are not split.
            key=lambda header: (*header.fit, header.separator == "," and len(header.cells) == 1),
        )
        if not header.cells:
            raise ValueError(f"{title} is empty.")
        names = [cell.strip() or f"Unnamed: {i}" for i, cell in enumerate(header.cells)]
        super().__init__(title, names, dialect)
        self._header, self._lines_to_skip = header, header.last_line
        self._n_named = max(i for i, cell in enumerate(header.cells) if cell.strip()) + 1
        if any(map(str.strip, lines[: header.lines_above])):
            self.notes["header"] = f"The header of {title} is on line {header.lines_above + 1}."
        self.numbers = self._number_reader()

    def starts_with_numbers(self) -> bool:
        return all(map(self.numbers.fits, self._header.cells))

    def read_header_as_data(self) -> None:
        self._lines_to_skip = self._header.lines_above
        self.names = [str(number + 1) for number in range(self._n_named)]
        self.notes.pop("header", None)
        self.numbers = self._number_reader()

    def _number_reader(self) -> NumberReader:
        """A reader for the decimal mark that the first rows show."""
        decimal, marks = self.dialect.decimal, set()
        if decimal is None:
            with self._open() as file, suppress(csv.Error):
                cells = chain.from_iterable(self._reader(file, strict=False))
                marks = decimal_marks(set(islice(cells, _SAMPLE_CELLS)))
            decimal = next(iter(marks)) if len(marks) == 1 else None
        separator = self._header.separator
        is_usual = separator == "," or (separator != ";" and not marks)
        return NumberReader(decimal, decimal == "." if decimal else is_usual, self.dialect.gaps)

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        encoding = self.dialect.encoding
        codec = "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding
        opener = gzip.open if self.path.suffix.lower() == ".gz" else open
        try:
            with opener(self.path, "rt", encoding=codec, newline="") as file:
                yield file
        except UnicodeError as error:
            raise ValueError(
                f"{self.title} is not {encoding} text. Save it as CSV in UTF-8, or name its "
                "encoding, as in --encoding cp1252 or --encoding utf-16."
            ) from error
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{self.title} is not a whole gzip file: {error}.") from error

    def _reader(self, file: TextIO, strict: bool = True) -> "csv._reader":  # type: ignore[name-defined]
        body = islice(file, self._lines_to_skip, None)
        separator = self._header.separator
        return csv.reader(body, delimiter=separator, skipinitialspace=True, strict=strict)

    def blocks(self, names: Sequence[str]) -> Iterator[Block]:
        positions = {name: position for position, name in enumerate(self.names)}
        size, n_empty = max(BLOCK_CELLS // len(self.names), 1), 0
        with self._open() as file:
            reader = self._reader(file)
            while True:
                first_line = self._lines_to_skip + reader.line_num + 1
                rows: list[list[str]] = []
                try:
                    rows.extend(islice(reader, size))
                except csv.Error as error:
                    line = first_line + _line_counts(rows).sum()
                    raise ValueError(
                        f"{self.title}, line {line}: {error}. Look for a quote that is not "
                        "closed, or not doubled inside a quoted cell."
                    ) from error
                if not rows:
                    return
                lines = first_line + np.arange(len(rows))
                if self._lines_to_skip + reader.line_num != lines[-1]:
                    counts = _line_counts(rows)
                    lines = first_line + np.cumsum(counts) - counts
                if set(map(len, rows)) != {len(self.names)} or not all(map(any, rows)):
                    rows, kept = self._evened(rows, lines)
                    if len(kept) < len(lines):
                        n_empty += len(lines) - len(kept)
                        self.notes["empty"] = f"Skipped {n_empty:,} empty row(s) of {self.title}."
                    lines = kept
                if rows:
                    cells = np.fromiter(chain.from_iterable(rows), object).reshape(len(rows), -1)
                    yield Block({name: cells[:, positions[name]] for name in names}, lines)

    def _evened(self, rows: list[list[str]], lines: Array) -> tuple[list[list[str]], Array]:
        """The rows that are not empty, each as wide as the header, and their lines."""
        width, kept = len(self.names), [i for i, row in enumerate(rows) if _is_filled(row)]
        for i in kept:
            if len(rows[i]) < self._n_named or _is_filled(rows[i][width:]):
                raise ValueError(
                    f"{self.title}, line {lines[i]} has {len(rows[i])} cell(s), but the header on "
                    f"line {self._header.lines_above + 1} has {width}, split at "
                    f"{self._header.separator!r}. Mend or remove that line, and put quotes around "
                    "a cell that holds the separator."
                )
        return [rows[i][:width] + [""] * (width - len(rows[i])) for i in kept], lines[kept]


def _line_counts(rows: list[list[str]]) -> Array:
    return np.array([1 + len(_LINE_END.findall(",".join(row))) for row in rows], np.int64)
