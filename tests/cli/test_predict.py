"""`gpuknn fit` and `gpuknn predict`."""

import os
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import gpuknn
from gpuknn.cli import main
from gpuknn.tables import Answers, answers, delimited
from gpuknn.tables.methods import METHODS
from tests.storage import catalog
from tests.support import reference


@pytest.fixture
def model(run, people):
    run("fit", "train.csv", "--label", "grade", "--method", "knn", "-o", "model.gpuknn")
    return "model.gpuknn"


def test_one_row_for_each_in_order_with_labels_as_typed(run, model):
    Path("new.csv").write_text(
        "Town;extra;INCOME \nköln;x;9.000,5\n\nOslo;;?\nKöln;;99000\n", "utf-8"
    )
    expected = "prediction\n'=1+1\n007\nhigh\n"
    assert run("predict", model, "new.csv").stdout == expected
    assert run("predict", model, "new.csv", "-o", "out.csv").stdout == ""
    assert Path("out.csv").read_bytes() == expected.encode()
    piped = CliRunner().invoke(main, ["predict", model, "-"], Path("new.csv").read_bytes())
    assert piped.stdout == expected


def test_probabilities_and_copied_columns(run, model):
    Path("new.csv").write_text("key,town,income\n@a,Oslo,5\n010,Köln,99000\n", "utf-8")
    run("predict", model, "new.csv", "--proba", "--copy", "key", "-o", "out.tsv")
    assert Path("out.tsv").read_text().splitlines() == [
        "key\tprediction\tproba_007\tproba_=1+1\tproba_high",
        "'@a\t007\t1.0\t0.0\t0.0",
        "010\thigh\t0.0\t0.0\t1.0",
    ]


def test_explain(run, table_of, rng):
    X, y = rng.normal(size=(40, 2)), rng.choice(["a", "b"], 40)
    text = pd.DataFrame(X, columns=["u", "v"]).assign(y=y).to_csv(index=False)
    Path("t.csv").write_text("A title\n" + text)
    run("fit", "t.csv", "--label", "y", "-k", 3, "--scale", "standard", "-o", "m")
    found = table_of("predict", "m", "t.csv", "--explain")
    distances, rows = reference.knn(X / X.std(axis=0), X / X.std(axis=0), 3)
    np.testing.assert_array_equal(found.filter(like="_line").astype(int), rows + 3)
    np.testing.assert_array_equal(found.filter(like="_label"), y[rows])
    np.testing.assert_allclose(found.filter(like="_distance").astype(float), distances)


@pytest.mark.parametrize("method", METHODS)
def test_every_method(method, run, table_of, people):
    run("fit", "train.csv", "--label", "grade", "--method", method, "-o", "m")
    found = table_of("predict", "m", "train.csv", "--explain", "--proba")
    grades = people.grade.replace("=1+1", "'=1+1").to_numpy()
    assert (found.prediction == grades).mean() > 0.85
    assert found.prediction.equals(table_of("predict", "m", "train.csv").prediction)
    if method != "prototypes":
        assert (grades[found.neighbor_1_line.astype(int) - 2] == found.neighbor_1_label).all()


def test_fitting_twice_gives_the_same_file(run, people):
    for name in "ab":
        run("fit", "train.csv", "--label", "grade", "--method", "condensed", "-o", name)
    assert Path("a").read_bytes() == Path("b").read_bytes()


def test_odd_rows_are_pointed_out(run, model):
    Path("new.csv").write_text("id,town,income\nunits,,-\n1,Bern,5\nTotal,,5\n")
    result = run("predict", model, "new.csv")
    assert len(result.stdout.splitlines()) == 4
    for fact in (
        "from line 2 on, have no value",
        "such as 'Bern'",
        "line 4, which looks like totals",
    ):
        assert fact in result.stderr
    Path("new.csv").write_text("town,income\n")
    assert run("predict", model, "new.csv").stdout == "prediction\n"


def test_the_model_remembers_what_stands_for_a_missing_value(run, table_of):
    Path("t.csv").write_text("x,y\n-5,low\n-999,gap\n5,high\n")
    run("fit", "t.csv", "--label", "y", "--gap", "-999", "-k", 1, "-o", "m")
    assert table_of("predict", "m", "t.csv").prediction.tolist() == ["low", "gap", "high"]


