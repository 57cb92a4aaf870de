"""NEC and FK3N against their definitions."""

import numpy as np
import pytest
from sklearn.base import clone

import gpuknn
from gpuknn.estimators.adaptive import neighborhood
from gpuknn.search.queries import by_class
from tests.support import literal_methods as literal, reference
from tests.support.libraries import on_computing_libraries
from tests.support.literal_reducers import CASES, make_data
from tests.support.measures import Measure

RADII = [("relative", 0.1), ("absolute", 0.3)]


def split(kind, n_classes, n_rows=90):
    X, y = make_data(kind, n_classes, n_rows + 25)
    return X[:n_rows], y[:n_rows], X[n_rows:]


def assert_votes(model, queries, y, voters, back=np.asarray):
    """`model` gives the vote of each query's `voters`, which are in neighbour order."""
    shares, classes = back(model.predict_proba(queries)), np.unique(y)
    expected = [[np.mean(y[rows] == label) for label in classes] for rows in voters]
    np.testing.assert_allclose(shares, expected, rtol=1e-15)
    winners = [reference.vote(y[rows]) for rows in voters]
    assert back(model.predict(queries)).tolist() == winners == classes[shares.argmax(1)].tolist()


def assert_ballots(model, queries, y, ballots, back=np.asarray):
    shares, classes = back(model.predict_proba(queries)), np.unique(y)
    np.testing.assert_allclose(shares, [each.shares(classes) for each in ballots], rtol=1e-15)
    winners = [each.winner() for each in ballots]
    assert back(model.predict(queries)).tolist() == winners == classes[shares.argmax(1)].tolist()


@pytest.mark.parametrize(("kind", "n_classes"), CASES)
@pytest.mark.parametrize(("radius", "delta"), RADII)
@on_computing_libraries
def test_nec_follows_the_definition(lib, kind, n_classes, radius, delta):
    X, y, queries = split(kind, n_classes)
    model = gpuknn.NeighborhoodClassifier(delta, radius=radius).fit(lib(X), lib(y))
    rows, asked = literal.scaled(X, queries)
    ballots = literal.nec_ballots(rows, y, asked, delta, radius)
    assert_ballots(model, lib(queries), y, ballots, lib.back)


@pytest.mark.parametrize(("kind", "n_classes"), CASES)
@pytest.mark.parametrize(("k", "radius", "delta"), [(10, *RADII[0]), (7, *RADII[1])])
@on_computing_libraries
def test_fk3n_follows_the_definition(lib, kind, n_classes, k, radius, delta):
    X, y, queries = split(kind, n_classes)
    model = gpuknn.FK3NClassifier(k, delta=delta, radius=radius).fit(lib(X), lib(y))
    rows, asked = literal.scaled(X, queries)
    voters = literal.fk3n_voters(rows, y, asked, k, delta, radius)
    assert_votes(model, lib(queries), y, voters, lib.back)


