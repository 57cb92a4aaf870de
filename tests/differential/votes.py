"""The classifiers that keep every row, and the audit of labels."""

import numpy as np

import gpuknn
from gpuknn.backend.place import namespace
from tests.support import literal_methods as literal, reference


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


def assert_votes(case, model, queries, ballots, tie_break="nearest"):
    """`model` gives each query the vote of its (labels, weights), which are in neighbour order."""
    classes, asked = np.unique(case.y), case.give(queries)
    winners = [reference.vote(labels, weights, tie_break) for labels, weights in ballots]
    case.assert_equal(model.predict(asked), winners)
    shares = model.predict_proba(asked)
    expected = [
        (labels == classes[:, None]) @ weights / weights.sum() for labels, weights in ballots
    ]
    case.assert_close(shares, expected, atol=1e-300)
    assert classes[case.lib.back(shares).argmax(axis=1)].tolist() == winners


def unweighted(y, voters):
    return [(y[rows], np.ones(len(rows))) for rows in voters]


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
    distances, found = measure.learn(X[kept], y[kept]).knn(X[kept], asked, k)

    def ballots(k):
        voters = zip(distances[:, :k], kept[found[:, :k]], strict=True)
        return [(y[rows], weigher(case, rule)(near) * factors[rows]) for near, rows in voters]

    assert_votes(case, model, queries, ballots(k), tie_break)
    ks = case.pick([k, 1], [k, 1] * 4, list(range(1, min(k, 9) + 1)))
    expected = [[reference.vote(*each, tie_break) for each in ballots(k)] for k in ks]
    case.assert_equal(model.predict_multi_k(case.give(queries), ks), np.transpose(expected))


def radius_classifier(case):
    queries, rule, radius = case.queries_or_none(), case.pick(*WEIGHTS), edge_radius(case)
    tie_break = case.pick("nearest", "label")
    model = gpuknn.RadiusNeighborsClassifier(
        radius, weights=rule, tie_break=tie_break, outlier_label="most_frequent"
    )
    outlier = np.array([reference.vote(case.y, None, tie_break)]), np.ones(1)
    ballots = [
        (case.y[rows], weigher(case, rule)(near)) if len(rows) else outlier
        for near, rows in members_within(case, queries, radius)
    ]
    assert_votes(case, case.fit(model), queries, ballots, tie_break)


def aknn(case):
    queries, last, rule = case.queries_or_none(), case.count(15), case.pick("counts", "winners")
    first = case.pick(None, case.count(last))
    model = case.fit(gpuknn.AKNNClassifier(last, rule=rule, min_neighbors=first))
    ballots, last = [], min(last, case.n_rows - (queries is None))
    for labels in case.y[case.measure.knn(case.X, queries, last)[1]]:
        scores = literal.aknn_scores(labels, rule, first or {"counts": 2, "winners": 1}[rule])
        met = list(dict.fromkeys(labels))
        ballots.append((np.array(met), np.array([scores.get(label, 0) for label in met])))
    assert_votes(case, model, queries, ballots)


def choice_of_k(case):
    rule, tie_break = case.pick(*WEIGHTS), case.pick("nearest", "label")
    groups = case.pick(None, case.rng.permutation(case.n_rows) % case.pick(2, 7))
    last = case.count(10)
    model = gpuknn.KNeighborsClassifierCV(last, weights=rule, tie_break=tie_break, **case.options)
    model.fit(case.give(case.X), case.lib(case.y), None if groups is None else case.lib(groups))
    last = min(last, case.n_rows - (1 if groups is None else np.bincount(groups).max()))
    scores = literal.leave_out_scores(
        case.X, case.y, last, groups, weigher(case, rule), tie_break, case.measure
    )
    case.assert_equal(model.cv_scores_, scores)
    voters = zip(*case.measure.knn(case.X, case.queries, scores.argmax() + 1), strict=True)
    ballots = [(case.y[rows], weigher(case, rule)(near)) for near, rows in voters]
    assert_votes(case, model, case.queries, ballots, tie_break)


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
    voters = literal.nec_voters(rows, asked, **extent, measure=case.measure)
    assert_votes(case, model, queries, unweighted(case.y, voters))


def fk3n(case):
    extent, scale, queries, rows, asked = _neighborhood_problem(case)
    k = case.count(case.n_rows - (queries is None))
    model = case.fit(gpuknn.FK3NClassifier(k, **extent, scale=scale))
    voters = literal.fk3n_voters(rows, case.y, asked, k, **extent, measure=case.measure)
    assert_votes(case, model, queries, unweighted(case.y, voters))


def audit(case):
    k = case.count(12)
    found = gpuknn.audit_labels(case.give(case.X), case.lib(case.y), n_neighbors=k, **case.options)
    expected = literal.audit(case.X, case.y, min(k, case.n_rows - 1), case.measure)
    score, suggested, confidence = zip(*expected, strict=True)
    case.assert_close(found.score, score, atol=1e-12)
    case.assert_close(found.confidence, confidence)
    case.assert_equal(found.suggested, suggested)
