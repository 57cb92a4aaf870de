"""Where a model goes to and comes from: a path, or a binary file object at its position."""

import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO, Any, TypeAlias

from ..backend import scratch_bytes
from .atomic import replacing

PathOrFile: TypeAlias = str | os.PathLike[str] | IO[bytes]


def name_of(source: Any) -> str:
    """What a message calls it."""
    name = source if _is_path(source) else getattr(source, "name", None)
    return os.fsdecode(name) if name and _is_path(name) else "The file object"


def is_on_disk(file: IO[bytes]) -> bool:
    """Whether its bytes are those of its descriptor, as a gzip file's are not."""
    return isinstance(getattr(file, "raw", file), io.FileIO)


def _is_path(source: object) -> bool:
    return isinstance(source, str | bytes | os.PathLike)


def _check_binary(file: object, method: str, mode: str) -> None:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise TypeError(
            f"path must be a path, or a binary file such as open(name, {mode!r}) gives; got "
            f"{type(file).__name__}."
        )


@contextmanager
def writing(target: Any) -> Iterator[IO[bytes]]:
    """A new file, whose bytes reach `target` once the block has ended without an error."""
    if _is_path(target):
        with replacing(target) as file:
            yield file
        return
    _check_binary(target, "write", "wb")
    # ZIP goes back to fill in sizes, which a pipe or a file opened to append does not allow.
    with SpooledTemporaryFile(scratch_bytes() // 2) as draft:
        yield draft
        draft.seek(0)
        shutil.copyfileobj(draft, target)


@contextmanager
def reading(source: Any) -> Iterator[IO[bytes]]:
    """A file that can seek, at the start of the bytes of `source`. A file object is left open."""
    if _is_path(source):
        with open(source, "rb") as file, reading(file) as seekable:
            yield seekable
        return
    _check_binary(source, "read", "rb")
    if hasattr(source, "seekable") and source.seekable():
        yield source
        return
    with SpooledTemporaryFile(scratch_bytes() // 2) as copy:
        shutil.copyfileobj(source, copy)
        copy.seek(0)
        yield copy
