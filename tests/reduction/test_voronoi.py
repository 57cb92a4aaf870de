"""Voronoi condensing equals its definition, and leaves 1-NN's answers as they were."""

from contextlib import nullcontext

import numpy as np
import pytest

import gpuknn
from tests.support import literal_selection as selection


def kept(X, y):
    return gpuknn.VoronoiCondensing().fit(X, y).sample_indices_


def halves(X, rng):
    return (X[:, 0] > np.median(X[:, 0])) ^ (rng.random(len(X)) < 0.03)


def assert_same_answers(X, y, queries):
    rows = kept(X, y)
    whole, part = (gpuknn.KNeighborsClassifier(1).fit(X[at], y[at]) for at in (slice(None), rows))
    np.testing.assert_allclose(part.predict_proba(queries), whole.predict_proba(queries), 1e-14)
    return rows


@pytest.mark.parametrize("n_columns", [1, 2, 3])
@pytest.mark.parametrize("is_lattice", [False, True])
def test_equals_the_definition(rng, n_columns, is_lattice):
    X = rng.integers(0, 6, (30, n_columns)) if is_lattice else rng.normal(size=(30, n_columns))
    y = halves(X, rng)
    assert kept(X, y).tolist() == selection.voronoi(X, y)


def test_rows_on_one_circle_all_touch():
    X = np.indices((5, 5)).reshape(2, -1).T
    assert X[kept(X, (X == 2).all(axis=1))].tolist() == (1 + X[(X < 3).all(axis=1)]).tolist()


@pytest.mark.parametrize("n_columns", [2, 3])
def test_even_tied_queries_keep_their_answers(rng, n_columns):
    X, queries = rng.integers(0, 14, (1500, n_columns)), rng.integers(-4, 32, (4000, n_columns)) / 2
    assert len(assert_same_answers(X, halves(X, rng), queries)) < 1400


CHANGES = {
    "far from the origin": lambda rows: rows + 1e9,
    "tiny": lambda rows: rows * 1e-30,
    "unequal columns": lambda rows: rows * [1, 1e-5],
    "a constant column": lambda rows: np.c_[rows, np.ones(len(rows))],
    "a tilted plane": lambda rows: rows @ [[1.0, 2, 3, 0], [0, 1, -1, 5]],
    "a line": lambda rows: rows[:, :1] * [1, 2, 3],
}


@pytest.mark.parametrize("change", CHANGES)
def test_awkward_rows_keep_their_answers(rng, change):
    X, queries = (CHANGES[change](rng.normal(size=(n, 2))) for n in (1000, 20_000))
    assert len(assert_same_answers(X, halves(X, rng), queries)) < 900


@pytest.mark.parametrize("far", [1e3, 1e5, 1e9])
def test_far_outliers_cost_no_answer_or_are_refused(rng, far):
    X, queries = rng.normal(size=(1000, 2)), rng.normal(size=(20_000, 2))
    X[:3] = [[far, 0], [-far, far], [0, -far]]
    with pytest.raises(ValueError, match="more precision") if far > 1e5 else nullcontext():
        assert_same_answers(X, halves(X, rng), queries)


@pytest.mark.parametrize("apart", [1e-5, 1e-9, 1e-15])
def test_near_duplicates_keep_their_answers(rng, apart):
    X, queries = rng.normal(size=(2, 2000, 2))
    X[:16] = np.repeat(X[:4], 4, axis=0) + apart * rng.normal(size=(16, 2))
    queries[:1600] = np.tile(X[:16], (100, 1)) + apart * rng.normal(size=(1600, 2))
    assert_same_answers(X, halves(X, rng) ^ (np.arange(2000) < 6), queries)


def test_too_many_dimensions_are_refused(rng):
    with pytest.raises(ValueError, match=r"spans 12 or more dimensions.*its 5,000 rows"):
        kept(rng.normal(size=(5000, 12)), np.arange(5000) % 2)
