"""CSV, TSV and columns split by spaces, with each row's line."""

from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..backend import Array
from .decoding import open_text
from .headers import Row, find_layout, starts_with_data
from .numbers import NumberReader, decimal_marks
from .source import BLOCK_CELLS, Block, Dialect, Source
from .splitting import Grid, QuoteError, as_numbers, as_words, blank_rows, count_lines, split
from .words import fold

HEADER_LINES = 100
_SAMPLE_CELLS = 20_000
_CHARACTERS_PER_CELL, _BULK_ROWS = 4, 2**17
_LONGEST_CELL = 2**24


class DelimitedSource(Source):
    """A text table. Its header, and so its separator, is the row that has the `expected` names."""

    unit = "line"

    def __init__(self, path: Path, title: str, dialect: Dialect, expected: Sequence[str]) -> None:
        self.path = path
        super().__init__(title, [], dialect)
        self._read_header(set(map(fold, expected)))
        self.numbers = self._number_reader()

    def _read_header(self, expected: set[str]) -> None:
        with self._open() as file:
            lines = list(islice(file, HEADER_LINES))
        has_header = self.dialect.has_header
        layout = find_layout(
            lines, self.dialect.separator, None if has_header is False else expected
        )
        if not layout.rows:
            raise ValueError(f"{self.title} is empty.")
        if has_header is None and expected and starts_with_data(layout, expected):
            raise ValueError(
                f"{self.title} seems to have no header. Pass --no-header, which names the columns "
                f"1 to {len(layout.rows[0].cells)}; or --header, if it does have one."
            )
        self._separator, self._first_row = layout.separator, layout.rows[0]
        cells, line = self._first_row
        self.names = [cell.strip() or f"Unnamed: {i}" for i, cell in enumerate(cells)]
        self._lines_to_skip = self._first_row.end
        rows = layout.rows if has_header is False else layout.rows[:1]
        self._n_named = max(map(_n_filled, rows))
        filled = [at for row in layout.rows for at, cell in enumerate(row.cells) if cell.strip()]
        self.ends = {"first": min(filled), "last": min(max(filled), len(cells) - 1)}
        # Some programs end every line twice.
        self._has_blank_cells = len(cells) == 1 and "\r\r\n" not in "".join(lines)
        if layout.above:
            self.notes["header"] = f"The table in {self.title} starts on line {line + 1}."
        if has_header is False:
            self._number_the_columns()

    def starts_with_numbers(self) -> bool:
        return all(map(self.numbers.fits, self._first_row.cells))

    def read_header_as_data(self) -> None:
        self._number_the_columns()
        self.numbers = self._number_reader()

    def _number_the_columns(self) -> None:
        self._lines_to_skip, self.has_header = self._first_row.line, False
        self.names = [str(at + 1) for at in range(min(self._n_named, len(self._first_row.cells)))]
        self.ends["last"] = -1

    def _number_reader(self) -> NumberReader:
        """A reader for the decimal mark that the first rows show, or else for the model's."""
        decimal, marks = self.dialect.decimal, set()
        if decimal is None:
            marks = decimal_marks(self._sample())
            decimal = next(iter(marks)) if len(marks) == 1 else None
        is_usual = self._separator == "," or (self._separator != ";" and not marks)
        if decimal is None and not marks:
            decimal = self.dialect.trained_decimal
            if decimal == self._separator:  # The file and the model disagree about 1.234.
                decimal, is_usual = None, False
        return NumberReader(decimal, decimal == "." if decimal else is_usual, self.dialect.gaps)

    def _sample(self) -> set[str]:
        n_rows = 1 + _SAMPLE_CELLS // len(self.names)
        with self._open() as file:
            lines = list(islice(file, self._lines_to_skip, self._lines_to_skip + n_rows))
        try:
            grids, _ = self._split("".join(lines))
        except QuoteError as error:
            grids, _ = self._split("".join(lines[: error.line]))
        return set(chain.from_iterable(c.to_pylist() for g in grids for c in g.cells.columns))

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        with open_text(self.path, self.title, self.dialect.encoding) as file:
            yield file

    def _cleaned(self, text: str) -> str:
        """Whole lines of the body, without what a format has beyond CSV."""
        return text

    def _split(self, text: str) -> tuple[list[Grid], int]:
        return split(text, self._separator, len(self.names))

    def blocks(self, names: Sequence[str], as_text: Set[str]) -> Iterator[Block]:
        positions, texts = {name: at for at, name in enumerate(self.names)}, set(as_text)
        for table, lines in self._grids():
            self._refuse_second_header(table, lines)
            cells = {}
            for name in names:
                column = table[positions[name]]
                values = None if name in texts else as_numbers(column, self.numbers)
                if values is None:
                    texts.add(name)
                cells[name] = as_words(column) if values is None else values
            yield Block(cells, lines)

    def _refuse_second_header(self, table: pa.Table, lines: Array) -> None:
        """Joined files each bring theirs, which would pass for a row if all columns are text."""
        header = self._first_row.cells[: self._n_named]
        if not self.has_header or self.dialect.has_header or len(header) == 1:
            return
        rows = pc.indices_nonzero(pc.equal(table[len(header) - 1], header[-1])).to_numpy()
        for column, name in zip(table.columns, header[:-1], strict=False):
            if len(rows):
                rows = rows[pc.equal(pc.utf8_trim(column.take(rows), "\ufeff "), name).to_numpy()]
        if len(rows) and not self.starts_with_numbers():
            raise ValueError(
                f"{self.title}, line {lines[rows[0]]} repeats the header. Remove that line, or "
                "pass --header if it is data."
            )

    def _grids(self) -> Iterator[Grid]:
        """All the rows, each as wide as the header, with lines that count from 1."""
        line, rest = self._lines_to_skip + 1, ""
        size = _CHARACTERS_PER_CELL * min(BLOCK_CELLS, _BULK_ROWS * len(self.names))
        with self._open() as file:
            list(islice(file, self._lines_to_skip))
            while True:
                more = self._cleaned(file.read(max(size, len(rest))) + file.readline())
                text, rest = _before_empty_end(rest + more, self._separator)
                try:
                    grids, n_lines = self._split(text) if text else ([], 0)
                except QuoteError as error:
                    if more and len(text) < _LONGEST_CELL:
                        rest = text + rest
                        continue
                    raise ValueError(
                        f"{self.title}, line {line + error.line}: a quote is not closed, or not "
                        "doubled inside a quoted cell."
                    ) from None
                if grids and len((grid := self._evened(grids, text, line)).lines):
                    yield Grid(grid.cells, line + grid.lines)
                line += n_lines
                if not more:
                    break
        if rest.strip() or (rest and self._has_blank_cells):
            n_empty = count_lines(rest.rstrip("\r\n")) + 1
            self.notes["empty"] = f"Skipped {n_empty:,} empty row(s) at the end of {self.title}."

    def _evened(self, grids: list[Grid], text: str, first_line: int) -> Grid:
        """One grid of the header's width. An empty line is a row only if one cell makes a row."""
        width, parts, misfits = len(self.names), [], []
        for cells, lines in grids:
            is_row, n_cells = np.ones(len(lines), bool), cells.num_columns
            if len(blank := blank_rows(cells)) and not self._has_blank_cells:
                is_row[blank] = n_cells >= self._n_named and _are_written(text, lines[blank])
            fits = np.full(len(lines), self._n_named <= n_cells <= width)
            if n_cells > width:
                fits[blank_rows(cells.select(range(width, n_cells)))] = True
            misfits += [(first_line + line, n_cells) for line in lines[is_row & ~fits][:1]]
            columns = cells.columns[:width] + [pa.repeat("", len(lines))] * (width - n_cells)
            table = pa.table(columns, [*map(str, range(width))])
            parts.append(Grid(table if is_row.all() else table.filter(is_row), lines[is_row]))
        if misfits:
            line, n_cells = min(misfits)
            first = "header" if self.has_header else "first row"
            raise ValueError(
                f"{self.title}, line {line} has {n_cells} cell(s), but the {first} on line "
                f"{self._first_row.line + 1} has {width}, split at {self._separator!r}. Mend or "
                "remove that line, and put quotes around a cell that holds the separator."
            )
        if len(parts) == 1:
            return parts[0]
        lines = np.concatenate([part.lines for part in parts])
        order = np.argsort(lines)
        return Grid(pa.concat_tables(part.cells for part in parts).take(order), lines[order])


def _n_filled(row: Row) -> int:
    return max(at for at, cell in enumerate(row.cells) if cell.strip()) + 1


def _are_written(text: str, lines: Array) -> Array:
    """Whether each of `lines` has separators or quotes, unlike an empty line."""
    written = text.encode().splitlines()
    return np.array([bool(written[line].strip(b" ")) for line in lines.tolist()])


def _before_empty_end(text: str, separator: str) -> tuple[str, str]:
    """`text` in two parts, the second being empty rows, which count only if a row follows."""
    end = len(text.rstrip(" \r\n" + separator))
    if end:
        end += len(text[end:].splitlines(keepends=True)[0]) if end < len(text) else 0
    return text[:end], text[end:]
