import io
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from gpuknn.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command that must succeed, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def invoke(*words, exit_code=0):
        arguments = [str(word) for word in words]
        result = CliRunner().invoke(main, arguments, prog_name="gpuknn", catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return invoke


@pytest.fixture
def report(run):
    return lambda *words: json.loads(run("evaluate", *words, "--json").stdout)


@pytest.fixture
def refusal(run):
    """Runs a command that must fail, and gives its one line of error."""

    def invoke(*words, exit_code=1):
        result = run(*words, exit_code=exit_code)
        assert result.stdout == ""
        last = result.stderr.splitlines()[-1]
        assert last.startswith("Error: ")
        return last

    return invoke


@pytest.fixture
def people(run):
    """Writes train.csv, whose grade follows from income and town, and returns its table."""
    rng, n_rows = np.random.default_rng(0), 150
    income, town = rng.uniform(0, 1e5, n_rows).round(), rng.choice(["Oslo", "Köln"], n_rows)
    grades = np.where(town == "Oslo", "007", np.where(income > 5e4, "high", "=1+1"))
    table = pd.DataFrame({"id": range(n_rows), "income": income, "town": town, "grade": grades})
    table.to_csv("train.csv", index=False)
    return table


@pytest.fixture
def table_of(run):
    """Runs a command that prints CSV, and gives its cells as text."""
    return lambda *words: pd.read_csv(io.StringIO(run(*words).stdout), dtype=str, na_filter=False)
