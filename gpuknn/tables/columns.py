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

_KEY_NAME = re.compile(r"(?i:(^|[^a-z])(id|uuid|key)$|^id[^a-z]|^unnamed: )|[a-z](Id|ID)$")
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
    block = Block({name: np.asarray(cells, object)}, lines)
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


def _is_identifier(name: str, values: Array) -> bool:
    is_run = len(values) >= _MIN_ROWS and np.ptp(values) == len(values) - 1
    is_key = _KEY_NAME.search(name)
    if not (is_run or is_key or _COUNTER_NAME.search(name)) or (values % 1).any():
        return False
    n_distinct = len(pd.unique(values))
    return n_distinct == len(values) > 1 or (bool(is_key) and n_distinct > len(values) / 2)
