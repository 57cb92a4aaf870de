"""Each reducer equals its literal definition, on every library and along every route."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
from sklearn.base import clone

import gpuknn
from gpuknn.reduction import hart, multiedit
from gpuknn.search import Index
from tests.support import literal_reducers as literal, literal_votes, reference
from tests.support.measures import Measure
from tests.support.reducers import DEFINED


@cache
def expected(method, *case):
    return DEFINED[method][1](*literal.make_data(*case))


def kept(method, X, y):
    return clone(DEFINED[method][0]).fit(X, y).sample_indices_


@pytest.mark.parametrize("method", DEFINED)
def test_equals_the_definition_on_every_library(lib, method):
    # The other libraries are many times slower, and differ only in their array calls.
    for case in literal.CASES if lib.name == "numpy" else [("ties", 5, 40)]:
        X, y = literal.make_data(*case)
        assert lib.back(kept(method, lib(X), lib(y))).tolist() == expected(method, *case), case


@pytest.mark.parametrize("method", DEFINED)
def test_the_routes_for_large_data_equal_the_definition(method, monkeypatch):
    monkeypatch.setattr(hart, "_PLACES", 3)
    monkeypatch.setattr("gpuknn.search.index._QUERIES_PER_PREPARATION", 2)
    monkeypatch.setattr(multiedit, "_MAX_ENTRIES", 4)
    for case in literal.CASES:
        assert kept(method, *literal.make_data(*case)).tolist() == expected(method, *case), case


@pytest.mark.slow
@pytest.mark.parametrize("method", DEFINED)
def test_a_small_memory_budget_is_kept_and_changes_nothing(method):
    X, y = literal.make_data("random", 2, n_rows=1500)
    X = np.tile(X, 40)  # 1.4MB
    roomy = kept(method, X, y)
    tracemalloc.start()
    try:
        with gpuknn.config_context(max_memory="2MB"):
            frugal = kept(method, X, y)
        assert tracemalloc.get_traced_memory()[1] < 2e6
    finally:
        tracemalloc.stop()
    assert np.array_equal(frugal, roomy)


@pytest.mark.parametrize("seed", range(8))
def test_repeated_editing_of_pure_noise_runs_out_of_neighbours(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 30, (60, 1)), rng.integers(0, 9, 60)
    assert kept("repeated wilson", X, y).tolist() == literal.wilson(X, y, 3, repeat=True)


def test_multiedit_with_many_blocks():
    X, y = literal.make_data("random", 2, n_rows=200)
    found = gpuknn.Multiedit(20, patience=1, random_state=0).fit(X, y).sample_indices_
    assert found.tolist() == literal.multiedit(X, y, 20, 1, 0)


@pytest.mark.parametrize("method", ["shuffled hart", "fcnn"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_condensed_sets_are_consistent(method, metric):
    X, y = literal.make_data("random", 4, n_rows=1500)
    reducer = type(DEFINED[method][0])(metric=metric)
    X_kept, y_kept = reducer.fit_resample(X, y)
    assert len(y_kept) < 0.7 * len(y)
    assert np.array_equal(y_kept[reference.rdist(X_kept, X, metric).argmin(axis=1)], y)


@pytest.mark.parametrize("method", ["hart", "shuffled hart", "fcnn"])
@pytest.mark.parametrize(("n_rows", "n_columns"), [(100, 4), (600, 2), (600, 6)])
def test_condensed_sets_are_consistent_when_tied_rows_share_the_vote(
    rng, method, n_rows, n_columns
):
    X = rng.integers(0, 3, (n_rows, n_columns))
    y = (X.sum(axis=1) // 2 + (rng.random(n_rows) < 0.1)) % 3
    rows = kept(method, X, y)
    # A dead heat among a row's own duplicates goes by the sizes of classes, which change.
    is_clear = np.sort(literal_votes.shares(X, y, X, 1))[:, -1] > 0.5 + 1e-9
    is_right = is_clear & (literal_votes.winners(X, y, X, 1) == y)
    predicted = gpuknn.KNeighborsClassifier(1).fit(X[rows], y[rows]).predict(X)
    assert np.array_equal(predicted[is_right], y[is_right])
    assert len(rows) < np.count_nonzero(is_right)


@pytest.mark.parametrize("method", ["hart", "fcnn"])
def test_conflicting_duplicates_join_without_a_round_each(method, returns_of):
    y, searches = np.arange(6000) % 2, returns_of(Index, "nearest")
    # Class 0 wins the dead heat of all the rows, and would lose with one row fewer.
    assert kept(method, np.ones((len(y), 2)), y).tolist() == [*range(len(y))]
    assert len(searches) < 100


def test_hart_never_measures_the_later_duplicates_of_a_stored_row(rng, monkeypatch):
    X, y, n_members = rng.integers(0, 2, (900, 2)), rng.integers(0, 3, 900), []
    search, expected = Index.nearest, DEFINED["shuffled hart"][1](X, y)

    def counted(index, queries, k, row_filter, *bounds):
        n_members.append(0 if row_filter.among is None else len(row_filter.among))
        return search(index, queries, k, row_filter, *bounds)

    monkeypatch.setattr(Index, "nearest", counted)
    assert kept("shuffled hart", X, y).tolist() == expected
    assert max(n_members) <= 4 * 3  # one for each distinct row and class


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        gpuknn.TWKNNClassifier(random_state=0),
        gpuknn.TWKNNClassifier(multiclass="rest", random_state=0),
        gpuknn.MinimumDistanceClassifier(2, medoid=True, random_state=0),
    ],
    ids=repr,
)
def test_no_part_of_the_rows_is_copied_beyond_the_budget(model):
    X, y = literal.make_data("random", 3, n_rows=1500)
    X, y = np.tile(X + 9 * (y[:, None] > 2), 150), np.where(np.arange(1500) < 1400, y > 2, 2)  # 5MB
    roomy = model.fit(X, y).sample_indices_
    tracemalloc.start()
    try:
        with gpuknn.config_context(max_memory="4MB"):
            frugal = model.fit(X, y).sample_indices_
        assert tracemalloc.get_traced_memory()[1] < 4e6 + X[roomy].nbytes
    finally:
        tracemalloc.stop()
    assert np.array_equal(frugal, roomy)


def test_fcnn_takes_no_row_at_cosine_distance_zero_for_a_duplicate():
    X, y = 1e8 + np.array([[0, 1], [3, 2], [4, 5], [0, 1], [4, 1]]), np.array([0, 1, 1, 1, 1])
    found = gpuknn.FastCondensedNearestNeighbor(metric="cosine").fit(X, y).sample_indices_
    assert found.tolist() == literal.fcnn(X, y, Measure("cosine"))


def test_a_tied_vote_goes_to_the_nearest_class():
    X, y = np.array([[0.0], [1], [3], [50], [51], [52]]), np.array([1, 1, 0, 0, 0, 0])
    assert gpuknn.EditedNearestNeighbors(2).fit(X, y).sample_indices_.tolist() == [0, 1, 3, 4, 5]


@pytest.mark.parametrize("kind", ["random", "ties"])
def test_hart_in_large_blocks_equals_the_definition(kind):
    X, y = literal.make_data(kind, 3, n_rows=700)
    X, y = X[np.argsort(X[:, 0])], y[np.argsort(X[:, 0])]  # Sorted rows make long chain reactions.
    for method in ("hart", "shuffled hart"):
        assert kept(method, X, y).tolist() == DEFINED[method][1](X, y)
