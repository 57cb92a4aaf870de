"""All rows within a radius, against the full table of distances."""

import numpy as np
import pytest

import gpuknn
from gpuknn.backend.place import to_numpy
from gpuknn.search.index import Index
from gpuknn.search.metrics import Minkowski
from gpuknn.search.radius import map_within, within
from tests import reference


def members_by_query(index, queries, radii):
    found = {}
    for members in within(index, queries, radii):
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
