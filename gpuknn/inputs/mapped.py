"""Training rows that stay in a read-only memory map, however many are added or left out."""

import mmap
import os
import time
import weakref
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ..backend import Array, appended

# File times come from a clock that ticks at least this often.
_CLOCK_TICK_SECONDS = 0.02


def _root(array: Array) -> Array:
    """The array that all the views leading to `array` were taken from."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def is_read_only_map(array: Array) -> bool:
    """Whether the rows of `array` lie in a file that was mapped read-only."""
    if not isinstance(array, np.ndarray):
        return isinstance(array, MappedRows)
    mapping = _root(array).base
    return isinstance(mapping, mmap.mmap) and memoryview(mapping).readonly


class _WatchedFile:
    """The file behind a map. Reading past its end, once it has shrunk, would kill the process.

    It is held open, so that renaming, replacing or deleting it, which leave the map as it was, do
    not count as changes. A map that has no name is watched by its size alone.
    """

    def __init__(self, array: Array) -> None:
        root = _root(array)
        self._mapping, self._path = root.base, getattr(root, "filename", None)
        self._descriptor: int | None = None
        with suppress(OSError):
            if self._path and os.stat(self._path).st_size == self._mapping.size():
                self._descriptor = os.open(self._path, os.O_RDONLY)
                weakref.finalize(self, os.close, self._descriptor).atexit = False
        self._stamp = size, written_ns = self._read_stamp()
        if size < getattr(root, "offset", 0) + root.nbytes:
            raise self._changed()
        # A write in the same tick as the last would leave the time as it is.
        if 0 < (rest := written_ns / 1e9 + _CLOCK_TICK_SECONDS - time.time()) < 1:
            time.sleep(rest)

    def _read_stamp(self) -> tuple[int, int]:
        if self._descriptor is None:
            return self._mapping.size(), 0
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns

    def _changed(self) -> ValueError:
        return ValueError(
            f"{self._path or 'The file of the training rows'} has changed since it was mapped, so "
            "the model's rows are gone. Fit or load the model again. To update a file that is in "
            "use, write a new one and rename it over the old."
        )

    def check(self) -> None:
        if self._read_stamp() != self._stamp:
            raise self._changed()


@dataclass(frozen=True, eq=False)
class MappedRows:
    """A matrix of the rows in a file, and then those `added`; or just the `chosen` ones of these.

    Indexing gives a NumPy array, once the file has been seen to be unchanged.
    """

    ndim: ClassVar[int] = 2
    device: ClassVar[str] = "cpu"

    in_file: Array
    file: _WatchedFile | None  # None only while a pickle is loaded into memory
    added: Array | None = None
    chosen: Array | None = None

    @classmethod
    def of(cls, matrix: Array) -> "MappedRows":
        return matrix if isinstance(matrix, cls) else cls(np.asarray(matrix), _WatchedFile(matrix))

    def __len__(self) -> int:
        return self._n_held if self.chosen is None else len(self.chosen)

    @property
    def _n_held(self) -> int:
        return len(self.in_file) + (0 if self.added is None else len(self.added))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.in_file.shape[1]

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.added is None:
            return self.in_file.dtype
        return np.promote_types(self.in_file.dtype, self.added.dtype)

    @property
    def nbytes(self) -> int:
        return len(self) * self.in_file.shape[1] * self.dtype.itemsize

    def check_file(self) -> None:
        if self.file is not None:
            self.file.check()

    def extended(self, more: Array) -> "MappedRows":
        """These rows and then `more`, which are kept in memory."""
        self.check_file()
        chosen = self.chosen
        if chosen is not None:
            chosen = appended(chosen, self._n_held + np.arange(len(more)))
        added = appended(more[:0] if self.added is None else self.added, more)
        return replace(self, added=added, chosen=chosen)

    def subset(self, ids: Array) -> "MappedRows":
        """The rows `ids`, left where they are."""
        return replace(
            self, chosen=ids.astype(np.int64) if self.chosen is None else self.chosen[ids]
        )

    def __getitem__(self, key: Any) -> Array:
        """For a slice of rows or an array of their numbers, and optionally some columns."""
        self.check_file()
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        rows = rows if self.chosen is None else self.chosen[rows]
        in_file, n_in_file = self.in_file[:, columns], len(self.in_file)
        if self.added is None:
            return in_file[rows]
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            if stop <= n_in_file:
                return in_file[start:stop].astype(self.dtype, copy=False)
            added = self.added[max(0, start - n_in_file) : stop - n_in_file, columns]
            return np.concatenate([in_file[start:], added], dtype=self.dtype)
        taken = in_file[np.minimum(rows, n_in_file - 1)].astype(self.dtype, copy=False)
        is_added = rows >= n_in_file
        taken[is_added] = self.added[:, columns][rows[is_added] - n_in_file]
        return taken

    def take(self, ids: Array, **_first_axis: Any) -> Array:
        """`numpy.take` calls this, rather than load every row."""
        return self[ids]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self[:], dtype, copy=copy)

    def __deepcopy__(self, _memo: Any) -> "MappedRows":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        self.check_file()
        return _unpickled, (self.in_file, self.added, self.chosen)


def _unpickled(in_file: Array, added: Array | None, chosen: Array | None) -> Array:
    """joblib can map the rows again; a plain pickle has loaded them."""
    if is_read_only_map(in_file):
        return replace(MappedRows.of(in_file), added=added, chosen=chosen)
    return MappedRows(in_file, None, added, chosen)[:]
