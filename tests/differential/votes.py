"""The classifiers that keep every row, and the audit of labels."""

import numpy as np

import gpuknn
from gpuknn.backend.place import namespace
from tests.support import literal_methods as literal, literal_votes, reference


def _steps(distances):
    """A user's weights: 2 for the nearest rows and 1 for the others."""
    xp = namespace(distances)
    return 1 + xp.astype(distances == distances[..., :1], xp.float64)


WEIGHTS = {
    "uniform": np.ones_like,
    "distance": lambda near: (near == 0) * 1.0 if near[0] == 0 else 1 / near,
    "dudani": literal.dudani,
    "softmax": lambda near: np.exp((near[0] - near) / (near[-1] or 1) * 8),
    _steps: _steps,
}


def weigher(case, rule):
    if rule == "softmax" and case.options["metric"] in ("cosine", "correlation"):
        return lambda near: np.exp((near[0] - near) / 0.07)
    return WEIGHTS[rule]


def edge_radius(case):
    """A radius on whose very edge some row lies."""
    distances = np.sort(case.measure.distances(case.X, case.queries[:1])[0])
    return float(distances[case.count(case.n_rows) - 1])


def members_within(case, queries, radius):
    """Each query's distances and rows within `radius`, nearest first."""
    found = case.measure.knn(case.X, queries, case.n_rows - (queries is None))
    return [(near[near <= radius], rows[near <= radius]) for near, rows in zip(*found, strict=True)]


def assert_answers(case, model, queries, winners, shares):
    asked = case.give(queries)
    case.assert_equal(model.predict(asked), winners)
    found = model.predict_proba(asked)
    case.assert_close(found, shares, atol=1e-300)
    np.testing.assert_array_equal(np.unique(case.y)[case.lib.back(found).argmax(axis=1)], winners)


def assert_votes(case, model, queries, ballots):
    shares = [each.shares(np.unique(case.y)) for each in ballots]
    assert_answers(case, model, queries, [each.winner() for each in ballots], shares)


def assert_majorities(case, model, queries, voters):
    """`model` gives each query the plain vote of its `voters`, which are in neighbour order."""
    labels = [case.y[rows] for rows in voters]
    shares = [(each == np.unique(case.y)[:, None]).mean(axis=1) for each in labels]
    assert_answers(case, model, queries, [*map(reference.vote, labels)], shares)


def assert_votes_by_k(case, model, queries, ks, ballots_at):
    classes, asked, by_k = np.unique(case.y), case.give(queries), {k: ballots_at(k) for k in ks}
    winners = np.transpose([[each.winner() for each in by_k[k]] for k in ks])
    case.assert_equal(model.predict_multi_k(asked, ks), winners)
    found = model.predict_proba_multi_k(asked, ks)
    shares = np.stack([[each.shares(classes) for each in by_k[k]] for k in ks], axis=1)
    case.assert_close(found, shares, atol=1e-15)
    np.testing.assert_array_equal(classes[case.lib.back(found).argmax(axis=2)], winners)


def classifier(case):
    """With weights for rows and classes, zero among them, and rows that come in two batches."""
    X, y, rng, measure = case.X, case.y, case.rng, case.measure
    rule, tie_break = case.pick(*WEIGHTS), case.pick("nearest", "nearest", "label")
    of_rows = case.pick(None, None, rng.choice([0, 0.1, 1, 3], case.n_rows))
    of_classes = case.pick(None, None, {label: case.pick(0.5, 1, 2) for label in np.unique(y)})
    factors = np.array([of_classes[label] for label in y] if of_classes else np.ones(len(y)))
    if of_rows is not None:
        of_rows[0] = 1
        factors = factors * of_rows
    kept = np.flatnonzero(factors)
    queries = case.queries_or_none() if len(kept) == len(y) else case.queries
    k = case.count(len(kept) - (queries is None))
    model = gpuknn.KNeighborsClassifier(
        k, weights=rule, class_weight=of_classes, tie_break=tie_break, **case.options
    )
    is_whole = measure.name == "precomputed" or rng.random() < 0.75
    for rows in np.split(np.arange(len(y)), [] if is_whole else [rng.integers(1, len(y))]):
        weights = None if of_rows is None else case.lib(of_rows[rows])
        model.partial_fit(case.give(X[rows]), case.lib(y[rows]), sample_weight=weights)
    asked = queries[:, kept] if measure.name == "precomputed" and queries is not None else queries
    X, y, factors = X[kept], y[kept], factors[kept]
    how = weigher(case, rule), tie_break, measure.learn(X, y), factors

    def ballots(k):
        return literal_votes.ballots(X, y, asked, k, *how)

    assert_votes(case, model, queries, ballots(k))
    ks = case.pick([k, 1], [k, 1] * 4, list(range(1, min(k, 9) + 1)))
    assert_votes_by_k(case, model, queries, ks, ballots)


