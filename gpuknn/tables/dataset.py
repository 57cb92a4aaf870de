"""Labelled rows, whichever kind of file they came from."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from ..backend import Array
from .numbers import NumberReader
from .schema import Rows, Schema, without_gaps
from .source import listing, quoted
from .words import GAPS, Vocabulary, fold, recode, usual_spellings


@dataclass(frozen=True)
class Choices:
    """What the user has said about the columns of a training file."""

    label: str | None = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    match_case: bool = False


@dataclass(frozen=True)
class Dataset:
    rows: Rows
    classes: Array
    codes: Array  # (rows,) positions in `classes`
    lines: Array | None = None  # of the rows in their file; None for arrays, which count from 0
    unit: str = "row"  # what `lines` counts
    schema: Schema | None = None  # None if the columns have no names
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.codes)

    def lines_of(self, ids: Array) -> Array:
        return ids if self.lines is None else self.lines[ids]

    def take(self, ids: Array) -> Self:
        rows, lines = self.rows.take(ids), self.lines_of(ids)
        return type(self)(rows, self.classes, self.codes[ids], lines, self.unit, self.schema)


def text_labels(
    cells: pd.Categorical, gaps: frozenset[str] | None, match_case: bool, notes: list[str]
) -> tuple[Array, Array]:
    """The sorted classes as typed, and each row's position among them, or -1 if it has none."""
    texts = [text.strip() for text in cells.categories]
    # Among EU and AS, or DE and FR, NA is a place.
    if gaps is None and any(len(t) == 2 and t.isalpha() and t.isupper() for t in {*texts} - {"NA"}):
        gaps = GAPS - {"na"}
    cells = without_gaps(cells, gaps)
    spellings = usual_spellings(cells, match_case)
    pairs = zip((text.strip() for text in cells.categories), spellings, strict=True)
    if changes := [f"{quoted(text)} as {quoted(usual)}" for text, usual in pairs if text != usual]:
        notes.append(
            f"Read the label {', '.join(changes[:5])}{' and more' * (len(changes) > 5)}; "
            "--match-case keeps letter cases apart."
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


def codes_among(classes: Array, labels: Array) -> Array:
    """The position in `classes` of each of another file's distinct `labels`, or -1."""
    known = Vocabulary([str(label) for label in classes])
    return np.array([known.position(str(label)) for label in labels], np.int64)


def check_classes(classes: Array, n_rows: int, where: str) -> None:
    """Refuse labels that are quantities or identifiers."""
    values = np.array([NumberReader().value(str(label)) for label in classes[:1000]])
    has_fractions = np.isfinite(values).all() and (values % 1 != 0).any()
    if len(classes) > 20 and (len(classes) > 0.9 * n_rows or has_fractions):
        raise ValueError(
            f"{where} has {len(classes):,} distinct values in {n_rows:,} rows "
            f"({listing(classes, 3)}), so it holds quantities or identifiers. Choose labels that "
            "are classes."
        )
