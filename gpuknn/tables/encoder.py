"""The table encoder for typed rows, whose categories are words with several spellings."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ..backend import Array, spans
from ..inputs import TableEncoder, commonest
from .schema import Rows
from .source import BLOCK_CELLS
from .words import Vocabulary


@dataclass(frozen=True)
class Encoder(TableEncoder):
    """Its `categories` are texts, among which "" is the missing value."""

    #: Whether columns stay as they are, for a classifier that compares categories itself.
    keeps_columns: bool = False

    @classmethod
    def keeping_columns(cls, rows: Rows) -> "Encoder":
        """One that settles spellings, and does no more."""
        words = [cells.remove_unused_categories().categories.tolist() for cells in rows.words]
        return replace(cls.identity(rows.numbers.shape[1]), categories=words, keeps_columns=True)

    @classmethod
    def learn(cls, rows: Rows, scaling: str) -> "Encoder":
        return cls.of(rows.numbers, [*map(_commonest_words, rows.words)], scaling)

    @classmethod
    def identity(cls, n_columns: int) -> "Encoder":
        """For rows too many to read twice. It knows no means, so missing values stay."""
        unknown = np.full(n_columns, np.nan)
        return cls("none", unknown, np.ones(n_columns), np.zeros(0, np.int64), [])

    @property
    def width(self) -> int:
        return len(self.means) + len(self.categories) if self.keeps_columns else super().width

    @property
    def makes_flags(self) -> bool:
        """Whether some columns are all-or-nothing, so that a mean of rows is no possible row."""
        return self.width > len(self.means)

    @cached_property
    def vocabularies(self) -> list[Vocabulary]:
        return [Vocabulary(words) for words in self.categories]

    @cached_property
    def one_hot_codes(self) -> Array:
        """A word's code is its position in its column's vocabulary."""
        return np.array([at for words in self.categories for at in range(len(words))], np.int32)

    def encode(self, rows: Rows) -> Array:
        """A (rows, width) matrix or frame; the numbers themselves if nothing about them changes."""
        numbers = rows.numbers
        is_plain = self.scaling == "none" and not self.makes_flags
        if is_plain and (np.isnan(self.means).all() or not np.isnan(numbers.max(initial=0))):
            return numbers
        if self.keeps_columns:
            return self._frame(rows)
        codes = np.empty((len(rows), len(self.categories)), np.int32)
        for at, (cells, known) in enumerate(zip(rows.words, self.vocabularies, strict=True)):
            codes[:, at] = np.where(cells.codes < 0, known.position(""), known.positions(cells))
        points = np.empty((len(rows), self.width), np.result_type(numbers.dtype, np.float32))
        for block in spans(len(rows), BLOCK_CELLS // self.width):
            wide = numbers[block].astype(np.float64, copy=False)
            points[block] = self.points(wide, codes[block], points.dtype)
        return points

    def _frame(self, rows: Rows) -> pd.DataFrame:
        columns = list(rows.numbers.T)
        for cells, words, known in zip(rows.words, self.categories, self.vocabularies, strict=True):
            # No known word has a space before it.
            codes = np.where(cells.codes < 0, len(words), known.positions(cells) % (len(words) + 2))
            columns.append(pd.Categorical.from_codes(codes, [*words, " missing", " unseen"]))
        return pd.DataFrame(dict(enumerate(columns)))


def _commonest_words(cells: pd.Categorical) -> list[str]:
    ranked = commonest(cells.codes.astype(np.int64) + 1)
    return [cells.categories[code - 1] if code else "" for code in ranked]
