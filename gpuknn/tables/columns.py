"""What a column of a training table is: numbers, dates, categories, or of no use."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..backend import Array
from .dates import looks_like_date
from .schema import without_gaps
from .source import Block, Source, quoted
from .words import recode, usual_spellings

#: A column with at most this share of cells that do not fit the rest has mistakes in it.
STRAY_SHARE = 0.1
_FEW_VALUES = 10
_MIN_ROWS = 5
#: A key with more values than this names where rows come from, and is no category.
_FEW_SOURCES = 20
_MANY_ROWS = 50

_STARTS_WITH_NUMBER = re.compile(r"\W{0,3}\d")
_KEY_NAME = re.compile(r"(?i:(^|[^a-z])(id|uuid|key)$|^id[^a-z]|^unnamed: )|[a-z](Id|ID)$")
_SOURCE_NAME = re.compile(r"(?i)^(patient|subject|participant|speaker)[ _#]*(no|nr|number)?$")
_COUNTER_NAME = re.compile(
    r"(?i)^(index|row|#)$|(^|[^a-z])(no|nr|number)\.?$"
    r"|(?<!pa)(?<!ac)(?<!lip)(?<!flu)(?<!liqu)(?<!sol)(?<!hum)(?<!val)(?<!\bb)id$"
)


class ParsedColumn(NamedTuple):
    kind: str  # "numbers", "dates" or "categories"
    values: Array | pd.Categorical  # float64 with NaN for a gap, unless categories
    stray: str | None = None  # a text that keeps a column of mostly numbers from being numbers


def as_categories(
    cells: pd.Categorical, gaps: frozenset[str] | None, match_case: bool
) -> ParsedColumn:
    cells = without_gaps(cells, gaps)
    return ParsedColumn("categories", recode(cells, usual_spellings(cells, match_case)))


def type_text(
    source: Source, name: str, cells: pd.Categorical, lines: Array, match_case: bool, numeric: bool
) -> ParsedColumn:
    """A column in which some cell is no plain number. `numeric` rules categories out."""
    first_texts = cells.categories[:20]
    is_dated = sum(map(looks_like_date, first_texts)) > len(first_texts) / 3
    block = Block({name: cells}, lines)
    if is_dated:
        kind, values = "dates", source.read(source.dates.read, block, name)
    else:
        # Which decimal mark it is matters only if the column turns out to be numbers.
        distinct = replace(source.numbers, decimal=".").read(cells.categories.to_numpy())
        kind, values = "numbers", distinct[cells.codes]
    strays, n_good = np.flatnonzero(np.isinf(values)), np.isfinite(values).sum()
    if not len(strays):
        return ParsedColumn(
            kind, values if is_dated else source.read(source.numbers.read, block, name)
        )
    stray = cells[strays[0]]
    is_varied = is_dated or len(pd.unique(values[np.isfinite(values)])) > _FEW_VALUES
    if (
        numeric
        or (len(strays) == 1 < n_good)
        or (is_varied and len(strays) <= STRAY_SHARE * n_good)
    ):
        raise source.fault(
            lines[strays[0]],
            name,
            stray,
            f"is among {kind}, but is not one that can be used. Mend or empty the cell, or pass "
            f"--categorical {quoted(name)} or --ignore {quoted(name)}.",
        )
    column = as_categories(cells, source.dialect.gaps, match_case)
    return column._replace(stray=stray if n_good > len(strays) else None)


def why_useless(name: str, column: ParsedColumn) -> str | None:
    """Why the column says nothing about another row's class, if it does not."""
    values = column.values
    if column.kind == "categories":
        n_filled, n_distinct = (values.codes >= 0).sum(), len(values.categories)
        is_constant = n_distinct == 1 and n_filled == len(values)
        if n_distinct > max(n_filled / 2, 2 * _FEW_VALUES) or n_distinct == n_filled >= _MIN_ROWS:
            return "identifiers or free text"
    else:
        filled = values[~np.isnan(values)]
        n_filled = len(filled)
        is_constant = n_filled == len(values) and filled.min() == filled.max()
        if column.kind == "numbers" and n_filled and _is_identifier(name, filled):
            return "identifiers"
    return "empty" if not n_filled else "constant" if is_constant else None


def unread_number(name: str, column: ParsedColumn) -> str | None:
    """A text such as "12 kg" or "12:30", if most of the column's texts start with a number."""
    if column.kind != "categories" or _KEY_NAME.search(name):
        return None
    texts = column.values.categories[:_MANY_ROWS]
    numeric = [text for text in texts if _STARTS_WITH_NUMBER.match(text)]
    is_numeric = len(numeric) > len(texts) * (1 - STRAY_SHARE)
    return column.stray or (numeric[0] if is_numeric else None)


def names_sources(name: str, column: ParsedColumn) -> bool:
    """Whether the column is a key, such as a patient's id, that several rows share."""
    if column.kind == "dates" or not (_KEY_NAME.search(name) or _SOURCE_NAME.search(name)):
        return False
    values = column.values[~pd.isna(column.values)]
    is_key = column.kind == "categories" or not (values % 1).any()
    return is_key and _FEW_SOURCES < len(pd.unique(values)) < len(values)


def _is_identifier(name: str, values: Array) -> bool:
    if (values[:_MANY_ROWS] % 1).any() or (values % 1).any():
        return False
    is_key, n_distinct = _KEY_NAME.search(name), len(pd.unique(values))
    if n_distinct < len(values) or n_distinct == 1:
        return bool(is_key) and n_distinct > len(values) / 2
    return bool(is_key or _COUNTER_NAME.search(name)) or _is_numbering(values)


def _is_numbering(values: Array) -> bool:
    """Whether distinct whole numbers were handed out, rather than measured."""
    n_rows, span = len(values), np.ptp(values)
    if span == n_rows - 1 or n_rows < _MANY_ROWS:
        return n_rows >= _MIN_ROWS and span == n_rows - 1
    # The birthday problem: so many measurements in so short a range would repeat ten times.
    if n_rows**2 / (2 * span) > 10:
        return True
    # Or they count along the file at a steady pace.
    steps, line = np.diff(values), np.linspace(values[0], values[-1], n_rows)
    return bool(((steps > 0).all() or (steps < 0).all()) and abs(values - line).max() < span / 8)
