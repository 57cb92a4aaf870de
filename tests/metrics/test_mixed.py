"""The metrics for text, categories and missing values, against their definitions."""

import math
import pickle
import statistics

import numpy as np
import pandas as pd
import pytest

import gpuknn
from tests.support.frames import FORMS, as_rows, mixed_columns

MIXED = ["heom", "hvdm", "gower"]
CATEGORICAL = {"colour", "size", "flag"}


def literal_term(metric, column, y, is_categorical):
    """The function that gives one column's term for two values, or None if either is missing."""
    present = [value for value in column if value is not None]
    if is_categorical and metric == "hvdm":
        classes = {v: [c for u, c in zip(column, y, strict=True) if u == v] for v in set(present)}
        shares = {v: [cs.count(c) / len(cs) for c in set(y)] for v, cs in classes.items()}
        return lambda a, b: math.dist(shares[a], shares[b]) if a in shares else 1
    if is_categorical or min(present) == max(present):
        return lambda a, b: a != b
    scale = 4 * statistics.pstdev(present) if metric == "hvdm" else max(present) - min(present)
    return lambda a, b: abs(a - b) / scale


def literal_distances(metric, table, y, queries):
    rules = [literal_term(metric, table[name], y, name in CATEGORICAL) for name in table]

    def distance(a, b):
        triples = zip(rules, a, b, strict=True)
        terms = [rule(u, v) for rule, u, v in triples if u is not None and v is not None]
        if metric == "gower":
            return sum(terms) / len(terms) if terms else 1
        return math.sqrt(sum(term**2 for term in terms) + len(rules) - len(terms))

    return np.array([[distance(a, b) for b in as_rows(table)] for a in as_rows(queries)])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("metric", MIXED)
def test_mixed_metrics_follow_their_definitions(engine, rng, metric, form):
    table, y = mixed_columns(rng, 80), rng.integers(0, 3, 80).tolist()
    queries = mixed_columns(rng, 15, colours=("red", "blue", "unseen"))
    for values in queries.values():
        values[0] = None
    queries["height"][1], queries["constant"][1] = 2e6, 5.0
    model = gpuknn.KNeighborsClassifier(metric=metric).fit(FORMS[form](table), y)
    distances, rows = pickle.loads(pickle.dumps(model)).kneighbors(FORMS[form](queries), 80)
    expected = literal_distances(metric, table, y, queries)
    np.testing.assert_allclose(distances, np.take_along_axis(expected, rows, axis=1), rtol=1e-9)
    assert (np.diff(distances) >= 0).all()
    assert (np.sort(rows) == np.arange(80)).all()


@pytest.mark.parametrize("k", [1, 40])
@pytest.mark.parametrize("metric", MIXED)
def test_the_kernel_gives_the_bits_of_the_portable_engine(rng, metric, k):
    tables = [pd.DataFrame(mixed_columns(rng, 1500)).add_suffix(str(copy)) for copy in range(3)]
    X, y = pd.concat(tables, axis=1), rng.integers(0, 20, 1500)
    X.loc[7, "height0"] = 1e30
    answers = []
    for engine in ("portable", "tuned"):
        with gpuknn.config_context(engine=engine):
            model = gpuknn.NearestNeighbors(k, metric=metric).fit(X[:1400], y[:1400])
            distances, rows = model.kneighbors(X[1380:])
            graph = model.radius_neighbors_graph(X[1380:], distances[:, -1], "distance")
        assert model.engine_ == engine
        answers.append([distances, rows, graph.indptr, graph.indices, graph.data])
    for portable, tuned in zip(*answers, strict=True):
        np.testing.assert_array_equal(portable, tuned)


@pytest.mark.parametrize("metric", MIXED)
def test_arrays_with_missing_values_and_declared_categories(lib, metric):
    X = [[0, 0.0], [2, np.nan], [1, 4], [1, 2]]
    params = {"categorical": [0], "y": [0, 1, 0, 0]}
    found = gpuknn.knn(lib(X), lib([[1, 1.0]]), 4, metric=metric, metric_params=params)
    expected = {
        "gower": [0.125, 0.375, 0.625, 1],
        "heom": np.hypot([0, 0, 1, 1], [0.25, 0.75, 0.25, 1]),
        "hvdm": np.hypot([0, 0, 0, 2**0.5], [*(np.array([1, 1, 3]) / 4 / (8 / 3) ** 0.5), 1]),
    }
    np.testing.assert_allclose(lib.back(found.distances)[0], expected[metric])


def test_tables_of_few_distinct_rows_keep_the_order_of_ties(rng):
    X, queries = rng.integers(0, 2, (6000, 2)), rng.integers(0, 3, (40, 2))
    order = np.argsort((queries[:, None] != X).sum(axis=2), axis=1, kind="stable")
    with gpuknn.config_context(engine="tuned"):
        model = gpuknn.NearestNeighbors(metric="hamming").fit(X)
    for k in (3, 6, 7, 2000):
        assert (model.kneighbors(queries, k).indices == order[:, :k]).all()


def test_renaming_classes_changes_no_hvdm_distance(rng):
    X, y = pd.DataFrame(mixed_columns(rng, 200)), rng.integers(0, 7, 200)
    first, second = (gpuknn.knn(X, metric="hvdm", metric_params={"y": each}) for each in (y, -y))
    np.testing.assert_array_equal(first, second)
