"""HVDM learns from labels, but no row is ever judged by distances that know its own."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import gpuknn
from gpuknn.reduction.judging import Judge

HVDM = {"metric": "hvdm", "metric_params": {"categorical": [0, 1, 2]}}


def categories(rng, n_rows, n_classes):
    """Common values, rare values and names, some missing; and labels that follow the first."""
    X = np.stack([rng.integers(0, n, n_rows) for n in (3, n_rows // 3, 10**6)], axis=1) * 1.0
    y = (X[:, 0].astype(int) + rng.integers(0, n_classes, n_rows) // 2) % n_classes
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, y


@pytest.mark.parametrize("n_classes", [2, 20])
def test_a_row_gets_the_answer_of_a_model_that_never_saw_it(engine, rng, n_classes):
    X, y = categories(rng, 40, n_classes)
    distances, rows = gpuknn.NearestNeighbors(39, **HVDM).fit(X, y).kneighbors()
    for row in range(40):
        others = np.delete(np.arange(40), row)
        found = gpuknn.NearestNeighbors(39, **HVDM).fit(X[others], y[others]).kneighbors(X[[row]])
        expected = np.insert(found.distances[0][found.indices[0].argsort()], row, np.nan)
        np.testing.assert_allclose(distances[row], expected[rows[row]], rtol=1e-14)


@pytest.mark.parametrize("n_classes", [2, 20])
def test_the_screen_loses_no_row_that_shares_a_rare_value(rng, n_classes):
    X, y = categories(rng, 900, n_classes)
    X, answers = np.column_stack([X, rng.normal(size=900)]), []
    for engine in ("portable", "tuned"):
        with gpuknn.config_context(engine=engine):
            answers.append(gpuknn.NearestNeighbors(3, **HVDM).fit(X, y).kneighbors())
    np.testing.assert_array_equal(*answers)


def test_rows_that_come_in_batches(rng):
    X, y = categories(rng, 60, 3)
    model = gpuknn.KNeighborsClassifier(**HVDM).fit(X[:9], y[:9] * 0).partial_fit(X[9:], y[9:])
    whole = gpuknn.KNeighborsClassifier(**HVDM).fit(X, np.r_[y[:9] * 0, y[9:]])
    np.testing.assert_array_equal(model.kneighbors(), whole.kneighbors())


@pytest.fixture
def named(rng):
    """A column of names, which says nothing of a new row; and labels that are noise."""
    table = pd.DataFrame({"size": rng.normal(size=400), "name": np.arange(400).astype(str)})
    return table, rng.integers(0, 2, 400)


def test_names_flatter_no_score(engine, named):
    assert gpuknn.KNeighborsClassifierCV(9, metric="hvdm").fit(*named).cv_scores_.max() < 0.6
    for model in (
        gpuknn.KNeighborsClassifier,
        gpuknn.AKNNClassifier,
        gpuknn.NeighborhoodClassifier,
    ):
        assert model(metric="hvdm").fit(*named).score(None, named[1]) < 0.6
    assert gpuknn.audit_labels(*named, metric="hvdm").score.mean() > 0.4
    graph = gpuknn.KNeighborsTransformer(metric="hvdm")
    pipeline = make_pipeline(graph, gpuknn.KNeighborsClassifier(3, metric="precomputed"))
    assert pipeline.fit(*named)[-1].score(None, named[1]) < 0.6


@pytest.mark.parametrize(
    "reducer",
    [
        gpuknn.EditedNearestNeighbors(),
        gpuknn.EditedNearestNeighbors(repeat=True),
        gpuknn.TomekLinks(),
        gpuknn.HoldoutEditing(random_state=0),
        gpuknn.CondensedNearestNeighbor(random_state=0),
    ],
    ids=repr,
)
def test_names_change_no_reduction(named, reducer):
    table, labels = named
    kept = reducer.set_params(metric="hvdm").fit(table, labels).sample_indices_
    np.testing.assert_array_equal(kept, reducer.fit(table[["size"]], labels).sample_indices_)


def test_a_group_is_judged_without_any_of_its_labels(rng):
    """A patient's rows share a label, which says nothing of another patient."""
    patients = np.arange(600) // 3
    table = pd.DataFrame({"size": rng.normal(size=600), "patient": patients.astype(str)})
    labels = rng.integers(0, 2, 200)[patients]
    model = gpuknn.KNeighborsClassifierCV(9, metric="hvdm")
    assert model.fit(table, labels, groups=patients).cv_scores_.max() < 0.6
    assert model.fit(table, labels).cv_scores_.max() > 0.9


def test_users_see_plain_codes_and_a_symmetric_table(rng):
    X, y = categories(rng, 30, 3)
    options = {"metric": "hvdm", "metric_params": {"categorical": [0, 1, 2], "y": y}}
    table = gpuknn.pairwise_distances(X, **options)
    np.testing.assert_array_equal(table, gpuknn.pairwise_distances(X, X, **options))
    np.testing.assert_array_equal(table, table.T)
    assert not np.nanmax(gpuknn.MinimumDistanceClassifier(**HVDM).fit(X, y).prototypes_ % 1)


def test_hvdm_never_learns_the_labels_that_judge_a_model(rng, monkeypatch):
    """A column of names gives each row's label away, but says nothing of a new row."""
    rows = rng.normal(size=1000)
    table = pd.DataFrame({"size": rows, "name": np.arange(1000).astype(str)})
    labels = rows + rng.normal(size=1000) > 0  # No model gets more than 75% of these.
    assert gpuknn.shrink(table, labels, keep=20, metric="hvdm", random_state=0).full_accuracy_ < 0.8
    accuracies, winners = [], Judge.winners

    def watched(judge, held, *others, **options):
        codes = winners(judge, held, *others, **options)
        accuracies.append(np.mean(codes == labels[held]))
        return codes

    monkeypatch.setattr(Judge, "winners", watched)
    gpuknn.TWKNNClassifier(metric="hvdm", random_state=0).fit(table, labels)
    assert 0.6 < max(accuracies) < 0.8


@pytest.mark.parametrize("number", [1, 0.5], ids=["bytes", "float32"])
def test_rows_that_could_be_stored_narrower_keep_their_classes(engine, rng, number, monkeypatch):
    X, y = categories(rng, 200, 5)
    X = np.column_stack([np.nan_to_num(X) % 250, rng.integers(0, 9, 200) * number])
    expected = gpuknn.KNeighborsClassifier(**HVDM).fit(X, y)
    monkeypatch.setattr("gpuknn.inputs.matrices._WORTH_NARROWING", 0)
    model = gpuknn.KNeighborsClassifier(**HVDM).fit(X, y)
    np.testing.assert_array_equal(model._state.index.rows, expected._state.index.rows)
    np.testing.assert_array_equal(model.kneighbors(), expected.kneighbors())


@pytest.mark.slow
def test_a_million_noisy_codes_score_by_chance(rng):
    X, y = rng.integers(0, 4, (1001, 1000)), rng.integers(0, 2, 1001)
    model = gpuknn.KNeighborsClassifier(metric="hvdm", metric_params={"categorical": range(1000)})
    assert model.fit(X, y).score(None, y) < 0.56