def test_the_model_works_in_python(model, people):
    loaded = gpuknn.load(model)
    assert loaded.classes_.tolist() == ["007", "=1+1", "high"]
    assert loaded.score(people, people.grade) > 0.97
    assert loaded.predict(people[:0]).shape == (0,)
    frame = pytest.importorskip("polars").DataFrame(
        {"town": ["Oslo", "Köln"], "income": [None, 99000]}
    )
    assert loaded.predict(frame).tolist() == ["007", "high"]
    with pytest.raises(TypeError, match="data frame with the columns"):
        loaded.predict_proba([[1, 2]])


@pytest.mark.parametrize(
    "name",
    [
        "classifier",
        "regressor_outputs",
        "outputs",
        "radius_classifier",
        "sparse",
        "gower",
        "hvdm",
        "table",
    ],
)
def test_models_saved_from_python(name, run, table_of):
    model, queries = catalog.CASES[name]()
    is_frame = isinstance(queries, pd.DataFrame)
    table = queries.iloc[:, ::-1] if is_frame else pd.DataFrame(catalog.QUERIES)
    table.to_csv("new.csv", index=False, header=is_frame)
    found = table_of("predict", catalog.VERSION_1 / f"{name}.gpuknn", "new.csv")
    expected = model.predict(queries).reshape(len(found), -1)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(found.astype(float), expected, rtol=1e-13)
    else:
        np.testing.assert_array_equal(found, expected.astype(str))


def test_explaining_models_saved_from_python(run, table_of, refusal):
    np.save("new.npy", catalog.QUERIES)
    for name in ("weights", "sampled", "nec"):
        found = table_of("predict", catalog.VERSION_1 / f"{name}.gpuknn", "new.npy", "--explain")
        rows = found.filter(like="_row").astype(int)
        np.testing.assert_array_equal(catalog.Y[rows], found.filter(like="_label"))
    assert "need a classifier" in refusal(
        "predict", catalog.VERSION_1 / "regressor.gpuknn", "new.npy", "--proba"
    )
    assert "does not predict" in refusal("predict", catalog.VERSION_1 / "tomek.gpuknn", "new.npy")


@pytest.mark.slow
def test_memory_does_not_grow_with_the_file(run, model, people, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CELLS", 2000)
    monkeypatch.setattr(answers, "BATCH_ROWS", 1000)
    # With two threads, the peak depends on whether their scratch space happens to overlap in time.
    monkeypatch.setattr("gpuknn.backend.blocks._default_threads", lambda: 1)
    peaks = []
    for copies in (20, 20, 200):
        pd.concat([people] * copies).to_csv("new.csv", index=False)
        tracemalloc.start()
        run("predict", model, "new.csv", "-o", "out.csv", "--engine", "portable")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]
    lines = Path("out.csv").read_text().splitlines()[1:]
    assert lines == lines[:150] * 200


def test_a_late_mistake_leaves_no_half_file(refusal, model, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CELLS", 20)
    monkeypatch.setattr(answers, "BATCH_ROWS", 10)
    Path("new.csv").write_text("town,income\n" + "Oslo,5\n" * 50 + "Oslo,lots\n")
    Path("out.csv").write_text("old")
    before = os.listdir()
    assert "line 52, column 'income': 'lots'" in refusal(
        "predict", model, "new.csv", "-o", "out.csv"
    )
    assert (Path("out.csv").read_text(), os.listdir()) == ("old", before)


def test_mistakes(refusal, model):
    Path("new.csv").write_text("town,incomes\nOslo,5\n")
    os.link("train.csv", "alias")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    fit = "fit", "train.csv", "--label", "grade", "-o"
    assert "never overwritten" in refusal(*fit, "alias")
    assert "name for data" in refusal(*fit, "new.csv")
    assert "folder of" in refusal(*fit, "absent/model")
    assert "never overwritten" in refusal("predict", model, "train.csv", "-o", "./train.csv")
    assert "never overwritten" in refusal("predict", model, "train.csv", "-o", model)
    assert "plain text" in refusal("predict", model, "train.csv", "-o", "out.parquet")
    assert "not a gpuknn model" in refusal("predict", "train.csv", model)
    assert "no column 'income'. Did you mean 'incomes'" in refusal("predict", model, "new.csv")
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


def test_a_learned_model_is_explained_by_its_ten_nearest_rows(rng):
    X = rng.normal(size=(400, 6))
    model = gpuknn.LearnedKNNClassifier(max_steps=60, random_state=0).fit(X, X[:, 0] > 0)
    answers = Answers(model, proba=False, explain=True)
    assert (model.n_neighbors_, answers.header[-1]) == (100, "neighbor_10_distance")
    listed = np.concat(answers.columns(X[:1])[1::3])
    assert listed.tolist() == model.kneighbors(X[:1], 10).indices[0].tolist()
