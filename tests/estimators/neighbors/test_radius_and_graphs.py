"""Radius searches and votes, graphs and the transformer, beside scikit-learn's."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import config_context, get_config, neighbors
from sklearn.cluster import DBSCAN
from sklearn.manifold import TSNE
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import gpuknn
from tests.support import literal_votes
from tests.support.weightings import WEIGHTINGS, weights_named


@pytest.fixture
def rows(rng):
    return rng.normal(size=(150, 3)), rng.normal(size=(25, 3)) / 2


@pytest.mark.parametrize("name", WEIGHTINGS)
def test_radius_votes_follow_the_common_rule(lib, rng, name):
    X, y, queries = rng.integers(0, 6, (60, 2)), rng.integers(0, 4, 60), rng.integers(0, 9, (30, 2))
    expected = [
        literal_votes.ballot(rdist, y, k, WEIGHTINGS[name]).winner() if k else 3
        for _, rdist in literal_votes.views(X, queries)
        for k in [np.count_nonzero(rdist <= 4)]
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
    assert model.predict(queries).tolist() == ["a", "a"]  # the first of equally large classes
    assert model.fit(X, ["b", "a", "b", "b"]).predict(queries).tolist() == ["a", "b"]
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


@pytest.mark.parametrize(
    "params", [{}, {"p": 1}, {"p": 3}, {"metric": "cosine"}, {"metric_params": {"w": [1, 2, 3]}}]
)
def test_effective_metrics_equal_the_originals(rows, params):
    ours, theirs = (each.NearestNeighbors(**params).fit(rows[0]) for each in (gpuknn, neighbors))
    assert ours.effective_metric_ == theirs.effective_metric_
    assert ours.effective_metric_params_ == theirs.effective_metric_params_
