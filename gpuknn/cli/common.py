"""What the commands share: one-line errors, notes, and the options that set the configuration."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from ..backend.config import ENGINES, config_context


class Commands(click.Group):
    """Reports each mistake in one line, without a traceback or a usage text."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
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
            raise click.ClickException(" ".join(str(error).split())) from error


def note(message: str) -> None:
    click.echo(message, err=True)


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
