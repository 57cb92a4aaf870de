from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from gpuknn.tables import evaluation
from gpuknn.tables.methods import COMPARED


@pytest.mark.parametrize(
    ("name", "label", "target"),
    [
        ("titanic", "Survived", 0.79),
        ("adult_sample", "class", 0.82),
        ("german_credit", "default", 0.72),
    ],
)
def test_public_tables(name, label, target, report, shared_data):
    assert report(shared_data / "csv" / f"{name}.csv", "--label", label)["accuracy"] >= target


def test_says_what_it_did_and_does_it_again(run, people):
    first, second = (
        run("evaluate", "train.csv", "--label", "grade", "--method", "knn") for _ in range(2)
    )
    assert (first.stdout, first.stderr) == (second.stdout, second.stderr)
    assert float(first.stdout.split()[1]) > 0.95
    assert "150 rows, 5-fold" in first.stdout
    assert "confusion matrix" in first.stdout
    for fact in ("Set aside 'id'", "Categories: 'town'", "scaled to", "chose k ="):
        assert fact in first.stderr


def test_figures_are_those_of_fit_and_predict(run, report, table_of, rng):
    table = pd.DataFrame({"x": rng.normal(size=200), "y": rng.choice(["a", "b", "c"], 200)})
    table.loc[199, "y"] = "new"
    table[:120].to_csv("train.csv", index=False)
    table[120:].to_csv("test.tsv", index=False, sep="\t")
    found = report("train.csv", "--label", "y", "--test", "test.tsv")
    run("fit", "train.csv", "--label", "y", "-o", "m")
    truth, predicted = table.y[120:], table_of("predict", "m", "test.tsv").prediction
    assert found["classes"] == ["a", "b", "c", "new"]
    assert found["accuracy"] == np.mean(truth.to_numpy() == predicted.to_numpy())
    assert found["confusion_matrix"] == confusion_matrix(truth, predicted).tolist()
    np.testing.assert_allclose(
        pd.DataFrame(found["per_class"]),
        precision_recall_fscore_support(truth, predicted, zero_division=0),
    )


def test_no_row_is_scored_by_a_model_that_saw_it(report, rng, monkeypatch):
    X, y = rng.normal(size=(400, 3)), rng.integers(0, 2, 400)
    np.savez("d.npz", X=X, y=y)
    np.save("X.npy", X)
    np.save("y.npy", y)
    for words in (["d.npz"], ["X.npy", "--labels", "y.npy"]):
        found = report(*words, "-k", 1)
        assert (found["rows_scored"], round(found["accuracy"], 1)) == (400, 0.5)
    assert report("X.npy", "--labels", "y.npy")["rows_scored"] == 200
    monkeypatch.setattr(evaluation, "LARGEST_FOLD", 50)
    found = report("d.npz", "--method", "knn")
    assert (found["protocol"], found["rows_scored"], found["rows_kept"]) == (
        "held-out rows",
        50,
        350,
    )


def test_scales_where_it_helps(report, rng):
    y = rng.integers(0, 2, 200)
    signal = y + rng.normal(0, 0.1, 200)
    np.savez("units.npz", X=np.c_[signal, rng.normal(0, 1000, 200)], y=y)
    np.savez(
        "pixels.npz",
        x_train=np.c_[signal, rng.normal(0, 0.01, (200, 99))].reshape(-1, 10, 10),
        y_train=y,
    )
    for words, scale in [
        (["units.npz"], "standard"),
        (["pixels.npz", "--label", "y_train"], "none"),
    ]:
        found = report(*words, "--method", "knn")
        assert found["accuracy"] > 0.95
        assert {choice["scale"] for choice in found["choices"]} == {scale}


def test_all_methods(run, report, people):
    pytest.importorskip("matplotlib")
    words = "train.csv", "--label", "grade", "--test", "train.csv", "--method", "all"
    found = report(*words, "--plot", "all.svg")
    methods = {each["method"]: each for each in found["methods"]}
    assert list(methods) == ["auto", *COMPARED]
    assert min(each["accuracy"] for each in methods.values()) > 0.85
    assert found["accuracy"] == max(each["accuracy"] for each in methods.values())
    assert methods["condensed"]["rows_kept"] < 30 < methods["knn"]["rows_kept"] == 150
    assert "edited-condensed" in Path("all.svg").read_text()
    assert "majority baseline" in run("evaluate", *words).stdout


def test_odd_labels_are_shown_and_drawn_as_text(run):
    pytest.importorskip("matplotlib")
    Path("t.csv").write_text("x,y\n" + "0,$\\oops$\n5,\x1b[2J\n" * 5)
    output = run("evaluate", "t.csv", "--label", "y", "--plot", "m.png").stdout
    assert "\\x1b[2J" in output
    assert "\x1b" not in output
    assert Path("m.png").read_bytes().startswith(b"\x89PNG")


def test_many_classes_and_few_rows(run):
    np.savez(
        "d.npz", X=np.repeat(np.arange(40), 2)[:, None], y=np.roll(np.repeat(np.arange(40), 2), 1)
    )
    assert "commonest errors" in run("evaluate", "d.npz", "-k", 1).stdout
    Path("t.csv").write_text("x,y\n1,a\n5,b\n")
    assert run("evaluate", "t.csv", "--label", "y").stdout.startswith("accuracy 0.0000")


def test_mistakes(refusal, people):
    people.assign(grade="other").to_csv("other.csv", index=False)
    words = "evaluate", "train.csv", "--label", "grade"
    assert "--label. train.csv has 'id', 'income'" in refusal("evaluate", "train.csv")
    assert "identifiers" in refusal("evaluate", "train.csv", "--label", "id")
    assert "does not exist" in refusal("evaluate", "absent.csv", exit_code=2)
    assert "only 120 rows" in refusal(*words, "-k", 500)
    assert "No test label" in refusal(*words, "--test", "other.csv")
    assert "no column 'age'" in refusal(*words, "--ignore", "age")
    assert "line 2, column 'town'" in refusal(*words, "--numeric", "town")
    assert ".png" in refusal(*words, "--plot", "plot.csv")
    assert "no text encoding" in refusal(*words, "--encoding", "hex", exit_code=2)
