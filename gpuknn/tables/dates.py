"""Dates and times as days, counted as spreadsheets count them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..backend import Array
from .numbers import AmbiguousCellError
from .words import GAPS, categorize, fold

_DAY_ZERO = np.datetime64("1899-12-30")
_TIME = r"(?:,?[ t]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|[+-]\d\d(?::?\d\d)?))?)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLEAR = re.compile(
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?"
    rf"|(?:[a-z]+day, )?\d\d?[ -]{_MONTH},?[ -]\d{{4}}"
    rf"|(?:[a-z]+day, )?{_MONTH} \d\d?,? \d{{4}}){_TIME}"
)
# With a year of two digits, only slashes tell a date from a version or a part number.
_YEAR_LAST = re.compile(rf"(\d\d?)(?:([-/.])(\d\d?)\2(\d{{4}})|/(\d\d?)/(\d\d))({_TIME})")
_SHORT_YEAR = re.compile(rf"^(\d\d?-{_MONTH}-)(\d\d)(?!\d)")


def _full_year(digits: str) -> int:
    """POSIX's rule for years of two digits."""
    return 1969 + (int(digits) - 69) % 100


def _folded(text: str) -> str:
    """With the whole year in Excel's 31-Jan-24."""
    return _SHORT_YEAR.sub(lambda found: f"{found[1]}{_full_year(found[2])}", fold(text))


def looks_like_date(text: str) -> bool:
    folded = _folded(text)
    return bool(_CLEAR.fullmatch(folded) or _YEAR_LAST.fullmatch(folded))


@dataclass
class DateReader:
    """Reads the dates of one file, and remembers whether its days come before its months."""

    day_first: bool | None = None
    gaps: frozenset[str] | None = None
    trained_day_first: bool | None = None  # holds if the first dates that need it show nothing

    def read(self, cells: Array) -> Array:
        """float64 days, with NaN for a gap and infinity for a cell that is no date."""
        distinct = categorize(cells)
        return self.values(distinct.categories.tolist())[distinct.codes]

    def values(self, texts: Sequence[str]) -> Array:
        folded = [_folded(text) for text in texts]
        matches = [_YEAR_LAST.fullmatch(text) for text in folded]
        for match in filter(None, matches):
            first, second = int(match[1]), int(match[3] or match[5])
            if self.day_first is None and (first > 12 or second > 12 or match[2] == "."):
                self.day_first = second <= 12
        clear = [
            self._year_first(match, text) if match else lower if _CLEAR.fullmatch(lower) else ""
            for text, lower, match in zip(texts, folded, matches, strict=True)
        ]
        moments = pd.to_datetime(
            [text.upper() for text in clear], format="mixed", utc=True, errors="coerce"
        ).tz_localize(None)
        days = (moments.as_unit("us").to_numpy() - _DAY_ZERO) / np.timedelta64(1, "D")
        is_gap = np.array([text in (self.gaps or GAPS) for text in folded], bool)
        return np.where(is_gap, np.nan, np.where(np.isnan(days), np.inf, days))

    def _year_first(self, match: re.Match[str], text: str) -> str:
        first, second = int(match[1]), int(match[3] or match[5])
        if self.day_first is None and first != second:
            self.day_first = self.trained_day_first
        if self.day_first is None and first != second:
            raise AmbiguousCellError(
                text,
                "could have the day or the month first. Say which with --dates day-first or "
                "--dates month-first",
            )
        day, month = (first, second) if self.day_first else (second, first)
        year = int(match[4]) if match[4] else _full_year(match[6])
        return f"{year:04}-{month:02}-{day:02}{match[7]}" if month <= 12 else ""
