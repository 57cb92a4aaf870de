"""Compiling and checking a library in a process of its own.

An illegal instruction or an abort in LLVM then ends that process and not the user's, which also
never pays for importing Numba.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path

from .build import Build, key_for
from .target import TARGET

# Faults of the code itself, which would come again; unlike a kill, or a lack of memory.
_CRASHES = {"SIGILL", "SIGABRT", "SIGSEGV", "SIGBUS", "SIGFPE", "SIGTRAP"}
_WINDOWS_CRASHES = {0xC000001D: "SIGILL", 0xC0000005: "SIGSEGV", 0xC0000409: "SIGABRT"}
# Far longer than compiling takes even under emulation: only a kernel that loops gets here.
_TIMEOUT_SECONDS = 1800
_MARK = b"gpuknn build: "


def compile_in_child(name: str) -> Build:
    """The build of one library. Raises if it fails for a cause that need not come again."""
    if getattr(sys, "frozen", False) or not sys.executable:
        raise RuntimeError("this program has no Python interpreter to compile them with")
    root = Path(__file__).parents[__name__.count(".")]
    paths = [os.path.abspath(path) for path in (*sys.path, str(root))]
    ended = subprocess.run(
        [sys.executable, "-P", "-W", "ignore", "-m", __name__, name],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_TIMEOUT_SECONDS,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    if _MARK in ended.stdout:
        build = Build.from_json(ended.stdout.partition(_MARK)[2].splitlines()[0])
        if build.key != key_for(name):
            raise RuntimeError("gpuknn or Numba has changed since this process imported it")
        return build
    endings = {-each.value: each.name for each in signal.Signals} | _WINDOWS_CRASHES
    ending = endings.get(ended.returncode, f"status {ended.returncode}")
    last_line = "".join(ended.stderr.decode(errors="replace").strip().splitlines()[-1:])
    problem = f"the process that compiles and checks them ended with {ending}"
    problem += f" ({last_line})" if last_line else ""
    if ending not in _CRASHES:
        raise RuntimeError(problem)
    return Build(key_for(name), problem)


def _checked_build(name: str) -> Build:
    # Numba reads these as it is imported. The user's own would change the code, or disable it.
    for variable in [each for each in os.environ if each.startswith("NUMBA_")]:
        del os.environ[variable]
    os.environ.update(NUMBA_CPU_NAME=TARGET.cpu, NUMBA_CPU_FEATURES=TARGET.features)
    os.environ.update(NUMBA_DISABLE_INTEL_SVML="1", NUMBA_DISABLE_JIT="0", NUMBA_BOUNDSCHECK="0")
    from ..check import CHECKS
    from ..kernels.linking import compile_library
    from .library import LIBRARIES

    try:
        build = compile_library(name)
        LIBRARIES[name].install(build)
        CHECKS[name]()
    except (OSError, MemoryError, ImportError):
        raise
    except Exception as error:
        summary = " ".join(str(error).split())[:400]
        return Build(key_for(name), f"{type(error).__name__}: {summary}")
    return build


if __name__ == "__main__":
    # Through a pipe, which works on a full disk too.
    print(_MARK.decode() + _checked_build(sys.argv[1]).to_json(), flush=True)
