"""`KNeighborsClassifierCV`: what it chooses, its probabilities, and its ways of not knowing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import gpuknn
from gpuknn import KNeighborsClassifierCV
from gpuknn.estimators.adaptive import tuned
from gpuknn.search import Index
from gpuknn.voting import tuning
from tests.support import literal_methods as literal, literal_votes, reference
from tests.support.libraries import on_computing_libraries
from tests.support.literal_reducers import make_data
from tests.support.weightings import WEIGHTINGS

SCORES = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "f1_macro": lambda *labels, **options: metrics.f1_score(*labels, average="macro", **options),
}
SCORINGS = [*SCORES, "neg_log_loss"]
X, y = make_data("random", 3)
QUERIES = make_data("random", 3, n_rows=40, seed=1)[0]


def blobs(n_rows, seed, shares=(0.6, 0.3, 0.1)):
    """Overlapping classes of unequal sizes, and the true probabilities of each row."""
    rng, centres = np.random.default_rng(seed), np.array([[0, 0], [1.5, 0], [0, 1.5]])
    labels = rng.choice(3, n_rows, p=shares)
    rows = centres[labels] + rng.normal(size=(n_rows, 2))
    densities = shares * np.exp(-reference.rdist(centres, rows) / 2)
    return rows, labels, densities / densities.sum(axis=1, keepdims=True)


def chosen_weighting(model):
    if model.weights_ != "softmax":
        return WEIGHTINGS[model.weights_]
    return lambda near: np.exp((near[0] - near) / model.temperature_)


def all_answers(model, queries):
    names = "predict", "predict_proba", "predict_set", "score_samples"
    return [getattr(model, name)(queries) for name in names]


def assert_same_model(model, expected, queries=QUERIES):
    for name in ("n_neighbors_", "weights_", "temperature_", "balance_", "cv_scores_"):
        assert_array_equal(getattr(model, name), getattr(expected, name))
    np.testing.assert_equal(all_answers(model, queries), all_answers(expected, queries))


@pytest.mark.parametrize("scoring", SCORES)
@pytest.mark.parametrize("weighted", ["nothing", "classes", "rows"])
@pytest.mark.parametrize(("kind", "n_sampled"), [("random", 80), ("ties", 80), ("ties", 25)])
def test_scores_are_scikit_learns_of_literal_leave_one_out_votes(
    rng, monkeypatch, scoring, weighted, kind, n_sampled
):
    monkeypatch.setattr(tuning, "_SAMPLE_ROWS", n_sampled)
    rows, labels, _ = blobs(80, 0)
    rows = rows.round() if kind == "ties" else rows
    of_classes = {0: 1, 1: 0.5, 2: 4} if weighted == "classes" else None
    of_rows = rng.choice([0.5, 1, 3], 80) if weighted == "rows" else None
    model = KNeighborsClassifierCV(8, scoring=scoring, class_weight=of_classes)
    model.fit(rows, labels, sample_weight=of_rows)
    assert not model.balance_ or (scoring != "accuracy" and not of_classes)
    weights = np.array([*of_classes.values()])[labels] if of_classes else of_rows
    factors = np.bincount(labels)[labels] ** -model.balance_ * (1 if weights is None else weights)
    weigh = chosen_weighting(model)
    winners = literal.leave_out_winners(rows, labels, 8, weigh=weigh, factors=factors)
    expected = np.array([SCORES[scoring](labels, at, sample_weight=weights) for at in winners.T])
    assert_allclose(model.cv_scores_, expected, rtol=1e-12)
    assert model.n_neighbors_ == expected.round(12).argmax() + 1
    assert_array_equal(model.predict(None), winners[:, model.n_neighbors_ - 1])
    votes = literal_votes.winners(
        rows, labels, rows + 0.25, model.n_neighbors_, weigh, factors=factors
    )
    assert_array_equal(model.predict(rows + 0.25), votes)


@pytest.mark.parametrize("weights", ["auto", "uniform", "dudani"])
def test_the_log_loss_is_that_of_the_leave_one_out_probabilities(weights):
    rows, labels, _ = blobs(300, 0)
    model = KNeighborsClassifierCV(20, weights=weights, scoring="neg_log_loss").fit(rows, labels)
    assert model.n_neighbors_ == model.cv_scores_.argmax() + 1 > 5
    # The score is taken before the classes that narrowly outscore the winner are levelled with it.
    loss = metrics.log_loss(labels, model.predict_proba(None))
    assert -model.cv_scores_.max() == pytest.approx(loss, abs=2e-3)
    assert_same_model(clone(model).set_params(scoring="log_loss").fit(rows, labels), model, rows)


def best_stretch(scores):
    ks = np.arange(1, len(scores) + 1)
    return max(scores[(k / 1.45 <= ks) & (ks < k * 1.45)].mean() for k in ks)


def test_auto_takes_the_weighting_with_the_best_stretch_of_k_and_else_the_plainest():
    chosen = set()
    for seed in range(6):
        rows, labels = make_data("random", 12, seed=seed)
        auto, *named = (
            KNeighborsClassifierCV(12, weights=weights).fit(rows, labels)
            for weights in ("auto", "uniform", "distance", "softmax")
        )
        best = max(named, key=lambda model: best_stretch(model.cv_scores_).round(12))
        assert_same_model(auto, best)
        chosen.add(auto.weights_)
    assert len(chosen) > 1
    apart = KNeighborsClassifierCV(9).fit(X + 99 * y[:, None], y)
    assert (apart.weights_, apart.n_neighbors_, apart.temperature_) == ("uniform", 1, None)


def test_balanced_accuracy_gives_a_rare_class_its_say():
    train, test = (blobs(1500, seed, (0.9, 0.05, 0.05))[:2] for seed in (0, 1))
    plain, balanced = (
        metrics.balanced_accuracy_score(test[1], model.fit(*train).predict(test[0]))
        for model in (KNeighborsClassifierCV(), KNeighborsClassifierCV(scoring="balanced_accuracy"))
    )
    assert balanced > plain + 0.1


@pytest.mark.parametrize("scoring", SCORINGS)
@pytest.mark.parametrize("weights", ["auto", "distance", "dudani"])
@pytest.mark.parametrize("kind", ["random", "ties"])
def test_no_class_is_impossible_and_the_likeliest_is_predicted(scoring, weights, kind):
    rows, labels = make_data(kind, 12, n_rows=150)
    model = KNeighborsClassifierCV(12, weights=weights, scoring=scoring).fit(rows, labels)
    for asked in (np.r_[rows, rows + 0.5, rows * 1e6], None):
        shares = model.predict_proba(asked)
        assert shares.min() > 0
        assert_allclose(shares.sum(axis=1), 1)
        assert_array_equal(model.classes_[shares.argmax(axis=1)], model.predict(asked))


@pytest.fixture(scope="module")
def on_blobs():
    return KNeighborsClassifierCV().fit(*blobs(2000, 0)[:2]), *blobs(4000, 1)


def test_probabilities_are_nearly_the_true_ones(on_blobs):
    model, queries, labels, truth = on_blobs
    loss = metrics.log_loss(labels, model.predict_proba(queries))
    assert loss < metrics.log_loss(labels, truth) + 0.03


@pytest.mark.parametrize("confidence", [0.5, 0.8, 0.9, 0.95])
def test_sets_hold_the_true_class_as_often_as_asked(on_blobs, confidence):
    model, queries, labels, _ = on_blobs
    sets = model.predict_set(queries, confidence)
    assert sets[np.arange(len(labels)), labels].mean() == pytest.approx(confidence, abs=0.025)
    assert (sets <= model.predict_set(queries, confidence + 0.01)).all()


def test_a_set_has_the_classes_that_reach_a_quantile_of_the_training_rows():
    model, own = KNeighborsClassifierCV().fit(X, y), y[:, None] == np.unique(y)
    least = np.sort(model.predict_proba(None)[own])[-73]  # 73 = ceil(0.8 * (90 + 1))
    assert_array_equal(model.predict_set(QUERIES, 0.8), model.predict_proba(QUERIES) >= least)
    assert model.predict_set(None, 0.8)[own].sum() == 73
    assert model.predict_set(QUERIES, 0.995).all()  # So few rows cannot rule out any class.


@pytest.mark.parametrize("kind", ["random", "ties"])
@on_computing_libraries
def test_score_samples_ranks_the_mean_distance_to_ten_rows(lib, kind):
    rows, labels = make_data(kind, 2, n_rows=200)
    queries = rows[:30] * 1.25 + 0.1
    usual, theirs = (reference.knn(rows, asked, 10)[0].mean(axis=1) for asked in (None, queries))
    expected = (1 + (usual >= theirs[:, None]).sum(axis=1)) / 201
    model = KNeighborsClassifierCV(12, outlier_label=99, outlier_rate=0.3)
    model.fit(lib(rows), lib(labels))
    assert_allclose(lib.back(model.score_samples(lib(queries))), expected, rtol=1e-15)
    shares = lib.back(model.predict_proba(lib(queries)))
    winners = np.where(expected < 0.3, 99, np.unique(labels)[shares.argmax(axis=1)])
    assert_array_equal(lib.back(model.predict(lib(queries))), winners)
    assert 0 < np.count_nonzero(winners == 99) < 30
    assert lib.back(model.predict_set(lib(queries))).shape == (30, 2)


def test_outlier_rate_is_the_share_of_ordinary_queries_that_are_rejected():
    (rows, labels, _), queries = blobs(2000, 0), blobs(4000, 1)[0]
    model = KNeighborsClassifierCV(10, outlier_label="unknown").fit(rows, labels.astype(str))
    for rate in (0.05, 0.2):
        rejected = model.set_params(outlier_rate=rate).predict(queries) == "unknown"
        assert rejected.mean() == pytest.approx(rate, abs=3 * np.sqrt(rate / 2000))
    assert set(model.predict(queries[:50] + 20)) == {"unknown"}
    assert "unknown" not in model.set_params(outlier_label=None).predict(queries + 20)


def test_each_call_takes_one_search(returns_of):
    searches = returns_of(Index, "nearest")
    model = KNeighborsClassifierCV(outlier_label=0).fit(X, y)
    all_answers(model, QUERIES)
    model.predict_proba_multi_k(QUERIES, [1, 5, 10, 20])
    assert [len(found.indices) for found in searches] == [90] + [40] * 5


def test_rows_beyond_the_sample_are_searched_once_too(returns_of, monkeypatch):
    monkeypatch.setattr(tuning, "_SAMPLE_ROWS", 20)
    searches = returns_of(Index, "nearest")
    KNeighborsClassifierCV().fit(X, y)
    assert [len(found.indices) for found in searches] == [20, 70]


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_batches_give_the_model_of_one_fit(class_weight):
    order = np.argsort(-y, kind="stable")
    weights = order.argsort() % 3
    model = KNeighborsClassifierCV(9, class_weight=class_weight)
    whole = clone(model).fit(X[order], y[order], sample_weight=weights[order])
    for batch in np.split(order, [10, 50, 51]):  # Later batches bring classes that sort first.
        model.partial_fit(X[batch], y[batch], sample_weight=weights[batch])
    assert_same_model(model, whole)


def test_a_large_model_chooses_anew_once_it_has_grown_by_an_eighth(monkeypatch):
    monkeypatch.setattr(tuned, "_ALWAYS_TUNED_ROWS", 10)
    model = KNeighborsClassifierCV(9).fit(X[:80], y[:80])
    scores, far = model.cv_scores_, X[:9] / 100 + 50
    model.partial_fit(far, [-9] * 9)
    assert_array_equal(model.cv_scores_, scores)
    assert model.predict(far).tolist() == [-9] * 9
    assert model.predict_proba(far).argmax(axis=1).tolist() == [0] * 9
    whole = clone(model).fit(np.r_[X[:80], far, X[80:81]], np.r_[y[:80], [-9] * 9, y[80]])
    assert_same_model(model.partial_fit(X[80:81], y[80:81]), whole)


def test_a_vote_that_was_chosen_with_groups_is_chosen_anew_with_them():
    groups = np.arange(len(X)) // 4
    model = KNeighborsClassifierCV(9).fit(X[:40], y[:40], groups=groups[:40])
    with pytest.raises(ValueError, match="groups"):
        model.partial_fit(X[40:], y[40:])
    model.partial_fit(X[40:], y[40:], groups=groups[40:])
    assert_array_equal(model.cv_scores_, KNeighborsClassifierCV(9).fit(X, y, groups).cv_scores_)


@pytest.mark.parametrize("scoring", SCORINGS)
def test_classes_that_are_yet_to_come_have_a_small_probability(scoring):
    model = KNeighborsClassifierCV(9, scoring=scoring).partial_fit(X, y, classes=[-5, 1, 4, 7])
    shares = model.predict_proba(QUERIES)[:, 0]
    assert 0 < shares.min() <= shares.max() < 0.1


def test_several_outputs_share_the_vote_with_the_best_mean_score():
    outputs = np.stack([y, X[:, 0] > X[:, 1]], axis=1)
    model = KNeighborsClassifierCV(9, weights="distance", outlier_label=[-1, -2]).fit(X, outputs)
    each_alone = [
        literal.leave_out_scores(X, each, 9, None, WEIGHTINGS["distance"]) for each in outputs.T
    ]
    assert_allclose(model.cv_scores_, np.mean(each_alone, axis=0))
    assert model.predict([[99, 99, 99]]).tolist() == [[-1, -2]]
    predicted, shares, sets, _ = all_answers(model.set_params(outlier_label=None), QUERIES)
    for output, classes in enumerate(model.classes_):
        assert_array_equal(classes[shares[output].argmax(axis=1)], predicted[:, output])
        assert sets[output].shape == (40, len(classes))


@pytest.mark.parametrize("scoring", SCORINGS)
@pytest.mark.parametrize(
    ("rows", "labels"),
    [(X, y * 0), (X[:2], [0, 1]), (X[:5], range(5)), (X * 0, y), (np.ones((200, 3)), [0, 1] * 100)],
    ids=["one class", "two rows", "singletons", "equal rows", "many equal rows"],
)
def test_degenerate_sets(scoring, rows, labels):
    model = KNeighborsClassifierCV(9, scoring=scoring).fit(rows, list(labels))
    assert np.isfinite(model.cv_scores_).all()
    for asked in (QUERIES, rows, None):
        predicted, shares, sets, typicality = all_answers(model, asked)
        assert_array_equal(model.classes_[shares.argmax(axis=1)], predicted)
        assert_allclose(shares.sum(axis=1), 1)
        assert (shares.min() > 0, typicality.min() > 0, typicality.max() <= 1) == (True,) * 3
        assert sets.shape == shares.shape


def test_equal_rows_give_the_shares_of_the_classes():
    model = KNeighborsClassifierCV().fit(np.ones((1000, 2)), np.arange(1000) < 300)
    assert_allclose(model.predict_proba([[1, 1]]), [[0.7, 0.3]], atol=0.01)
    assert_allclose(model.score_samples([[1, 1], [1, 2]]), [1, 1 / 1001])


@pytest.mark.parametrize("scoring", SCORINGS)
def test_rows_with_no_distance_to_some_or_all_others(scoring):
    rows = X[:, :2].copy()
    rows[:5, 0], rows[5:, 1], rows[-1] = np.nan, np.nan, np.nan
    model = KNeighborsClassifierCV(9, scoring=scoring, metric="nan_euclidean").fit(rows, y)
    predicted, shares, _, typicality = all_answers(model, rows[:-1] + 0.01)
    assert np.isfinite([*model.cv_scores_, *shares.flat, *typicality]).all()
    assert_array_equal(model.classes_[shares.argmax(axis=1)], predicted)
    assert set(predicted[:5]) <= set(y[:5])
    for method in (model.predict, model.predict_proba, model.predict_set, model.score_samples):
        with pytest.raises(ValueError, match="no value in any column"):
            method(rows[-1:])


@pytest.mark.parametrize("scale", [2.0**-90, 2.0**90])
@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss"])
@pytest.mark.parametrize("weights", ["auto", "distance"])
def test_the_units_of_rows_and_weights_change_nothing(scale, scoring, weights):
    model = KNeighborsClassifierCV(9, scoring=scoring, weights=weights)
    expected = clone(model).fit(X, y).predict_proba(QUERIES)
    assert_allclose(model.fit(X * scale, y).predict_proba(QUERIES * scale), expected, rtol=1e-4)
    model.fit(X, y, sample_weight=np.full(len(y), scale))
    assert_allclose(model.predict_proba(QUERIES), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"max_neighbors": 0}, "max_neighbors must be an integer"),
        ({"weights": "best"}, "weights must be one of .'auto'"),
        ({"weights": 3}, "weights must be one of"),
        ({"scoring": "roc_auc"}, "scoring must be one of"),
        ({"scoring": metrics.f1_score}, "scoring must be one of"),
        ({"tie_break": "random"}, "tie_break must be one of"),
        ({"temperature": -1}, "temperature must be"),
        ({"class_weight": {"a": 1}}, "class_weight names"),
        ({"outlier_label": [0, 1]}, "outlier_label has 2 labels"),
        ({"outlier_label": "unknown"}, "of the classes' kind"),
        *(({"outlier_rate": bad}, "outlier_rate must be") for bad in (0, 1, np.nan, "5%")),
    ],
)
def test_a_bad_fit_is_refused_and_changes_nothing(parameters, message):
    model = KNeighborsClassifierCV(**parameters)
    for fit in (model.fit, model.partial_fit):
        with pytest.raises((ValueError, TypeError), match=message):
            fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict_set(X)


def test_bad_questions_are_refused():
    model = KNeighborsClassifierCV().fit(X, y)
    for confidence in (0, 1, 90, np.nan, "0.9"):
        with pytest.raises(ValueError, match="confidence must be"):
            model.predict_set(X, confidence)
    assert [len(each) for each in all_answers(model, X[:0])] == [0] * 4
    with pytest.raises(NotFittedError, match="scoring"):
        model.set_params(scoring="f1_macro").predict(X)
    with pytest.raises(ValueError, match="at least 2 rows"):
        model.fit(X[:1], y[:1])


@pytest.mark.parametrize(
    ("parameters", "arguments"),
    [
        ({"scoring": "neg_log_loss", "outlier_label": -1}, {}),
        ({"scoring": "balanced_accuracy"}, {"groups": np.arange(200) // 5}),
        ({"class_weight": "balanced", "weights": None}, {"sample_weight": np.arange(200) % 3}),
        ({"tie_break": "label"}, {"y": np.arange(400).reshape(200, 2) % 3}),
    ],
)
def test_a_saved_model_answers_and_grows_alike(tmp_path, parameters, arguments):
    (rows, labels, _), queries = blobs(200, 0), blobs(30, 1)[0]
    arguments = {"y": labels} | arguments
    model = KNeighborsClassifierCV(9, **parameters).fit(rows, **arguments)
    gpuknn.save(model, tmp_path / "model")
    loaded = gpuknn.load(tmp_path / "model")
    assert_same_model(loaded, model, queries)
    more = {"X": queries[:9]} | {name: values[:9] for name, values in arguments.items()}
    assert_same_model(loaded.partial_fit(**more), model.partial_fit(**more), queries)


def overlapping(rng, n_rows):
    y = rng.integers(0, 2, n_rows)
    return rng.normal(size=(n_rows, 4)) + 0.6 * y[:, None], y


@pytest.mark.parametrize("n_copies", [2, 12])
def test_no_row_is_judged_by_its_own_copy(lib, n_copies, rng):
    (X, y), (queries, truth) = overlapping(rng, 150), overlapping(rng, 400)
    rows = rng.permutation(np.repeat(np.arange(150), n_copies))
    model = KNeighborsClassifierCV(15, weights="uniform").fit(lib(X[rows]), lib(y[rows]))
    grouped = KNeighborsClassifierCV(15, weights="uniform").fit(lib(X[rows]), lib(y[rows]), rows)
    np.testing.assert_array_equal(lib.back(model.cv_scores_), lib.back(grouped.cv_scores_))
    assert lib.back(model.predict_set(lib(queries)))[np.arange(400), truth].mean() > 0.82
    assert (lib.back(model.score_samples(lib(queries))) < 0.05).mean() < 0.15


def test_rows_that_are_equal_by_chance_judge_each_other(rng):
    X = rng.integers(0, 2, (3000, 8))
    assert KNeighborsClassifierCV(5).fit(X, X.sum(axis=1) % 2).cv_scores_.max() > 0.99


@pytest.mark.parametrize("allowed", [{"within": 3}, {"among": range(400)}], ids=["within", "among"])
def test_a_filter_keeps_the_outlier_rate(allowed, rng):
    (X, y), queries = overlapping(rng, 4000), overlapping(rng, 1000)[0]
    model = KNeighborsClassifierCV(12, weights="uniform", outlier_label=-1)
    model.fit(X, y, np.arange(4000) % 20)
    assert 0.02 < (model.predict(queries, **allowed) == -1).mean() < 0.09
    assert (model.predict(queries + 9, **allowed) == -1).all()
    # So few rows can call no query an outlier.
    assert all((model.predict(queries + 9, among=range(n)) >= 0).all() for n in (1, 2, 12))


def test_too_many_probabilities_are_refused_at_once():
    model = gpuknn.KNeighborsClassifier().fit(np.arange(50_000)[:, None], np.arange(50_000))
    with pytest.raises(ValueError, match="50,000 queries times 50,000 values"):
        model.predict_proba(None)
