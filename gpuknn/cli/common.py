"""What the commands share: one-line errors, notes, and the options that set the configuration."""

import signal
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import wraps
from io import TextIOWrapper
from typing import Any

import click

from ..backend import ENGINES, config_context


class Commands(click.Group):
    """Reports each mistake in one line, without a traceback or a usage text."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        # Windows gives a redirected stream its legacy code page, which lacks most letters.
        for stream in sys.stdout, sys.stderr:
            if isinstance(stream, TextIOWrapper) and not stream.isatty():
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        with ExitStack() as handlers:
            # Ending by an exception lets unfinished files be removed.
            if threading.current_thread() is threading.main_thread():
                previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
                handlers.callback(signal.signal, signal.SIGTERM, previous)
            return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_where, **_more: note(f"Warning: {message}")
                return super().invoke(ctx)
        except click.UsageError as error:
            path = (error.ctx or ctx).command_path
            raise click.UsageError(f"{error.format_message()} See '{path} --help'.") from error
        except (BrokenPipeError, click.exceptions.Exit, click.Abort):
            raise  # click ends these quietly
        except OSError as error:
            message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
            raise click.ClickException(message) from error
        except (ValueError, RuntimeError, ImportError, MemoryError) as error:
            raise click.ClickException(printable(" ".join(str(error).split()))) from error


def printable(text: object) -> str:
    """`text` with escapes for line breaks and for what a terminal would act on."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def note(message: str) -> None:
    click.echo(printable(message), err=True)


def aligned(rows: Sequence[Sequence[object]], n_left: int = 1) -> str:
    """A table for the terminal, whose columns after the first `n_left` are set to the right."""
    texts = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]

    def line(cells: list[str]) -> str:
        padded = [f"{cell:{'<>'[i >= n_left]}{widths[i]}}" for i, cell in enumerate(cells)]
        return "  ".join(padded).rstrip()

    return "\n".join(map(line, texts))


def computing(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `config_context`, and progress bars on a terminal."""

    @click.option("--device", metavar="NAME", help="auto (the default), cpu, cuda or cuda:N.")
    @click.option("--engine", type=click.Choice(ENGINES), help="Answers are the same on each.")
    @click.option("--max-memory", metavar="SIZE", help="Cap on scratch space.  [default: 1GB]")
    @wraps(command)
    def run(device: str | None, engine: str | None, max_memory: str | None, **rest: Any) -> None:
        with config_context(
            device=device, engine=engine, max_memory=max_memory, progress=sys.stderr.isatty()
        ):
            command(**rest)

    return run
