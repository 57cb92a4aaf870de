"""`TableClassifier`, fitted in Python."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

import gpuknn
from gpuknn import TableClassifier
from gpuknn.cli import main
from gpuknn.tables import tuning


@pytest.fixture
def table(rng):
    size, town = rng.normal(size=200).round(3), rng.choice(["Oslo", "Rome", None], 200)
    frame = pd.DataFrame({"id": range(200), "size": size, "town": town})
    return frame, ((size > 0) ^ (town == "Oslo")) * 10


@pytest.mark.parametrize("method", ["auto", "knn", "condensed"])
def test_it_fits_what_the_command_fits(method, table, tmp_path):
    (X, y), path, saved = table, str(tmp_path / "t.csv"), str(tmp_path / "m")
    X.assign(y=y).to_csv(path, index=False)
    words = ["fit", path, "--label", "y", "--method", method, "-o", saved]
    assert CliRunner().invoke(main, words).exit_code == 0
    ours, theirs = TableClassifier(method).fit(X, y), gpuknn.load(saved)
    gpuknn.save(ours, saved)
    queries = X.assign(size=X["size"] + 0.01)
    for other in (theirs, gpuknn.load(saved)):
        np.testing.assert_array_equal(ours.predict_proba(queries), other.predict_proba(queries))
        assert (other.predict(queries) == y).mean() > 0.9
        assert repr(other) == repr(TableClassifier(method))
        assert other.predict(X[:0]).shape == (0,)


def test_in_scikit_learn(table):
    model = TableClassifier("knn", ignore=["id"])
    assert repr(clone(model)) == "TableClassifier(ignore=['id'], method='knn')"
    assert cross_val_score(model, *table, cv=2).min() > 0.85
    with pytest.raises(NotFittedError):
        model.predict(table[0])


def test_matrices_and_vectors(rng):
    X = rng.normal(size=(60, 3))
    polars = pytest.importorskip("polars")
    for rows in (X, pd.DataFrame({"e": list(X)}), polars.DataFrame({"e": X.tolist()})):
        assert TableClassifier(n_neighbors=1).fit(rows, X[:, 0] > 0).score(rows, X[:, 0] > 0) == 1


@pytest.mark.parametrize("method", ["auto", "knn"])
def test_many_categories_take_no_more_room_than_few(method, rng, monkeypatch):
    monkeypatch.setattr(tuning, "_MOST_ONE_HOT_CELLS", 1000)
    X = pd.DataFrame(rng.integers(0, 60, (300, 5))).map("v{}".format)
    model = TableClassifier(method).fit(X, rng.integers(0, 2, 300))
    assert model.classifier_._state.index.n_columns < 60


def test_mistakes(table):
    for parameters, cause in [
        ({"method": "best"}, "method must be one of"),
        ({"scale": "log"}, "scale must be"),
        ({"class_weight": {0: 1}}, "class_weight must be"),
        ({"method": "nec", "class_weight": "balanced"}, "auto and knn"),
        ({"ignore": "age"}, "no column 'age'"),
    ]:
        with pytest.raises(ValueError, match=cause):
            TableClassifier(**parameters).fit(*table)


def test_a_parameter_set_after_fit_asks_for_a_new_fit(table, tmp_path):
    model = TableClassifier("knn", n_neighbors=3).fit(*table)
    gpuknn.save(model, tmp_path / "m")
    for each in (model, gpuknn.load(tmp_path / "m")):
        score = each.score(*table)
        with pytest.raises(NotFittedError, match="n_neighbors=3, which has changed to 9"):
            each.set_params(n_neighbors=9).predict(table[0])
        assert each.set_params(n_neighbors=3).score(*table) == score


def test_true_labels_may_be_other_numbers_in_any_library(lib):
    X, y = np.arange(20.0)[:, None], np.arange(20) // 10
    for fitted, truth in ((y > 0, y), (y, y > 0)):
        assert TableClassifier("knn", n_neighbors=1).fit(X, fitted).score(lib(X), lib(truth)) == 1
