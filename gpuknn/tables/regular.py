"""The bulk of a text table, read by pandas.

pandas pads short rows, forgives stray quotes and does not say where a row began. So it gets only
text that is regular, on which it agrees with the standard library's strict reader.
"""

import io
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..backend import Array
from .numbers import LARGEST, NumberReader

_QUOTE, _CR, _LF = b'"\r\n'
# As a decimal mark, this leaves whole numbers alone to be read.
_NO_MARK = "\x01"
_MANY_COLUMNS = 32
# Earlier versions round the last digit wrongly unless asked, and later ones object to being asked.
_IS_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
_EXACTLY = {} if _IS_EXACT else {"float_precision": "round_trip"}


def row_starts(data: bytes, separator: str, width: int) -> Array | None:
    """The line, from 0, of each row of `data` and then of its end; None unless it is regular.

    That takes rows of `width` cells, not all empty, with quotes only around whole cells.
    """
    if not separator.isascii() or separator in ' "' or not data.endswith(b"\n"):
        return None
    if b"\0" in data or _NO_MARK.encode() in data or data.startswith("\ufeff".encode()):
        return None
    mark, text = ord(separator), np.frombuffer(data, np.uint8)
    if b"\r" in data and (text[np.flatnonzero(text == _CR) + 1] != _LF).any():
        return None
    marks, ends = np.flatnonzero(text == mark), np.flatnonzero(text == _LF)
    lines, n_marks = np.arange(1, len(ends) + 1), np.searchsorted(marks, ends)
    if b'"' in data:
        quotes = np.flatnonzero(text == _QUOTE)
        before, after = text[quotes[::2] - 1], text[quotes[1::2] + 1]
        are_fine = np.isin(before, [mark, _LF, _QUOTE]), np.isin(after, [mark, _LF, _CR, _QUOTE])
        if len(quotes) % 2 or not all(map(np.all, are_fine)):
            return None
        edges, n_quotes = np.searchsorted(marks, quotes), np.searchsorted(quotes, ends)
        n_marks -= np.cumulative_sum(edges[1::2] - edges[::2], include_initial=True)[n_quotes // 2]
        lines, n_marks = lines[n_quotes % 2 == 0], n_marks[n_quotes % 2 == 0]
    if (np.diff(n_marks, prepend=0) != width - 1).any():
        return None
    empty_row = rf'[ "\r{re.escape(separator)}]*+\n'.encode()
    if re.match(empty_row, data) or re.search(b"\n" + empty_row, data):
        return None
    return np.append(0, lines)


def read_columns(
    data: bytes, separator: str, numbers: NumberReader, plain: Sequence[int], texts: Sequence[int]
) -> dict[int, Array]:
    """Columns of regular text, by position. Those in `plain` are numbers if all their cells are."""
    mark = "." if numbers.trusts_point else numbers.decimal or _NO_MARK
    gaps = numbers.gap_spellings
    if len(plain) > _MANY_COLUMNS:  # pandas takes its time over each spelling for each column.
        letters = {letter for letter in set("".join(gaps)) if letter.encode() in data}
        gaps = [*filter(letters.issuperset, gaps)]
    frame = pd.read_csv(
        io.BytesIO(data), sep=separator, header=None, usecols=[*plain, *texts],
        dtype=dict.fromkeys(texts, object), decimal=_NO_MARK if mark == separator else mark,
        na_values=dict.fromkeys(plain, gaps), keep_default_na=False,
        skipinitialspace=b" " in data, skip_blank_lines=False, low_memory=False, **_EXACTLY,
    )  # fmt: skip
    columns = {position: series.to_numpy() for position, series in frame.items()}
    # What has been taken for a gap or a truth value has lost its spelling.
    again = [position for position in plain if not _are_numbers(columns[position])]
    return columns | (read_columns(data, separator, numbers, [], again) if again else {})


def _are_numbers(cells: Array) -> bool:
    return cells.dtype.kind in "iu" or (
        cells.dtype.kind == "f" and not (abs(cells) > LARGEST).any()
    )
