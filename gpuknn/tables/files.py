"""Opening a file by its kind."""

import re
import shutil
import sys
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from .arff import ArffSource, is_arff
from .decoding import open_text
from .delimited import DelimitedSource
from .libsvm import LibsvmSource, is_libsvm
from .source import Dialect, Source, listing

_KINDS = {
    b"PAR1": "parquet",
    b"\x93NUMPY": "npy",
    b"PK\x03\x04": "zip",
    b"\xd0\xcf\x11\xe0": "spreadsheet",
}
_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
#: An Excel or OpenDocument archive has one of these.
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "content.xml"}
_OTHER_TEXTS = {
    "JSON": re.compile(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:'),
    "HTML or XML": re.compile(r"(?i)\s*<(\?xml|!doctype|html|table)[\s>]"),
}


@dataclass(frozen=True)
class DataFile:
    """A file that can be read more than once."""

    path: Path
    title: str  # its name in messages
    dialect: Dialect

    @property
    def kind(self) -> str:
        """ "text", "parquet", "spreadsheet", "npy" or "npz"."""
        with self.path.open("rb") as file:
            start = file.read(8)
        kind = next((kind for magic, kind in _KINDS.items() if start.startswith(magic)), "text")
        if kind == "zip":
            return "spreadsheet" if self._is_workbook() else "npz"
        # A CSV file may start with a column named PAR1, but no Parquet file goes on in text.
        return "text" if kind == "parquet" and start[4:5] >= b" " else kind

    def _is_workbook(self) -> bool:
        try:
            with zipfile.ZipFile(self.path) as archive:
                members = archive.namelist()
        except zipfile.BadZipFile:
            return self.path.suffix.lower() in _SPREADSHEETS
        is_workbook = not _WORKBOOK_MEMBERS.isdisjoint(members)
        if members and not is_workbook and not any(name.endswith(".npy") for name in members):
            raise ValueError(
                f"{self.title} is a ZIP archive of {listing(members, 3)}, and no table. If one is "
                "inside, unpack it."
            )
        return is_workbook

    @property
    def holds_arrays(self) -> bool:
        return self.kind in ("npy", "npz")

    def table(self, expected: Sequence[str] = ()) -> Source:
        """The file as a table that should have the columns `expected`."""
        if self.kind == "parquet":
            from .parquet import ParquetSource

            return ParquetSource(self.path, self.title, self.dialect)
        arguments = self.path, self.title, self.dialect, expected
        if self.kind == "spreadsheet":
            from .spreadsheets import read_sheet

            return read_sheet(*arguments)
        with open_text(self.path, self.title, self.dialect.encoding) as file:
            lines = list(islice((line for line in file if line.strip()[:1] not in "%#"), 20))
            if lines and lines[0].count("\0") > 1:  # UTF-16 with no mark can be valid UTF-8.
                raise UnicodeError
        for name, pattern in _OTHER_TEXTS.items():
            if pattern.match("".join(lines)):
                raise ValueError(f"{self.title} is {name}. Save it as CSV, Parquet or .xlsx.")
        if is_arff(lines):
            return ArffSource(*arguments)
        is_sparse = self.dialect.separator is None and is_libsvm(lines)
        return LibsvmSource(*arguments) if is_sparse else DelimitedSource(*arguments)


@contextmanager
def data_file(name: str, dialect: Dialect) -> Iterator[DataFile]:
    """The file `name`. Standard input ("-") and pipes go through a temporary file."""
    if name != "-" and Path(name).is_file():
        yield DataFile(Path(name), name, dialect)
        return
    with (
        nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as stream,
        TemporaryDirectory() as folder,
    ):
        path = Path(folder, "input" + Path(name).suffix)
        with path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        yield DataFile(path, "standard input" if name == "-" else name, dialect)
