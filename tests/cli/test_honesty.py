"""Tables that invite a wrong answer or a false accuracy."""

import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, log_loss

import gpuknn
from gpuknn.tables import Answers


@pytest.fixture
def judge(report):
    def judged(table, *words):
        table.to_csv("t.csv", index=False)
        return report("t.csv", "--label", "y", "--method", "knn", *words)

    return judged


def noise(rng, n_rows):
    table = pd.DataFrame(rng.normal(size=(n_rows, 3)).round(3), columns=["a", "b", "c"])
    return table.assign(y=np.arange(n_rows) * 2 // n_rows)


@pytest.mark.parametrize(("step", "is_shuffled"), [(3, True), (500, False)])
def test_an_id_by_another_name(step, is_shuffled, judge, rng):
    table = noise(rng, 400).assign(customer=np.cumsum(rng.integers(1, step, 400)))
    assert judge(table.sample(frac=1, random_state=0) if is_shuffled else table)["accuracy"] < 0.6


def test_a_sorted_measurement_is_no_id(judge, rng):
    people = np.unique(np.exp(rng.normal(14, 2, 200)).astype(int))
    assert judge(pd.DataFrame({"people": people, "y": people > 1e6}))["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("name", "words"), [("patient_id", []), ("Subject", []), ("who", ["--group", "who"])]
)
def test_the_rows_of_a_source_share_a_fold(name, words, judge, rng):
    table = noise(rng, 400).assign(**{name: range(400)}).loc[np.repeat(range(400), 3)]
    found = judge(table.assign(a=table.a + rng.normal(0, 0.01, 1200)), *words)
    assert found["accuracy"] < 0.6
    assert found["protocol"] == "5-fold cross-validation by group"
    # Judged by its own source, a row would always choose 1.
    assert max(choice["k"] for choice in found["choices"]) > 4


def test_repeated_rows(judge, run, rng):
    once, again = noise(rng, 200), noise(rng, 100)
    found = judge(pd.concat([once, *[again] * 6]), "-k", 1)
    assert found["accuracy"] > 0.8
    assert found["rows_without_twin"] == 200
    assert found["accuracy_without_twin"] < 0.6
    assert (
        "on the 200 rows with no twin" in run("evaluate", "t.csv", "--label", "y", "-k", 1).stdout
    )


@pytest.mark.parametrize("method", ["auto", "knn"])
def test_many_categories(method, judge, rng):
    city = np.repeat(range(100), 10)
    table = pd.DataFrame({"city": [f"c{n}" for n in city], "y": rng.integers(0, 2, 100)[city]})
    table[::5].to_csv("test.csv", index=False)
    assert (
        judge(table.drop(table.index[::5]), "--method", method, "--test", "test.csv")["accuracy"]
        == 1
    )


def test_balanced_figures_and_votes(judge, run, rng):
    y = rng.random(900) < 0.1
    table = pd.DataFrame({"x": rng.normal(y), "y": y})
    table[600:].to_csv("test.csv", index=False)
    plain, balanced = (judge(table[:600], "--test", "test.csv", *w) for w in ([], ["--balanced"]))
    assert balanced["balanced_accuracy"] > plain["balanced_accuracy"] + 0.05
    assert plain["baseline"]["accuracy"] == np.mean(~y[600:])
    run("fit", "t.csv", "--label", "y", "--method", "knn", "--balanced", "-o", "m")
    model, test = gpuknn.load("m"), table[600:]
    assert [balanced["balanced_accuracy"], balanced["log_loss"]] == pytest.approx(
        [balanced_accuracy_score(test.y, model.predict(test)),
         log_loss(test.y, model.predict_proba(test).clip(1e-15))]
    )  # fmt: skip


def test_labels_that_are_measurements(judge, refusal, rng):
    table = noise(rng, 900).assign(y=rng.normal(40, 10, 900).round().astype(int))
    assert len(judge(table, "--categorical", "y", "-k", 1)["classes"]) > 40
    assert "seems to hold quantities" in refusal("evaluate", "t.csv", "--label", "y")
    assert len(judge(table.assign(y=rng.integers(65, 91, 900)), "-k", 1)["classes"]) == 26


@pytest.mark.parametrize(
    ("train", "new", "expected"),
    [
        ("x\ty\n2.400,14\tdear\n3,5\tcheap\n", "x\tz\n2.500\ta\n", "dear"),
        ("x\ty\n2.400,14\tdear\n3,5\tcheap\n", "x\tz\n2.500\ta\n0.25\ta\n", "cheap"),
        ('x,y\n"2,400.14",dear\n3.5,cheap\n', "x;z\n2,500;a\n", "dear"),
        ("x,y\n31/01/2024,old\n30/11/2024,new\n", "x\n01/12/2024\n", "new"),
        ("x,y\n01/31/2024,old\n11/30/2024,new\n", "x\n01/12/2024\n", "old"),
    ],
)
def test_the_training_files_conventions_hold(train, new, expected, run, table_of):
    Path("t.txt").write_text(train)
    Path("new.txt").write_text(new)
    run("fit", "t.txt", "--label", "y", "-k", 1, "-o", "m")
    assert table_of("predict", "m", "new.txt").prediction[0] == expected


def test_a_model_of_a_file_with_no_header(run, table_of, refusal):
    Path("t.data").write_text("a 0 5\nb 5 0\n")
    run("fit", "t.data", "--no-header", "--label", 1, "-k", 1, "-o", "m")
    for text in ("4,1\n1,4\n", "? 4 1\n? 1 4\n"):
        Path("new").write_text(text)
        assert table_of("predict", "m", "new").prediction.tolist() == ["b", "a"]
    assert gpuknn.load("m").predict(pd.DataFrame([[4, 1], [1, 4]])).tolist() == ["b", "a"]
    Path("new").write_text("1,2,3,4\n")
    assert "has 4 columns, but the training file had 3" in refusal("predict", "m", "new")


@pytest.mark.parametrize("text", ["x\n1\n\n41\n21\n\n", "x,z\n1,\n,\n\n41,\n21,\n,\n"])
def test_a_blank_cell_is_a_row(text, run):
    Path("t.csv").write_text("x,y\n0,low\n20,middle\n40,high\n")
    Path("new.csv").write_text(text)
    run("fit", "t.csv", "--label", "y", "-k", 1, "-o", "m")
    assert run("predict", "m", "new.csv").stdout == "prediction\nlow\nmiddle\nhigh\nmiddle\n"


@pytest.mark.parametrize("labels", [["0", "1"], ["FALSE", "TRUE"], ["-1.0", "+2.5"]])
def test_labels_keep_their_type_in_python_and_their_spelling_in_the_shell(labels, run, table_of):
    Path("t.csv").write_text("x,y\n0,{}\n5,{}\n".format(*labels))
    run("fit", "t.csv", "--label", "y", "-k", 1, "-o", "m")
    frame = pd.read_csv("t.csv")
    assert (gpuknn.load("m").predict(frame) == frame.y).all()
    assert table_of("predict", "m", "t.csv").prediction.tolist() == labels


@pytest.mark.skipif(os.name == "nt", reason="Windows ends the process at once")
def test_sigterm_leaves_no_file(run, people, monkeypatch):
    run("fit", "train.csv", "--label", "grade", "-k", 1, "-o", "m")
    before = os.listdir()
    monkeypatch.setattr("gpuknn.tables.write_columns", lambda *_: signal.raise_signal(15))
    run("predict", "m", "train.csv", "-o", "out.csv", exit_code=143)
    assert os.listdir() == before


def test_readable_digits():
    model = gpuknn.KNeighborsClassifier(2, weights="distance").fit([[0.1], [0.5]], [0, 1])
    columns = Answers(model, proba=True, explain=True).columns(np.array([[0.3]]))
    assert [columns[at].item() for at in (1, 2, 5, 8)] == [0.5, 0.5, 0.2, 0.2]


def test_confidence(run, table_of, refusal, rng):
    y = rng.integers(0, 3, 1500)
    table = pd.DataFrame({"x": rng.normal(1.5 * y), "y": np.array(["a", "b", "c"])[y]})
    table[:900].to_csv("t.csv", index=False)
    table[900:].to_csv("new.csv", index=False)
    run("fit", "t.csv", "--label", "y", "-o", "m")
    found = table_of("predict", "m", "new.csv", "--confidence", 0.9, "--copy", "y")
    sets = found.possible.str.split(" | ", regex=False)
    assert 0.83 < np.mean([*map(list.__contains__, sets, found.y)]) < 0.97
    assert set(sets.map(len)) >= {1, 2}
    run("fit", "t.csv", "--label", "y", "-k", 3, "-o", "m")
    assert "method auto" in refusal("predict", "m", "new.csv", "--confidence", 0.9)


def test_auto_learns_the_distance_where_that_wins(run, rng):
    table = pd.DataFrame(rng.normal(size=(500, 20)).round(3)).add_prefix("x")
    table.assign(y=table.x0 > 0).to_csv("t.csv", index=False)
    assert "Took the learned distance" in run("fit", "t.csv", "--label", "y", "-o", "m").stderr
    queries = table.apply(rng.permutation)
    assert gpuknn.load("m").score(queries, queries.x0 > 0) > 0.93


def test_ids_name_the_rows(run, table_of, refusal, people):
    people.assign(id="p" + people.id.astype(str)).to_csv("train.csv", index=False)
    words = "train.csv", "--label", "grade", "--id"
    run("fit", *words, "id", "-k", 1, "-o", "m")
    found = table_of("predict", "m", "train.csv", "--explain", "--copy", "id")
    assert found.neighbor_1_id.tolist() == found.id.tolist()
    assert set(table_of("audit", *words, "id", "-o", "-").id) == set(found.id)
    assert "cannot be an id" in refusal("fit", *words, "town", "-o", "m")
