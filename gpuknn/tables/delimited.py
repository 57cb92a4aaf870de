"""CSV and TSV, with each row's line. What is not `regular` goes to the standard library."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from ..backend import Array
from .numbers import NumberReader, decimal_marks
from .regular import read_columns, row_starts
from .source import BLOCK_CELLS, Block, Dialect, Source
from .words import fold

# A text that splits evenly at two of these was split by the earlier: "1,5;2,5".
SEPARATORS = "\t;|,"
HEADER_LINES = 100
_SAMPLE_CELLS = 20_000
_CHARACTERS_PER_CELL, _BULK_ROWS = 4, 2**15
# Columns are read one after another, which is fastest while the block's cells stay in cache.
_CACHED_ROWS = 4096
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
                body = islice(file, self._lines_to_skip, None)
                cells = chain.from_iterable(self._rows(body, strict=False))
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

    def _rows(self, lines: Iterable[str], strict: bool = True) -> Any:
        separator = self._header.separator
        return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)

    def blocks(self, names: Sequence[str], as_text: Set[str]) -> Iterator[Block]:
        known = {name: position for position, name in enumerate(self.names)}
        positions, separator = {name: known[name] for name in names}, self._header.separator
        texts = {positions[name] for name in names if name in as_text}
        line, self._n_empty = self._lines_to_skip + 1, 0
        size = _CHARACTERS_PER_CELL * min(BLOCK_CELLS, _BULK_ROWS * len(self.names))
        with self._open() as file:
            list(islice(file, self._lines_to_skip))
            while text := file.read(size) + file.readline():
                data = (text if text.endswith("\n") else text + "\n").encode()
                if (starts := row_starts(data, separator, len(self.names))) is None:
                    line += yield from self._careful_blocks(text, file, positions, line)
                    continue
                plain = sorted(set(positions.values()) - texts)
                columns = read_columns(data, separator, self.numbers, plain, sorted(texts))
                texts |= {at for at in plain if columns[at].dtype == object}
                yield Block(
                    {name: columns[at] for name, at in positions.items()}, line + starts[:-1]
                )
                line += int(starts[-1])

    def _careful_blocks(
        self, text: str, rest: TextIO, positions: dict[str, int], first_line: int
    ) -> Generator[Block, None, int]:
        """The rows of any `text`, whose last cell may run on into `rest`; and the lines read."""
        lines = list(io.StringIO(text, newline=""))
        reader = self._rows(chain(lines, iter(rest.readline, "")))
        while (n_read := reader.line_num) < len(lines):
            size = min(len(lines) - n_read, _CACHED_ROWS)
            rows, numbers = self._parse(reader, size, first_line + n_read)
            if rows:
                grid = np.fromiter(chain.from_iterable(rows), object).reshape(len(rows), -1)
                yield Block({name: grid[:, at] for name, at in positions.items()}, numbers)
        return reader.line_num

    def _parse(self, reader: Any, n_rows: int, first_line: int) -> tuple[list[list[str]], Array]:
        """The next rows that are not empty, and the line of each."""
        rows: list[list[str]] = []
        n_read = reader.line_num
        try:
            rows.extend(islice(reader, n_rows))
        except csv.Error as error:
            raise ValueError(
                f"{self.title}, line {first_line + _line_counts(rows).sum()}: {error}. Look for a "
                "quote that is not closed, or not doubled inside a quoted cell."
            ) from error
        has_breaks = reader.line_num - n_read > len(rows)
        counts = _line_counts(rows) if has_breaks else np.ones(len(rows), np.int64)
        lines = first_line + np.cumsum(counts) - counts
        is_even = set(map(len, rows)) == {len(self.names)} and all(map(any, rows))
        return (rows, lines) if is_even else self._evened(rows, lines)

    def _evened(self, rows: list[list[str]], lines: Array) -> tuple[list[list[str]], Array]:
        """The rows that are not empty, each as wide as the header, and their lines."""
        width, kept = len(self.names), [i for i, row in enumerate(rows) if _is_filled(row)]
        if len(kept) < len(rows):
            self._n_empty += len(rows) - len(kept)
            self.notes["empty"] = f"Skipped {self._n_empty:,} empty row(s) of {self.title}."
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
