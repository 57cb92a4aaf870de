"""The experiment scripts run on their own data, and find what the docs say."""

import runpy
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

FOLDER = Path(__file__).parents[2] / "examples" / "experiments"


@pytest.fixture
def run(monkeypatch, capsys):
    """Run a script, and give the rows of its tables as {first cell: [other cells]}."""

    def run(name):
        monkeypatch.syspath_prepend(FOLDER)
        monkeypatch.setattr(sys, "argv", [name])
        runpy.run_path(str(FOLDER / f"{name}.py"), run_name="__main__")
        rows = [line[2:-2].split(" | ") for line in capsys.readouterr().out.splitlines()]
        return {row[0]: row[1:] for row in reversed(rows)}

    return run


def test_auto_alpha_keeps_fewer_rows(run):
    table = run("twknn")
    accuracy, _, kept = map(float, table["moons: TWKNN, auto"])
    assert accuracy > float(table["moons: Dudani's vote, all rows"][0]) - 1
    assert kept < 75


def test_a_sample_of_the_gaussians_is_as_accurate(run):
    table = run("sampling")
    assert float(table["0.3"][0]) == pytest.approx(float(table["1"][0]), abs=1)


def test_aknn_varies_less_with_k(run):
    plain, counts, winners = (float(cell.split("(")[1][:-1]) for cell in run("aknn")["mean"])
    assert max(counts, winners) < plain


def test_editing_then_condensing_keeps_few_rows_near_the_bayes_error(run):
    table = run("edit_then_condense")
    kept, error, _ = map(float, table["Multiedit, then Hart"])
    assert kept < 2
    assert error < float(table["Bayes rule"][1]) + 1 < float(table["all rows"][1])


def test_fk3n_leads_on_wine_as_documented(run):
    fk3n, _, nec, knn, _ = run("fk3n")["wine"]
    assert (fk3n, nec, knn) == ("97.2", "96.6", "96.4")
