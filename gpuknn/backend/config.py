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
    """The current settings, with `max_memory` in bytes."""
    return {name: setting(name) for name in _CHECKS}


def set_config(
    *,
    device: str | None = None,
    engine: str | None = None,
    max_memory: int | str | None = None,
    progress: bool | None = None,
) -> None:
    """Change settings for the whole process; those left as None stay as they are.

    Parameters
    ----------
    device : "auto", "cpu", "cuda" or "cuda:N"
        Where to compute. The default comes from `GPUKNN_DEVICE`, or is "auto".
    engine : "auto", "portable" or "tuned"
        Array API calls only, or compiled kernels. Answers are the same.
    max_memory : int or str
        Cap on scratch space, which excludes the model and the result. The default is "1GB".
    progress : bool
        Show progress bars for long work, on standard error.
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
    """Change the settings of `set_config` inside a `with` block, for this thread only."""
    changes = _checked(device=device, engine=engine, max_memory=max_memory, progress=progress)
    token = _overrides.set((_overrides.get() or {}) | changes)
    try:
        yield
    finally:
        _overrides.reset(token)
