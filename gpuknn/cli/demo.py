"""`gpuknn demo`."""

import time

import click

from .common import computing


@click.command()
@computing
def demo() -> None:
    """Classify the handwritten digits that ship with scikit-learn."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    from ..estimators import KNeighborsClassifier

    images, digits = load_digits(return_X_y=True)
    X, queries, y, truth = train_test_split(images, digits, stratify=digits, random_state=0)
    start = time.perf_counter()
    model = KNeighborsClassifier(3).fit(X, y)
    accuracy = model.score(queries, truth)
    seconds = time.perf_counter() - start
    click.echo(
        f"Handwritten digits of 8 x 8 pixels: {len(X):,} to learn from, {len(queries):,} to "
        f"classify, k = {model.n_neighbors}\n"
        f"accuracy  {accuracy:.2%}\n"
        f"time      {seconds:.3f} s\n"
        f"device    {model.device_}\n"
        f"engine    {model.engine_}"
    )
