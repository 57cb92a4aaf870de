"""Chains and template reduction against their definitions."""

import numpy as np
import pytest

import gpuknn
from gpuknn.backend import to_numpy
from gpuknn.estimators import index_of
from gpuknn.reduction import Classes, chains, templates
from gpuknn.search import ScaledIndex
from gpuknn.search.index import Index
from gpuknn.search.queries import by_class
from tests.support import literal_methods as literal, reference
from tests.support.libraries import on_computing_libraries
from tests.support.literal_reducers import CASES, make_data


def kept(X, y, alpha=1.2, **parameters):
    return gpuknn.TemplateReduction(alpha, **parameters).fit(X, y).sample_indices_


@pytest.mark.parametrize(("kind", "n_classes"), CASES)
@pytest.mark.parametrize("against", [None, 7])
@on_computing_libraries
def test_chains_follow_the_definition(lib, kind, n_classes, against):
    X, y = make_data(kind, n_classes)
    found = gpuknn.nearest_neighbor_chains(lib(X), lib(y), against=against)
    indices, distances, lengths = map(lib.back, found)
    table, longest = reference.rdist(X, X), lengths.max()
    assert (indices.shape, distances.shape) == ((len(X), longest), (len(X), longest - 1))
    for row in range(len(X)):
        rivals = np.flatnonzero(y != y[row] if against is None else y == against)
        rows, steps = literal.chain(table, y, row, rivals)
        padding = longest - len(rows)
        assert lengths[row] == len(rows)
        assert indices[row].tolist() == rows + [-1] * padding
        np.testing.assert_array_equal(distances[row], steps[:-1] + [np.nan] * padding)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_chains_never_lengthen(engine, metric):
    X, y = make_data("random", 4, n_rows=2500)
    found = gpuknn.nearest_neighbor_chains(X.round(1), y, metric=metric)
    assert found.lengths.max() > 4
    assert not (np.diff(found.distances, axis=1) > 0).any()


def test_a_chain_can_visit_every_row(monkeypatch):
    X, y = np.arange(60.0)[::-1, None] ** 2, np.array(["odd", "even"] * 30)
    found = gpuknn.nearest_neighbor_chains(X, y, against="even")
    assert found.indices[0].tolist() == list(range(60))
    assert found.lengths[1::2].tolist() == [1] * 30
    monkeypatch.setattr(chains, "MAX_RESULTS", 1000)
    with pytest.raises(ValueError, match="limit of 1,000 results"):
        gpuknn.nearest_neighbor_chains(X, y)


@pytest.mark.parametrize("against", [2, "0", [0, 1]])
def test_against_must_name_a_class(against):
    with pytest.raises(ValueError, match=r"against must be None or one of the classes \[0 1\]"):
        gpuknn.nearest_neighbor_chains([[0], [1]], [0, 1], against=against)


@pytest.mark.parametrize(("kind", "n_classes"), CASES)
@pytest.mark.parametrize("multiclass", ["pairwise", "rest"])
@on_computing_libraries
def test_template_reduction_follows_the_definition(lib, kind, n_classes, multiclass):
    X, y = make_data(kind, n_classes, n_rows=60)
    found = lib.back(kept(lib(X), lib(y), 1.1, multiclass=multiclass))
    assert found.tolist() == literal.template_reduction(X, y, 1.1, multiclass)


@pytest.mark.parametrize("kind", ["random", "ties"])
@on_computing_libraries
def test_classes_with_searches_of_their_own_give_the_same(lib, monkeypatch, kind):
    X, y = make_data(kind, 5)
    monkeypatch.setattr(by_class, "_TERMS_PER_SEARCH", 5000)
    assert lib.back(kept(lib(X), lib(y))).tolist() == literal.template_reduction(X, y, 1.2)


def test_the_test_is_the_strict_product_to_the_last_bit(rng):
    y = np.array([0, 1, 0])
    for d_0, d_1 in np.sort(rng.random((40, 2)))[:, ::-1]:
        for alpha in np.nextafter(d_0 / d_1, [0, d_0 / d_1, np.inf]):
            found = kept([[d_0], [0], [-d_1]], y, alpha, metric="manhattan")
            assert (0 not in found) == (d_0 > alpha * d_1)
    assert kept([[3], [0], [-2]], y, 1.5).tolist() == [0, 1, 2]


def test_a_second_step_of_zero_drops_the_row_at_any_finite_alpha():
    X, y = [[1], [0], [0]], [0, 1, 0]
    assert kept(X, y, 1e300).tolist() == [1, 2]
    assert kept(X, y, np.inf).tolist() == [0, 1, 2]


@pytest.mark.parametrize("multiclass", ["pairwise", "rest"])
def test_row_order_does_not_matter_without_ties(engine, rng, multiclass):
    X, y = make_data("random", 3, n_rows=2000)
    order = rng.permutation(len(X))
    shuffled = order[kept(X[order], y[order], multiclass=multiclass)]
    assert sorted(shuffled) == kept(X, y, multiclass=multiclass).tolist()


def test_many_classes_take_few_searches(monkeypatch):
    calls, nearest = [], Index.nearest
    monkeypatch.setattr(Index, "nearest", lambda *a, **k: calls.append(1) or nearest(*a, **k))
    X, y = make_data("random", 1000, n_rows=5000)
    assert len(kept(X, y)) > 4900
    assert len(calls) < 50


def test_as_many_classes_as_rows():
    y = np.arange(90_000)
    assert len(kept(y[:, None], y)) == len(y)


@pytest.mark.parametrize("kind", ["random", "ties"])
def test_a_large_class_among_many_rare_ones_has_the_same_ratios_by_scaled_search(
    kind, lib, monkeypatch
):
    X, _ = make_data(kind, 1, n_rows=120)
    codes = np.where(np.arange(120) < 36, 1 + np.arange(120) % 12, 0)
    index = index_of(lib(X), "euclidean")

    def ratios():
        with index.place.active():
            classes = Classes(index.place.put(codes), 13)
            return np.maximum(
                to_numpy(templates.chain_ratios(index, classes, "pairwise", 1.1)), 1.1
            )

    expected, searches, search = ratios(), [], ScaledIndex.nearest
    monkeypatch.setattr(templates, "_MANY_CLASSES", 0)
    monkeypatch.setattr(templates, "_CHAINS_PER_SEARCHED_ROW", 1)
    monkeypatch.setattr(ScaledIndex, "nearest", lambda *args: searches.append(1) or search(*args))
    np.testing.assert_array_equal(ratios(), expected)
    assert searches
