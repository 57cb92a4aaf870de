"""Excel and OpenDocument workbooks, read by calamine. A sheet is then searched as CSV would be."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

from python_calamine import CalamineError, CalamineWorkbook

from .delimited import DelimitedSource
from .numbers import NumberReader
from .source import Dialect, quoted


class SheetSource(DelimitedSource):
    unit = "row"

    def __init__(
        self, rows: list[Any], title: str, dialect: Dialect, expected: Sequence[str]
    ) -> None:
        # The mark matters only to numbers that were typed as text.
        self._decimal = dialect.decimal or dialect.trained_decimal
        self._text = "".join(",".join(map(self._written, row)) + "\n" for row in rows)
        super().__init__(Path(), title, replace(dialect, separator=","), expected)

    def _written(self, cell: Any) -> str:
        if isinstance(cell, float):
            cell = repr(cell).removesuffix(".0").replace(".", self._decimal or ".")
        return '"' + " ".join(str(cell).splitlines()).replace('"', '""') + '"' if cell != "" else ""

    def _number_reader(self) -> NumberReader:
        return NumberReader(self._decimal, self._decimal != ",", self.dialect.gaps)

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        yield io.StringIO(self._text, newline="")


def read_sheet(path: Path, title: str, dialect: Dialect, expected: Sequence[str]) -> SheetSource:
    """The first sheet that has the `expected` columns, or else the first that has any."""
    found: list[SheetSource | ValueError] = []
    try:
        with path.open("rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        for name in book.sheet_names:
            if rows := book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            ):
                where = f"sheet {quoted(name)} of {title}" if book.sheet_names[1:] else title
                try:
                    sheet = SheetSource(rows, where, dialect, expected)
                except ValueError as error:
                    found.append(error)
                    continue
                if all(map(sheet.has, expected)):
                    return sheet
                found.append(sheet)
    except CalamineError as error:
        raise ValueError(f"{title} is not a readable spreadsheet: {error}.") from error
    first = found[0] if found else ValueError(f"{title} is empty.")
    if isinstance(first, ValueError):
        raise first
    return first
