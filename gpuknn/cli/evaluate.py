"""`gpuknn evaluate`."""

import json

import click

from ..tables import COMPARED
from .common import computing, note
from .inputs import DATA, Training, fitting, note_choices, training
from .outputs import OUTPUT, check_plot, plot_output


@click.command()
@training
@click.option("--test", metavar="FILE", type=DATA, help="Score on this file, and not in 5 folds.")
@click.option("--test-labels", metavar="FILE", type=DATA, help="The classes of a .npy test file.")
@fitting("all")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--plot", metavar="FILE", type=OUTPUT, help="Draw the result as .png, .svg or .pdf.")
@computing
def evaluate(
    train: Training,
    test: str | None,
    test_labels: str | None,
    method: str,
    as_json: bool,
    plot: str | None,
) -> None:
    """Measure accuracy on rows that the classifier has not seen."""
    if test_labels and not test:
        raise click.UsageError("--test-labels goes with --test.")
    if plot:
        check_plot(plot, train.path, train.labels, test, test_labels)
    from ..tables import evaluate_methods
    from . import report

    data = train.read()
    unseen = None if test is None else train.read_test(test, test_labels, data)
    methods = ["auto", *COMPARED] if method == "all" else [method]
    result = evaluate_methods(data, unseen, methods, train.wishes)
    # Only a learned or plain distance of "auto" has choices that the other methods do not share.
    first, *others = result.outcomes.values()
    note_choices(first.choices, data, train.wishes)
    if others and any(each.distance in ("learned", "plain") for each in first.choices):
        note_choices(others[0].choices, data, train.wishes)
    if strangers := [str(label) for label in result.classes[len(data.classes) :]]:
        note(f"No training row has the test label(s) {strangers[:8]}; such rows count as wrong.")
    summary = report.summarize(result)
    if plot:
        with plot_output(plot, report.plot_size(summary)) as axes:
            report.draw(summary, axes)
    click.echo(json.dumps(summary, indent=2) if as_json else report.as_text(summary))
