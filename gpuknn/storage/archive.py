"""The container: an uncompressed ZIP file of `model.json` and `.npy` arrays.

Nothing is compressed and no array is read twice, so a file can never ask for much more memory than
it takes on disk. ZIP's checksums catch damage.
"""

import json
import math
import os
import re
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from .. import __version__
from ..backend import HOST, Array, block_rows, is_foreign_array, spans, to_numpy
from ..inputs import MappedRows
from .files import PathOrFile, is_on_disk, reading, writing

FORMAT, VERSION = "gpuknn", 3

_INDEX = "model.json"
_DTYPES = r"[<>|](?:b1|[iu][1248]|f[248]|[SU][1-9]\d{0,8}|[Mm]8(?:\[\w{1,12}\])?)"
# NumPy's own parser evaluates the header as a literal; this accepts only what NumPy writes.
_NPY_HEADER = re.compile(
    rf"\{{'descr': '({_DTYPES})', 'fortran_order': (True|False), "
    r"'shape': \(((?:\d{1,18}(?:, ?)?){0,2})\), \} *\n"
)
_NPY_MAGIC = b"\x93NUMPY\x01\x00"
_CHUNK_BYTES = 2**20
_ALIGNMENT = 64
_LOCAL_HEADER_BYTES, _ZIP64_FIELD_BYTES, _PADDING_FIELD = 30, 20, 0xA11E


class FormatError(Exception):
    """Why a file is refused, worded to follow its name."""


def damaged(problem: object) -> FormatError:
    return FormatError(f"is damaged: {problem}. Copy or save the model again.")


def too_new(problem: str) -> FormatError:
    return FormatError(f"{problem}, which gpuknn {__version__} does not know. Upgrade gpuknn.")


def write_archive(target: PathOrFile, model: dict[str, Any]) -> None:
    """Write `model`: JSON values, with arrays of any library among them."""
    arrays: dict[str, Array] = {}

    def refer_to(array: Array) -> dict[str, Any]:
        array = to_numpy(array) if is_foreign_array(array) else array
        if array.dtype.kind in "OT" and array.ndim == 1:
            return {"objects": array.tolist()}
        if array.ndim > 2 or not re.fullmatch(_DTYPES, array.dtype.str):
            raise TypeError(f"An array of {array.dtype} and shape {array.shape} cannot be saved.")
        name = f"{len(arrays)}.npy"
        arrays[name] = array
        return {"array": name}

    index = {"format": FORMAT, "version": VERSION, "written_by": __version__, "model": model}
    text = json.dumps(index, default=refer_to, allow_nan=False, indent=1)
    with writing(target) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(_entry(_INDEX), text)
        for name, array in arrays.items():
            with archive.open(_aligned(_entry(name), archive), "w", force_zip64=True) as member:
                _write_array(member, array)


def _write_array(member: IO[bytes], array: Array) -> None:
    if not isinstance(array, MappedRows):
        np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)
        return
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(member, header)
    for block in spans(len(array), block_rows(HOST, 24 * array.shape[1])):
        member.write(array[block].tobytes())
    array.check_file()


def _entry(name: str) -> zipfile.ZipInfo:
    """An entry with no date and no trace of the system, so that equal models give equal files."""
    entry = zipfile.ZipInfo(name)
    entry.create_system, entry.external_attr = 3, 0o644 << 16
    return entry


