"""Models whose rows come and go, or are filtered; and searches large enough for a real plan."""

import numpy as np

import gpuknn
from tests.differential.votes import WEIGHTS, weigher
from tests.support import literal_votes, reference
from tests.support.search_cases import awkward_rows


def changing_model(case):
    """After each change, a filtered call or a lone query gets the literal answer."""
    rng, k, rule = case.rng, case.count(min(case.n_rows, 12)), case.pick(*WEIGHTS)
    groups = rng.integers(0, 3, case.n_rows)
    model = gpuknn.KNeighborsClassifier(k, weights=rule, **case.options)
    live, waiting = np.arange(0), rng.permutation(case.n_rows)
    for _ in range(case.pick(2, 3, 4)):
        n_new = case.count(len(waiting)) if len(live) else rng.integers(k, case.n_rows + 1)
        if len(new := waiting[:n_new]):
            model.partial_fit(
                case.give(case.X[new]), case.lib(case.y[new]), ids=new, groups=groups[new]
            )
        live, waiting = np.append(live, new), waiting[n_new:]
        if rng.random() < 0.5:
            model.kneighbors(case.give(case.queries))  # This prepares the rows.
        gone = rng.permutation(live)[: case.count(len(live) - k + 1) - 1]
        model.remove(gone)
        live, waiting = live[~np.isin(live, gone)], np.append(waiting, gone)
        among, group = live[rng.random(len(live)) < case.pick(0.3, 0.9)], groups[live[0]]
        allowed, rows = case.pick(
            ({}, live), ({}, live), ({"within": group}, live[groups[live] == group]),
            ({"among": among}, among) if len(among) else ({}, live),
        )  # fmt: skip
        _assert_answers(case, model, weigher(case, rule), live, rows, allowed)


def _assert_answers(case, model, weigh, live, rows, allowed):
    queries, measure = (
        case.queries[: case.pick(1, 4)],
        case.measure.learn(case.X[live], case.y[live]),
    )
    X, y, k = case.X[rows], case.y[rows], min(model.n_neighbors, len(rows))
    distances, nearest = measure.knn(X, queries, k)
    found = model.kneighbors(case.give(queries), k, **allowed)
    case.assert_equal(found.distances, distances)
    np.testing.assert_array_equal(live[case.lib.back(found.indices)], rows[nearest])
    winners = literal_votes.winners(X, y, queries, k, weigh, measure=measure)
    case.assert_equal(model.predict(case.give(queries), **allowed), winners)


def planned_search(seed):
    """With no threshold lowered, and enough rows and queries to project, quantise and prune."""
    rng = np.random.default_rng([seed, 3])
    n_columns, n_queries = int(3 * 70 ** rng.random()), int(100 * 20 ** rng.random())
    n_rows = int(rng.uniform(0.2, 1) * min(50_000, 2_000_000 // n_columns))
    rows = awkward_rows(rng, n_rows + n_queries, n_columns).astype(rng.choice(["f4", "f8"]))
    X, queries, k = rows[:n_rows], rows[n_rows:], int(rng.choice([1, 10, 50]))
    metric = rng.choice(["euclidean", "euclidean", "cosine", "manhattan"]).item()
    with gpuknn.config_context(engine="tuned"):
        model = gpuknn.NearestNeighbors(k, metric=metric).fit(X).prepare()
        gone = np.flatnonzero(rng.random(n_rows) < rng.choice([0, 0.001, 0.1]))
        found = model.remove(gone).kneighbors(queries)
    distances, indices = reference.knn(np.delete(X, gone, axis=0), queries[:6], k, metric)
    np.testing.assert_array_equal(found.indices[:6], indices)
    np.testing.assert_array_equal(found.distances[:6], distances)
