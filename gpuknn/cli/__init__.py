"""The `gpuknn` command.

Each command has a module that imports only click until it runs, so that `--help` is instant.
"""

import click

from .. import __version__
from .common import Commands
from .demo import demo
from .info import info


@click.group(
    cls=Commands,
    commands=[demo, info],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="gpuknn")
def main() -> None:
    """Exact k-nearest-neighbour classification, on CPU and GPU."""
