"""Run-time settings: process-wide defaults, with overrides local to a thread or task."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real
from typing import Any

ENGINES = ("auto", "portable", "tuned")
MIN_MEMORY = 10**6

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}

_defaults: dict[str, Any] = {"engine": "auto", "max_memory": 10**9, "progress": False}
_overrides: ContextVar[dict[str, Any] | None] = ContextVar("gpuknn_config", default=None)


def check_device(device: object, source: str = "device") -> str:
    """Return `device` in its normal spelling, or say what is allowed."""
    name = str(device).strip().lower()
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise ValueError(f"{source} must be 'auto', 'cpu', 'cuda' or 'cuda:N'; got {device!r}.")
    return name


def _check_engine(engine: object) -> object:
    if engine not in ENGINES:
        raise ValueError(f"engine must be one of {ENGINES}; got {engine!r}.")
    return engine


def _check_memory(size: object) -> int:
    text = f"{float(size):.0f}" if isinstance(size, Real) else str(size).strip().lower()
    match = re.fullmatch(r"(\d+\.?\d*)\s*([kmgt]i?)?b?", text)
    n_bytes = int(float(match[1]) * _UNITS[match[2] or ""]) if match else 0
    if n_bytes < MIN_MEMORY:
        raise ValueError(
            "max_memory must be a number of bytes or a size such as '512MB' or '2GiB', "
            f"and at least 1MB; got {size!r}."
        )
    return n_bytes


_CHECKS = {
    "device": check_device,
    "engine": _check_engine,
    "max_memory": _check_memory,
    "progress": bool,
}


def _checked(**settings: object) -> dict[str, Any]:
    return {name: _CHECKS[name](value) for name, value in settings.items() if value is not None}  # type: ignore[operator]


def setting(name: str) -> Any:
    """The current value of one setting."""
    overrides = _overrides.get()
    if overrides and name in overrides:
        return overrides[name]
    if name == "device" and name not in _defaults:
        return check_device(os.environ.get("GPUKNN_DEVICE") or "auto", "GPUKNN_DEVICE")
    return _defaults[name]


def get_config() -> dict[str, Any]:
    """Give the settings that are in force in this thread.

    Returns
    -------
    settings : dict
        The "device", "engine", "max_memory" (in bytes) and "progress".

    See Also
    --------
    set_config : Changes them, and says what each means.

    Examples
    --------
    >>> from gpuknn import get_config
    >>> get_config()["max_memory"]
    1000000000
    """
    return {name: setting(name) for name in _CHECKS}


def set_config(
    *,
    device: str | None = None,
    engine: str | None = None,
    max_memory: int | str | None = None,
    progress: bool | None = None,
) -> None:
    """Change settings for the whole process. Those left as None stay as they are.

    Parameters
    ----------
    device : {"auto", "cpu", "cuda", "cuda:N"}, default=None
        Where to compute, unless a model or call has a `device` of its own. It starts as the
        environment variable `GPUKNN_DEVICE`, or else as "auto", which stays where the rows are but
        sends a large set to a GPU if that should be faster.
    engine : {"auto", "portable", "tuned"}, default=None
        "portable" makes only Array API calls, and "tuned" uses compiled kernels. It starts as
        "auto", which uses the kernels for a job that repays loading them. The answers are the same.
        A model reads it at `fit`.
    max_memory : int or str, default=None
        The cap on scratch space, which excludes the model and the result: a number of bytes, or a
        size such as "512MB" or "2GiB". It starts as "1GB", and must be at least "1MB".
    progress : bool, default=None
        Whether to show progress bars for long work, on standard error. It starts as False.

    See Also
    --------
    config_context : Changes them for one block of code.
    get_config : Gives them.

    Examples
    --------
    >>> from gpuknn import get_config, set_config
    >>> set_config(device="cpu", max_memory="200MB")
    >>> get_config()["max_memory"]
    200000000
    """
    changes = _checked(device=device, engine=engine, max_memory=max_memory, progress=progress)
    _defaults.update(changes)


@contextmanager
def config_context(
    *,
    device: str | None = None,
    engine: str | None = None,
    max_memory: int | str | None = None,
    progress: bool | None = None,
) -> Iterator[None]:
    """Change settings inside a `with` block, for this thread only. See `set_config` for each.

    Parameters
    ----------
    device : {"auto", "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. Here and below, None leaves a setting as it is.
    engine : {"auto", "portable", "tuned"}, default=None
        Whether to use compiled kernels.
    max_memory : int or str, default=None
        The cap on scratch space.
    progress : bool, default=None
        Whether to show progress bars.

    Yields
    ------
    None
        The settings are restored when the block ends.

    See Also
    --------
    set_config : Changes them for the whole process.

    Examples
    --------
    >>> from gpuknn import config_context, get_config
    >>> with config_context(engine="portable"):
    ...     get_config()["engine"]
    'portable'
    """
    changes = _checked(device=device, engine=engine, max_memory=max_memory, progress=progress)
    token = _overrides.set((_overrides.get() or {}) | changes)
    try:
        yield
    finally:
        _overrides.reset(token)
