"""The `gpuknn` command.

Each command has a module that imports only click until it runs, so that `--help` is instant.
"""

import click

from .. import __version__
from .audit import audit
from .common import Commands
from .compile import compile_kernels
from .demo import demo
from .evaluate import evaluate
from .fit import fit
from .info import info
from .predict import predict
from .shrink import shrink
from .update import update

__all__ = ["main"]


@click.group(
    cls=Commands,
    commands=[evaluate, fit, predict, update, shrink, audit, demo, info, compile_kernels],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="gpuknn")
def main() -> None:
    """Exact k-nearest-neighbour classification, on CPU and GPU."""
