"""Builds on disk. A file that is missing, damaged or open to other users is simply not there."""

import gzip
import os
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import platformdirs

from .build import Build

#: Filled when the package is built, or by `gpuknn compile`, for everyone who uses the installation.
PACKAGE_FOLDER = Path(__file__).with_name("built")
# A tally has a byte for each of these, so that processes can add to it with no lock.
_TALLY_SECONDS = 0.01


def folders(*, with_package: bool = True) -> Iterator[Path]:
    """Where builds may be, in order of preference."""
    if chosen := os.environ.get("GPUKNN_CACHE_DIR"):
        yield Path(chosen)
        return
    if with_package:
        yield PACKAGE_FOLDER
    with suppress(OSError, RuntimeError):  # There may be no home,
        if (own := platformdirs.user_cache_path("gpuknn", appauthor=False)).is_absolute():
            yield own
    with suppress(OSError):  # and no temporary folder.
        yield Path(
            tempfile.gettempdir(), f"gpuknn-{os.geteuid()}" if os.name == "posix" else "gpuknn"
        )


def _require_private(status: os.stat_result, folder: Path) -> None:
    """Raise if someone can write to a file or folder who could not change the package anyway."""
    if os.name != "posix":
        return
    owners, forbidden = {os.geteuid(), 0}, 0o022
    if folder == PACKAGE_FOLDER:
        package = folder.parent.stat()
        owners.add(package.st_uid)
        forbidden &= ~package.st_mode
    if status.st_uid not in owners or status.st_mode & forbidden:
        raise PermissionError(f"other users can write to {folder}")


def has_any(library_name: str) -> bool:
    """Whether there may be a build of the library. That is far quicker to find than its key."""
    for folder in folders():
        with suppress(OSError):
            if any(folder.glob(f"{library_name}-*.json.gz")):
                return True
    return False


def read(key: str) -> tuple[Build, Path] | None:
    """The build for `key`, and its file. A problem counts only if no folder has working code."""
    failed = None
    for folder in folders():
        path = folder / f"{key}.json.gz"
        with suppress(OSError, EOFError, zlib.error, ValueError, KeyError, TypeError):
            _require_private(folder.stat(), folder)
            with path.open("rb") as stream:
                _require_private(os.fstat(stream.fileno()), folder)
                build = Build.from_json(gzip.decompress(stream.read()))  # This checks a CRC.
            if build.key == key and not build.problem:
                return build, path
            if build.key == key:
                failed = build, path
    return failed


def _opened(folder: Path) -> Path:
    folder.mkdir(0o755, parents=True, exist_ok=True)
    _require_private(folder.stat(), folder)
    return folder


def write(build: Build, choices: Iterable[Path]) -> Path:
    """Keep `build` in the first folder that takes it whole, or raise the last one's `OSError`."""
    failure = OSError("there is no folder for it")
    for folder in choices:
        try:
            handle, draft = tempfile.mkstemp(".part", ".", _opened(folder))
            try:
                with open(handle, "wb") as stream:
                    stream.write(gzip.compress(build.to_json().encode(), mtime=0))
                os.chmod(draft, 0o644)
                return Path(draft).replace(folder / f"{build.key}.json.gz")
            finally:
                Path(draft).unlink(missing_ok=True)
        except OSError as error:
            failure = error
    raise failure


def clear_tally(library_name: str) -> None:
    for folder in folders(with_package=False):
        with suppress(OSError):
            (folder / f"{library_name}.tally").unlink()


def add_to_tally(library_name: str, seconds: float) -> float:
    """Add to the time that all processes have run for want of a build, and return the total."""
    failure = OSError("there is no folder for it")
    for folder in folders(with_package=False):
        try:
            with (_opened(folder) / f"{library_name}.tally").open("ab") as stream:
                stream.write(b"." * round(seconds / _TALLY_SECONDS))
                return stream.tell() * _TALLY_SECONDS
        except OSError as error:
            failure = error
    raise failure
