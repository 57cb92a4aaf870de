"""`gpuknn update`."""

from typing import TYPE_CHECKING

import click

from .common import computing, note
from .inputs import DATA, reading
from .outputs import save_model

if TYPE_CHECKING:
    from ..tables import Dialect


@click.command()
@click.argument(
    "path", metavar="MODEL", type=click.Path(exists=True, dir_okay=False, writable=True)
)
@click.option("--add", metavar="FILE", type=DATA, help="Labelled rows, like the training file's.")
@click.option("--remove", metavar="FILE", type=DATA, help="A table with the column of ids.")
@reading
@computing
def update(path: str, add: str | None, remove: str | None, dialect: "Dialect") -> None:
    """Remove rows from a saved model and add others, whole or not at all."""
    if not (add or remove):
        raise click.UsageError("Pass --add, --remove or both.")
    from ..storage import load
    from ..tables import add_rows, data_file, listed_rows, remove_rows, updatable_schema

    model = load(path)
    dialect, n_added = updatable_schema(model).completing(dialect), 0
    leaving: list[int] = []
    notes: list[str] = []
    if remove:
        with data_file(remove, dialect) as file:
            leaving = listed_rows(model, file)
    if add:
        with data_file(add, dialect) as file:
            n_added = add_rows(model, file, leaving, notes)
    if leaving:  # Last, so that all the rows of a class can be replaced.
        remove_rows(model, leaving)
    save_model(model, path)
    for message in (*notes, f"Removed {len(leaving):,} row(s), and added {n_added:,}."):
        note(message)