def _aligned(entry: zipfile.ZipInfo, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """`entry`, padded so that a map of its array is aligned."""
    assert archive.fp is not None
    start = archive.fp.tell() + _LOCAL_HEADER_BYTES + len(entry.filename) + _ZIP64_FIELD_BYTES + 4
    padding = -start % _ALIGNMENT
    entry.extra = struct.pack("<HH", _PADDING_FIELD, padding) + bytes(padding)
    return entry


class Archive:
    """An open model file."""

    def __init__(self, file: IO[bytes], first_byte: int, archive: zipfile.ZipFile) -> None:
        self._file, self._archive, self.can_be_mapped = file, archive, is_on_disk(file)
        file.seek(0, os.SEEK_END)
        entries, size = archive.infolist(), file.tell()
        self._unread = {entry.filename: entry for entry in entries}
        if _INDEX not in self._unread:
            raise FormatError(f"is not a gpuknn model: it is an archive without {_INDEX}.")
        if any(entry.compress_type or entry.flag_bits & 1 for entry in entries):
            raise FormatError("has compressed or encrypted members, as no gpuknn model does.")
        self._n_bytes = sum(entry.file_size for entry in entries)
        if self._n_bytes > size or not all(
            entry.file_size == entry.compress_size and 0 <= entry.header_offset < size
            for entry in entries
        ):
            raise damaged("it declares more data than it holds")
        # ZIP is read from its end, where a stream of several models has the last one.
        if min(entry.header_offset for entry in entries) != first_byte:
            raise FormatError("holds more than one model, or is damaged. Give each its own file.")
        try:
            index = json.loads(archive.read(self._unread.pop(_INDEX)))
        except (ValueError, RecursionError) as error:
            raise damaged(f"{_INDEX} is not JSON") from error
        if not isinstance(index, dict) or index.get("format") != FORMAT:
            raise FormatError(f"is not a gpuknn model: its {_INDEX} is another program's.")
        version = index.get("version")
        if type(version) is not int or version < 1:
            raise damaged("it has no version")
        if version > VERSION:
            raise too_new(f"has version {version} of the model format")
        self.version, self.model = version, index.get("model")

    def array(self, name: str, mapped: bool = False) -> Array:
        """A member's array, once its checksum has held."""
        if (entry := self._unread.pop(name, None)) is None:
            raise damaged(f"the array {name!r:.40} is missing, or is used twice")
        if mapped and not self.can_be_mapped:
            raise FormatError("is no file on disk, so it cannot be mapped. Leave out mmap=True.")
        with self._archive.open(entry) as member:
            dtype, shape, order = _read_header(member, entry)
            start, n_bytes = member.tell(), dtype.itemsize * math.prod(shape)
            # An empty array could declare any length, but a model has data for each of its sizes.
            if start + n_bytes != entry.file_size or max(shape, default=0) > self._n_bytes:
                raise damaged(f"{name} declares the shape {shape}, which its size does not fit")
            data = np.empty(0 if mapped else n_bytes, np.uint8)
            for offset in range(0, n_bytes, _CHUNK_BYTES):
                chunk = member.read(_CHUNK_BYTES)
                if not mapped:
                    data[offset : offset + _CHUNK_BYTES] = np.frombuffer(chunk, np.uint8)
        if mapped:
            return np.memmap(self._file, dtype, "r", self._start(entry) + start, shape, order)
        array = data.view(dtype).reshape(shape, order=order)
        return array.astype(dtype.newbyteorder("="), copy=False)

    def _start(self, entry: zipfile.ZipInfo) -> int:
        """Where the member's bytes start in the file."""
        self._file.seek(entry.header_offset + _LOCAL_HEADER_BYTES - 4)
        return self._file.tell() + 4 + sum(struct.unpack("<HH", self._file.read(4)))


def _read_header(member: IO[bytes], entry: zipfile.ZipInfo) -> tuple[Any, tuple[int, ...], Any]:
    magic, length = member.read(len(_NPY_MAGIC)), int.from_bytes(member.read(2), "little")
    match = _NPY_HEADER.fullmatch(member.read(length).decode("latin-1"))
    if magic != _NPY_MAGIC or not match:
        raise damaged(f"{entry.filename} is no array of numbers or text")
    shape = tuple(map(int, re.findall(r"\d+", match[3])))
    return np.dtype(match[1]), shape, "F" if match[2] == "True" else "C"


@contextmanager
def open_archive(source: PathOrFile) -> Iterator[Archive]:
    with reading(source) as file:
        first_byte = file.tell()
        if (start := file.read(4)) != b"PK\x03\x04":
            is_pickle = start[:1] == b"\x80"
            empty = "empty from its position on; seek back first" if first_byte else "empty"
            kind = empty if not start else "a pickle" if is_pickle else "another kind of file"
            raise FormatError(f"is not a gpuknn model: it is {kind}.")
        try:
            archive = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
            raise damaged("its end is missing or unreadable") from error
        try:
            with archive:
                yield Archive(file, first_byte, archive)
            file.seek(0, os.SEEK_END)
        except (zipfile.BadZipFile, NotImplementedError, UnicodeError, EOFError) as error:
            raise damaged(str(error).rstrip(".") or "a member is cut short") from error
