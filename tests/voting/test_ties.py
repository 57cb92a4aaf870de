"""Rows that tie for the last places share them, so the order of the rows never matters."""

import tracemalloc
from fractions import Fraction
from itertools import permutations
from typing import NamedTuple

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors
from sklearn.base import clone

import gpuknn
from gpuknn import distributed
from gpuknn.search import Index
from tests.support import literal_methods as literal, literal_votes
from tests.support.libraries import on_computing_libraries
from tests.support.measures import Measure
from tests.support.weightings import WEIGHTINGS, weights_named


class Rows(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    groups: np.ndarray

    def at(self, order):
        return Rows._make(each[order] for each in self)


@pytest.fixture(params=[(60, 2), (300, 2), (300, 5)], ids=["few", "duplicates", "ties"])
def rows(request, rng):
    """On a coarse grid, and sorted by class. Duplicates are counted only if they are many."""
    X = rng.integers(0, 4, request.param).astype(float)
    y = (X[:, 0] + rng.integers(0, 3, len(X))).astype(int) % 4
    return Rows(X, y, rng.choice([0.1, 1, 3], len(X)), rng.integers(0, 9, len(X))).at(y.argsort())


@pytest.fixture
def queries(rng, rows):
    return rng.integers(-1, 8, (25, rows.X.shape[1])) / 2


@pytest.fixture
def order(rng, rows):
    return rng.permutation(len(rows.y))


@pytest.mark.parametrize("k", range(1, 7))
def test_the_shares_are_the_mean_over_all_orders_of_the_rows(k):
    X, y = np.array([[0], [1], [1], [-1], [2], [-2]]), np.array([0, 1, 0, 2, 2, 1])
    orders, total = [*permutations(range(6))], 0
    for order in orders:
        nearest = sorted(order, key=lambda row: abs(X[row, 0]))[:k]
        total += np.bincount(y[nearest], minlength=3)
    expected = [[float(Fraction(int(count), k * len(orders))) for count in total]]
    assert_allclose(literal_votes.shares(X, y, [[0]], k), expected, rtol=1e-15)
    assert_allclose(gpuknn.KNeighborsClassifier(k).fit(X, y).predict_proba([[0]]), expected, 1e-15)


@pytest.mark.parametrize("name", WEIGHTINGS)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_classifiers_in_any_order(rows, queries, order, name, is_weighted):
    model, ks = gpuknn.KNeighborsClassifier(7, weights=weights_named(name)), [1, 2, 4, 7]
    factors = rows.weights if is_weighted else None
    for asked in (queries, None):
        votes = literal_votes.ballots(rows.X, rows.y, asked, 7, WEIGHTINGS[name], factors=factors)
        shares, winners = [v.shares(range(4)) for v in votes], [v.winner() for v in votes]
        tables = []
        for each in (np.arange(len(order)), order):
            X, y, weights, _ = rows.at(each)
            model.fit(X, y, weights if is_weighted else None)
            back = each.argsort() if asked is None else slice(None)
            assert_allclose(model.predict_proba(asked)[back], shares, rtol=1e-12)
            assert_array_equal(model.predict(asked)[back], winners)
            tables.append(model.predict_proba_multi_k(asked, ks)[back])
            assert_array_equal(model.predict_multi_k(asked, ks)[back], tables[0].argmax(axis=2))
        assert_allclose(*tables, rtol=1e-12)
        assert_allclose(tables[0][:, -1], shares, rtol=1e-12)


@on_computing_libraries
def test_on_every_library(lib, rows, queries, order):
    X, y, weights, _ = map(lib, rows.at(order))
    model = gpuknn.KNeighborsClassifier(7).fit(X, y, weights)
    for asked, plain in [(lib(queries), queries), (None, None)]:
        back = order.argsort() if asked is None else slice(None)
        shares = literal_votes.shares(rows.X, rows.y, plain, 7, factors=rows.weights)
        assert_allclose(lib.back(model.predict_proba(asked))[back], shares, rtol=1e-12)
        means = lib.back(gpuknn.KNeighborsRegressor(7).fit(X, weights).predict(asked))[back]
        assert_allclose(means, literal_votes.means(rows.X, rows.weights, plain, 7), rtol=1e-12)


@pytest.mark.parametrize("form", ["sparse", "precomputed", "mapped", "in batches"])
@pytest.mark.parametrize("max_memory", ["1MB", "1GB"])
def test_in_every_form(rows, queries, order, tmp_path, form, max_memory):
    (X, y, *_), asked, model = rows.at(order), queries, gpuknn.KNeighborsClassifier(7)
    if form == "sparse":
        X, asked = sparse.csr_array(X), sparse.csr_array(queries)
    elif form == "precomputed":
        X, asked = Measure().distances(X, X), Measure().distances(X, queries)
        model.set_params(metric=form)
    elif form == "mapped":
        np.save(tmp_path / "X.npy", X)
        X = np.load(tmp_path / "X.npy", mmap_mode="r")
    with gpuknn.config_context(max_memory=max_memory):
        if form == "in batches":
            model.fit(X[:-20], y[:-20]).predict(asked)
            model.partial_fit(X[-20:], y[-20:])
        else:
            model.fit(X, y)
        found = model.predict_proba(asked), model.predict_proba(None)[order.argsort()]
    for shares, plain in zip(found, (queries, None), strict=True):
        assert_allclose(shares, literal_votes.shares(rows.X, rows.y, plain, 7), rtol=1e-12)


def test_several_outputs_in_any_order(rows, queries, order):
    outputs = np.stack([rows.y, rows.groups % 3], axis=1)
    model = gpuknn.KNeighborsClassifier(7).fit(rows.X[order], outputs[order])
    found = zip(outputs.T, model.predict_proba(queries), model.predict(queries).T, strict=True)
    for y, shares, winners in found:
        assert_allclose(shares, literal_votes.shares(rows.X, y, queries, 7), rtol=1e-12)
        assert_array_equal(winners, literal_votes.winners(rows.X, y, queries, 7))


@pytest.mark.parametrize("name", WEIGHTINGS)
def test_regressors_in_any_order(rng, rows, queries, order, name):
    targets = rng.integers(1, 99, (len(order), 2))
    model = gpuknn.KNeighborsRegressor(7, weights=weights_named(name))
    model.fit(rows.X[order], targets[order])
    for asked, back in [(queries, slice(None)), (None, order.argsort())]:
        expected = literal_votes.means(rows.X, targets, asked, 7, WEIGHTINGS[name])
        assert_allclose(model.predict(asked)[back], expected, rtol=1e-12)


def test_sparse_rows_are_edited_through_a_long_tie():
    X, y = np.r_[np.ones((1500, 2)), np.zeros((20, 2))], np.arange(1520) % 3 == 0
    editor = gpuknn.HoldoutEditing(0.1, random_state=0)
    expected = clone(editor).fit(X, y).sample_indices_
    assert_array_equal(editor.fit(sparse.csr_array(X), y).sample_indices_, expected)


def test_under_the_label_rule_the_first_rows_give_the_mean():
    X, y = [[1], [-1], [1], [5]], [1, 2, 6, 0]
    theirs = neighbors.KNeighborsRegressor(2, algorithm="kd_tree").fit(X, y).predict([[0]])
    assert gpuknn.KNeighborsRegressor(2, tie_break="label").fit(X, y).predict([[0]]) == theirs
    assert gpuknn.KNeighborsRegressor(2).fit(X, y).predict([[0]]) == 3 != theirs


@pytest.mark.parametrize(("rule", "first"), [("counts", 2), ("winners", 1)])
def test_aknn_in_any_order(rows, queries, order, rule, first):
    model = gpuknn.AKNNClassifier(9, rule=rule).fit(*rows.at(order)[:2])
    for asked, back in [(queries, slice(None)), (None, order.argsort())]:
        winners, shares = literal.aknn(rows.X, rows.y, asked, 9, rule, first)
        assert_array_equal(model.predict(asked)[back], winners)
        assert_allclose(model.predict_proba(asked)[back], shares, rtol=1e-12)


@pytest.mark.parametrize("radius", ["relative", "absolute"])
@on_computing_libraries
def test_neighbourhoods_in_any_order(lib, rows, queries, order, radius):
    model = gpuknn.NeighborhoodClassifier(0.1, radius=radius, scale=False)
    model.fit(*map(lib, rows.at(order)[:2]))
    for asked, plain, back in [(lib(queries), queries, slice(None)), (None, None, order.argsort())]:
        ballots = literal.nec_ballots(rows.X, rows.y, plain, 0.1, radius)
        assert lib.back(model.predict(asked))[back].tolist() == [each.winner() for each in ballots]


@pytest.mark.parametrize("is_grouped", [False, True])
def test_the_choice_of_a_vote_in_any_order(rows, queries, order, is_grouped):
    plain, shuffled = (
        gpuknn.KNeighborsClassifierCV(9).fit(X, y, groups if is_grouped else None, weights)
        for X, y, weights, groups in (rows, rows.at(order))
    )
    assert (plain.n_neighbors_, plain.weights_) == (shuffled.n_neighbors_, shuffled.weights_)
    assert_allclose(plain.cv_scores_, shuffled.cv_scores_, rtol=1e-12)
    assert_allclose(plain.predict_proba(queries), shuffled.predict_proba(queries), rtol=1e-5)
    assert_array_equal(plain.predict(queries), shuffled.predict(queries))
    assert_array_equal(plain.score_samples(queries), shuffled.score_samples(queries))


@pytest.mark.parametrize("repeat", [False, True])
def test_editing_in_any_order(rows, order, repeat):
    editor = gpuknn.EditedNearestNeighbors(4, repeat=repeat)
    X, y = (np.r_[part, far] for part, far in zip(rows[:2], far_clusters(rows), strict=True))
    order = np.r_[order, len(order) : len(y)]
    kept = clone(editor).fit(X, y).sample_indices_
    assert_array_equal(np.sort(order[editor.fit(X[order], y[order]).sample_indices_]), kept)
    assert 20 < len(kept) < len(y)


def far_clusters(rows):
    """Rows that keep every class alive, since a lost class would keep its first central row."""
    y = np.repeat(range(4), 5)
    return np.full((len(y), rows.X.shape[1]), 100.0) * (1 + y[:, None]), y


def test_the_audit_in_any_order(rows, order):
    audit = gpuknn.audit_labels(*rows.at(order)[:2], n_neighbors=7)
    score, suggested, confidence = map(np.array, zip(*literal.audit(*rows[:2], 7), strict=True))
    assert_allclose(audit.score, score[order], atol=1e-12)
    assert_allclose(audit.confidence, confidence[order], atol=1e-12)
    assert_array_equal(audit.suggested, suggested[order])


@pytest.mark.parametrize("name", ["uniform", "dudani"])
def test_shards_in_any_order(rows, queries, order, name):
    X, y, weights, _ = (da.from_array(each, len(order) * 2 // 3) for each in rows.at(order))
    with dask.config.set(scheduler="synchronous"):
        model = distributed.KNeighborsClassifier(7, weights=name).fit(X, y, weights)
        found = dask.compute(model.predict_proba(queries), model.predict_proba(None))
    for shares, asked in zip(found, (queries, None), strict=True):
        how = 7, WEIGHTINGS[name], "nearest", Measure(), rows.weights
        expected = literal_votes.shares(rows.X, rows.y, asked, *how)
        assert_allclose(shares, expected[order] if asked is None else expected, rtol=1e-12)


def test_a_table_that_is_sorted_by_class(shared_data):
    table = pd.read_csv(shared_data.parent / "files" / "sorted_by_class.csv")
    X, y = pd.get_dummies(table.drop(columns="y"), dtype=float), table["y"]
    assert gpuknn.KNeighborsClassifier(tie_break="label").fit(X, y).score(None, y) < 0.55
    assert gpuknn.KNeighborsClassifier().fit(X, y).score(None, y) == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize(
    "model",
    [gpuknn.KNeighborsClassifier(), gpuknn.KNeighborsRegressor(), gpuknn.AKNNClassifier(5)],
    ids=repr,
)
def test_duplicates_are_counted_and_not_listed(model, returns_of):
    X, y = np.repeat([[0.0], [1], [3]], [100_000, 5, 5], axis=0), np.arange(100_010) >= 30_000
    searches = returns_of(Index, "nearest")
    answer = (
        getattr(clone(model).fit(X, y), "predict_proba", None) or clone(model).fit(X, y).predict
    )
    assert_allclose(answer([[0.25]]).flat[-1], 0.7)
    assert_allclose(answer(None)[0].flat[-1], 70_000 / 99_999)
    assert max(found.indices.shape[1] for found in searches) < 50


def test_queries_that_tie_with_every_row_stay_within_the_budget(rng):
    """A zero vector is as far from one row as from another, under the cosine."""
    X, y = rng.normal(size=(5000, 3)), rng.integers(0, 3, 5000)
    model = gpuknn.KNeighborsClassifier(metric="cosine").fit(X, y)
    queries = np.r_[X[:5], np.zeros((400, 3))]
    expected = literal_votes.shares(X, y, queries[:6], 5, measure=Measure("cosine"))
    model.predict(queries)
    with gpuknn.config_context(max_memory="4MB"):
        tracemalloc.start()
        shares, peak = model.predict_proba(queries), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert_allclose(shares, expected[np.minimum(range(405), 5)], rtol=1e-12)
    assert peak < 4e6
