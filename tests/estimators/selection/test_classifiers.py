"""Sampling, and the classifiers that keep less than their whole training set."""

import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuknn
from tests.support import literal_reducers as literal, literal_votes, reference
from tests.support.conformance import expected_failures

EDIT_THEN_CONDENSE = [
    gpuknn.EditedNearestNeighbors(),
    gpuknn.CondensedNearestNeighbor(shuffle=False),
]
CLASSIFIERS = [
    gpuknn.SampledKNNClassifier(random_state=0),
    gpuknn.MinimumDistanceClassifier(),
    gpuknn.MinimumDistanceClassifier(2, medoid=True, random_state=0),
    gpuknn.ReducedClassifier(EDIT_THEN_CONDENSE, gpuknn.KNeighborsClassifier(1)),
]
X, y = literal.make_data("random", 3)
QUERIES = literal.make_data("random", 3, seed=1)[0]


def literal_knn(rows, labels, queries, k):
    return literal_votes.winners(rows, labels, queries, k).tolist()


@parametrize_with_checks(CLASSIFIERS, expected_failed_checks=expected_failures)
def test_conformance(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_every_library_gives_the_same_answers(model, lib):
    fitted, on_numpy = clone(model).fit(lib(X), lib(y)), clone(model).fit(X, y)
    predicted = lib.back(fitted.predict(lib(QUERIES)))
    assert np.array_equal(predicted, on_numpy.predict(QUERIES))
    shares = lib.back(fitted.predict_proba(lib(QUERIES)))
    assert np.array_equal(on_numpy.classes_[shares.argmax(axis=1)], predicted)


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
@pytest.mark.parametrize("kind", ["random", "ties"])
def test_neither_class_names_nor_later_changes_to_the_rows_matter(model, kind):
    """Names decide only a dead heat, so they keep their order where rows tie."""
    (rows, labels), factor = literal.make_data(kind, 6), -1 if kind == "random" else 5
    queries, renamed = rows + 0.5, clone(model).fit(rows, factor * labels)
    expected = factor * clone(model).fit(rows, labels).predict(queries)
    rows[:] = 0
    assert np.array_equal(renamed.predict(queries), expected)


def test_a_stratified_sample_has_each_class_in_proportion():
    labels = np.repeat(["a", "b", "c"], [61, 25, 14])
    _, drawn = gpuknn.RandomSampling(0.3, random_state=0).fit_resample(np.eye(100), labels)
    assert np.unique(drawn, return_counts=True)[1].tolist() == [18, 8, 4]


@pytest.mark.parametrize("stratify", [True, False])
def test_every_row_is_as_likely_to_be_drawn(stratify):
    sampler = gpuknn.RandomSampling(0.5, stratify=stratify, random_state=np.random.default_rng(0))
    labels = np.arange(40) % 2
    draws = np.array([sampler.fit(X[:40], labels).sample_indices_ for _ in range(200)])
    assert draws.shape == (200, 20)
    assert np.abs(np.bincount(draws.ravel()) - 100).max() < 28  # four standard deviations
    assert (np.ptp(labels[draws].sum(axis=1)) == 0) == stratify


@pytest.mark.parametrize("case", literal.CASES)
@pytest.mark.parametrize(("fraction", "k"), [(0.3, 5), (1, 4), (0.05, 50)])
def test_sampled_knn_is_plain_knn_on_the_sample_with_k_capped(case, fraction, k):
    rows, labels = literal.make_data(*case)
    model = gpuknn.SampledKNNClassifier(k, fraction=fraction, random_state=4).fit(rows, labels)
    sample = gpuknn.RandomSampling(fraction, random_state=4).fit_resample(rows, labels)
    assert np.array_equal(rows[model.sample_indices_], sample[0])
    assert model.predict(rows).tolist() == literal_knn(*sample, rows, k)


@pytest.mark.parametrize("case", literal.CASES)
def test_one_prototype_is_the_class_mean_or_the_row_nearest_it(case):
    rows, labels = literal.make_data(*case)
    names = np.array(list(dict.fromkeys(labels)))
    means = np.array([rows[labels == name].mean(axis=0) for name in names])
    model = gpuknn.MinimumDistanceClassifier().fit(rows, labels)
    np.testing.assert_allclose(model.prototypes_, means)
    assert np.array_equal(model.prototype_labels_, names)
    assert model.predict(rows).tolist() == literal_knn(means, names, rows, 1)
    medoids = model.set_params(medoid=True).fit(rows, labels).sample_indices_
    assert medoids.tolist() == sorted(literal.central_row(rows, labels, name) for name in names)


@pytest.mark.parametrize("case", literal.CASES)
def test_prototypes_are_the_means_of_their_cells_and_medoids_the_rows_nearest(case):
    rows, labels = literal.make_data(*case)
    model = gpuknn.MinimumDistanceClassifier(6, random_state=0).fit(rows, labels)
    medoids = set()
    for name in model.classes_:
        members = np.flatnonzero(labels == name)
        centers = model.prototypes_[model.prototype_labels_ == name]
        assert len(centers) == min(6, len(np.unique(rows[members], axis=0)))
        table = reference.rdist(centers, rows[members])
        means = [rows[members[table.argmin(1) == cell]].mean(0) for cell in range(len(centers))]
        np.testing.assert_allclose(centers, means)
        medoids |= set(members[table.argmin(axis=0)])
    assert set(model.set_params(medoid=True).fit(rows, labels).sample_indices_) == medoids


@pytest.mark.parametrize("n_prototypes", [1, 3])
def test_prototypes_of_a_table_with_categories_are_its_rows(n_prototypes):
    table, labels = literal.make_table()
    model = gpuknn.MinimumDistanceClassifier(n_prototypes, metric="gower", random_state=0)
    rows = model.fit(table, labels).sample_indices_
    assert len(rows) == 1 + 3 * n_prototypes
    plain = gpuknn.KNeighborsClassifier(1, metric="gower").fit(table, labels)
    distances, ranked = plain.kneighbors(table, len(table))
    by_row = np.take_along_axis(distances, ranked.argsort(axis=1), axis=1)
    expected = [literal_votes.ballot(each[rows], labels[rows], 1).winner() for each in by_row]
    assert model.predict(table).tolist() == expected


def test_k_means_finds_clusters_that_lie_far_apart(rng):
    spots = 1000.0 * np.arange(6)
    rows = np.repeat(spots, [200, 5, 5, 5, 5, 5])[:, None] + rng.normal(size=(225, 1))
    model = gpuknn.MinimumDistanceClassifier(6, random_state=0).fit(rows, np.zeros(225))
    np.testing.assert_allclose(np.sort(model.prototypes_[:, 0]), spots, atol=2)


def test_reduced_classifier_reduces_in_turn_and_caps_k():
    edited = np.array(literal.wilson(X, y, 3))
    left = edited[literal.hart(X[edited], y[edited], range(len(edited)))]
    for k in (1, 80):
        model = gpuknn.ReducedClassifier(EDIT_THEN_CONDENSE, gpuknn.KNeighborsClassifier(k))
        assert np.array_equal(model.fit(X, y).sample_indices_, left)
        assert model.predict(QUERIES).tolist() == literal_knn(X[left], y[left], QUERIES, k)
        assert model.classifier.n_neighbors == k


def test_reduced_classifier_takes_other_libraries_estimators():
    model = gpuknn.ReducedClassifier([SMOTE(random_state=0), gpuknn.TomekLinks()], LinearSVC())
    assert model.fit(X, y).score(X, y) > 0.7
    assert model.sample_indices_ is None
    assert not hasattr(model, "predict_proba")
    with pytest.raises(TypeError, match="fit_resample"):
        model.set_params(reducers=[LinearSVC()]).fit(X, y)


def test_reduced_classifier_can_be_tuned():
    model = gpuknn.ReducedClassifier(gpuknn.RandomSampling(), gpuknn.KNeighborsClassifier())
    grid = {"reducers__fraction": [0.01, 1.0], "classifier__n_neighbors": [5]}
    search = GridSearchCV(model.set_params(reducers__random_state=0), grid, cv=2).fit(X, y)
    assert search.best_estimator_.n_samples_fit_ == (
        len(X) if search.best_params_["reducers__fraction"] == 1 else 3
    )
