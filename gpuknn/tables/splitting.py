"""Text split into cells by Arrow's CSV reader, with the line on which each row starts."""

import re
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ..backend import Array
from .numbers import LARGEST, NumberReader

#: As a separator, this stands for any run of spaces and tabs.
SPACES = " "
_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'
_LINE_END = r"\r\n?|\n"
#: Fills a row that is put after the text. An open quote swallows it.
_END = "\x01"
_FIRST_CELLS = 512


class QuoteError(ValueError):
    """A quote opens a cell, and none closes it."""

    def __init__(self, line: int) -> None:
        self.line = line


class Grid(NamedTuple):
    """Rows of one width."""

    cells: pa.Table
    lines: Array  # from 0


def _read(text: str, separator: str, width: int) -> tuple[pa.Table, list[Any]]:
    """The rows of `width` cells, and the others as they were written."""
    data, names, others = f"\n{text}".encode(), [*map(str, range(width))], []

    def set_aside(row: Any) -> str:
        others.append(row)
        return "skip"

    # The empty first line keeps Arrow from taking a cell's first letter for a byte-order mark.
    table = csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    return table[1:], others


def _without_padding(text: str, separator: str) -> str:
    """Arrow takes a quote for one only at the very start of a cell."""
    if separator == SPACES:
        if '"' in text:
            text = re.sub(rf"((?<!\S){_QUOTED})|[ \t]+", lambda found: found[1] or " ", text)
        else:
            text = re.sub(r"[ \t]{2,}|\t", " ", text)
        return re.sub(r" (?![^\r\n])|(?<![^\r\n]) ", "", text)
    if '"' not in text or ' "' not in text:  # One character is found much faster than two.
        return text
    return re.sub(rf"(?<![^{re.escape(separator)}\r\n]) *({_QUOTED})", r"\1", text)


def count_lines(text: str) -> int:
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def split(text: str, separator: str, width: int) -> tuple[list[Grid], int]:
    """The rows of `text` by their width, which is likeliest `width`; and the number of lines."""
    text = _without_padding(text if text.endswith(("\r", "\n")) else text + "\n", separator)
    if not separator.isascii():  # Arrow splits at one byte.
        quoted_or_mark = rf"((?<![^{separator}\r\n]){_QUOTED})|{separator}"
        text, separator = re.sub(quoted_or_mark, lambda found: found[1] or "\x1f", text), "\x1f"
    table, others = _read(text + separator.join([_END] * width) + "\n", separator, width)
    is_closed = len(table) and table[0][-1].as_py() == _END
    table = table[:-1] if is_closed else table
    n_rows, by_width = len(table) + len(others), defaultdict(list)
    for row in others:
        by_width[row.actual_columns].append(row)
    usual = np.delete(np.arange(n_rows), [row.number - 2 for row in others])
    parts = [(table, usual)] + [
        (
            _read("\n".join(row.text for row in rows) + "\n", separator, other_width)[0],
            np.array([row.number - 2 for row in rows]),
        )
        for other_width, rows in by_width.items()
    ]
    heights = np.ones(n_rows, np.int64)
    if '"' in text and count_lines(text) > n_rows:
        for cells, rows in parts:
            for column in cells.columns:
                heights[rows] += pc.count_substring_regex(column, _LINE_END).to_numpy()
        _refuse_runaway_quotes(text, separator)
    starts = np.cumsum(heights) - heights
    if not is_closed:
        raise QuoteError(int(starts[-1]))
    return [Grid(cells, starts[rows]) for cells, rows in parts], int(heights.sum())


def _refuse_runaway_quotes(text: str, separator: str) -> None:
    """Arrow lets the quote that opens a later row's cell close an earlier one."""
    other = rf"[^{re.escape(separator)}\r\n]"
    for found in re.finditer(rf"(?<!{other})({_QUOTED}) *+({other})?", text):
        if found[2] and count_lines(found[1]):
            raise QuoteError(count_lines(text[: found.start()]))


def blank_rows(cells: pa.Table) -> Array:
    """The rows that hold nothing but spaces."""
    rows = np.arange(len(cells))
    for column in cells.columns:
        some = column if len(rows) == len(cells) else column.take(rows)
        rows = rows[pc.binary_length(pc.utf8_ltrim_whitespace(some)).to_numpy() == 0]
        if not len(rows):
            break
    return rows


def as_words(column: Any) -> pd.Categorical:
    """An Arrow column of text, in the form of `Block.cells`."""
    coded = pc.dictionary_encode(column.combine_chunks() if hasattr(column, "chunks") else column)
    if pc.any(pc.starts_with(coded.dictionary, " ")).as_py():
        return as_words(pc.ascii_ltrim(column, " "))
    texts = pd.Index(coded.dictionary.to_numpy(zero_copy_only=False), object)
    return pd.Categorical.from_codes(coded.indices.to_numpy(), texts, validate=False)


def as_numbers(column: Any, reader: NumberReader) -> Array | None:
    """An Arrow column of text as float64, if each cell is a plain number or a missing value."""
    if len(column) > 16 and as_numbers(column[:16], reader) is None:
        return None
    if not reader.trusts_point:  # A point becomes a byte that no number or missing value has.
        column = _translated(column, b".,", b"\x01." if reader.decimal == "," else b"\x01,")
    column = pc.if_else(pc.equal(pc.binary_length(column), 0), None, column)
    try:
        column[:_FIRST_CELLS].cast(pa.float64())  # A cast that fails still reads every cell.
        values = column.cast(pa.float64())
    except pa.ArrowInvalid:
        column = pc.ascii_trim_whitespace(column)
        # With a decimal comma, a lone comma now looks like the missing value ".".
        gaps = [gap for gap in reader.gap_spellings if reader.trusts_point or "." not in gap]
        try:
            values = pc.if_else(pc.is_in(column, pa.array(gaps)), None, column).cast(pa.float64())
        except pa.ArrowInvalid:
            return None
    numbers = values.to_numpy(zero_copy_only=False)
    is_usable = np.count_nonzero(abs(numbers) <= LARGEST) + values.null_count == len(numbers)
    return numbers if is_usable else None


def _translated(column: Any, old: bytes, new: bytes) -> pa.Array:
    """Ten times as fast as Arrow's own replacement, which goes cell by cell."""
    cells = pa.concat_arrays(column.chunks)
    _, offsets, data = cells.buffers()
    changed = data.to_pybytes().translate(bytes.maketrans(old, new))
    return pa.StringArray.from_buffers(len(cells), offsets, pa.py_buffer(changed))
