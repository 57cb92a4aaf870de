"""`LearnedKNNClassifier`: an exact vote in the learned space, with figures that can be trusted."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuknn
from gpuknn.estimators import plain_and_learned_points
from gpuknn.estimators.learned import base
from gpuknn.estimators.learned.training_set import TrainingSet
from gpuknn.inputs import is_read_only_map
from gpuknn.learning import fitting
from tests.support.conformance import expected_failures


def small(**parameters):
    defaults = {"n_components": 4, "hidden_units": 16, "max_neighbors": 20, "random_state": 0}
    return gpuknn.LearnedKNNClassifier(**defaults | parameters)


def rings(rng, n_rows, blur=0.0):
    """A class inside another in the first two columns. Six more are noise."""
    X = rng.normal(size=(n_rows, 8))
    return X, (np.hypot(X[:, 0], X[:, 1]) + rng.normal(0, blur, n_rows) > 1.18).astype(int)


@pytest.fixture
def always_learned(monkeypatch):
    """The worst case: the map is kept even where it has only memorised the labels."""
    monkeypatch.setattr(fitting, "_is_worth_keeping", lambda *_: True)


@parametrize_with_checks([small(max_steps=10)], expected_failed_checks=expected_failures)
def test_conformance(estimator, check):
    check(estimator)


def test_the_neighbours_are_the_exact_ones_among_the_mapped_rows(any_lib, rng):
    X, y = rings(rng, 700)
    model = small().fit(any_lib(X[:500]), any_lib(y[:500]))
    assert model.is_learned_
    assert model.score(any_lib(X[500:]), any_lib(y[500:])) > 0.88
    points = plain_and_learned_points(model, any_lib(X))[1].astype(np.float64)
    wanted = cdist(points[500:], points[:500])
    distances, rows = map(any_lib.back, model.kneighbors(any_lib(X[500:]), 5))
    np.testing.assert_array_equal(rows, wanted.argsort(axis=1)[:, :5])
    np.testing.assert_allclose(distances, np.sort(wanted)[:, :5], rtol=1e-6)


def test_only_the_log_loss_may_choose_a_softer_vote_than_that_of_training(monkeypatch, rng):
    monkeypatch.setattr("gpuknn.voting.tuning._VOTE_SOFTNESS", (1e3,))
    monkeypatch.setattr("gpuknn.voting.tuning._MASS_SOFTNESS", (1e3,))
    X, y = rings(rng, 4000)
    assert small(max_steps=20).fit(X, y).temperature_ == 1
    assert small(max_steps=20, scoring="neg_log_loss").fit(X, y).temperature_ > 1


def test_sets_outliers_and_probabilities_are_calibrated(rng):
    X, y = rings(rng, 12_000, blur=0.3)
    model = small(outlier_label=-1, scoring="neg_log_loss", max_steps=100).fit(X[:8000], y[:8000])
    queries, truth = X[8000:], y[8000:]
    for confidence in (0.8, 0.95):
        covered = model.predict_set(queries, confidence)[np.arange(4000), truth]
        assert covered.mean() == pytest.approx(confidence, abs=0.03)
    assert np.mean(model.predict(queries) == -1) == pytest.approx(0.05, abs=0.02)
    assert log_loss(truth, model.predict_proba(queries)) == pytest.approx(
        -model.cv_scores_.max(), abs=0.04
    )


@pytest.mark.usefixtures("always_learned")
def test_on_noise_labels_every_figure_is_at_chance(rng):
    X, y = rng.normal(size=(1000, 100)), rng.integers(0, 2, 1000)
    model = small(hidden_units=64, scoring="accuracy", max_steps=20).fit(X, y)
    points = plain_and_learned_points(model, X)[1]
    assert gpuknn.KNeighborsClassifier(15).fit(points, y).score(None, y) > 0.7
    assert model.cv_scores_.mean() < 0.6
    assert model.score(None, y) < 0.55
    assert log_loss(y, model.predict_proba(None)) > 0.68
    assert model.predict_set(None, 0.9).sum(axis=1).mean() > 1.7
    graph = model.kneighbors_graph(None, 15, "distance")
    assert len(gpuknn.audit_labels(graph, y, metric="precomputed").suspects) > 450


@pytest.mark.usefixtures("always_learned")
def test_no_answer_for_a_training_row_moves_with_its_own_label(rng):
    X, y = rings(rng, 150)
    frame = pd.DataFrame(X).assign(town=(np.arange(150) % 70).astype(str)).rename(columns=str)
    model = small(max_steps=5, class_weight="balanced").fit(frame, y)
    flipped = small(max_steps=5, class_weight="balanced").fit(frame, np.r_[1 - y[0], y[1:]])
    for ask in (
        lambda each: each.predict_proba(None),
        lambda each: each.score_samples(None),
        lambda each: each.kneighbors(None, 3).distances,
    ):
        before, after = ask(model), ask(flipped)
        np.testing.assert_array_equal(before[0], after[0])
        assert not np.array_equal(before, after)


def test_the_vote_is_tuned_on_rows_that_the_map_was_not_given(monkeypatch, rng):
    seen, learn = [], base.learn_mapping
    monkeypatch.setattr(
        base, "learn_mapping", lambda data, *rest: seen.extend(data.ids) or learn(data, *rest)
    )
    state = small().fit(*rings(rng, 800))._state
    judged = state.learned["training_set"].judged
    assert sorted([*seen, *judged]) == list(range(800))
    assert len(state.learned["tuning"].remoteness) == len(judged) == 100


def test_no_rows_means_the_training_rows_in_their_order_and_library(any_lib, rng):
    X, y = rings(rng, 30)
    X[:, :] += 20 * y[:, None]
    model = small().fit(any_lib(X), any_lib(y))
    np.testing.assert_array_equal(any_lib.back(model.predict(None)), y)
    assert (any_lib.back(model.predict_multi_k(None, [1, 2])) == y[:, None]).all()
    assert (any_lib.back(model.predict_proba_multi_k(None, [1])).argmax(2) == y[:, None]).all()
    rows = any_lib.back(model.kneighbors(n_neighbors=2, return_distance=False))
    assert (y[rows] == y[:, None]).all()
    assert (rows != np.arange(30)[:, None]).all()
    np.testing.assert_array_equal(model.kneighbors_graph(None, 2).indices.reshape(-1, 2), rows)


def test_groups_keep_a_source_from_vouching_for_itself(rng):
    groups = np.arange(600) // 4
    X, y = rng.normal(size=(150, 6))[groups], rng.integers(0, 5, 150)[groups]
    X += rng.normal(scale=1e-3, size=X.shape)  # Exact copies would be found without groups.
    model = small(scoring="accuracy", max_steps=10)
    assert model.fit(X, y).score(None, y) > 0.9
    assert model.fit(X, y, groups).score(None, y) < 0.35
    assert model.cv_scores_.mean() < 0.4


def test_added_rows_and_classes_vote_at_once_under_the_same_map(rng):
    X, y = rings(rng, 600)
    model = small().fit(X, y)
    before, new = plain_and_learned_points(model, X)[1], rng.normal(6, 0.1, (40, 8))
    model.partial_fit(new[:30], np.full(30, -7))
    assert model.classes_.tolist() == [-7, 0, 1]
    assert model.predict(new[30:]).tolist() == [-7] * 10
    assert model.kneighbors(new[:2], 1).indices.ravel().tolist() == [600, 601]
    np.testing.assert_array_equal(plain_and_learned_points(model, X)[1], before)
    assert model.predict(None)[600:].tolist() == [-7] * 30


def test_rows_of_weight_zero_leave_no_trace_and_keep_their_numbers(rng):
    X, y = rings(rng, 400)
    weights = np.arange(400) >= 100
    model = small().fit(X, y, sample_weight=weights)
    other = small().fit(X * weights[:, None], y * weights, sample_weight=weights)
    np.testing.assert_array_equal(model.predict_proba(X), other.predict_proba(X))
    assert model.kneighbors(X[[250]], 1).indices.tolist() == [[250]]
    with pytest.raises(ValueError, match="weight zero"):
        model.predict(None)


def test_class_weights_find_a_rare_class(rng):
    X = rng.normal(size=(6000, 6))
    y = X[:, 0] + rng.normal(size=6000) > 2.5

    def score(model):
        return balanced_accuracy_score(y[3000:], model.fit(X[:3000], y[:3000]).predict(X[3000:]))

    parameters = {"max_steps": 30, "max_neighbors": 100}
    assert (
        score(small(**parameters))
        < 0.65
        < 0.75
        < score(small(class_weight="balanced", **parameters))
    )


def test_a_thousand_classes(rng):
    y = np.arange(5000) % 1000
    X = np.hstack([rng.normal(0, 9, (1000, 4))[y], np.zeros((5000, 8))]) + rng.normal(
        0, 0.3, (5000, 12)
    )
    model = small(n_components=8, max_steps=80).fit(X[:4000], y[:4000])
    assert model.score(X[4000:], y[4000:]) > 0.85


def test_a_loaded_model_grows_and_cross_validates_like_the_saved_one(tmp_path, rng):
    X, y = rings(rng, 260)
    np.save(tmp_path / "X.npy", X[:200])
    model = small(max_steps=10).fit(
        np.load(tmp_path / "X.npy", mmap_mode="r"), y[:200], np.arange(200) // 2
    )
    gpuknn.save(
        model.partial_fit(X[200:230], y[200:230], groups=range(200, 230)), tmp_path / "model"
    )
    gpuknn.save(model, in_memory := io.BytesIO())
    in_memory.seek(0)
    models = [model, gpuknn.load(tmp_path / "model"), gpuknn.load(in_memory)]
    models = [each.partial_fit(X[230:], y[230:], groups=range(230, 260)) for each in models]
    answers = [each.predict_proba(None) for each in models]
    np.testing.assert_array_equal(answers[1:], answers[:1] * 2)
    rows = [each._state.learned["training_set"].rows for each in models]
    assert [*map(is_read_only_map, rows)] == [True, True, False]


def test_a_column_of_many_categories_that_settles_the_class(rng):
    towns = rng.integers(0, 300, 3000)
    frame, y = pd.DataFrame({"town": towns.astype(str)}), rng.integers(0, 2, 300)[towns]
    model = gpuknn.LearnedKNNClassifier(max_steps=20, random_state=0).fit(frame[:2700], y[:2700])
    assert model.is_learned_
    assert model.score(frame[2700:], y[2700:]) == 1


def test_no_row_is_judged_by_its_own_copy(rng):
    X, y = np.repeat(rng.normal(size=(200, 6)), 3, axis=0), np.repeat(rng.integers(0, 5, 200), 3)
    model = gpuknn.LearnedKNNClassifier(max_steps=40, random_state=0).fit(X, y)
    assert max(model.cv_scores_.max(), model.score(None, y)) < 0.4


def test_it_serves_groups_and_gives_rows_back(rng):
    X = pd.DataFrame({"size": rng.normal(size=900), "town": rng.choice(["Oslo", "Rome"], 900)})
    y, groups = (X["size"] > 0).to_numpy(), np.arange(900) % 30
    model = gpuknn.LearnedKNNClassifier(max_steps=40, outlier_label=False, random_state=0)
    model.fit(X[:800], y[:800], groups[:800]).partial_fit(X[800:], y[800:], groups=groups[800:])
    gpuknn.save(model.remove([3, 4]), file := io.BytesIO())
    file.seek(0)
    for each in (model, gpuknn.load(file)):
        rows = each.kneighbors(X[:1], 29, within=3).indices[0]
        assert set(each.ids_[rows]) == set(range(33, 900, 30))
        assert (each.predict(X, within=groups) == y).mean() > 0.9
        rows, labels = each.get_rows([899, 5])
        assert (rows.tolist(), [*labels]) == (X.iloc[[899, 5]].to_numpy().tolist(), [*y[[899, 5]]])


def test_a_new_row_is_judged_only_in_a_group_that_the_map_never_saw():
    given = TrainingSet(6, None, None, judged=np.array([1, 3, 4, 5]), seed=0)
    assert given.regrouped(np.array([7, 8, 7, 7, 8, 9]), 3).judged.tolist() == [1, 4, 5]
