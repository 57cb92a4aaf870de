"""LIBSVM's text format, read by scikit-learn. A column's name is its index."""

import re
from collections.abc import Iterator, Sequence, Set
from io import BytesIO
from pathlib import Path

import numpy as np

from ..backend import spans
from .decoding import open_text
from .source import BLOCK_CELLS, Block, Dialect, Source

_NUMBER = r"[+-]?[\d.]+(?:[eE][+-]?\d+)?"
_ROW = re.compile(rf"\s*{_NUMBER}(\s+qid:\d+)?((?:\s+\d+:{_NUMBER})*)\s*(#.*)?\s*")
_MOST_CELLS = 2**28


def is_libsvm(lines: list[str]) -> bool:
    """`lines` are the first that are neither empty nor comments."""
    rows = [_ROW.fullmatch(line) for line in lines]
    return all(rows) and any(row and row[2] for row in rows)


class LibsvmSource(Source):
    label = "label"

    def __init__(self, path: Path, title: str, dialect: Dialect, expected: Sequence[str]) -> None:
        from sklearn.datasets import load_svmlight_file

        with open_text(path, title, dialect.encoding) as file:
            text = BytesIO("".join(line.rstrip() + "\n" for line in file).encode())
        try:
            self._rows, self._labels = load_svmlight_file(text, zero_based=True)
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{title} is not a readable LIBSVM file: {error}") from error
        # A column that no row mentions is all zeros, whether or not the model uses it.
        wanted = [int(name) for name in expected if name.isdecimal()]
        indices = np.union1d(self._rows.indices, np.array(wanted, np.int64)).tolist()
        if not wanted and len(indices) * len(self._labels) > _MOST_CELLS:
            raise ValueError(
                f"{title} has {len(self._labels):,} rows of {len(indices):,} columns, which is too "
                "many for a dense table. In Python, KNeighborsClassifier takes sparse rows."
            )
        self._rows.resize(len(self._labels), max(indices, default=0) + 1)
        super().__init__(title, [*map(str, indices), "label"], dialect)
        self.measured = set(self.names[:-1])

    def blocks(self, names: Sequence[str], as_text: Set[str]) -> Iterator[Block]:
        features = [name for name in names if name != "label"]
        is_whole = not (self._labels % 1).any() and abs(self._labels).max() < 2**53
        labels = self._labels.astype(np.int64) if is_whole else self._labels
        for block in spans(len(labels), max(1, BLOCK_CELLS // len(names))):
            values = self._rows[block][:, [*map(int, features)]].toarray()
            cells = dict(zip(features, values.T, strict=True)) | {"label": labels[block]}
            yield Block(cells, 1 + block.start + np.arange(len(values)))
