"""The searches themselves, and the regressors."""

import warnings
from dataclasses import replace

import numpy as np

import gpuknn
from gpuknn.backend.place import to_numpy
from gpuknn.estimators.common.indexing import index_of
from gpuknn.search import RowFilter
from tests.differential.votes import WEIGHTS, edge_radius, members_within, weigher
from tests.support import literal_votes
from tests.support.measures import MIXED


def neighbors(case):
    queries, measure = case.queries_or_none(), case.measure
    k = case.count(case.n_rows - (queries is None))
    algorithm = case.pick("auto", "brute", "kd_tree")
    model = gpuknn.NearestNeighbors(k, algorithm=algorithm, **case.options)
    found = model.fit(case.give(case.X), case.lib(case.y)).kneighbors(case.give(queries))
    distances, indices = measure.knn(case.X, queries, k)
    if measure.has_exact_bits:
        case.assert_equal(found.indices, indices)
        case.assert_equal(found.distances, distances)
        return
    # Rows whose distances agree to twelve digits may change places.
    table, rows = measure.distances(case.X, case.X if queries is None else queries), found.indices
    assert all(len(set(each)) == k for each in case.lib.back(rows))
    case.assert_close(found.distances, distances)
    case.assert_close(found.distances, np.take_along_axis(table, case.lib.back(rows), axis=1))


def deduplicated(case):
    """Thousands of duplicates of the case's rows, as many queries, and perhaps a group left out."""
    rng, k, table = case.rng, case.count(20), case.measure.rdist(case.X, case.queries)
    originals = rng.integers(0, case.n_rows, rng.integers(2048, case.pick(2600, 4600)))
    asked = rng.integers(0, len(case.queries), case.pick(60, 60, 1100))
    X, y, groups = (
        case.X[originals],
        case.y[originals],
        case.pick(None, rng.integers(0, 3, len(originals))),
    )
    if case.measure.name in MIXED:  # The duplicates have deviations and shares of their own.
        case.options["metric"] = case.measure.name.replace("hvdm", "heom")
        table = (
            replace(case.measure, name=case.options["metric"])
            .learn(X, y)
            .rdist(case.X, case.queries)
        )
    index = index_of(case.give(X), **case.options)
    limits, table = {}, table[:, originals]
    if groups is not None:
        own = rng.integers(0, 3, len(case.queries))
        table[own[:, None] == groups] = np.inf
        limits = {"groups": index.place.put(groups), "query_groups": index.place.put(own[asked])}
    found = index.nearest(
        index.check_queries(case.give(case.queries[asked])), k, RowFilter(**limits)
    )
    rows = np.argsort(table, axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(to_numpy(found.indices), rows[asked])
    np.testing.assert_array_equal(to_numpy(found.rdist), np.take_along_axis(table, rows, 1)[asked])


def graph(case):
    k = case.count(case.n_rows - 1)
    model = gpuknn.KNeighborsTransformer(n_neighbors=k, **case.classless_options())
    found = model.fit(case.give(case.X)).transform(case.give(case.queries))
    distances, indices = case.measure.knn(case.X, case.queries, k + 1)
    np.testing.assert_array_equal(found.indices, indices.ravel())
    np.testing.assert_array_equal(found.data, distances.ravel())


def within_radius(case):
    queries, radius, by_distance = case.queries_or_none(), edge_radius(case), case.pick(True, False)
    model = gpuknn.NearestNeighbors(radius=radius, **case.classless_options())
    found = model.fit(case.give(case.X)).radius_neighbors(
        case.give(queries), sort_results=by_distance
    )
    for *ours, (near, rows) in zip(*found, members_within(case, queries, radius), strict=True):
        order = np.arange(len(rows)) if by_distance else rows.argsort()
        assert [case.lib.back(each).tolist() for each in ours] == [
            near[order].tolist(),
            rows[order].tolist(),
        ]


def all_pairs(case):
    found = gpuknn.pairwise_distances(
        case.give(case.queries), case.give(case.X), **case.classless_options()
    )
    case.assert_close(found, case.measure.distances(case.X, case.queries), rtol=1e-10)


def regressor(case):
    queries, rule = case.queries_or_none(), case.pick(*WEIGHTS)
    targets = case.rng.integers(1, 99, case.pick((case.n_rows,), (case.n_rows, 3)))
    if case.pick(True, False):
        k = case.count(case.n_rows - (queries is None))
        model = gpuknn.KNeighborsRegressor(k, tie_break=case.pick("nearest", "nearest", "label"))
        how = weigher(case, rule), model.tie_break, case.measure
        expected = literal_votes.means(case.X, targets, queries, k, *how)
    else:
        model = gpuknn.RadiusNeighborsRegressor(edge_radius(case))
        expected = [
            np.average(targets[rows], 0, weigher(case, rule)(near))
            if len(rows)
            else targets[0] * np.nan
            for near, rows in members_within(case, queries, model.radius)
        ]
    model.set_params(weights=rule, **case.classless_options())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One or more samples have no neighbors")
        found = model.fit(case.give(case.X), case.lib(targets)).predict(case.give(queries))
    case.assert_close(found, expected)
