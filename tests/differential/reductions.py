"""The reducers, the chains, and the classifiers that keep less than their training set."""

import numpy as np

import gpuknn
from tests.differential.votes import WEIGHTS, assert_votes
from tests.methods.literal import chain, template_reduction
from tests.reduction import literal


def _reducers(case, n_rows):
    """Each reducer with drawn parameters, and its literal version: f(X, y, measure) -> rows."""
    seed, k, repeat = case.count(1000), case.count(max(1, min(7, n_rows - 1))), case.pick(0, 1)
    share, splits, patience = case.pick(0.3, 0.5, 0.7), case.pick(3, 3, 4, 9), case.count(3)
    alpha, multiclass = case.pick(1.05, 1.2, 2), case.pick("pairwise", "rest")
    order = np.random.default_rng(seed).permutation(n_rows) if repeat else range(n_rows)
    return [
        (
            gpuknn.EditedNearestNeighbors(k, repeat=bool(repeat)),
            lambda X, y, measure: literal.wilson(X, y, k, repeat, measure),
        ),
        (gpuknn.TomekLinks(), literal.tomek),
        (
            gpuknn.HoldoutEditing(share, random_state=seed),
            lambda X, y, measure: literal.holdout(X, y, share, seed, measure),
        ),
        (
            gpuknn.Multiedit(splits, patience=patience, random_state=seed),
            lambda X, y, measure: literal.multiedit(X, y, splits, patience, seed, measure),
        ),
        (
            gpuknn.CondensedNearestNeighbor(shuffle=bool(repeat), random_state=seed),
            lambda X, y, measure: literal.with_every_class(
                X, y, literal.hart(X, y, order, measure), measure
            ),
        ),
        (gpuknn.FastCondensedNearestNeighbor(), literal.fcnn),
        (
            gpuknn.TemplateReduction(alpha, multiclass=multiclass),
            lambda X, y, measure: template_reduction(X, y, alpha, multiclass, measure),
        ),
    ]


def reducer(case):
    model, reduce = case.pick(*_reducers(case, case.n_rows))
    case.assert_equal(case.fit(model).sample_indices_, reduce(case.X, case.y, case.measure))


def _assert_knn_on(case, model, points, labels, k, rule="uniform", measure=None):
    found = (measure or case.measure).knn(points, case.queries, min(k, len(points)))
    ballots = [(labels[rows], WEIGHTS[rule](near)) for near, rows in zip(*found, strict=True)]
    assert_votes(case, model, case.queries, ballots)


def reduced_classifier(case):
    """Each step learns its metric from the rows that reach it."""
    X, y, k, steps = case.X, case.y, case.count(20), []
    rows = np.arange(case.n_rows)
    for _ in range(case.pick(1, 2)):
        step, reduce = case.pick(*_reducers(case, len(rows)))
        rows = rows[reduce(X[rows], y[rows], case.measure.learn(X[rows], y[rows]))]
        steps.append(step.set_params(**case.options))
    voter = gpuknn.KNeighborsClassifier(case.pick(k, np.int64(k)), **case.options)
    model = gpuknn.ReducedClassifier(steps, voter).fit(case.give(X), case.lib(y))
    case.assert_equal(model.sample_indices_, rows)
    _assert_knn_on(case, model, X[rows], y[rows], k, measure=case.measure.learn(X[rows], y[rows]))


def chains(case):
    y, against = case.y, case.pick(None, case.y[-1].item())
    found = gpuknn.nearest_neighbor_chains(
        case.give(case.X), case.lib(y), against=against, **case.options
    )
    table = case.measure.sums(case.X, case.X)
    for row, (indices, distances, length) in enumerate(
        zip(*map(case.lib.back, found), strict=True)
    ):
        rivals = np.flatnonzero(y != y[row] if against is None else y == against)
        rows, steps = chain(table, y, row, rivals, case.measure)
        assert (indices[:length].tolist(), distances[: length - 1].tolist()) == (rows, steps[:-1])


def twknn(case):
    k, alpha = case.count(20), case.pick(1.05, 1.5)
    model = case.fit(gpuknn.TWKNNClassifier(k, alpha=alpha))
    rows = template_reduction(case.X, case.y, alpha, measure=case.measure)
    case.assert_equal(model.sample_indices_, rows)
    _assert_knn_on(case, model, case.X[rows], case.y[rows], k, "dudani")


def sampled(case):
    k, fraction, stratify = case.count(20), case.pick(0.05, 0.3, 1), case.pick(True, False)
    draw = {"fraction": fraction, "stratify": stratify, "random_state": case.count(1000)}
    model = case.fit(gpuknn.SampledKNNClassifier(k, **draw))
    rows = case.lib.back(case.fit(gpuknn.RandomSampling(**draw)).sample_indices_)
    sizes, kept = (np.unique(y, return_counts=True)[1] for y in (case.y, case.y[rows]))
    assert 0 <= len(rows) - round(fraction * case.n_rows) <= np.count_nonzero(kept == 1)
    assert not stratify or np.all(np.abs(kept - fraction * sizes) < 1.5)
    case.assert_equal(model.sample_indices_, rows)
    _assert_knn_on(case, model, case.X[rows], case.y[rows], k)


def minimum_distance(case):
    """One prototype is fixed by the definition. Of several, the vote is checked."""
    X, y, measure = case.X, case.y, case.measure
    count, medoid = case.pick(1, 1, 3), case.pick(True, False)
    model = case.fit(gpuknn.MinimumDistanceClassifier(count, medoid=medoid, random_state=0))
    labels = np.array(list(dict.fromkeys(y)))
    if medoid or not measure.has_means:
        rows = case.lib.back(model.sample_indices_)
        assert count > 1 or rows.tolist() == literal.with_every_class(X, y, [], measure)
        points, labels = X[rows], y[rows]
    elif count == 1:
        points = np.array([literal.mean(X[y == label]) for label in labels])
    else:
        points, labels = map(case.lib.back, (model.prototypes_, model.prototype_labels_))
    _assert_knn_on(case, model, points, labels, 1)
