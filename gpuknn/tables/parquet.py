"""Parquet, read by DuckDB."""

import glob
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np

from .source import BLOCK_CELLS, Block, Dialect, Source, series_cells

_OFFLINE: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",  # nothing spills into the working folder
}
_VECTOR_ROWS = 2048  # DuckDB hands rows out in multiples of this
_NUMBERS = {"float", "double", "tinyint", "smallint", "integer", "bigint"}
_NUMBERS |= {"utinyint", "usmallint", "uinteger", "ubigint"}


class ParquetSource(Source):
    def __init__(self, path: Path, title: str, dialect: Dialect) -> None:
        # An absolute path is no URL, and an escaped one is no pattern.
        self._pattern, self.title = glob.escape(str(path.absolute())), title
        with self._select("*", "LIMIT 0") as result:
            described = [(column[0], str(column[1]).lower()) for column in result.description]
        super().__init__(title, [name.strip() for name, _ in described], dialect)
        self._terms = {
            name.strip(): f"#{number}" if kind in _NUMBERS else f"CAST(#{number} AS VARCHAR)"
            for number, (name, kind) in enumerate(described, 1)
        }

    @contextmanager
    def _select(self, terms: str, clause: str = "") -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            with duckdb.connect(config=_OFFLINE) as connection:
                connection.execute("SET enable_progress_bar = false")
                query = f"SELECT {terms} FROM read_parquet(?, hive_partitioning = false) {clause}"
                yield connection.execute(query, [self._pattern])
        except duckdb.Error as error:
            reason = str(error).splitlines()[0]
            raise ValueError(f"{self.title} is not a readable Parquet file: {reason}") from error

    def blocks(self, names: Sequence[str], as_text: Set[str]) -> Iterator[Block]:
        n_vectors, start = max(1, BLOCK_CELLS // (len(names) * _VECTOR_ROWS)), 1
        terms = ", ".join(f"{self._terms[name]} AS c{i}" for i, name in enumerate(names))
        with self._select(terms) as result:
            while len(frame := result.fetch_df_chunk(n_vectors)):
                cells = {name: series_cells(frame[f"c{i}"]) for i, name in enumerate(names)}
                yield Block(cells, start + np.arange(len(frame)))
                start += len(frame)
