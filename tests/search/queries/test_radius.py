"""All rows within a radius, against the full table of distances."""

import tracemalloc

import numpy as np
import pytest

import gpuknn
from gpuknn.backend.place import to_numpy
from gpuknn.metrics import Minkowski
from gpuknn.search.index import Index
from gpuknn.search.queries import radius
from gpuknn.search.queries.radius import map_within, within
from tests.support import reference
from tests.support.libraries import on_computing_libraries


def members_by_query(index, queries, radii):
    found = {}
    for members in within(index, queries, radii):
        members = members._replace(rdist=index.metric.to_distances(members.rdist))
        for query, count, distances, rows in zip(*map(to_numpy, members), strict=True):
            assert query not in found
            assert (rows[count:] == -1).all()
            assert np.isinf(distances[count:]).all()
            found[query] = distances[:count].tolist(), rows[:count].tolist()
    return [found[query] for query in range(len(found))]


def expected_members(X, queries, radii):
    distances, rows = reference.knn(X, queries, len(X) - (queries is None))
    inside = distances <= np.reshape(radii, (-1, 1))
    return [(d[i].tolist(), r[i].tolist()) for d, r, i in zip(distances, rows, inside, strict=True)]


def test_each_query_gets_the_rows_within_its_own_radius(lib, rng):
    X, queries = rng.normal(size=(300, 3)).round(1), rng.normal(size=(20, 3)).round(1)
    # Radii that equal a distance exactly, and the extremes.
    radii = reference.knn(X, queries, 300)[0][np.arange(20), rng.integers(0, 300, 20)]
    radii[:3] = 0, 1e200, np.inf
    index = Index.build(lib(X), Minkowski())
    found = members_by_query(index, lib(queries), index.place.put(radii))
    assert found == expected_members(X, queries, radii)


@pytest.mark.parametrize("max_memory", ["1MB", "1GB"])
def test_uneven_neighbourhoods_of_the_rows_themselves(engine, rng, max_memory):
    X = (rng.normal(size=(600, 2)) ** 3).round(1)
    with gpuknn.config_context(max_memory=max_memory):
        found = members_by_query(Index.build(X, Minkowski()), None, 0.3)
    assert found == expected_members(X, None, 0.3)


@pytest.mark.parametrize(("n_rows", "n_queries"), [(1, None), (5, 0), (50, 500)])
def test_map_within_joins_answers_in_query_order(rng, n_rows, n_queries):
    X = rng.normal(size=(n_rows, 2))
    queries = None if n_queries is None else rng.normal(size=(n_queries, 2))
    (counts,) = map_within(Index.build(X, Minkowski()), queries, 1, lambda some: (some.counts,))
    assert counts.tolist() == [len(rows) for _, rows in expected_members(X, queries, 1)]


@pytest.mark.parametrize("is_own", [False, True])
@on_computing_libraries
def test_a_neighbourhood_beyond_the_budget_is_gathered_in_spans(lib, rng, monkeypatch, is_own):
    monkeypatch.setattr(radius, "_BYTES_PER_PLACE", 4000)
    X = rng.integers(0, 9, (400, 2)).astype(float)
    queries = None if is_own else X[:3] + 0.5
    radii = np.full(400 if is_own else 3, 0.5)
    radii[:3] = 6, np.inf, 8
    with gpuknn.config_context(max_memory="1MB"):
        index = Index.build(lib(X), Minkowski())
        found = members_by_query(index, None if is_own else lib(queries), index.place.put(radii))
    assert found == expected_members(X, queries, radii)


def test_a_huge_neighbourhood_takes_a_few_numbers_for_each_member(rng):
    X = rng.random((200_000, 2))
    with gpuknn.config_context(engine="tuned", device="cpu", max_memory="2MB"):
        model = gpuknn.RadiusNeighborsClassifier(2.0).fit(X, np.arange(len(X)) % 4 == 0)
        model.predict(X[:1])
        tracemalloc.start()
        shares = model.predict_proba(X[:1])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert shares.tolist() == [[0.75, 0.25]]
    assert peak < 2e6 + 56 * len(X)
