"""Sparse rows and precomputed distances give the answers of their dense originals."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import gpuknn
from gpuknn.estimators.common.indexing import index_of
from gpuknn.search import RowFilter
from tests.support import reference

KERNEL_METRICS = ["euclidean", "manhattan", "cosine", "jaccard"]


def documents(rng, n_rows, kind):
    """Rows with a few frequent columns and many rare ones; some rows are empty."""
    shares = np.concat([[0.5, 0.3], np.full(58, 0.01)])
    X = (rng.random((n_rows, 60)) < shares * (kind != "rare") + 0.002) * 1.0
    if kind == "rare":
        X *= rng.random(X.shape)
        return X / np.linalg.norm(X, axis=1, keepdims=True).clip(1e-9)
    return (
        X
        * {"counts": rng.integers(-2, 4, X.shape), "outliers": 10 ** rng.normal(0, 8, X.shape)}[
            kind
        ]
    )


@pytest.mark.parametrize("kind", ["counts", "rare", "outliers"])
@pytest.mark.parametrize("metric", KERNEL_METRICS)
def test_the_kernel_gives_the_bits_of_dense_rows(rng, metric, kind):
    X, queries = documents(rng, 4500, kind), documents(rng, 40, kind)
    with gpuknn.config_context(engine="tuned"):
        model = gpuknn.NearestNeighbors(9, metric=metric).fit(sparse.csr_array(X))
    found = model.kneighbors(sparse.csr_array(queries))
    assert model.engine_ == "tuned"
    dense = gpuknn.NearestNeighbors(9, metric=metric).fit(X)
    np.testing.assert_array_equal(found, dense.kneighbors(queries))
    radii = found.distances[:8, -1]
    graphs = [each.radius_neighbors_graph(queries[:8], radii) for each in (model, dense)]
    np.testing.assert_array_equal(*(graph.toarray() for graph in graphs))


@pytest.mark.parametrize("metric", [*KERNEL_METRICS, "chebyshev", "hamming", "dice"])
def test_rows_and_queries_may_each_be_sparse(engine, rng, metric):
    X = documents(rng, 90, "counts")
    for queries, sparse_queries in [(None, None), (X[:7] * 2, sparse.coo_matrix(X[:7] * 2))]:
        expected = gpuknn.knn(X, queries, metric=metric)
        for pair in [(sparse.csc_array(X), sparse_queries), (sparse.lil_matrix(X), queries)]:
            np.testing.assert_array_equal(gpuknn.knn(*pair, metric=metric), expected)
        np.testing.assert_array_equal(gpuknn.knn(X, sparse_queries, metric=metric), expected)


@pytest.mark.parametrize("form", ["sparse", "gower", "precomputed", "graph"])
def test_subsets_leave_out_groups(engine, rng, form):
    X, kept, groups = documents(rng, 90, "counts"), np.arange(0, 90, 2), rng.integers(0, 3, 45)
    table = reference.rdist(X, X, "manhattan")
    data, metric = {
        "sparse": (sparse.csr_array(X), "manhattan"),
        "gower": (X, "gower"),
        "precomputed": (table + 1, "precomputed"),
        "graph": (sparse.csr_array(table + 1), "precomputed"),
    }[form]
    index = index_of(data, metric).subset(kept)
    if form == "gower":
        table = index.metric.table(X, X)
    table = np.where(groups[:, None] == groups, np.inf, table[kept][:, kept])
    expected = np.argsort(table, axis=1, kind="stable")[:, :4]
    np.testing.assert_array_equal(
        index.nearest(None, 4, RowFilter(groups=groups)).indices, expected
    )


def test_unsorted_and_repeated_entries_are_summed_in_a_copy():
    X = sparse.csr_matrix((np.uint8([200, 3, 200, 1]), [1, 0, 1, 0], [0, 3, 4]), shape=(2, 2))
    model = gpuknn.NearestNeighbors(2, metric="manhattan").fit(X)
    assert model.kneighbors(X).distances.tolist() == [[0, 402], [0, 402]]
    assert X.indices.tolist() == [1, 0, 1, 0]
    X.data[:] = 0
    assert pickle.loads(pickle.dumps(model)).kneighbors([[0, 0]]).distances.tolist() == [[1, 403]]


def test_a_billion_columns_take_no_memory():
    X = sparse.csr_array(([1.0, 2, 2], [7, 10**9, 10**9], [0, 1, 2, 3, 3]), shape=(4, 2**40))
    gpuknn.knn(X, k=1)
    tracemalloc.start()
    found = gpuknn.knn(X, k=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.indices.tolist() == [[3], [2], [1], [0]]
    assert peak < 10**6


def test_sparse_rows_with_no_entries(engine):
    found = gpuknn.knn(sparse.csr_array((3, 5)), [[3, 0, 0, 4, 0]], 2)
    assert np.array(found).tolist() == [[[5, 5]], [[0, 1]]]


def test_bad_sparse_rows_are_refused():
    with pytest.raises(ValueError, match="NaN at row 2, column 1"):
        gpuknn.knn(sparse.csr_array([[1, 0], [0, 0], [0, np.nan]]), k=1)
    with pytest.raises(ValueError, match="Row 1 of X has no value above"):
        gpuknn.knn(sparse.csr_array([[1, 0], [0, 1e-90]]), k=1, metric="cosine")
    with pytest.raises(ValueError, match="'correlation' not valid for sparse input"):
        gpuknn.knn(sparse.eye_array(3), k=1, metric="correlation")
    with pytest.raises(ValueError, match="CPU only"):
        gpuknn.knn(sparse.eye_array(3), k=1, device="cuda")


@pytest.mark.parametrize("is_graph", [False, True])
def test_precomputed_distances_give_the_same_neighbours(rng, is_graph):
    X, queries = rng.integers(0, 4, (700, 3)), rng.integers(0, 4, (20, 3))
    plain = gpuknn.NearestNeighbors(6, radius=0.5).fit(X)
    tables = [
        plain.kneighbors_graph(rows, 40, "distance")
        if is_graph
        else reference.rdist(X, rows) ** 0.5
        for rows in (X, queries)
    ]
    model = gpuknn.NearestNeighbors(6, radius=0.5, metric="precomputed").fit(tables[0])
    for given, rows in [(tables[1], queries), (None, None)]:
        np.testing.assert_array_equal(model.kneighbors(given), plain.kneighbors(rows))
        assert (model.radius_neighbors_graph(given) != plain.radius_neighbors_graph(rows)).nnz == 0


def test_bad_precomputed_distances_are_refused():
    model = gpuknn.NearestNeighbors(2, metric="precomputed")
    with pytest.raises(ValueError, match="must be square"):
        model.fit(np.ones((2, 3)))
    with pytest.raises(ValueError, match=r"Negative values .* row 1"):
        model.fit([[0, 1], [-1, 0]])
    with pytest.raises(ValueError, match="some samples have only 1"):
        model.fit(sparse.csr_array(np.eye(3))).kneighbors(sparse.csr_array(np.eye(3)))
    with pytest.raises(ValueError, match="partial_fit cannot add rows"):
        model.partial_fit(np.eye(3))
