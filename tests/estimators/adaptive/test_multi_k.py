"""AKNN and the choice of k against their definitions."""

import numpy as np
import pytest

import gpuknn
from gpuknn.search.index import Index
from gpuknn.voting.leaders import leading_ranks
from tests.support import literal_methods as literal, literal_votes, reference
from tests.support.libraries import on_computing_libraries
from tests.support.literal_reducers import CASES, make_data


@pytest.mark.parametrize(("kind", "n_classes"), [*CASES, ("random", 200)])
@pytest.mark.parametrize(
    ("rule", "last", "given", "first"),
    [("counts", 7, None, 2), ("counts", 1, None, 1), ("winners", 8, None, 1), ("winners", 9, 4, 4)],
)
@on_computing_libraries
def test_aknn_follows_the_definition(lib, kind, n_classes, rule, last, given, first):
    X, y = make_data(kind, n_classes, n_rows=160)
    X, y, queries = X[:130], y[:130], X[130:]
    model = gpuknn.AKNNClassifier(last, rule=rule, min_neighbors=given).fit(lib(X), lib(y))
    predicted, shares = (
        lib.back(ask(lib(queries))) for ask in (model.predict, model.predict_proba)
    )
    winners, expected = literal.aknn(X, y, queries, last, rule, first)
    assert np.array_equal(predicted, winners)
    np.testing.assert_allclose(shares, expected, rtol=1e-14)
    assert np.array_equal(np.unique(y)[shares.argmax(axis=1)], predicted)


@pytest.mark.parametrize(("k", "n_classes"), [(2, 2), (63, 3), (64, 2**40), (1100, 4)])
@on_computing_libraries
def test_leading_ranks_at_the_edges_of_their_packing(lib, rng, k, n_classes):
    codes = n_classes - 1 - rng.integers(0, min(n_classes, 4), (2, k))
    found = lib.back(leading_ranks(lib(codes), n_classes))
    for row, ranks in zip(codes.tolist(), found, strict=True):
        steps = range(k - 1, -1, -1 - k // 50)
        assert ranks[steps].tolist() == [row.index(reference.vote(row[: j + 1])) for j in steps]


def test_tied_winners_go_by_neighbour_order_not_by_who_won_first():
    labels = list("abccbb")  # c wins at k = 4; b, met earlier, wins at k = 5.
    model = gpuknn.AKNNClassifier(5, rule="winners", min_neighbors=4)
    assert model.fit(np.arange(6)[:, None], labels).predict([[-1]]).tolist() == ["b"]


@pytest.mark.parametrize("rule", ["counts", "winners"])
def test_aknn_caps_k_at_the_rows_available(rule):
    X, y = make_data("random", 3, n_rows=12)
    capped = gpuknn.AKNNClassifier(100, rule=rule).fit(X, y)
    for queries, k in ((X + 0.5, 12), (None, 11)):
        exact = gpuknn.AKNNClassifier(k, rule=rule).fit(X, y)
        assert np.array_equal(capped.predict_proba(queries), exact.predict_proba(queries))


@pytest.mark.parametrize(("kind", "n_classes"), CASES)
@pytest.mark.parametrize("grouped", [False, True])
@on_computing_libraries
def test_cv_scores_are_leave_one_out_accuracies(lib, rng, kind, n_classes, grouped):
    X, y = make_data(kind, n_classes, n_rows=70)
    groups = rng.integers(-3, 6, len(X)) if grouped else None
    model = gpuknn.KNeighborsClassifierCV(12, weights="uniform")
    model.fit(lib(X), lib(y), lib(groups) if grouped else None)
    expected = literal.leave_out_scores(X, y, 12, groups)
    assert np.array_equal(lib.back(model.cv_scores_), expected)
    assert model.n_neighbors_ == expected.argmax() + 1
    winners = literal_votes.winners(X, y, X + 0.5, model.n_neighbors_)
    assert np.array_equal(lib.back(model.predict(lib(X + 0.5))), winners)


@pytest.mark.parametrize(
    ("parameters", "weigh"),
    [
        ({"weights": "distance"}, lambda near: 1 / near),
        ({"weights": "dudani"}, literal.dudani),
        ({"weights": "softmax", "temperature": 0.5}, lambda near: np.exp((near[0] - near) / 0.5)),
        ({"weights": lambda d: d[:, ::-1]}, lambda near: near[::-1]),
        ({"weights": "uniform", "tie_break": "label"}, None),
    ],
)
def test_cv_scores_follow_the_weights_and_the_tie_rule(parameters, weigh):
    X, y = make_data("random", 5)
    expected = literal.leave_out_scores(
        X, y, 10, None, weigh, parameters.get("tie_break", "nearest")
    )
    assert np.array_equal(
        gpuknn.KNeighborsClassifierCV(10, **parameters).fit(X, y).cv_scores_, expected
    )


def test_groups_keep_duplicates_from_vouching_for_each_other(rng):
    X, y = rng.random((40, 2)).repeat(3, axis=0), rng.integers(0, 2, 40).repeat(3)
    patients = np.arange(40).repeat(3).astype(str)
    assert gpuknn.KNeighborsClassifierCV().fit(X, y).cv_scores_[0] == 1
    assert gpuknn.KNeighborsClassifierCV().fit(X, y, groups=patients).cv_scores_[0] < 0.75


def test_cv_caps_k_at_the_rows_outside_the_largest_group():
    X, y = make_data("random", 2, n_rows=10)
    model = gpuknn.KNeighborsClassifierCV()
    assert len(model.fit(X, y).cv_scores_) == 9
    assert len(model.fit(X, y, groups=[0] * 7 + [1, 1, 2]).cv_scores_) == 3
    with pytest.raises(ValueError, match="at least 2 groups"):
        model.fit(X, y, groups=[4] * 10)
    with pytest.raises(ValueError, match="groups has 3 values"):
        model.fit(X, y, groups=[1, 2, 3])


def test_one_search_serves_every_k(monkeypatch):
    asked, nearest = [], Index.nearest
    monkeypatch.setattr(Index, "nearest", lambda *a, **k: asked.append(a[2]) or nearest(*a, **k))
    X, y = make_data("random", 3)
    gpuknn.KNeighborsClassifierCV(30).fit(X, y)
    gpuknn.AKNNClassifier(20, rule="winners").fit(X, y).predict(X)
    assert asked == [31, 21]  # One more row shows that none ties with the last.
