"""A file's rows in batches, in the form that a saved model takes."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..backend import Array, spans
from .arrays import read_matrix, refuse_infinity
from .delimited import DelimitedSource
from .files import DataFile
from .model import TableClassifier, searcher_of
from .schema import Rows, Schema
from .source import Block, Source, quoted
from .words import TOTALS, Vocabulary, as_texts, fold


class RowBatch(NamedTuple):
    queries: Any
    copied: list[Array]  # the columns that go to the output as they are


class QueryReader:
    """Matches a file's columns to the model's: by name or, if the model has none, by position."""

    def __init__(self, model: Any, file: DataFile, copy: Sequence[str]) -> None:
        self._model, self._file = model, file
        self._is_table = isinstance(model, TableClassifier)
        self._n_columns = len(model.encoder_.means) if self._is_table else model.n_features_in_
        self._schema = model.schema_ if self._is_table else self._frame_schema()
        self._unseen: dict[str, tuple[int, str]] = {}
        self._source: Source | None = None
        if not file.holds_arrays:
            self._source = file.table(self._schema.names) if self._schema else self._bare_table()
            if self._schema:
                self._schema.align(self._source)
        elif self._schema or copy:
            raise ValueError(
                f"{file.title} has no column names, which {'--copy' if copy else 'the model'} "
                "needs. Give a CSV or Parquet file."
            )
        self.copied = self._source.columns(*copy) if self._source else []

    def notes(self) -> list[str]:
        """What the user should know about the rows read so far."""
        unseen = [
            f"{count:,} row(s) have a {quoted(name)} that the model does not know, such as "
            f"{quoted(example)}; it counts as none of the known ones."
            for name, (count, example) in self._unseen.items()
        ]
        return [*(self._source.notes.values() if self._source else ()), *unseen]

    def _count_unseen(self, rows: Rows) -> None:
        names = self._schema.categories if self._schema else ()
        for name, cells, known in zip(
            names, rows.words, self._model.encoder_.vocabularies, strict=True
        ):
            unseen = np.flatnonzero((known.positions(cells) < 0) & (cells.codes >= 0))
            if len(unseen):
                count, example = self._unseen.get(name, (0, cells[unseen[0]]))
                self._unseen[name] = count + len(unseen), example

    def _categories(self) -> Sequence[Sequence[Any] | None]:
        """For each column of an estimator that was fitted in Python, its categories or None."""
        state = searcher_of(self._model)._state
        unknown = [None] * self._n_columns
        return state.learned.get("categories") or getattr(state.index.metric, "categories", unknown)

    def _frame_schema(self) -> Schema | None:
        if not hasattr(self._model, "feature_names_in_"):
            return None
        kinds = list(zip(self._model.feature_names_in_, self._categories(), strict=True))
        return Schema(
            numbers=[name for name, values in kinds if values is None],
            categories=[name for name, values in kinds if values is not None],
        )

    def _bare_table(self) -> Source:
        source = self._file.table()
        if (
            isinstance(source, DelimitedSource)
            and source.dialect.has_header is None
            and source.starts_with_numbers()
        ):
            if source.names == [str(number) for number in range(len(source.names))]:
                raise ValueError(
                    f"The first row of {source.title} counts up from 0, so it could be a header "
                    "or data. Start the file with a header of names."
                )
            source.read_header_as_data()
        return source

    def _check_width(self, n_columns: int) -> None:
        if n_columns != self._n_columns:
            raise ValueError(
                f"{self._file.title} has {n_columns} columns, but the model was fitted on "
                f"{self._n_columns} without names. Give just those, in the same order, and name "
                "any other with --copy."
            )

    def batches(self, size: int) -> Iterator[RowBatch]:
        """All the rows in order, about `size` at a time."""
        if self._source is None:
            matrix = read_matrix(self._file)
            self._check_width(matrix.shape[1])
            for block in spans(len(matrix), size) if len(matrix) else ():
                refuse_infinity(matrix[block], self._file.title, block.start)
                yield RowBatch(self._queries(Rows(matrix[block])), [])
            return
        schema = self._schema
        if schema is None:
            unused = {*self.copied, *self._source.index, self._source.label}
            schema = Schema([name for name in self._source.names if name not in unused])
            self._check_width(len(schema.numbers))
        parts: list[tuple[Rows, list[Array]]] = []
        # A row of totals says so in the first column, which must be a number if the model uses it.
        first = {self._source.names[0]} - set(self._source.find(*schema.names))
        for rows, raw in schema.read(self._source, [*self.copied, *first]):
            _note_odd_rows(self._source, rows, raw)
            parts.append((rows, [_stripped(raw.cells[name]) for name in self.copied]))
            if sum(len(rows) for rows, _ in parts) >= size:
                yield from self._joined(parts, size)
                parts = []
        if parts:
            yield from self._joined(parts, size)

    def _joined(self, parts: list[tuple[Rows, list[Array]]], size: int) -> Iterator[RowBatch]:
        rows = Rows.join([rows for rows, _ in parts])
        copied = [*map(np.concatenate, zip(*(cells for _, cells in parts), strict=True))]
        for block in spans(len(rows), 2 * size):
            yield RowBatch(self._queries(rows.take(block)), [cells[block] for cells in copied])

    def _queries(self, rows: Rows) -> Any:
        if self._is_table:
            self._count_unseen(rows)
            return self._model.encoder_.encode(rows)
        if self._schema is None:
            return rows.numbers
        numbers, words = iter(rows.numbers.T), iter(rows.words)
        columns = [
            next(numbers) if values is None else _as_trained(next(words), values)
            for values in self._categories()
        ]
        return pd.DataFrame(dict(zip(self._model.feature_names_in_, columns, strict=True)))


def _stripped(cells: Array) -> Array:
    return np.fromiter(map(str.strip, as_texts(cells)), object)


def _note_odd_rows(source: Source, rows: Rows, raw: Block) -> None:
    """Rows of units or totals get a prediction, like any row, but should not pass unseen."""
    is_blank = np.isnan(rows.numbers).all(axis=1)
    for cells in rows.words:
        is_blank &= cells.codes < 0
    if is_blank.any():
        source.notes.setdefault(
            "blank",
            f"Some rows, from {source.unit} {raw.lines[is_blank][0]} on, have no value that the "
            "model uses, so their predictions say little.",
        )
    source.notes.pop("totals", None)
    if fold(str(raw.cells[source.names[0]][-1])) in TOTALS:
        where = f"{source.unit} {raw.lines[-1]}"
        source.notes["totals"] = f"The last prediction is for {where}, which looks like totals."


def _as_trained(cells: pd.Categorical, values: Sequence[Any]) -> pd.Series:
    """A file's texts as the Python values that an estimator was fitted on."""
    positions = Vocabulary([str(value) for value in values]).positions(cells)
    # Unseen values are all alike to a metric, but must be of the column's type.
    unseen = "\0" if all(isinstance(value, str) for value in values) else -np.inf
    typed = np.array([*values, unseen], object)[positions]
    typed[cells.codes < 0] = None
    return pd.Series(typed, dtype=object)
