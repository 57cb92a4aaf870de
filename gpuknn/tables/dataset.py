"""Labelled rows, whichever kind of file they came from."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from ..backend import Array, ops
from .numbers import NumberReader
from .schema import Rows, Schema, without_gaps
from .source import listing, quoted
from .words import GAPS, Vocabulary, fold, recode, usual_spellings

_CODE = re.compile(r"(?!(NA|NAN|NULL|YES|TRUE|FALSE)$)[A-Z]{2,5}")
_NUMERAL = re.compile(r"[+-]?(0|[1-9]\d{0,17})(\.\d+)?")
_MEASUREMENT_NAME = re.compile(
    r"(?i)(^|[^a-z])(age|price|cost|amount|income|salary|weight|height|hours|duration)($|[^a-z])"
)
_FEW_CLASSES = 20


@dataclass(frozen=True)
class Choices:
    """What the user has said about the columns of a training file."""

    label: str | None = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    match_case: bool = False
    group: str | None = None
    id: str | None = None


@dataclass(frozen=True)
class Dataset:
    rows: Rows
    classes: Array
    codes: Array  # (rows,) positions in `classes`
    lines: Array | None = None  # of the rows in their file; None for arrays, which count from 0
    unit: str = "row"  # what `lines` counts
    schema: Schema | None = None  # None if the columns have no names
    notes: list[str] = field(default_factory=list)
    values: Array | None = None  # `classes` in their own type, if that is not text
    groups: Array | None = None  # (rows,) a code that the rows of one source share
    ids: Array | None = None  # (rows,) texts that name the rows

    def __len__(self) -> int:
        return len(self.codes)

    def lines_of(self, ids: Array) -> Array:
        return ids if self.lines is None else self.lines[ids]

    def take(self, ids: Array) -> Self:
        return replace(
            self,
            rows=self.rows.take(ids),
            codes=self.codes[ids],
            lines=self.lines_of(ids),
            groups=None if self.groups is None else ops.numbered_as_met(self.groups[ids]),
            ids=None if self.ids is None else self.ids[ids],
        )

    @property
    def row_word(self) -> str:
        """What `names_of` gives."""
        return self.unit if self.ids is None else "id"

    def names_of(self, rows: Array) -> Array:
        return self.lines_of(rows) if self.ids is None else self.ids[rows]


def text_labels(
    cells: pd.Categorical, gaps: frozenset[str] | None, match_case: bool, notes: list[str]
) -> tuple[Array, Array]:
    """The sorted classes as typed, and each row's position among them, or -1 if it has none."""
    texts = [text.strip() for text in cells.categories]
    if gaps is None:
        # Among EU and AS, or EMEA and APAC, NA is a place; and Na is sodium.
        has_codes = any(map(_CODE.fullmatch, texts))
        words = {"Na", "NA"} if has_codes else {"Na"}
        cells = recode(cells, (None if fold(t) in GAPS and t not in words else t for t in texts))
    else:
        cells = without_gaps(cells, gaps)
    spellings = [t.strip() for t in cells.categories] if match_case else usual_spellings(cells)
    pairs = zip((text.strip() for text in cells.categories), spellings, strict=True)
    if changes := [f"{quoted(text)} as {quoted(usual)}" for text, usual in pairs if text != usual]:
        notes.append(
            f"Read the label {', '.join(changes[:5])}{' and more' * (len(changes) > 5)}; "
            "--match-case keeps each spelling apart."
        )
    cells = recode(cells, spellings)
    classes = sorted(cells.categories)
    counts = Counter(map(fold, classes))
    if not match_case and (alike := [text for text in classes if counts[fold(text)] > 1]):
        notes.append(f"Kept the short labels {listing(alike)} apart, though only case differs.")
    values = [NumberReader().value(text) for text in classes]
    if np.isfinite(values).all():
        classes = [classes[position] for position in np.argsort(values, kind="stable")]
    codes = cells.reorder_categories(classes).codes.astype(np.int64)
    return np.array(classes, object), codes


def typed_labels(classes: Array) -> Array | None:
    """Texts as the numbers or truth values that they all are, if that keeps them apart."""
    if all(fold(text) in ("true", "false") for text in classes):
        values = np.array([fold(text) == "true" for text in classes])
    elif all(map(_NUMERAL.fullmatch, classes)):
        values = np.array([float(text) if "." in text else int(text) for text in classes])
    else:
        return None
    return values if len(np.unique(values)) == len(values) else None


def codes_among(classes: Array, labels: Array) -> Array:
    """The position in `classes` of each of another file's distinct `labels`, or -1."""
    known = Vocabulary([str(label) for label in classes])
    return np.array([known.position(str(label)) for label in labels], np.int64)


def check_classes(classes: Array, codes: Array, where: str, column: str | None = None) -> None:
    """Refuse labels that are quantities or identifiers."""
    if len(classes) <= _FEW_CLASSES:
        return
    values = np.array([NumberReader().value(str(label)) for label in classes[:1000]])
    is_quantity = np.isfinite(values).all() and (
        (values % 1).any() or (column is not None and _is_measurement(column, values, codes))
    )
    if is_quantity or len(classes) > 0.9 * len(codes):
        raise ValueError(
            f"{where} has {len(classes):,} distinct values in {len(codes):,} rows "
            f"({listing(classes, 3)}), so it seems to hold quantities or identifiers. Choose "
            "labels that are classes, or cut these into a few ranges."
            + (f" If they are classes, pass --categorical {quoted(column)}." if column else "")
        )


def _is_measurement(name: str, values: Array, codes: Array) -> bool:
    """Whether ascending whole numbers are amounts. Classes are mostly numbered from 0 or 1."""
    if _MEASUREMENT_NAME.search(name):
        return True
    counts = np.bincount(codes)[: len(values)]
    if (
        values[0] in (0, 1) and np.ptp(values) == len(values) - 1
    ) or counts.max() < 4 * counts.min():
        return False
    # Near amounts are about as frequent as each other, and many are rare.
    excess = counts - counts.mean()
    return bool(excess[1:] @ excess[:-1] > excess @ excess / 2 or np.mean(counts == 1) > 1 / 3)
