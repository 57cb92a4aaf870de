"""Opening a file by its kind."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from .delimited import DelimitedSource
from .source import Dialect, Source

_KINDS = {b"PAR1": "parquet", b"\x93NUMPY": "npy", b"PK\x03\x04": "npz"}
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


@dataclass(frozen=True)
class DataFile:
    """A file that can be read more than once."""

    path: Path
    title: str  # its name in messages
    dialect: Dialect

    @property
    def kind(self) -> str:
        """ "text", "parquet", "npy" or "npz"."""
        if self.path.suffix.lower() in _SPREADSHEETS:
            raise ValueError(f"{self.title} is a spreadsheet. Save the sheet as CSV in UTF-8.")
        with self.path.open("rb") as file:
            start = file.read(8)
        kind = next((kind for magic, kind in _KINDS.items() if start.startswith(magic)), "text")
        # A CSV file may start with a column named PAR1, but no Parquet file goes on in text.
        return "text" if kind == "parquet" and start[4:5] >= b" " else kind

    @property
    def holds_arrays(self) -> bool:
        return self.kind in ("npy", "npz")

    def table(self, expected: Sequence[str] = ()) -> Source:
        """The file as a table that should have the columns `expected`."""
        if self.kind == "parquet":
            from .parquet import ParquetSource

            return ParquetSource(self.path, self.title, self.dialect)
        return DelimitedSource(self.path, self.title, self.dialect, expected)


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
