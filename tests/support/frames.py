"""A table with numbers, text and missing values, in each form that a user may give it."""

import pandas as pd
import pytest


def mixed_columns(rng, n_rows, colours=("red", "green", "blue", "grey")):
    """Columns as lists, with None for missing values."""
    table = {
        "height": rng.normal(1e6, 3, n_rows).round(1).tolist(),
        "colour": rng.choice(colours, n_rows).tolist(),
        "count": rng.integers(0, 5, n_rows).tolist(),
        "size": rng.choice(["S", "M", "L"], n_rows).tolist(),
        "flag": (rng.random(n_rows) < 0.5).tolist(),
        "constant": [0.1] * n_rows,
    }
    return {
        name: [None if rng.random() < 0.15 else value for value in values]
        for name, values in table.items()
    }


def as_rows(table):
    return [list(row) for row in zip(*table.values(), strict=True)]


def as_polars(table):
    polars = pytest.importorskip("polars")
    return polars.DataFrame(table).with_columns(polars.col("size").cast(polars.Categorical))


FORMS = {
    "pandas": pd.DataFrame,
    "pandas-nullable": lambda table: (
        pd.DataFrame(table).convert_dtypes().astype({"size": "category"})
    ),
    "pandas-objects": lambda table: pd.DataFrame(table, dtype=object),
    "polars": as_polars,
    "lists": as_rows,
}
