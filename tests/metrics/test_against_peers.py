"""The metrics beyond Minkowski's and the cosine, against SciPy and scikit-learn."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import DistanceMetric
from sklearn.metrics.pairwise import haversine_distances, nan_euclidean_distances

import gpuknn
from gpuknn.estimators.common.indexing import index_of
from gpuknn.search.engines.brute import tile_rdist

WIDTH = 19
_RNG = np.random.default_rng(1)
WEIGHTS = _RNG.random(WIDTH) + 0.1
INVERSE = np.linalg.inv(np.cov(_RNG.normal(size=(WIDTH, 60))))

SCREENED = {
    "correlation": {"metric": "correlation"},
    "haversine": {"metric": "haversine"},
    "seuclidean": {"metric": "seuclidean", "metric_params": {"V": WEIGHTS}},
    "mahalanobis": {"metric": "mahalanobis", "metric_params": {"VI": INVERSE}},
    **{
        f"weighted-{p}": {"metric": "minkowski", "p": p, "metric_params": {"w": WEIGHTS}}
        for p in (1, 3)
    },
}
FOR_FLAGS = ["hamming", "jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
UNSCREENED = {name: {"metric": name} for name in [*FOR_FLAGS, "canberra", "braycurtis"]}
CASES = SCREENED | UNSCREENED | {"nan_euclidean": {"metric": "nan_euclidean"}}


def rows_for(name, rng, n_rows):
    if name == "haversine":
        return rng.uniform(-1, 1, (n_rows, 2)) * [np.pi / 2, np.pi]
    rows = rng.random((n_rows, WIDTH))
    if name == "nan_euclidean":
        rows[rng.random(rows.shape) < 0.2] = np.nan
    return rows > 0.6 if name in FOR_FLAGS else rows


def peer_distances(queries, X, metric, p=None, metric_params=None):
    special = {"haversine": haversine_distances, "nan_euclidean": nan_euclidean_distances}
    if metric in special:
        return special[metric](queries, X)
    return cdist(queries, X, metric, **(metric_params or {}), **({"p": p} if p else {}))


def assert_matches_brute_force(X, queries, k, found, **options):
    """The screen must drop no row that the metric's reduced distances rank among the first k."""
    index = index_of(X, **options)
    rdist = tile_rdist(index.metric, queries, index.rows)
    indices = np.argsort(rdist, axis=1, kind="stable")[:, :k]
    distances = index.metric.to_distances(np.take_along_axis(rdist, indices, axis=1))
    np.testing.assert_array_equal(found[1], indices)
    if options["metric"] == "haversine" or options.get("p") == 3:
        np.testing.assert_allclose(found[0], distances, rtol=1e-12)
    else:
        np.testing.assert_array_equal(found[0], distances)


@pytest.mark.parametrize("name", CASES)
def test_distances_equal_the_peers_and_have_the_same_bits_everywhere(lib, rng, name):
    X, queries, options = rows_for(name, rng, 700), rows_for(name, rng, 12), CASES[name]
    found = [lib.back(part) for part in gpuknn.knn(lib(X), lib(queries), 6, **options)]
    table = peer_distances(queries, X, **options)
    np.testing.assert_allclose(found[0], np.sort(table, axis=1)[:, :6], rtol=1e-10)
    assert_matches_brute_force(X, queries, 6, found, **options)


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("kind", ["ties", "far from the origin", "two far clusters", "tiny"])
@pytest.mark.parametrize("name", SCREENED)
def test_screens_keep_every_neighbour_of_awkward_rows(engine, rng, name, kind, algorithm):
    rows = rows_for(name, rng, 620)
    rows = {
        "ties": np.trunc(rows * 2) / 2,
        "far from the origin": 1 + rows * 1e-13,
        "two far clusters": np.sign(rows[:, :1] - 0.5) + rows * 1e-14,
        "tiny": rows * 1e-30,
    }[kind]
    X, queries = rows[:600], rows[600:]
    found = gpuknn.NearestNeighbors(algorithm=algorithm, **CASES[name]).fit(X).kneighbors(queries)
    assert_matches_brute_force(X, queries, 5, found, **CASES[name])


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_variances_are_learnt_from_the_training_rows_alone(rng, metric):
    X = rng.normal(size=(400, 4)) @ rng.normal(size=(4, 4)) * [1e-6, 1, 1e3, 1e6]
    queries = X[:9] * 3
    inverse = {"V": X.var(axis=0, ddof=1)} if metric == "seuclidean" else {}
    table = cdist(queries, X, metric, **(inverse or {"VI": np.linalg.inv(np.cov(X.T))}))
    # A constant column has no variance to divide by, and is left out.
    X, queries = np.insert(X, 1, 0.1, axis=1), np.insert(queries, 1, 7, axis=1)
    distances, _ = gpuknn.knn(X, queries, 3, metric=metric)
    np.testing.assert_allclose(distances, np.sort(table, axis=1)[:, :3], rtol=1e-7)


def test_constant_rows_have_a_correlation_distance_of_one():
    X = [[0.1, 0.1, 0.1], [0.7, 0.7, 0.7], [1, 2, 4]]
    assert gpuknn.knn(X, X[:1], 3, metric="correlation").distances.tolist() == [[1, 1, 1]]


def test_haversine_radius_is_an_angle():
    model = gpuknn.NearestNeighbors(metric="haversine").fit([[0, 0], [0, 1], [0, np.pi]])
    found = model.radius_neighbors([[0, 0]] * 3, [0.99, 1.01, 4], return_distance=False)
    assert [rows.tolist() for rows in found] == [[0], [0, 1], [0, 1, 2]]


def test_functions_get_their_keywords_and_copies_of_the_rows(rng):
    def scaled_manhattan(a, b, scale):
        assert not np.shares_memory(b, X)
        return scale * np.abs(a - b).sum()

    X = rng.integers(0, 9, (30, 3)).astype(float)
    expected = gpuknn.knn(X, k=4, metric="manhattan")
    found = gpuknn.knn(X, k=4, metric=scaled_manhattan, metric_params={"scale": 2})
    np.testing.assert_array_equal(found, (2 * expected.distances, expected.indices))
    np.testing.assert_array_equal(
        gpuknn.knn(X, k=4, metric=DistanceMetric.get_metric("manhattan")), expected
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "euclidian"}, "metric must be a function or one of"),
        ({"p": 0, "metric": "minkowski"}, "p must be a number above 0"),
        ({"metric": "cosine", "metric_params": {"w": [1, 1]}}, r"no metric_params named \['w'\]"),
        ({"metric": "minkowski", "metric_params": {"w": [1, -1]}}, "0 or more"),
        ({"metric": "minkowski", "metric_params": {"w": [1]}}, "for 1 columns, but X has 2"),
        ({"metric": "seuclidean", "metric_params": {"V": [1, 0]}}, "column 1 has 0"),
        ({"metric": "seuclidean", "metric_params": {"V": [1, np.nan]}}, "NaN"),
        ({"metric": "mahalanobis", "metric_params": {"VI": [1, 1]}}, "columns-by-columns"),
        ({"metric": "mahalanobis", "metric_params": {"VI": [[1, 2], [2, 1]]}}, "semi-definite"),
        ({"metric": "haversine"}, "Row 1 of X is no .* numpy.radians"),
        ({"metric": lambda a, b: np.nan}, "returned NaN"),
        ({"metric": lambda a, b: 0, "device": "cuda"}, "CPU only"),
    ],
)
def test_bad_metrics_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        gpuknn.knn([[0, 0], [51.5, 0.1]], k=1, **options)
