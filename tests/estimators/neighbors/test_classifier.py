"""`KNeighborsClassifier`: weights, ties, labels, several outputs and bad input."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn import neighbors
from sklearn.exceptions import NotFittedError

import gpuknn
from gpuknn import KNeighborsClassifier
from gpuknn.voting import vote
from tests.support import literal_votes, reference
from tests.support.libraries import on_computing_libraries
from tests.support.weightings import WEIGHTINGS, weights_named


def column(values):
    return np.reshape(values, (-1, 1))


@pytest.fixture
def tied(rng):
    """Rows, labels and queries on a grid, where distances and votes often tie."""
    return rng.integers(0, 6, (70, 2)), rng.integers(0, 4, 70), rng.integers(0, 7, (40, 2))


@pytest.mark.parametrize("tie_break", ["nearest", "label"])
@pytest.mark.parametrize("name", WEIGHTINGS)
def test_every_weighting_and_tie_rule_at_every_k(lib, tied, name, tie_break):
    X, y, queries = tied
    how = WEIGHTINGS[name], tie_break
    expected = np.transpose([literal_votes.winners(X, y, queries, k, *how) for k in range(1, 9)])
    model = KNeighborsClassifier(8, weights=weights_named(name), tie_break=tie_break)
    model.fit(lib(X), lib(y))
    assert (lib.back(model.predict_multi_k(lib(queries), range(1, 9))) == expected).all()
    assert (lib.back(model.predict_multi_k(lib(queries), [6, 2])) == expected[:, [5, 1]]).all()
    assert (lib.back(model.predict(lib(queries))) == expected[:, -1]).all()
    shares = lib.back(model.predict_proba(lib(queries)))
    np.testing.assert_allclose(shares, literal_votes.shares(X, y, queries, 8, *how), rtol=1e-12)
    assert (shares.argmax(axis=1) == expected[:, -1]).all()
    for ks in ([6, 2], [8, 1, 3, 3, 5]):
        by_k = lib.back(model.predict_proba_multi_k(lib(queries), ks))
        tables = np.stack([literal_votes.shares(X, y, queries, k, *how) for k in ks], axis=1)
        np.testing.assert_allclose(by_k, tables, rtol=1e-12, strict=True)
        assert (by_k.argmax(axis=2) == expected[:, np.subtract(ks, 1)]).all()


def test_class_and_sample_weights_multiply_and_zero_leaves_a_row_out(lib, rng, tied):
    X, y, queries = tied
    of_rows, of_classes = rng.integers(0, 3, len(X)) / 2, {0: 2, 1: 0, 2: 1, 3: 0.5}
    weights = of_rows * [of_classes[label] for label in y]
    kept = np.flatnonzero(weights)
    rows = kept[reference.knn(X[kept], queries, 5)[1]]
    model = KNeighborsClassifier(class_weight=of_classes).fit(lib(X), lib(y), lib(of_rows))
    assert (lib.back(model.kneighbors(lib(queries), return_distance=False)) == rows).all()
    assert model.kneighbors_graph(lib(queries)).shape == (40, 70)
    expected = literal_votes.winners(X[kept], y[kept], queries, 5, factors=weights[kept]).tolist()
    assert lib.back(model.predict(lib(queries))).tolist() == expected
    with pytest.raises(ValueError, match="rows of weight zero"):
        model.predict(None)


def test_balanced_classes_have_equal_votes_in_total():
    model = KNeighborsClassifier(4, class_weight="balanced")
    model.fit(column([0, 1, 2, 3]), [0, 0, 0, 1], sample_weight=[1, 2, 3, 4])
    np.testing.assert_allclose(model.predict_proba([[0]]), [[0.5, 0.5]])


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_the_label_rule_gives_the_answers_of_scikit_learn(rng, weights, n_outputs):
    X, queries = rng.normal(size=(90, 3)), rng.normal(size=(30, 3))
    y = rng.choice(["a", "b", "c"], (90, n_outputs)).squeeze()
    ours = KNeighborsClassifier(4, weights=weights, tie_break="label").fit(X, y)
    theirs = neighbors.KNeighborsClassifier(4, weights=weights).fit(X, y)
    for asked in (queries, None):
        np.testing.assert_array_equal(ours.predict(asked), theirs.predict(asked))
        np.testing.assert_allclose(ours.predict_proba(asked), theirs.predict_proba(asked))
    np.testing.assert_array_equal(ours.classes_, theirs.classes_)
    assert ours.outputs_2d_ == theirs.outputs_2d_


def test_renaming_classes_of_unequal_sizes_changes_no_prediction(tied):
    (X, _, queries), y = tied, np.repeat(range(4), [16, 19, 17, 18])
    names = np.array([7, -1, 9, 0])
    plain, renamed = (KNeighborsClassifier(6).fit(X, each) for each in (y, names[y]))
    assert (names[plain.predict(queries)] == renamed.predict(queries)).all()


@pytest.mark.parametrize("y", [[1, 0], [0, 1]])
def test_a_tied_vote_goes_to_the_nearest(y):
    assert KNeighborsClassifier(2).fit(column([1, 4]), y).predict([[0]]).tolist() == y[:1]


@pytest.mark.parametrize(("y", "winner"), [("bac", "a"), ("cba", "b"), ("baa", "a"), ("abb", "b")])
def test_a_tie_of_equally_near_classes_goes_to_the_larger_and_then_to_the_first(y, winner):
    assert KNeighborsClassifier(1).fit(column([-1, 1, 9]), list(y)).predict([[0]]) == [winner]


def test_exact_matches_alone_count():
    model = KNeighborsClassifier(3, weights="distance").fit(column([5, 5, 6]), [0, 1, 1])
    assert model.predict_proba([[5]]).tolist() == [[0.5, np.nextafter(0.5, 1)]]  # the larger wins


def test_score_is_the_weighted_share_of_rows_that_are_wholly_right(lib):
    X, y = lib(column([0, 1, 5, 9])), np.array([0, 0, 1, 2])
    model = KNeighborsClassifier(1).fit(X, lib(y))
    assert model.score(X, lib([0, 0, 1, 1]), lib([1, 1, 1, 5])) == 3 / 8
    assert model.score(None, y) == 0.5
    model.fit(X, lib(np.stack([y, y], axis=1)))
    assert model.score(X, lib([[0, 0], [0, 1], [1, 1], [0, 2]])) == 0.5


@pytest.mark.parametrize(
    "y",
    [
        ["b", "007", "a"],
        np.array(["b", "007", "a"], object),
        [True, False, True],
        [-3, 2**40, -7],
        np.uint8([255, 0, 1]),
        [2.0, -1.0, 0.0],
        [4, 4, 4],
        pd.Categorical(["low", "high", "low"], ["low", "high", "unused"]),
        pd.Series([3, 1, 2], index=[2, 1, 0], dtype="category"),
        pd.Series([3, 1, 2], dtype="Int64"),
        pd.Series([True, False, True], dtype="boolean"),
    ],
)
def test_labels_come_back_as_given(y):
    X = column([0, 1, 2])
    predicted = KNeighborsClassifier(1).fit(X, y).predict(X)
    assert predicted.tolist() == list(y)
    assert predicted.dtype == np.asarray(y).dtype


@pytest.mark.parametrize(
    "names",
    [
        np.int8([127, -128, 0]),
        np.uint64([2**64 - 1, 2**64 - 3]),
        np.int64([-(2**63), 1 - 2**63]),
        np.float16([-0.0, 2048, -3]),
        np.float64([1e300, 1e18, 2]),
        np.array([True]),
        np.array(["b", "é", "B", ""], object),
        np.array(["b", "é", "B", ""], "T"),
        np.array([b"b", b"a"]),
        np.array(["2020-01-02", "1960-05-06"], "M8[D]"),
    ],
    ids=lambda names: str(names.dtype),
)
def test_classes_are_those_that_sorting_finds(rng, names):
    y = names[rng.permutation(20) % len(names)]
    model = KNeighborsClassifier(1).fit(X := column(range(20)), y)
    np.testing.assert_array_equal(model.classes_, np.unique(y), strict=True)
    np.testing.assert_array_equal(model.predict(X), y, strict=True)


def test_many_classes_vote_in_bounded_memory():
    y = np.arange(90_000)
    model, queries = KNeighborsClassifier(3).fit(column(y), y), column(y[:50_000] + 0.25)
    model.predict(queries)
    with gpuknn.config_context(max_memory="20MB"):
        tracemalloc.start()
        predicted = model.predict(queries)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (predicted == y[:50_000]).all()
    assert peak < 20e6


GOOD = {"X": column([0, 1, 2]), "y": [0, 1, 1]}


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({"n_neighbors": 0}, {}, "n_neighbors must be an integer of at least 1"),
        ({"weights": "near"}, {}, "weights must be one of"),
        ({"tie_break": "random"}, {}, "tie_break must be one of"),
        ({"temperature": 0}, {}, "temperature must be"),
        ({"algorithm": "lsh"}, {}, "algorithm must be one of"),
        ({"class_weight": {0: 1, "1": 2}}, {}, r"class_weight names \['1'\]"),
        ({"class_weight": {0: -1}}, {}, "finite weights of 0 or more"),
        ({"class_weight": "balanced"}, {"y": [[0, 1]] * 3}, "one column"),
        ({}, {"X": np.empty((0, 1)), "y": []}, "X has no training rows"),
        ({}, {"X": column([0, np.nan, 2])}, "X contains NaN at row 1, column 0"),
        ({}, {"X": column([0, 1, -np.inf])}, "X contains infinity at row 2"),
        ({}, {"X": [0, 1, 2]}, "Reshape your data"),
        ({}, {"X": [[0], [1, 2], [3]]}, "X must be a table of numbers"),
        ({}, {"y": [0, 1]}, "X has 3 rows, but y has 2"),
        ({}, {"y": [0, np.nan, 1]}, "missing label .* at row 1"),
        ({}, {"y": [0, None, 1]}, "missing label .* at row 1"),
        ({}, {"y": ["a", "b", np.nan]}, "missing label .* at row 2"),
        ({}, {"y": pd.Series(["a", None, "b"], dtype="string")}, "missing label .* at row 1"),
        ({}, {"y": np.ma.array([0, 1, 1], mask=[0, 0, 1])}, "missing label .* at row 2"),
        ({}, {"y": [0, 0.5, 1]}, "a fraction at row 1"),
        ({}, {"sample_weight": [1, -1, 1]}, "negative, NaN or infinite at row 1"),
        ({}, {"sample_weight": [0, 0, 0]}, "Every sample_weight is zero"),
    ],
)
def test_a_bad_fit_is_refused_and_changes_nothing(params, arguments, message):
    model = KNeighborsClassifier(**params)
    with pytest.raises(ValueError, match=message):
        model.fit(**(GOOD | arguments))
    with pytest.raises(NotFittedError):
        model.predict([[0]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.predict(None), "n_neighbors <= 2, .* left out"),
        (lambda model: model.kneighbors([[0]], 4), "n_neighbors <= 3"),
        (lambda model: model.predict(np.zeros((1, 2))), "X has 2 features, .* expecting 1"),
        (lambda model: model.predict([[0, 0]]), "X has 2 columns"),
        (lambda model: model.predict([[np.nan]]), "NaN at row 0"),
        (lambda model: model.predict_multi_k([[0]], []), "one or more values of k"),
        (lambda model: model.predict_multi_k([[0]], [1, 0]), "Each of ks"),
        (lambda model: model.score([[0]], ["0"]), "labels of the kind given"),
        (lambda model: model.set_params(weights=np.zeros_like).predict([[0]]), "zero weights"),
    ],
)
def test_bad_questions_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(KNeighborsClassifier(3).fit(**GOOD))


def test_no_queries_give_empty_answers():
    model = KNeighborsClassifier(2).fit(**GOOD)
    assert model.predict(np.empty((0, 1))).shape == (0,)
    assert model.predict_proba(np.empty((0, 1))).shape == (0, 2)


@pytest.mark.parametrize("tie_break", ["nearest", "label"])
@pytest.mark.parametrize(
    ("k", "n_classes"), [(2, 2), (7, 127), (64, 5), (20, 3), (6, 128), (4, 70_000)]
)
@on_computing_libraries
def test_many_queries_vote_as_each_does_alone(lib, rng, k, n_classes, tie_break):
    codes = rng.choice([0, 1, n_classes // 2, n_classes - 1], (600, k))
    expected = [reference.vote(row, tie_break=tie_break) for row in codes.tolist()]
    assert lib.back(vote.winners(lib(codes), None, n_classes, tie_break)).tolist() == expected
