"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5, (12), 12-, $12 and 12%."""

import math
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ..backend import Array
from .words import GAPS, categorize, fold, plain

#: Beyond this, the squares that scaling needs would overflow.
LARGEST = 1e150

# These are words in a column of text, but among numbers they stand for a gap.
_NUMBER_GAPS = GAPS | {"-", "--", "\u2013", "\u2014", ".", "none", "nil", "missing", "unknown"}
_NUMBER_GAPS |= {"#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!", "-nan", "+nan"}

_POINT = r"(?:[1-9]\d{0,2}(?:[, '\u2019]\d{3})+|\d+|(?=\.\d))(?:\.\d*)?(?:e[+-]?\d+)?"
_COMMA = r"(?:[1-9]\d{0,2}(?:[. '\u2019]\d{3})+|\d+|(?=,\d))(?:,\d+)?(?:e[+-]?\d+)?"
_DIGITS = {".": re.compile(_POINT), ",": re.compile(_COMMA)}
_NO_GROUPING = {
    ".": str.maketrans("", "", ", '\u2019"),
    ",": str.maketrans(",", ".", ". '\u2019"),
}
_DRESSED = re.compile(r"(\(?)([+-]?)[$€£¥]? ?([+-]?)([\d.,].*?) ?([$€£¥%]?)([)-]?)")
_ACCOUNTING_ZERO = re.compile(r"[$€£¥] ?-|- ?[$€£¥]-?")
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
_HAS_MARK = re.compile(r"[.,]\d")


def _readings(text: str) -> dict[str, float]:
    """The value of a text under each decimal mark that can explain it."""
    text = plain(text).lower().replace("\u2212", "-")
    match = _DRESSED.fullmatch("0" if _ACCOUNTING_ZERO.fullmatch(text) else text)
    if not match or (sign := _SIGNS.get("".join(match.group(1, 2, 3, 6)))) is None:
        return {}
    digits, percent = match[4], "e-2" if match[5] == "%" else ""
    return {
        mark: float(sign + digits.translate(_NO_GROUPING[mark]) + percent)
        for mark, pattern in _DIGITS.items()
        if pattern.fullmatch(digits) and not (percent and "e" in digits)
    }


def decimal_marks(texts: Collection[str]) -> set[str]:
    """The decimal marks that some text shows beyond doubt."""
    # 1,234,567 shows a decimal point, but 192.168.100.200 is no evidence of a decimal comma.
    witnesses = {
        ".": (text for text in texts if "." in text or text.count(",") > 1),
        ",": (text for text in texts if "," in text),
    }
    return {
        mark
        for mark, some in witnesses.items()
        if any(_readings(text).keys() == {mark} for text in filter(_HAS_MARK.search, some))
    }


def plain_numbers(cells: Array) -> Array | None:
    """A float64 copy of cells that are all written as programs write numbers, or else None."""
    try:
        values = cells.astype(np.float64)
    except ValueError:
        return None
    # Python would read 2024_01 as 202401.
    return None if cells.dtype == object and "_" in "".join(cells.tolist()) else values


class AmbiguousCellError(ValueError):
    """A cell has two readings. The message goes after the cell's place in the file."""

    def __init__(self, text: str, message: str) -> None:
        super().__init__(message)
        self.text = text


@dataclass(frozen=True)
class NumberReader:
    """Reads the numbers of one file."""

    decimal: str | None = "."  # settles 1,234 and 1.234; None if nothing in the file does
    trusts_point: bool = True  # whether 1.234 is a fraction even so
    gaps: frozenset[str] | None = None

    def read(self, cells: Array) -> Array:
        """float64 values, with NaN for a gap and infinity for a cell that is no number."""
        if isinstance(cells, pd.Categorical):
            return self.read(cells.categories.to_numpy())[cells.codes]
        is_plain = cells.dtype != object or (self.gaps is None and self.trusts_point)
        if is_plain and (values := plain_numbers(cells)) is not None:
            values[np.abs(values) > LARGEST] = np.inf
        else:
            distinct = categorize(cells)
            values = np.array([*map(self.value, distinct.categories.tolist())])[distinct.codes]
        if self.gaps is not None:  # A number that stands for a gap does so however it is written.
            values[np.isin(values, [*self._numeric_gaps.values()])] = np.nan
        return values

    @cached_property
    def _numeric_gaps(self) -> dict[str, float]:
        unlisted = replace(self, gaps=None, decimal=self.decimal or ".")
        values = {gap: unlisted.value(gap) for gap in self.gaps or () if _readings(gap)}
        return {gap: value for gap, value in values.items() if math.isfinite(value)}

    @cached_property
    def gap_spellings(self) -> list[str]:
        """The usual ways to write the words that stand for a gap among numbers."""
        words = (self.gaps or _NUMBER_GAPS) - set(self._numeric_gaps)
        spellings = {case(word) for word in words for case in (str, str.upper, str.title)} | {"NaN"}
        return sorted(each for each in spellings if fold(each) in words)

    def fits(self, text: str) -> bool:
        """Whether `text` is a number or a gap, under either decimal mark."""
        return not math.isinf(replace(self, decimal=".").value(text))

    def value(self, text: str) -> float:
        has_comma = self.decimal == "," and "." not in text
        if (self.trusts_point or has_comma) and "_" not in text:
            with suppress(ValueError):
                if abs(value := float(text.replace(",", ".") if has_comma else text)) <= LARGEST:
                    return value
        if (word := fold(text)) in (self.gaps or _NUMBER_GAPS):
            return math.nan
        if word in ("false", "true"):
            return float(word == "true")
        readings = _readings(text)
        if len(set(readings.values())) < 2:
            value = next(iter(readings.values()), math.inf)
            return math.inf if abs(value) > LARGEST else value
        mark = self.decimal or ("." if self.trusts_point and "." in text else None)
        if mark is None:
            raise AmbiguousCellError(
                text,
                f"could be {readings['.']:g} or {readings[',']:g}. Name the decimal mark with "
                "--decimal . or --decimal ,",
            )
        return readings[mark]
