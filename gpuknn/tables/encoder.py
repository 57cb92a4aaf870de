"""The table encoder for typed rows, whose categories are words with several spellings."""

from functools import cached_property

import numpy as np
import pandas as pd

from ..backend import Array, spans
from ..inputs import TableEncoder, commonest
from .schema import Rows
from .source import BLOCK_CELLS
from .words import Vocabulary


class Encoder(TableEncoder):
    """Its `categories` are texts, among which "" is the missing value."""

    @classmethod
    def learn(cls, rows: Rows, scaling: str) -> "Encoder":
        return cls.of(rows.numbers, [*map(_commonest_words, rows.words)], scaling)

    @classmethod
    def identity(cls, n_columns: int) -> "Encoder":
        """For rows too many to read twice. It knows no means, so missing values stay."""
        unknown = np.full(n_columns, np.nan)
        return cls("none", unknown, np.ones(n_columns), np.zeros(0, np.int64), [])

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
        """A (rows, width) matrix; the numbers themselves if nothing about them changes."""
        numbers = rows.numbers
        is_plain = self.scaling == "none" and not self.makes_flags
        if is_plain and (np.isnan(self.means).all() or not np.isnan(numbers.max(initial=0))):
            return numbers
        codes = np.empty((len(rows), len(self.categories)), np.int32)
        for at, (cells, known) in enumerate(zip(rows.words, self.vocabularies, strict=True)):
            codes[:, at] = np.where(cells.codes < 0, known.position(""), known.positions(cells))
        points = np.empty((len(rows), self.width), np.result_type(numbers.dtype, np.float32))
        for block in spans(len(rows), BLOCK_CELLS // self.width):
            wide = numbers[block].astype(np.float64, copy=False)
            points[block] = self.points(wide, codes[block], points.dtype)
        return points


def _commonest_words(cells: pd.Categorical) -> list[str]:
    ranked = commonest(cells.codes.astype(np.int64) + 1)
    return [cells.categories[code - 1] if code else "" for code in ranked]
