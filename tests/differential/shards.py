"""The Dask estimators, on shards of any sizes."""

import dask
import dask.array as da
import numpy as np

import gpuknn
from gpuknn import distributed
from tests.differential.votes import WEIGHTS
from tests.support.measures import MIXED


def _sharded(case, array):
    cuts = np.sort(case.rng.integers(0, len(array) + 1, case.count(3)))
    return da.from_array(array, (tuple(np.diff([0, *cuts, len(array)]).tolist()), *array.shape[1:]))


def _both(case, name, *others, **params):
    """The estimator fitted on shards, and fitted in memory."""
    params |= case.options | ({"metric": "hamming"} if case.measure.name in MIXED else {})
    if case.measure.name in MIXED:  # Shards refuse a metric that learns.
        case.X, case.queries, params["metric_params"] = (
            *map(np.nan_to_num, (case.X, case.queries)),
            None,
        )
    given = [each if each is None else _sharded(case, each) for each in (case.X, case.y, *others)]
    spread, single = (getattr(module, name)(**params) for module in (distributed, gpuknn))
    return spread.fit(*given), single.fit(case.X, case.y, *others)


def _assert_same(found, expected):
    np.testing.assert_array_equal(dask.compute(found)[0], expected)


def _classifier(case):
    weights = case.pick(None, np.r_[1, 1, case.rng.choice([0.5, 3], case.n_rows - 2)])
    params = {"n_neighbors": case.count(case.n_rows - 1), "weights": case.pick(*WEIGHTS)}
    spread, single = _both(case, "KNeighborsClassifier", weights, **params)
    method, queries = case.pick("kneighbors", "predict", "predict_proba"), case.queries_or_none()
    lazy = queries if queries is None else _sharded(case, queries)
    found, expected = getattr(spread, method)(lazy), getattr(single, method)(queries)
    if method == "predict_proba":  # Shards add up the weights of tied rows in another order.
        np.testing.assert_allclose(dask.compute(found)[0], expected, rtol=1e-12, atol=1e-300)
    else:
        _assert_same(found, expected)


def _choice_of_k(case):
    groups = case.pick(None, case.rng.permutation(case.n_rows) % 3)
    spread, single = _both(case, "KNeighborsClassifierCV", groups, max_neighbors=case.count(9))
    _assert_same(spread.cv_scores_, single.cv_scores_)


def _editing(case):
    spread, single = _both(case, "EditedNearestNeighbors", n_neighbors=case.count(case.n_rows - 1))
    _assert_same(spread.sample_indices_, single.sample_indices_)


def shards(case):
    """The other checks tie the answers in memory to direct float64."""
    with dask.config.set(scheduler="synchronous"):
        case.pick(_classifier, _classifier, _choice_of_k, _editing)(case)
