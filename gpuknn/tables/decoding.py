"""A file's bytes as text."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import TextIO

_GZIP = b"\x1f\x8b"
# UTF-32 comes first, since its little-endian mark starts with UTF-16's.
_BYTE_ORDER_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8-sig": (codecs.BOM_UTF8,),
}


@contextmanager
def open_text(path: Path, title: str, encoding: str) -> Iterator[TextIO]:
    """Unpacked if it is gzip. A byte-order mark outranks `encoding`."""
    try:
        with path.open("rb") as file:
            binary = gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP) else file
            start = binary.peek(4)
            marked = (name for name, marks in _BYTE_ORDER_MARKS.items() if start.startswith(marks))
            encoding = next(marked, encoding)
            with TextIOWrapper(binary, encoding, newline="") as text:
                yield text
    except UnicodeError as error:
        raise ValueError(
            f"{title} is not {encoding.removesuffix('-sig')} text. Name its encoding, as in "
            "--encoding cp1252 or --encoding utf-16-le. If it is no text at all, unpack it, or "
            "save it as CSV, Parquet or .xlsx."
        ) from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{title} is not a whole gzip file: {error}.") from error