def radius_classifier(case):
    queries, rule, radius = case.queries_or_none(), case.pick(*WEIGHTS), edge_radius(case)
    tie_break = case.pick("nearest", "label")
    model = gpuknn.RadiusNeighborsClassifier(
        radius, weights=rule, tie_break=tie_break, outlier_label="most_frequent"
    )
    commonest = literal_votes.ballot(np.zeros(case.n_rows), case.y, case.n_rows).winner()
    outlier = literal_votes.ballot(np.zeros(1), np.array([commonest]), 1)
    ballots, root = [], case.measure.root
    for rows, rdist in literal_votes.views(case.X, queries, case.measure):
        k, how = np.count_nonzero(root(rdist) <= radius), (weigher(case, rule), tie_break, root)
        ballots.append(literal_votes.ballot(rdist, case.y[rows], k, *how) if k else outlier)
    assert_votes(case, case.fit(model), queries, ballots)


def aknn(case):
    queries, last, rule = case.queries_or_none(), case.count(15), case.pick("counts", "winners")
    first = case.pick(None, case.count(last))
    model = case.fit(gpuknn.AKNNClassifier(last, rule=rule, min_neighbors=first))
    first = first or {"counts": 2, "winners": 1}[rule]
    expected = literal.aknn(case.X, case.y, queries, last, rule, first, case.measure)
    assert_answers(case, model, queries, *expected)


def softmax_at(temperature):
    return lambda near: np.exp((near[0] - near) / temperature)


def choice_of_k(case):
    rule, tie_break = case.pick("auto", *WEIGHTS), case.pick("nearest", "label")
    groups = case.pick(None, case.rng.permutation(case.n_rows) % case.pick(2, 7))
    last = case.count(10)
    model = gpuknn.KNeighborsClassifierCV(last, weights=rule, tie_break=tie_break, **case.options)
    model.fit(case.give(case.X), case.lib(case.y), None if groups is None else case.lib(groups))
    last = min(last, case.n_rows - (1 if groups is None else np.bincount(groups).max()))
    weigh = softmax_at(model.temperature_) if model.temperature_ else WEIGHTS[model.weights_]
    how = weigh, tie_break, case.measure
    assert rule in ("auto", model.weights_)
    scores = literal.leave_out_scores(case.X, case.y, last, groups, *how)
    case.assert_equal(model.cv_scores_, scores)
    winners = literal_votes.winners(case.X, case.y, case.queries, scores.argmax() + 1, *how)
    case.assert_equal(model.predict(case.give(case.queries)), winners)
    calibrated = case.lib.back(model.predict_proba(case.give(case.queries)))
    np.testing.assert_array_equal(np.unique(case.y)[calibrated.argmax(axis=1)], winners)
    np.testing.assert_allclose(calibrated.sum(axis=1), 1)


def growth(case):
    """A classifier that chooses its vote gets its rows in two batches, and all of them vote."""
    X, y, cut = case.X, case.y, max(2, case.n_rows - case.count(5))
    model = gpuknn.KNeighborsClassifierCV(case.count(10), weights="distance", **case.options)
    for rows in np.split(np.arange(case.n_rows), [cut] * (cut < case.n_rows)):
        model.partial_fit(case.give(X[rows]), case.lib(y[rows]))
    how = model.n_neighbors_, WEIGHTS["distance"], "nearest", case.measure
    case.assert_equal(
        model.predict(case.give(case.queries)), literal_votes.winners(X, y, case.queries, *how)
    )


def _neighborhood_problem(case):
    """The parameters, the queries, and the rows and queries that the method measures."""
    measure, scale, queries = case.measure, case.pick(True, False), case.queries_or_none()
    has_units = measure.has_means or measure.name in ("function", "nan_euclidean")
    has_units &= measure.name not in ("seuclidean", "mahalanobis", "cosine", "correlation")
    radius, delta = case.pick(
        ("relative", case.pick(0, 0.1, 0.1, 0.5, 1)),
        ("absolute", 0.3 if scale and has_units else edge_radius(case)),
    )
    measured = literal.scaled(case.X, queries) if scale and has_units else (case.X, queries)
    return {"delta": delta, "radius": radius}, scale, queries, *measured


def nec(case):
    extent, scale, queries, rows, asked = _neighborhood_problem(case)
    model = case.fit(gpuknn.NeighborhoodClassifier(**extent, scale=scale))
    ballots = literal.nec_ballots(rows, case.y, asked, **extent, measure=case.measure)
    assert_votes(case, model, queries, ballots)


def fk3n(case):
    extent, scale, queries, rows, asked = _neighborhood_problem(case)
    k = case.count(case.n_rows - (queries is None))
    model = case.fit(gpuknn.FK3NClassifier(k, **extent, scale=scale))
    voters = literal.fk3n_voters(rows, case.y, asked, k, **extent, measure=case.measure)
    assert_majorities(case, model, queries, voters)


def audit(case):
    k = case.count(12)
    found = gpuknn.audit_labels(case.give(case.X), case.lib(case.y), n_neighbors=k, **case.options)
    expected = literal.audit(case.X, case.y, min(k, case.n_rows - 1), case.measure)
    score, suggested, confidence = zip(*expected, strict=True)
    case.assert_close(found.score, score, atol=1e-12)
    case.assert_close(found.confidence, confidence)
    case.assert_equal(found.suggested, suggested)
