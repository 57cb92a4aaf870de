"""Typed rows, and the columns that a model reads them from."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from ..backend import Array
from .source import Block, Dialect, Source, quoted
from .words import GAPS, as_texts, categorize, fold, recode


@dataclass(frozen=True)
class Rows:
    numbers: Array  # (rows, number and date columns), with NaN for a gap
    words: Sequence[pd.Categorical] = ()  # one for each category column

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, ids: Array | slice) -> "Rows":
        return Rows(self.numbers[ids], [column[ids] for column in self.words])

    @staticmethod
    def join(parts: Sequence["Rows"]) -> "Rows":
        columns = zip(*(part.words for part in parts), strict=True)
        numbers = np.concatenate([part.numbers for part in parts])
        return Rows(numbers, [union_categoricals(column) for column in columns])


def without_gaps(cells: pd.Categorical, gaps: frozenset[str] | None) -> pd.Categorical:
    """`cells` with the texts that stand for a gap made one."""
    return recode(cells, (None if fold(t) in (gaps or GAPS) else t for t in cells.categories))


@dataclass(frozen=True)
class Schema:
    """The names of the columns in use, by kind."""

    numbers: Sequence[str] = ()
    dates: Sequence[str] = ()
    categories: Sequence[str] = ()
    gaps: frozenset[str] | None = None  # the user's own list, if the training file had one
    decimal: str | None = None  # the mark that the training file showed
    day_first: bool | None = None  # the order that its dates showed
    #: If it had no header: its number of columns, and the label's position among them.
    positions: tuple[int, int] | None = None
    label: str | None = None
    id: str | None = None  # the column that names the rows

    @property
    def names(self) -> list[str]:
        return [*self.numbers, *self.dates, *self.categories]

    def completing(self, dialect: Dialect) -> Dialect:
        """`dialect`, with the training file's conventions where the user has named none."""
        has_header = False if self.positions else None
        return replace(
            dialect,
            gaps=dialect.gaps or self.gaps,
            has_header=has_header if dialect.has_header is None else dialect.has_header,
            trained_decimal=self.decimal,
            trained_day_first=self.day_first,
        )

    def align(self, source: Source) -> None:
        """Give a file with no header the training file's names. It may lack the label."""
        if source.has_header:
            return
        if self.positions is None:
            raise ValueError(
                f"The model finds its columns by name, so {source.title} needs a header."
            )
        width, label = self.positions
        if len(source.names) not in (width, width - 1):
            raise ValueError(
                f"{source.title} has {len(source.names)} columns, but the training file had "
                f"{width}. Give the same columns in the same order, with or without the label."
            )
        if len(source.names) < width:
            source.rename([str(at + 1) for at in range(width) if at != label])

    def read(self, source: Source, extra: Sequence[str] = ()) -> Iterator[tuple[Rows, Block]]:
        """Each block of `source`, typed, and as it came with its `extra` columns."""
        found = dict(zip(self.names, source.find(*self.names), strict=True))
        used = set(found.values())
        for name, parts in source.vectors.items():
            if parts[0] in used and parts[-1] not in used:
                raise ValueError(
                    f"The vectors in {quoted(name)} of {source.title} have {len(parts)} values, "
                    f"but the model's have {len(used.intersection(parts))}."
                )
        readers = [(found[name], source.numbers.read, "number") for name in self.numbers]
        readers += [(found[name], source.dates.read, "date") for name in self.dates]
        as_text = {*extra, *(found[name] for name in (*self.dates, *self.categories))}
        for block in source.blocks(list(dict.fromkeys([*found.values(), *extra])), as_text):
            numbers = np.empty((len(block.lines), len(readers)))
            for position, reader in enumerate(readers):
                numbers[:, position] = _read_strictly(source, block, *reader)
            cells = (categorize(block.cells[found[name]]) for name in self.categories)
            yield Rows(numbers, [without_gaps(c, source.dialect.gaps) for c in cells]), block


def _read_strictly(
    source: Source, block: Block, name: str, reader: Callable[[Array], Array], kind: str
) -> Array:
    values = source.read(reader, block, name)
    for row in np.flatnonzero(np.isinf(values))[:1]:
        problem = f"is not a usable {kind}. Mend the cell, or empty it."
        raise source.fault(block.lines[row], name, as_texts(block.cells[name])[row], problem)
    return values
