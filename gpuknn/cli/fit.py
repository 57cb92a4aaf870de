"""`gpuknn fit`."""

import click

from ..tables import Vote, make_classifier
from .common import computing, note
from .inputs import Training, method_option, neighbors_option, note_encoding, training
from .outputs import OUTPUT, check_model_output, save_model


@click.command()
@training
@click.option("-o", "--output", metavar="MODEL", type=OUTPUT, required=True, help="Where to save.")
@method_option()
@neighbors_option
@computing
def fit(train: Training, output: str, method: str) -> None:
    """Fit a classifier to a labelled file, and save it."""
    check_model_output(output, train.path, train.labels)
    from ..tables import TableClassifier, tune

    data = train.read()
    encoder, points, k, weights = tune(data, train.wishes)
    note_encoding(encoder, data)
    if train.wishes.k is None:
        note(f"Chose k = {k} and {weights} weights, by leave-one-out accuracy.")
    classifier = make_classifier(method, Vote(k, weights, train.wishes.metric))
    save_model(TableClassifier.around(classifier.fit(points, data.codes), encoder, data), output)
