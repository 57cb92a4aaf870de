"""`gpuknn shrink`."""

import re

import click

from .common import aligned, computing, note
from .inputs import Training, note_encoding, training
from .outputs import OUTPUT, check_model_output, check_plot, plot_output, save_model


def _amount(_ctx: click.Context, option: click.Parameter, text: str | None) -> float | str | None:
    """A count, a share, or a percentage, which stays text so that no rounding moves a budget."""
    if text is None:
        return None
    number = text.strip().removesuffix("%").replace(",", ".")
    if re.fullmatch(r"[1-9]\d{0,2}([.,]\d{3})+", text.strip()):
        digits = number.replace(".", "")
        raise click.BadParameter(f"{text!r} could be a share or a count. Write {digits}, or use %.")
    try:
        value = int(number) if number.isdigit() else float(number)
    except ValueError:
        raise click.BadParameter(f"{text!r} is no number or percentage.") from None
    if not text.rstrip().endswith("%"):
        return value
    return f"{number}%" if option.name == "keep" else value / 100


@click.command()
@training
@click.option("-o", "--output", metavar="MODEL", type=OUTPUT, required=True, help="Where to save.")
@click.option("--keep", metavar="AMOUNT", callback=_amount, help="At most 2%, 0.02 or 500 rows.")
@click.option(
    "--max-loss", metavar="AMOUNT", callback=_amount, help="Lose at most 1%, or 0.01, of accuracy."
)
@click.option("--real-rows", is_flag=True, help="Keep training rows, and compute no prototypes.")
@click.option("--plot", metavar="FILE", type=OUTPUT, help="Draw accuracy against size.")
@computing
def shrink(
    train: Training,
    output: str,
    keep: float | str | None,
    max_loss: float | None,
    real_rows: bool,
    plot: str | None,
) -> None:
    """Fit a small classifier that stays accurate, and save it."""
    if (keep is None) == (max_loss is None):
        raise click.UsageError("Pass either --keep or --max-loss.")
    check_model_output(output, train.path, train.labels)
    if plot:
        check_plot(plot, train.path, train.labels)
    from .. import estimators
    from ..tables import TableClassifier, learn_encoder

    data = train.read()
    encoder = learn_encoder(data, train.wishes)
    note_encoding(encoder, data)
    if encoder.categories and not real_rows:
        note("Categories cannot be averaged, so the model keeps real rows.")
    small = estimators.shrink(
        encoder.encode(data.rows),
        data.codes,
        keep=keep,
        max_loss=max_loss,
        real_rows=real_rows or bool(encoder.categories),
        random_state=0,
        metric=train.wishes.metric_for(encoder),
    )
    model = TableClassifier.asked_for("knn", train.wishes, train.choices)
    save_model(model.around(small, encoder, data), output)
    if plot:
        from ..plot import accuracy_by_size

        with plot_output(plot) as axes:
            accuracy_by_size(small, ax=axes)
    n_kept = small.n_samples_fit_
    accuracy = f"{small.accuracy_:.4f} on held-out rows; {small.full_accuracy_:.4f} with all rows"
    lines = [
        ("kept", f"{n_kept:,} of {len(data):,} rows ({n_kept / len(data):.1%})"),
        ("method", small.method_),
        ("vote", f"k = {small.n_neighbors_}, {small.weights_} weights"),
        ("accuracy", accuracy if small.accuracy_ >= 0 else "unknown: too few rows to hold out"),
    ]
    click.echo(aligned(lines, n_left=2))
