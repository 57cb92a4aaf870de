"""Typed rows as points: numbers scaled, gaps filled, and a column for each category."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..backend import Array, spans
from .schema import Rows
from .source import BLOCK_CELLS
from .words import Vocabulary

SCALINGS = ("standard", "range", "none")
#: The rarer categories of a column are treated alike, and as unseen ones are.
MOST_CATEGORIES = 64


@dataclass(frozen=True)
class Encoder:
    scaling: str
    means: Array  # (numbers,) what fills a gap
    spreads: Array  # (numbers,) what the distance from the mean is divided by
    flagged: Array  # the number columns that had gaps, each of which gets a column to say so
    categories: Sequence[Sequence[str]]  # each gets a column, and so does the gap, written ""

    @classmethod
    def learn(cls, rows: Rows, scaling: str) -> "Encoder":
        numbers = rows.numbers
        blocks = [numbers[b] for b in spans(len(rows), BLOCK_CELLS // max(numbers.shape[1], 1))]
        counts = sum(np.count_nonzero(block == block, axis=0) for block in blocks)
        means = sum(np.nansum(block, 0, np.float64) for block in blocks) / np.maximum(counts, 1)
        spreads = np.fmax.reduce(numbers).astype(np.float64) - np.fmin.reduce(numbers)
        is_varied = spreads > 0
        if scaling == "standard":
            squares = sum(np.nansum((block - means) ** 2, axis=0) for block in blocks)
            spreads = np.sqrt(squares / np.maximum(counts, 1))
        spreads = np.where(is_varied & (spreads > 0) & (scaling != "none"), spreads, 1.0)
        flagged = np.flatnonzero(counts < len(rows))
        return cls(scaling, means, spreads, flagged, [*map(_commonest, rows.words)])

    @classmethod
    def identity(cls, n_columns: int) -> "Encoder":
        """For rows too many to read twice. It knows no means, so a gap stays a gap."""
        unknown = np.full(n_columns, np.nan)
        return cls("none", unknown, np.ones(n_columns), np.zeros(0, np.int64), [])

    @property
    def width(self) -> int:
        return len(self.means) + len(self.flagged) + sum(map(len, self.categories))

    @property
    def makes_flags(self) -> bool:
        """Whether some columns are all-or-nothing, so that a mean of rows is no possible row."""
        return self.width > len(self.means)

    @cached_property
    def vocabularies(self) -> list[Vocabulary]:
        return [Vocabulary(words) for words in self.categories]

    def encode(self, rows: Rows) -> Array:
        """A (rows, width) matrix; the numbers themselves if nothing about them changes."""
        numbers, start = rows.numbers, len(self.means)
        is_plain = self.scaling == "none" and not self.makes_flags
        if is_plain and (np.isnan(self.means).all() or not np.isnan(numbers.max(initial=0))):
            return numbers
        points = np.zeros((len(rows), self.width), np.result_type(numbers.dtype, np.float32))
        # Two categories lie as far apart as the ends of a range, or as two typical z-scores.
        mark = 1.0 if self.scaling == "standard" else np.sqrt(0.5)
        origins = 0.0 if self.scaling == "none" else self.means
        for block in spans(len(rows), BLOCK_CELLS // self.width):
            is_gap = numbers[block] != numbers[block]
            filled = (
                np.where(is_gap, self.means, numbers[block]) if is_gap.any() else numbers[block]
            )
            points[block, :start] = (filled - origins) / self.spreads
            points[block, start : start + len(self.flagged)] = is_gap[:, self.flagged] * mark
        start += len(self.flagged)
        for cells, words, known in zip(rows.words, self.categories, self.vocabularies, strict=True):
            positions = np.where(cells.codes < 0, known.position(""), known.positions(cells))
            seen = np.flatnonzero(positions >= 0)
            points[seen, start + positions[seen]] = mark
            start += len(words)
        return points


def _commonest(cells: pd.Categorical) -> list[str]:
    counts = np.bincount(cells.codes.astype(np.int64) + 1)
    ranked = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
    return [cells.categories[code - 1] if code else "" for code in ranked if counts[code]]
