"""The reducers, the chains, and the classifiers that keep less than their training set."""

from dataclasses import astuple
from unittest import mock

import numpy as np

import gpuknn
from gpuknn.estimators.selection.shrinking import trials
from gpuknn.reduction import auto_alpha, quantization
from gpuknn.reduction.classes import Classes
from gpuknn.reduction.sampling import sample
from tests.differential.votes import WEIGHTS, assert_votes, softmax_at, weigher
from tests.support import literal_reducers as literal, literal_selection as selection, literal_votes
from tests.support.literal_methods import chain, dudani, template_reduction, templates


def _reducers(case, n_rows):
    """Each reducer with drawn parameters, and its literal version: f(X, y, measure) -> rows."""
    seed, k, repeat = case.count(1000), case.count(max(1, min(7, n_rows - 1))), case.pick(0, 1)
    share, splits, patience = case.pick(0.3, 0.5, 0.7), case.pick(3, 3, 4, 9), case.count(3)
    alpha, multiclass = case.pick(1.05, 1.2, 2), case.pick("pairwise", "rest")
    order = np.random.default_rng(seed).permutation(n_rows) if repeat else range(n_rows)
    variant = case.pick(1, 2, 3, 4, 5)
    return [
        (
            gpuknn.EditedNearestNeighbors(k, repeat=bool(repeat)),
            lambda X, y, measure: literal.wilson(X, y, k, repeat, measure),
        ),
        (gpuknn.TomekLinks(), literal.tomek),
        (gpuknn.AllKNN(k), lambda X, y, measure: selection.all_knn(X, y, k, measure)),
        (gpuknn.DROP(variant, k), lambda X, y, measure: selection.drop(X, y, variant, k, measure)),
        (gpuknn.IterativeCaseFiltering(k), lambda X, y, measure: selection.icf(X, y, k, measure)),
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


def voronoi(case):
    """Of ranks, which have many ties, and are small enough for the literal version's tolerance."""
    columns = np.nan_to_num(case.X[:, :4]).T
    X = np.stack([np.unique(each, return_inverse=True)[1] % 7 for each in columns], axis=1)
    model = gpuknn.VoronoiCondensing().fit(case.give(X), case.lib(case.y))
    case.assert_equal(model.sample_indices_, selection.voronoi(X, case.y))


def _assert_knn_on(case, model, prototypes, labels, k, rule="uniform", measure=None):
    how = weigher(case, rule), "nearest", measure or case.measure
    ballots = literal_votes.ballots(prototypes, labels, case.queries, k, *how)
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
    table = case.measure.rdist(case.X, case.X)
    for row, (indices, distances, length) in enumerate(
        zip(*map(case.lib.back, found), strict=True)
    ):
        rivals = np.flatnonzero(y != y[row] if against is None else y == against)
        rows, steps = chain(table, y, row, rivals, case.measure)
        assert (indices[:length].tolist(), distances[: length - 1].tolist()) == (rows, steps[:-1])


def adaptive_distance(case):
    k = case.count(case.n_rows)
    ballots = selection.adaptive_ballots(case.X, case.y, case.queries, k, case.measure)
    assert_votes(case, case.fit(gpuknn.AdaptiveDistanceClassifier(k)), case.queries, list(ballots))


def twknn(case):
    k, alpha = case.count(20), case.pick(1.05, 1.5)
    model = case.fit(gpuknn.TWKNNClassifier(k, alpha=alpha))
    rows = template_reduction(case.X, case.y, alpha, measure=case.measure)
    case.assert_equal(model.sample_indices_, rows)
    _assert_knn_on(case, model, case.X[rows], case.y[rows], k, "dudani")


def _literal_alpha(case, k, multiclass, seed, tolerance):
    X, y = case.X, case.y
    codes = np.array([list(dict.fromkeys(y)).index(label) for label in y])
    held = sample(Classes(codes, codes.max() + 1), 0.2, True, np.random.default_rng(seed))
    rest, labels, allowed = X[~held], y[~held], int(tolerance * held.sum())
    measure = case.measure.learn(rest, labels) if case.measure.knows_labels else case.measure

    def n_right(rows):
        votes = literal_votes.winners(rest[rows], labels[rows], X[held], k, dudani, measure=measure)
        return np.count_nonzero(votes == y[held])

    for alpha in auto_alpha.ALPHAS if allowed else ():
        kept = templates(rest, labels, alpha, multiclass, measure)
        if kept and n_right(kept) >= n_right(np.arange(len(rest))) - allowed:
            return alpha
    return np.inf


def choice_of_alpha(case):
    k, multiclass, seed = case.count(9), case.pick("pairwise", "rest"), case.count(1000)
    with mock.patch.object(auto_alpha, "TOLERANCE", 0.3):  # so that a few rows can tell
        model = case.fit(gpuknn.TWKNNClassifier(k, multiclass=multiclass, random_state=seed))
    assert model.alpha_ == _literal_alpha(case, k, multiclass, seed, 0.3)


def shrunk(case):
    """The model is the same however it is computed, and is plain kNN on its prototypes."""
    budget = len(set(case.y)) + case.count(5) - 1
    goal = case.pick({"keep": budget}, {"keep": budget, "real_rows": True}, {"max_loss": 0.2})
    X = case.give(case.X) if case.form in ("list", "frame") else case.X  # These change the dtype.
    with (
        mock.patch.object(trials, "_ENOUGH_JUDGED", 1),
        mock.patch.object(quantization, "N_STEPS", 3),
    ):
        model = case.fit(gpuknn.ShrunkClassifier(random_state=0, **goal))
        with gpuknn.config_context(engine="auto", max_memory="1GB"):
            plain = gpuknn.shrink(X, case.y, random_state=0, **goal, **case.measure.options())
    np.testing.assert_equal(astuple(model.curve_), astuple(plain.curve_))
    case.assert_equal(model.prototypes_, plain.prototypes_)
    labels, rows = plain.prototype_labels_, plain.sample_indices_
    assert set(labels) == set(case.y)
    assert len(labels) <= goal.get("keep", case.n_rows)
    assert rows is None or np.array_equal(labels, case.y[rows])
    prototypes = plain.prototypes_ if rows is None else case.X[rows]
    is_softmax = model.weights_ == "softmax"
    weigh = softmax_at(model.temperature_) if is_softmax else WEIGHTS[model.weights_]
    how = model.n_neighbors_, weigh, "nearest", case.measure
    assert_votes(
        case, model, case.queries, literal_votes.ballots(prototypes, labels, case.queries, *how)
    )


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
        prototypes, labels = X[rows], y[rows]
    elif count == 1:
        prototypes = np.array([literal.mean(X[y == label]) for label in labels])
    else:
        prototypes, labels = map(case.lib.back, (model.prototypes_, model.prototype_labels_))
    _assert_knn_on(case, model, prototypes, labels, 1)
