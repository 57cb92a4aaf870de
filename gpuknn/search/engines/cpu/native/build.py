"""The outcome of compiling a library, and the key that says which source and machine it suits."""

import hashlib
import json
from base64 import b64decode, b64encode
from collections.abc import Iterator
from functools import cache
from importlib import metadata, resources
from importlib.resources.abc import Traversable
from typing import NamedTuple

from .. import imported

_CPU_PACKAGE = imported.__name__.rpartition(".")[0]


class Build(NamedTuple):
    """Machine code that has passed its check, or else the `problem`."""

    key: str
    problem: str = ""
    code: bytes = b""  # an object file
    functions: tuple[tuple[str, int], ...] = ()  # each one's name and number of arguments

    def to_json(self) -> str:
        return json.dumps(self._asdict() | {"code": b64encode(self.code).decode()})

    @classmethod
    def from_json(cls, text: str | bytes) -> "Build":
        fields = json.loads(text)
        functions = tuple(map(tuple, fields["functions"]))
        return cls(fields["key"], fields["problem"], b64decode(fields["code"]), functions)


def _sources(folder: Traversable, stem: str | None = None) -> Iterator[tuple[str, bytes]]:
    """The modules under `folder`, which may be in a zip file; or only the one named `stem`."""
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        name, _, suffix = entry.name.partition(".")
        if suffix in ("py", "pyc") and stem in (None, name):
            yield name, entry.read_bytes()
        elif stem is None and name != "__pycache__" and entry.is_dir():
            yield from _sources(entry)


@cache
def _digest() -> str:
    from .target import TARGET  # It loads LLVM, which a process with no build can do without.

    sources = list(_sources(resources.files(_CPU_PACKAGE)))
    constants = {}
    for name in imported.__all__:
        if callable(value := getattr(imported, name)):
            package, _, module = value.__module__.rpartition(".")
            sources += _sources(resources.files(package), module)
        else:
            constants[name] = value
    hashes = [(name, hashlib.sha256(source).hexdigest()) for name, source in sources]
    versions = [metadata.version(name) for name in ("numba", "llvmlite")]
    return hashlib.sha256(json.dumps([hashes, constants, TARGET, versions]).encode()).hexdigest()


def key_for(library_name: str) -> str:
    """A name that changes with anything that is compiled in."""
    return f"{library_name}-{_digest()[:32]}"
