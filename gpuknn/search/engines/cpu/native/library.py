"""The kernels that are compiled, checked, kept and loaded together."""

import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...self_check import warn_once
from .arguments import address, packed

if TYPE_CHECKING:
    from .build import Build

_ADVICE = "Set GPUKNN_CACHE_DIR to a folder that only you can write to."


class Library:
    """One object file. Its first use loads it from the cache, or else compiles it."""

    def __init__(self, name: str, compile_seconds: float) -> None:
        self.name, self.compile_seconds = name, compile_seconds
        self.path: Path | None = None  # the file that holds its build, if any does
        self._problem: str | None = None  # None until it has been tried
        self._functions: dict[str, Any] = {}
        self._addresses: dict[str, int] = {}
        self._seconds_without = 0.0
        self._renew_lock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock, self._is_compiling = threading.Lock(), False

    @property
    def is_tried(self) -> bool:
        """Whether `problem` answers at once."""
        return self._problem is not None

    def problem(self, *, may_compile: bool = True) -> str | None:
        """Load the kernels. Returns why they cannot be used, or "" if they can.

        It is None if they have yet to be compiled, and `may_compile` forbids that.
        """
        # A job that would not compile does not wait for a thread that does.
        if not self.is_tried and (may_compile or not self._is_compiling):
            with self._lock:
                unkept = None if self.is_tried else self._obtain(may_compile)
            if unkept:
                warn_once(f"gpuknn's compiled CPU kernels cannot be kept: {unkept}. {_ADVICE}")
        return self._problem

    def _obtain(self, may_compile: bool) -> OSError | None:
        """Install the cache's build, or a new one. Returns what kept that out of the cache."""
        unkept = None
        try:
            from . import cache
            from .build import key_for

            if found := cache.has_any(self.name) and cache.read(key_for(self.name)):
                build, self.path = found
            elif may_compile:
                from .child import compile_in_child

                self._is_compiling = True
                build = compile_in_child(self.name)
                try:
                    cache.clear_tally(self.name)
                    self.path = cache.write(build, cache.folders(with_package=False))
                except OSError as error:
                    unkept = error
            else:
                return None
            self.install(build)
        except Exception as error:  # The portable engine serves, whatever the cause.
            self._problem = f"{type(error).__name__}: {error}"
        finally:
            self._is_compiling = False
        return unkept

    def compile_ahead(self) -> tuple[Path, str]:
        """Compile afresh, if possible for every user. Returns the file, and any problem."""
        from . import cache
        from .child import compile_in_child

        build = compile_in_child(self.name)
        return cache.write(build, cache.folders()), build.problem

    def describe(self) -> str:
        """What the check found, if there has been one. This compiles nothing."""
        if (problem := self.problem(may_compile=False)) is None:
            return "not compiled yet"
        return f"unusable ({problem})" if problem else "checked"

    def install(self, build: "Build") -> None:
        from .loader import load

        if not build.problem:
            self._functions, self._addresses = load(build)
        self._problem = build.problem

    def add_time_without(self, seconds: float) -> float:
        """Count a job that runs for want of these kernels; returns the total of all processes."""
        from . import cache

        self._seconds_without += seconds
        try:
            return max(cache.add_to_tally(self.name, seconds), self._seconds_without)
        except OSError as error:
            warn_once(
                f"gpuknn's CPU kernels have no cache, so short jobs are slower: {error}. {_ADVICE}"
            )
            return self._seconds_without

    def require(self) -> None:
        if problem := self.problem():
            raise RuntimeError(
                f"engine='tuned' cannot run on this CPU: {problem}. Use engine='auto', or run "
                "`gpuknn compile` to try again."
            )

    def address(self, kernel: str) -> int:
        self.require()
        return self._addresses[kernel]

    def call(self, kernel: str, *arguments: int) -> None:
        """Run a kernel without the GIL."""
        if not self._functions:
            self.require()
        if self._functions[kernel](*arguments) < 0:
            raise RuntimeError(f"The CPU kernel {kernel!r} raised an exception.")

    def call_with(self, kernel: str, arguments: tuple[Any, ...]) -> None:
        """Run a kernel that takes a named tuple of arrays and numbers."""
        words = packed(arguments)
        self.call(kernel, address(words))


DENSE = Library("dense", compile_seconds=10)
MIXED = Library("mixed", compile_seconds=5)
SPARSE = Library("sparse", compile_seconds=5)
RATIOS = Library("ratios", compile_seconds=4)
LIBRARIES = {library.name: library for library in (DENSE, MIXED, SPARSE, RATIOS)}