@pytest.mark.parametrize("kind", ["random", "ties"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize(
    ("radius", "delta"), [("relative", 0), ("relative", 0.2), ("relative", 1), ("absolute", 1)]
)
def test_training_rows_are_judged_by_the_others(monkeypatch, kind, metric, radius, delta):
    monkeypatch.setattr(by_class, "_TERMS_PER_SEARCH", 300)
    X, y = make_data(kind, 4, n_rows=60)
    parameters = {"delta": delta, "radius": radius, "metric": metric, "scale": False}
    model = gpuknn.NeighborhoodClassifier(**parameters).fit(X, y)
    assert_ballots(model, None, y, literal.nec_ballots(X, y, None, delta, radius, Measure(metric)))
    model = gpuknn.FK3NClassifier(6, **parameters).fit(X, y)
    assert_votes(model, None, y, literal.fk3n_voters(X, y, None, 6, delta, radius, Measure(metric)))


@pytest.mark.parametrize("k", [1, 2, 45, 90])
def test_fk3n_at_any_k(k):
    X, y, queries = split("ties", 3)
    model = gpuknn.FK3NClassifier(k, scale=False).fit(X, y)
    assert_votes(model, queries, y, literal.fk3n_voters(X, y, queries, k, 0.1, "relative"))


def test_fk3n_on_large_sets_of_equal_profiles(engine):
    X, y = make_data("random", 2, n_rows=900)
    X[:, 0] += y
    model = gpuknn.FK3NClassifier(scale=False).fit(X[:500], y[:500])
    assert model._state.learned["profiles"].holders.sizes.max() > 100
    voters = literal.fk3n_voters(X[:500], y[:500], X[500:], 10, 0.1, "relative")
    assert_votes(model, X[500:], y[:500], voters)


def test_a_tie_goes_to_the_tied_class_met_first_even_behind_a_loser():
    model = gpuknn.NeighborhoodClassifier(9, radius="absolute", scale=False)
    for y in ("abccb", "acbbc"):
        assert model.fit(np.arange(5)[:, None], list(y)).predict([[-1]]).tolist() == [y[1]]


def test_an_absolute_radius_holds_the_nearest_rows_at_least():
    model = gpuknn.NeighborhoodClassifier(radius="absolute").fit([[0], [4], [9]], [0, 1, 1])
    assert model.predict_proba([[-50], [1]]).tolist() == [[1, 0], [1, 0]]


@pytest.mark.parametrize("estimator", [gpuknn.NeighborhoodClassifier, gpuknn.FK3NClassifier])
def test_scaling_undoes_the_units_of_the_columns(estimator):
    X, y, queries = split("random", 3)
    units = 2.0 ** np.array([-90, 0, 90])
    expected = estimator().fit(X, y).predict_proba(queries)
    assert np.array_equal(estimator().fit(X * units, y).predict_proba(queries * units), expected)
    with_constant = estimator().fit(np.insert(X, 3, 5, axis=1), y)
    assert np.array_equal(with_constant.predict_proba(np.insert(queries, 3, 5, axis=1)), expected)


def test_narrow_integers_are_scaled_without_wrapping():
    model = gpuknn.NeighborhoodClassifier().fit(np.int8([[-120], [120]]), ["low", "high"])
    assert model.predict(np.uint8([[250]])).tolist() == ["high"]
    assert model.predict([[-1e-9], [1e-9], [-1e9]]).tolist() == ["low", "high", "low"]


def test_a_query_that_overflows_once_scaled_is_named():
    model = gpuknn.NeighborhoodClassifier().fit([[0, 0], [1, 1e-300]], [0, 1])
    with pytest.raises(ValueError, match=r"row 1, column 1 .* scale=False"):
        model.predict([[0, 0], [0, 1e20]])


@pytest.mark.parametrize("radius", ["relative", "absolute"])
def test_one_training_row(radius):
    for model in (gpuknn.NeighborhoodClassifier(), gpuknn.FK3NClassifier(1)):
        assert model.set_params(radius=radius).fit([[3]], ["a"]).predict([[9]]).tolist() == ["a"]
        with pytest.raises(ValueError, match="left out of its own neighbours"):
            model.predict(None)


def test_fk3n_refuses_what_it_cannot_do(monkeypatch):
    X, y = make_data("random", 12, n_rows=9)
    with pytest.raises(ValueError, match="n_neighbors <= 9"):
        gpuknn.FK3NClassifier().fit(X, y).predict(X)
    monkeypatch.setattr(neighborhood, "MAX_RESULTS", 20)
    with pytest.raises(ValueError, match="limit of 20 values"):
        gpuknn.FK3NClassifier().fit(X, y)


@pytest.mark.parametrize("model", [gpuknn.NeighborhoodClassifier(), gpuknn.FK3NClassifier(4)])
@pytest.mark.parametrize("metric", ["cosine", "correlation", "nan_euclidean"])
def test_columns_with_missing_values_are_scaled_and_angles_are_not(model, metric, rng):
    X, y = rng.normal(size=(80, 3)) * [1, 64, 4096] + 5, rng.integers(0, 3, 80)
    scaled = X
    if metric == "nan_euclidean":
        X[::5, 1] = np.nan
        scaled = (X - np.nanmin(X, axis=0)) / (np.nanmax(X, axis=0) - np.nanmin(X, axis=0))
    model = clone(model).set_params(metric=metric)
    expected = clone(model).set_params(scale=False).fit(scaled, y).predict_proba(scaled)
    assert np.array_equal(model.fit(X, y).predict_proba(X), expected)
