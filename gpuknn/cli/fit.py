"""`gpuknn fit`."""

import click

from .common import computing
from .inputs import Training, fitting, note_choices, training
from .outputs import OUTPUT, check_model_output, save_model


@click.command()
@training
@click.option("-o", "--output", metavar="MODEL", type=OUTPUT, required=True, help="Where to save.")
@fitting()
@computing
def fit(train: Training, output: str, method: str) -> None:
    """Fit a classifier to a labelled file, and save it."""
    check_model_output(output, train.path, train.labels)
    from ..tables import TableClassifier, fit_methods

    data = train.read()
    ((classifier, choice, _),) = fit_methods(data, [method], train.wishes)
    note_choices([choice], data, train.wishes)
    model = TableClassifier.asked_for(method, train.wishes, train.choices)
    save_model(model.around(classifier, choice.encoder, data), output)
