"""`gpuknn predict`."""

from itertools import chain, islice
from typing import TYPE_CHECKING

import click

from .common import computing, note
from .inputs import DATA, reading
from .outputs import OUTPUT, table_separator, text_output

if TYPE_CHECKING:
    from ..tables import Dialect


@click.command()
@click.argument("model_path", metavar="MODEL", type=click.Path(exists=True, dir_okay=False))
@click.argument("path", metavar="DATA", type=DATA)
@click.option("-o", "--output", type=OUTPUT, default="-", help="[default: standard output]")
@click.option("--proba", is_flag=True, help="Add each class's probability.")
@click.option("--explain", is_flag=True, help="Add the neighbours' rows, labels and distances.")
@click.option(
    "--confidence",
    metavar="SHARE",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="Add the classes that cannot be ruled out at this confidence, such as 0.9.",
)
@click.option("--copy", metavar="COL", multiple=True, help="Copy a column, such as an id, across.")
@reading
@computing
def predict(
    model_path: str,
    path: str,
    output: str,
    proba: bool,
    explain: bool,
    confidence: float | None,
    copy: tuple[str, ...],
    dialect: "Dialect",
) -> None:
    """Write a prediction for each row of a file, as CSV."""
    separator = table_separator(output, model_path, path)
    from ..backend import progress
    from ..storage import load
    from ..tables import Answers, QueryReader, data_file, write_columns, write_header

    model = load(model_path)
    answers = Answers(model, proba=proba, explain=explain, confidence=confidence)
    if schema := getattr(model, "schema_", None):
        dialect = schema.completing(dialect)
    with data_file(path, dialect) as file, progress("Predicting", None) as advance:
        reader, n_rows = QueryReader(model, file, copy), 0
        if clash := set(reader.copied) & set(answers.header):
            raise ValueError(f"The output has its own column {clash.pop()!r}, so none is copied.")
        tables = (
            [*batch.copied, *answers.columns(batch.queries)]
            for batch in reader.batches(answers.batch_rows)
        )
        # Most mistakes show in the first batch, so nothing is written before it is answered.
        first = list(islice(tables, 1))
        with text_output(output) as stream:
            write_header(stream, [*reader.copied, *answers.header], separator)
            for columns in chain(first, tables):
                write_columns(stream, columns, separator)
                n_rows += len(columns[0])
                advance(len(columns[0]))
    for message in reader.notes():
        note(message)
    note(f"Predicted {n_rows:,} row(s).")
