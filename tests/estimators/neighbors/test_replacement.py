"""The other estimators that carry scikit-learn's names, beside the originals."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context, get_config, neighbors
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.manifold import TSNE
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import gpuknn
from tests.estimators.neighbors.test_classifier import WEIGHTINGS, weights_named
from tests.metrics.test_mixed import make_table
from tests.support import reference


@pytest.fixture
def rows(rng):
    return rng.normal(size=(150, 3)), rng.normal(size=(25, 3)) / 2


@pytest.mark.parametrize("shape", [(), (1,), (3,)])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize(("name", "size"), [("KNeighbors", 20), ("RadiusNeighbors", 1.5)])
def test_regressors_equal_the_originals(lib, rng, rows, name, size, weights, shape):
    (X, queries), y = rows, rng.integers(0, 99, (150, *shape))
    queries[0] = X[7]
    ours, theirs = (
        getattr(library, f"{name}Regressor")(size, weights=weights)
        for library in (gpuknn, neighbors)
    )
    ours.fit(lib(X), lib(y))
    expected = theirs.fit(X, y.astype(float)).predict(queries)
    np.testing.assert_allclose(lib.back(ours.predict(lib(queries))), expected, strict=True)
    assert ours.score(lib(queries), lib(y[:25])) == pytest.approx(theirs.score(queries, y[:25]))


def test_integer_targets_are_averaged_in_floats():
    assert gpuknn.KNeighborsRegressor(2).fit([[0], [2]], [3, 4]).predict([[1]]).tolist() == [3.5]


def test_huge_weights_do_not_overflow_a_mean():
    model = gpuknn.KNeighborsRegressor(2, weights="distance", p=1)
    assert model.fit([[1e-280], [1]], [1e40, 0]).predict([[0]]).tolist() == [1e40]


@pytest.mark.parametrize(
    ("y", "message"),
    [([1, np.nan], "NaN or infinity at row 1"), (["1", "2"], "real numbers"), ([1], "y has 1")],
)
def test_bad_targets_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        gpuknn.KNeighborsRegressor(1).fit([[0], [1]], y)


@pytest.mark.parametrize("name", WEIGHTINGS)
def test_radius_votes_follow_the_common_rule(lib, rng, name):
    X, y, queries = rng.integers(0, 6, (60, 2)), rng.integers(0, 4, 60), rng.integers(0, 9, (30, 2))
    expected = [
        reference.vote(y[r[d <= 2]], WEIGHTINGS[name](d[d <= 2])) if d[0] <= 2 else 3
        for d, r in zip(*reference.knn(X, queries, 60), strict=True)
    ]
    model = gpuknn.RadiusNeighborsClassifier(2, weights=weights_named(name), outlier_label=3)
    model.fit(lib(X), lib(y))
    assert lib.back(model.predict(lib(queries))).tolist() == expected
    assert lib.back(model.predict_proba(lib(queries))).argmax(axis=1).tolist() == expected


def test_a_radius_answer_does_not_depend_on_the_other_queries(rng, rows):
    (X, queries), y = rows, rng.normal(size=150)
    model = gpuknn.RadiusNeighborsRegressor(1.5, weights=lambda d: d.mean(1, keepdims=True) + d)
    alone = [model.fit(X, y).predict(query[None]).item() for query in queries]
    assert model.predict(queries).tolist() == alone


def test_queries_with_no_neighbour():
    X, y, queries = [[0], [1], [5], [6]], ["b", "a", "a", "b"], [[1], [3]]
    with pytest.raises(ValueError, match=r"No neighbors found for test samples array\(\[1\]\)"):
        gpuknn.RadiusNeighborsClassifier(0.5).fit(X, y).predict(queries)
    model = gpuknn.RadiusNeighborsClassifier(0.5, outlier_label="most_frequent").fit(X, y)
    assert model.predict(queries).tolist() == ["a", "b"]
    model.set_params(outlier_label="unknown").fit(X, y)
    with pytest.warns(UserWarning, match="not in training classes"):
        assert model.predict(queries).tolist() == ["a", "unknown"]
    with pytest.warns(UserWarning, match="not in training classes"):
        assert model.predict_proba(queries).tolist() == [[1, 0], [0, 0]]
    with pytest.raises(TypeError, match="of the classes' kind"):
        model.set_params(outlier_label=-1).fit(X, y)
    with pytest.warns(UserWarning, match="predicting NaN"):
        means = gpuknn.RadiusNeighborsRegressor(0.5).fit(X, [1, 2, 3, 4]).predict(queries)
    np.testing.assert_array_equal(means, [2, np.nan])


@pytest.mark.parametrize("sort_results", [False, True])
def test_radius_neighbours_and_graphs_equal_the_originals(lib, rows, sort_results):
    X, queries = rows
    ours = gpuknn.NearestNeighbors(radius=0.6).fit(lib(X))
    theirs = neighbors.NearestNeighbors(radius=0.6, algorithm="brute").fit(X)
    for asked, plain in [(lib(queries), queries), (None, None)]:
        found = ours.radius_neighbors(asked, sort_results=sort_results)
        expected = theirs.radius_neighbors(plain, sort_results=sort_results)
        for arrays, peers in zip(found, expected, strict=True):
            for array, peer in zip(arrays, peers, strict=True):
                np.testing.assert_allclose(lib.back(array), peer, strict=True)
        for mode in ("connectivity", "distance"):
            assert_same_graph(
                ours.radius_neighbors_graph(asked, mode=mode, sort_results=sort_results),
                theirs.radius_neighbors_graph(plain, mode=mode, sort_results=sort_results),
            )
            assert_same_graph(
                ours.kneighbors_graph(asked, mode=mode), theirs.kneighbors_graph(plain, mode=mode)
            )


def assert_same_graph(ours, theirs):
    assert (type(ours), ours.shape) == (type(theirs), theirs.shape)
    for part in ("indptr", "indices", "data"):
        np.testing.assert_allclose(getattr(ours, part), getattr(theirs, part))


@pytest.mark.skipif("sparse_interface" not in get_config(), reason="scikit-learn lacks it")
def test_graphs_follow_the_sparse_interface_setting(rows):
    with config_context(sparse_interface="sparray"):
        assert isinstance(gpuknn.KNeighborsTransformer().fit_transform(rows[0]), sparse.csr_array)


def test_too_many_results_are_refused_after_a_few_queries():
    model = gpuknn.NearestNeighbors(radius=np.inf).fit(np.arange(3000.0)[:, None])
    with pytest.raises(ValueError, match="more than the limit"):
        model.radius_neighbors(np.zeros((2_000_000, 1), np.uint8))


@pytest.mark.parametrize("radius", [-1, np.nan, "1", [1, 2, 3]])
def test_bad_radii_are_refused(radius):
    with pytest.raises(ValueError, match="radius must be"):
        gpuknn.NearestNeighbors().fit([[0], [1]]).radius_neighbors(radius=radius)


@threadpool_limits.wrap(limits=1)  # On busy cores, the threads of TSNE spin for seconds.
def test_the_transformer_feeds_dbscan_and_tsne(rows):
    X = rows[0]
    clusters = make_pipeline(
        gpuknn.KNeighborsTransformer(n_neighbors=60), DBSCAN(0.6, metric="precomputed")
    )
    assert (clusters.fit_predict(X) == DBSCAN(0.6).fit_predict(X)).all()
    tsne = TSNE(metric="precomputed", init="random", perplexity=5, max_iter=250, random_state=0)
    ours, theirs = (
        make_pipeline(library.KNeighborsTransformer(n_neighbors=17), tsne).fit_transform(X[:30])
        for library in (gpuknn, neighbors)
    )
    np.testing.assert_allclose(ours, theirs)


def test_a_grid_search_scores_as_with_the_original(rows):
    X, grid = rows[0], {"kneighborsregressor__n_neighbors": [2, 9]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), library.KNeighborsRegressor()), grid, cv=3)
        .fit(X, X.sum(axis=1))
        .cv_results_["mean_test_score"]
        for library in (gpuknn, neighbors)
    )
    np.testing.assert_allclose(ours, theirs)


@pytest.mark.parametrize(
    "params", [{}, {"p": 1}, {"p": 3}, {"metric": "cosine"}, {"metric_params": {"w": [1, 2, 3]}}]
)
def test_effective_metrics_equal_the_originals(rows, params):
    ours, theirs = (each.NearestNeighbors(**params).fit(rows[0]) for each in (gpuknn, neighbors))
    assert ours.effective_metric_ == theirs.effective_metric_
    assert ours.effective_metric_params_ == theirs.effective_metric_params_


GROWING = [
    gpuknn.NearestNeighbors(),
    gpuknn.KNeighborsClassifier(class_weight="balanced"),
    gpuknn.KNeighborsRegressor(weights="distance"),
    gpuknn.RadiusNeighborsClassifier(2.5, outlier_label="most_frequent"),
    gpuknn.RadiusNeighborsRegressor(99),
]


def answers(model, queries):
    method = next(m for m in ("predict_proba", "predict", "kneighbors") if hasattr(model, m))
    return getattr(model, method)(queries)


@pytest.mark.parametrize("form", ["dense", "seuclidean", "sparse", "gower"])
@pytest.mark.parametrize("model", GROWING, ids=lambda model: type(model).__name__)
def test_partial_fit_gives_the_answers_of_one_fit(rng, model, form):
    X, y = rng.normal(size=(90, 4)).cumsum(axis=0), np.repeat([5, 1, 9, 5, 3, 1], 15)
    if form == "gower":
        X = pd.DataFrame(make_table(rng, 90)).sort_values("colour")
    X = sparse.csr_array(X) if form == "sparse" else X
    model = clone(model).set_params(metric=form if form in ("seuclidean", "gower") else "l1")
    expected = answers(clone(model).fit(X, y), X[::4])
    for start, stop in [(0, 20), (20, 21), (21, 23), (23, 90)]:
        model = model.partial_fit(X[start:stop], y[start:stop])
        answers(model, X[:2])
    np.testing.assert_array_equal(answers(pickle.loads(pickle.dumps(model)), X[::4]), expected)


def test_partial_fit_keeps_weights_and_row_numbers(lib, rng):
    X, y, weights = rng.normal(size=(40, 2)), np.arange(40) // 9, rng.integers(0, 3, 40)
    weights[:10], weights[20] = 1, 0
    whole = gpuknn.KNeighborsClassifier(metric="seuclidean").fit(X, y, weights)
    model = clone(whole).partial_fit(lib(X[:10]), lib(y[:10]))
    for part in (slice(10, 20), slice(20, 21), slice(21, 40)):
        model.partial_fit(lib(X[part]), lib(y[part]), sample_weight=lib(weights[part]))
    np.testing.assert_array_equal(model.kneighbors(X), whole.kneighbors(X))
    np.testing.assert_array_equal(model.predict_proba(X), whole.predict_proba(X))


def test_partial_fit_makes_room_for_declared_classes_and_survives_bad_rows():
    model = gpuknn.KNeighborsClassifier(1).partial_fit([[0]], ["b"], classes=["a", "b", "c"])
    assert model.predict_proba([[0]]).tolist() == [[0, 1, 0]]
    with pytest.raises(ValueError, match="labels of the kind"):
        model.partial_fit([[1]], [1])
    assert model.partial_fit([[2]], ["longer"]).predict([[0.9], [2]]).tolist() == ["b", "longer"]
