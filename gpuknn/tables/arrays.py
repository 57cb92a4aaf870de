"""NumPy's files: a `.npy` file is mapped and never loaded whole; a `.npz` file holds X and y."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from tokenize import TokenError

import numpy as np

from ..backend import Array, spans
from .dataset import Choices, Dataset, check_classes, text_labels
from .delimited import DelimitedSource
from .files import DataFile
from .schema import Rows
from .source import BLOCK_CELLS, listing, quoted
from .training import gather
from .words import categorize


@contextmanager
def _reading(file: DataFile) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{file.title} is not a readable NumPy file: {error}") from error


def _load(file: DataFile, *wanted: str) -> Array:
    """A `.npy` file's array, or the first of the `wanted` arrays that a `.npz` file has."""
    with _reading(file):
        if file.kind == "npy":
            return np.load(file.path, mmap_mode="r", allow_pickle=False)
        with file.path.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
            names = archive.files
            for name in wanted:
                if name in names or (name == "*" and len(names) == 1):
                    return np.asarray(archive[names[0] if name == "*" else name])
    raise ValueError(
        f"{file.title} has no array {quoted(wanted[0])}, only {listing(names)}. Save it as "
        "np.savez(path, X=rows, y=labels), or name the labels with --label."
    )


def read_matrix(file: DataFile, label: str | None = None) -> Array:
    """The rows of an array file. Those of more than one axis, such as images, are flattened."""
    # y_train goes with x_train or X_train.
    suffix = label[1:] if label and label[0] in "yY" else ""
    matrix = _load(file, "X" + suffix, "x" + suffix, "X", "x", "*")
    if matrix.ndim < 2 or matrix.dtype.kind not in "biuf" or 0 in matrix.shape[1:]:
        raise ValueError(
            f"{file.title} must hold real numbers in rows and columns, but holds {matrix.dtype} "
            f"of shape {matrix.shape}."
        )
    if matrix.ndim > 2 and file.kind == "npy" and not matrix.flags.c_contiguous:
        raise ValueError(f"{file.title} is in Fortran order. Save it with two axes, or in C order.")
    return matrix.reshape(len(matrix), int(np.prod(matrix.shape[1:])))


def refuse_infinity(matrix: Array, title: str, first_row: int = 0) -> None:
    if matrix.dtype.kind == "f":
        for block in spans(len(matrix), BLOCK_CELLS // matrix.shape[1]):
            for row, column in np.argwhere(np.isinf(matrix[block]))[:1]:
                raise ValueError(
                    f"{title} has infinity at row {first_row + block.start + row}, column "
                    f"{column}. Replace it with a number, or with NaN for a gap."
                )


def _label_cells(file: DataFile, label: str | None, n_rows: int) -> Array:
    """The labels in a file of their own, or in the `.npz` file of the rows."""
    if file.holds_arrays:
        vector = np.array(_load(file, *([label] if label else ["y", "Y", "*"])))
        return vector[:, 0] if vector.shape[1:] == (1,) else vector
    source = file.table([label] if label else [])
    if label is None and len(source.names) > 1:
        raise ValueError(f"Name the labels among {listing(source.names)} with --label.")
    name = source.columns(label)[0] if label else source.names[0]
    cells = np.asarray(gather(source, [name], {name})[0][name], object)
    if label is None and isinstance(source, DelimitedSource) and len(cells) + 1 == n_rows:
        if name not in {text.strip() for text in set(cells)}:
            raise ValueError(
                f"{file.title} has {len(cells):,} labels below {quoted(name)}, for {n_rows:,} "
                "rows. If that is the first label, put a header line above it."
            )
        return np.concatenate([np.array([name], object), cells])
    return cells


def read_arrays(
    file: DataFile, labels: DataFile | None, choices: Choices, *, for_training: bool
) -> Dataset:
    """The rows in `file`, with the labels beside them or in the file `labels`."""
    if labels is None and file.kind == "npy":
        option = "--labels" if for_training else "--test-labels"
        raise ValueError(
            f"{file.title} holds rows alone. Name the file of their labels with {option}."
        )
    matrix, labels = read_matrix(file, choices.label), labels or file
    if not len(matrix):
        raise ValueError(f"{file.title} has no rows.")
    if file.kind == "npz":
        refuse_infinity(matrix, file.title)
    cells = _label_cells(labels, choices.label, len(matrix))
    if cells.shape != (len(matrix),):
        raise ValueError(
            f"{file.title} has {len(matrix):,} rows, so {labels.title} must hold one label for "
            f"each, but its labels have the shape {cells.shape}."
        )
    notes: list[str] = []
    if cells.dtype.kind in "biuf":
        classes = np.unique(cells)
        codes = np.where(np.isfinite(cells), np.searchsorted(classes, cells), -1)
    else:
        texts = np.char.decode(cells, "utf-8") if cells.dtype.kind == "S" else cells
        gaps = labels.dialect.gaps
        classes, codes = text_labels(categorize(texts), gaps, choices.match_case, notes)
    for row in np.flatnonzero(codes < 0)[:1]:
        raise ValueError(f"{labels.title} has no label for row {row}. Label that row or drop it.")
    if for_training:
        check_classes(classes, codes, labels.title)
    return Dataset(Rows(matrix), classes, codes, notes=notes)
