"""`shrink` keeps its budget and every class, and judges on rows that a candidate has not seen."""

from dataclasses import astuple

import numpy as np
import pytest
from sklearn import metrics
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuknn
from gpuknn.backend.place import to_numpy
from gpuknn.estimators.selection.shrinking import ShrunkClassifier, trials
from gpuknn.estimators.selection.shrinking.candidates import METHODS, REAL_ROW_METHODS, Source
from gpuknn.metrics import make_metric
from gpuknn.reduction import quantization
from gpuknn.reduction.classes import Classes
from gpuknn.reduction.prototypes import Prototypes
from gpuknn.search.index import Index
from gpuknn.voting import credits
from tests.support.conformance import expected_failures
from tests.support.libraries import on_computing_libraries
from tests.support.literal_reducers import make_data, make_table

X, y = make_data("random", 3, n_rows=100)


def rings(n_rows, seed):
    """A disc inside a ring, which overlap a little, and two columns of noise."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(n_rows, 4))
    return rows, np.hypot(*rows[:, :2].T) + 0.1 * rng.normal(size=n_rows) > 1.2


def indexed(rows, labels):
    codes = np.unique(labels, return_inverse=True)[1]
    return Index.build(rows, make_metric("euclidean")), Classes(codes, codes.max() + 1)


@parametrize_with_checks(
    [ShrunkClassifier(keep=12, random_state=0)], expected_failed_checks=expected_failures
)
def test_conformance(estimator, check, request):
    if "class_weight" not in request.node.name:  # Weights need the votes that haste leaves out.
        request.getfixturevalue("hasty")
    check(estimator)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["random", "ties"])
def test_every_candidate_keeps_its_budget_and_every_class(method, kind, hasty):
    rows, labels = make_data(kind, 12)
    index, classes = indexed(rows, labels)
    for budget in (12, 13, 40, 200):
        found = Source(index, classes, np.arange(len(rows)), 0).candidate(method, budget)
        assert len(found.values) <= budget
        assert set(found.codes) == set(range(12))
        if method in REAL_ROW_METHODS:
            assert np.array_equal(found.values, rows[found.rows])
            assert np.array_equal(found.codes, classes.codes[found.rows])


@pytest.mark.parametrize("method", METHODS)
def test_a_candidate_does_not_see_the_rows_that_judge_it(method, hasty):
    index, classes = indexed(X, y)
    source, is_held = trials.Validation(index, classes, 0, print).folds[0]
    others = indexed(np.where(is_held[:, None], -X, X), y)[0]
    again = Source(others, classes, source.rows, source.seed).candidate(method, 9)
    assert np.array_equal(source.candidate(method, 9).values, again.values)


def test_a_candidate_that_is_clearly_behind_meets_no_more_folds():
    validation = trials.Validation(*indexed(*rings(1000, 0)), 0, lambda _: None)
    full = validation.try_all_rows()
    poor, patient = (validation.try_out("centers", 2, full, max_loss) for max_loss in (0.01, 0.9))
    assert [len(each.credits) for each in (poor, patient)] == [200, 998]
    assert poor.accuracy == pytest.approx(patient.accuracy, abs=0.06)
    assert not poor.is_within(0.01, full)


@pytest.mark.parametrize(
    ("n_rare", "scoring", "weights", "n_folds"),
    [
        (100, "accuracy", None, 1),
        (9000, "balanced_accuracy", None, 1),
        (100, "balanced_accuracy", None, 5),
        (100, "accuracy", np.array([1, 200]), 5),
    ],
)
def test_few_rare_rows_that_carry_the_score_are_all_judged(n_rare, scoring, weights, n_folds):
    rows = np.arange(20_000.0)
    data = indexed(rows[:, None], rows < n_rare)
    assert len(trials.Validation(*data, 0, lambda _: None, scoring, weights).folds) == n_folds


def test_the_drop3_candidate_is_what_the_reducer_keeps():
    source, kept = Source(*indexed(X, y), np.arange(len(y)), 0), gpuknn.DROP().fit(X, y)
    assert np.array_equal(source.candidate("DROP3", len(y)).rows, kept.sample_indices_)


def test_labels_that_are_noise_are_not_judged_learnable(rng):
    rows, labels = rng.normal(size=(300, 20)), rng.integers(0, 2, 300)
    model = gpuknn.shrink(rows, labels, keep=0.9, real_rows=True, random_state=0)
    assert max(model.curve_.accuracies) < 0.62


def test_moving_prototypes_finds_a_boundary_that_the_means_miss(rng):
    rows = rng.normal(size=(600, 2)) @ np.array([[1.0, 1.0], [0.0, 0.3]])
    index, classes = indexed(rows, rows[:, 1] > 0.7 * rows[:, 0] + 0.1)
    means = np.array([rows[classes.codes == code].mean(axis=0) for code in (0, 1)])
    start = Prototypes(means, np.arange(2))
    moved = quantization.move_prototypes(index, classes, np.arange(600), start, rng)

    def accuracy(found):
        return np.mean(index.over(found.values).nearest(rows, 1).indices[:, 0] == classes.codes)

    assert accuracy(start) < 0.85
    assert accuracy(moved) > 0.95


@pytest.mark.parametrize(("keep", "budget"), [(0.29, 29), ("7.5%", 7), (3, 3), (np.int8(20), 20)])
def test_keep_is_a_share_or_a_count_and_is_never_exceeded(keep, budget, hasty):
    model = gpuknn.shrink(X, y, keep=keep, random_state=0)
    assert model.n_samples_fit_ <= budget == sorted(set(model.curve_.sizes))[-2]
    assert set(model.prototype_labels_) == set(y)


def test_a_fiftieth_of_the_rows_is_as_accurate_as_all(monkeypatch):
    monkeypatch.setattr(trials, "_ENOUGH_JUDGED", 1)
    train, test = rings(2000, 0), rings(2000, 1)
    model = gpuknn.shrink(*train, keep="2%", random_state=0)
    assert model.score(*test) >= gpuknn.KNeighborsClassifier().fit(*train).score(*test)
    assert (model.method_, model.sample_indices_) == ("moved centers", None)
    curve = model.curve_
    assert (curve.sizes[-1], curve.methods[-1]) == (2000, "all rows")
    assert curve.accuracies[-1] == model.full_accuracy_
    assert (model.n_samples_fit_, model.accuracy_, model.method_) in zip(
        *astuple(curve), strict=True
    )


@pytest.mark.slow
def test_a_tighter_max_loss_keeps_more_rows_and_both_hold(monkeypatch):
    monkeypatch.setattr(trials, "_ENOUGH_JUDGED", 800)
    train, test, sizes = rings(2000, 0), rings(4000, 1), []
    full = gpuknn.KNeighborsClassifier().fit(*train).score(*test)
    for max_loss in (0.2, 0.04):
        model = gpuknn.shrink(*train, max_loss=max_loss, real_rows=True, random_state=0)
        assert model.accuracy_ >= model.full_accuracy_ - max_loss
        assert model.score(*test) >= full - max_loss - 0.02
        assert np.array_equal(model.prototypes_, train[0][model.sample_indices_])
        sizes.append(model.n_samples_fit_)
    assert sizes[0] < sizes[1] < 1000


def test_the_model_is_plain_knn_on_its_prototypes_with_the_chosen_vote(lib, hasty):
    model = gpuknn.shrink(lib(X[:50], np.float32), lib(y[:50]), keep=6, random_state=0)
    plain = gpuknn.KNeighborsClassifier(
        model.n_neighbors_, weights=model.weights_, temperature=model.temperature_
    ).fit(lib.back(model.prototypes_), lib.back(model.prototype_labels_))
    np.testing.assert_allclose(lib.back(model.predict_proba(lib(X))), plain.predict_proba(X))
    assert model.curve_ == gpuknn.shrink(X[:50].astype("f4"), y[:50], keep=6, random_state=0).curve_


@pytest.mark.parametrize("method", ["moved centers", "medoids", "templates"])
@on_computing_libraries
def test_candidates_have_the_same_bits_on_any_library_and_budget(lib, method, monkeypatch):
    monkeypatch.setattr(quantization, "N_STEPS", 4)
    rows, codes = np.tile(X, 100) * np.arange(300), np.unique(y, return_inverse=True)[1]
    expected = Source(*indexed(rows, y), np.arange(100), 0).candidate(method, 9).values
    with gpuknn.config_context(max_memory="1MB"):
        index = Index.build(lib(rows), make_metric("euclidean"))
        place = index.place
        source = Source(index, Classes(place.put(codes), 3), place.arange(100), 0)
        assert np.array_equal(to_numpy(source.candidate(method, 9).values), expected)


def test_the_searches_do_not_multiply_with_the_classes(rng, hasty, monkeypatch):
    calls, nearest = [], Index.nearest
    monkeypatch.setattr(Index, "nearest", lambda *a, **k: calls.append(1) or nearest(*a, **k))
    labels = np.arange(2000) % 200
    gpuknn.shrink(rng.normal(size=(2000, 2)) + 9 * labels[:, None], labels, keep=1500)
    assert len(calls) < 200


@pytest.mark.parametrize("class_weights", [[1, 1, 1, 1], [1, 0.5, 4, 2]])
def test_the_credits_of_rows_average_to_scikit_learns_scores(rng, class_weights):
    truth, winners = rng.choice(4, 200, p=[0.6, 0.3, 0.1, 0]), rng.integers(0, 4, (200, 3))
    winners[:100], weights = truth[:100, None], np.array(class_weights, float)
    for scoring, score, options in [
        ("accuracy", metrics.accuracy_score, {}),
        ("balanced_accuracy", metrics.recall_score, {"average": "macro", "labels": [0, 1, 2]}),
        ("f1_macro", metrics.f1_score, {"average": "macro"}),
    ]:
        expected = [score(truth, at, sample_weight=weights[truth], **options) for at in winners.T]
        np.testing.assert_allclose(credits(scoring, winners, truth, weights).mean(1), expected)


@pytest.mark.parametrize("goal", [{"scoring": "balanced_accuracy"}, {"class_weight": "balanced"}])
def test_a_rare_class_gets_its_say_if_it_is_asked_for(rng, goal, monkeypatch, tmp_path):
    # Not `hasty`, whose votes heed little but the nearest row, whatever its class weighs.
    monkeypatch.setattr(trials, "_ENOUGH_JUDGED", 600)
    monkeypatch.setattr(quantization, "N_STEPS", 2)
    labels = np.where(rng.random(4000) < 0.1, "rare", "common")
    rows = rng.normal(size=(4000, 2)) + (labels == "rare")[:, None]
    train, test = (rows[:1500], labels[:1500]), (rows[1500:], labels[1500:])
    plain, model = (gpuknn.shrink(*train, keep=150, random_state=0, **each) for each in ({}, goal))
    before, after = (
        metrics.balanced_accuracy_score(test[1], each.predict(test[0])) for each in (plain, model)
    )
    assert after > before + 0.1
    assert model.accuracy_ == pytest.approx(after, abs=0.12)
    gpuknn.save(model, tmp_path / "model")
    assert np.array_equal(
        gpuknn.load(tmp_path / "model").predict_proba(rows), model.predict_proba(rows)
    )


def test_class_weights_multiply_the_votes_of_the_prototypes(hasty):
    weights = {7: 1, 4: 30, 1: 0.25}
    model = gpuknn.shrink(X, y, keep=20, class_weight=weights, random_state=0)
    plain = gpuknn.KNeighborsClassifier(
        model.n_neighbors_, weights=model.weights_, temperature=model.temperature_
    )
    plain.set_params(class_weight=weights).fit(model.prototypes_, model.prototype_labels_)
    assert model.n_neighbors_ > 1
    np.testing.assert_allclose(model.predict_proba(X), plain.predict_proba(X))


def test_class_names_and_units_change_nothing(hasty):
    expected = gpuknn.shrink(X, y, keep=9, random_state=0).predict(X)
    for scale in (2.0**-100, 2.0**100):
        model = gpuknn.shrink(scale * X, (-y).astype(str), keep=9, random_state=0)
        assert np.array_equal(model.predict(scale * X), (-expected).astype(str))


@pytest.mark.parametrize("metric", ["heom", "hvdm", "gower"])
def test_a_table_with_categories_keeps_real_rows(metric, hasty):
    table, labels = make_table(150)
    model = gpuknn.shrink(table, labels, keep=20, metric=metric, random_state=0)
    assert set(model.curve_.methods) == {*REAL_ROW_METHODS, "all rows"}
    assert np.array_equal(model.prototype_labels_, labels[model.sample_indices_])
    assert model.score(table, labels) > 0.45  # Guessing gets a third right.


@pytest.mark.parametrize("goal", [{"keep": 1.0}, {"max_loss": 0}], ids=str)
@pytest.mark.parametrize(
    ("rows", "labels"),
    [(X[:4], [0, 1, 2, 3]), (X[:3], [0, 0, 1]), (X, y * 0), (X * 0, y)],
    ids=["singletons", "three rows", "one class", "equal rows"],
)
def test_degenerate_sets(goal, rows, labels, hasty):
    model = gpuknn.shrink(rows, labels, random_state=0, **goal)
    assert set(model.prototype_labels_) == set(labels)
    assert np.allclose(model.predict_proba(rows).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ({}, "either keep"),
        ({"keep": 5, "max_loss": 0.1}, "not both"),
        ({"keep": 2}, "3 classes needs a row"),
        ({"keep": 5, "scoring": "neg_log_loss"}, "scoring must be one of"),
        ({"keep": 5, "class_weight": {7: 0}}, "no class_weight can be zero"),
        ({"keep": 5, "class_weight": {"a": 2}}, "class_weight names"),
        ({"keep": "2%"}, "3 classes needs a row"),
        *(({"keep": bad}, "keep must be") for bad in (0, -1, 1.5, True, np.nan, "150%", "half")),
        *(({"max_loss": bad}, r"max_loss must be in \[0, 1\)") for bad in (-0.1, 1, np.nan, "1%")),
    ],
)
def test_bad_goals_are_told_what_is_allowed(goal, message):
    with pytest.raises(ValueError, match=message):
        gpuknn.shrink(X, y, **goal)
