"""Parquet, read by Arrow."""

from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from ..backend import Array
from .source import BLOCK_CELLS, Block, Dialect, Source
from .splitting import as_words

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


class ParquetSource(Source):
    def __init__(self, path: Path, title: str, dialect: Dialect) -> None:
        self._path, self.title = path, title
        with self._open() as file:
            schema = file.schema_arrow
            super().__init__(title, [name.strip() for name in schema.names], dialect)
            self._stored = dict(zip(self.names, schema.names, strict=True))
            for field in schema:
                kind = getattr(field.type, "value_type", field.type)
                if isinstance(field.type, _LISTS) and _is_number(kind):
                    self._add_vector(field.name.strip(), _first_length(file, field.name))
                elif pa.types.is_string(kind) or pa.types.is_large_string(kind):
                    self.texts.add(field.name.strip())
        index = (schema.pandas_metadata or {}).get("index_columns", ())
        self.index = {name.strip() for name in index if isinstance(name, str)}

    @contextmanager
    def _open(self) -> Iterator[ParquetFile]:
        # An open file is no URL.
        with pa.OSFile(str(self._path)) as stream:
            try:
                yield ParquetFile(stream)
            except (pa.ArrowException, OSError) as error:
                message = f"{self.title} is not a readable Parquet file: {error}"
                raise ValueError(message) from error

    def blocks(self, names: Sequence[str], as_text: Set[str]) -> Iterator[Block]:
        stored, start = {name: self._stored[name] for name in self._whole_columns(names)}, 1
        with self._open() as file:
            size = max(1, BLOCK_CELLS // len(names))
            for batch in file.iter_batches(size, columns=[*stored.values()]):
                cells: dict[str, Array] = {}
                lines = start + np.arange(len(batch))
                for name, key in stored.items():
                    if name in self.vectors:
                        cells |= self._parts(name, batch[key].to_numpy(False), lines)
                    else:
                        cells[name] = _cells(batch[key], name in as_text)
                if len(batch):
                    yield Block(cells, lines)
                start += len(batch)


def _first_length(file: ParquetFile, name: str) -> int:
    for batch in file.iter_batches(256, columns=[name]):
        if longest := pc.max(pc.list_value_length(batch[0])).as_py():
            return longest
    return 0


def _cells(column: pa.Array, as_text: bool) -> Array:
    # With missing values, whole numbers would turn into floats.
    if _is_number(column.type) and not (as_text and pa.types.is_integer(column.type)):
        return column.to_numpy(zero_copy_only=False)
    try:
        texts = column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        texts = pa.array(["" if each is None else str(each) for each in column.to_pylist()])
    return as_words(texts.fill_null(""))
