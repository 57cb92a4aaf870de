"""The distributed classifier gives the single-machine answers, up to the last bits of sums."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import gpuknn
from gpuknn.distributed import KNeighborsClassifier
from gpuknn.search.planning.segments import PreparedIndex
from tests.distributed.sets import CHUNKS, assert_same, assert_same_shares, hard_set, sharded
from tests.support import reference

X, y, QUERIES = hard_set()


def both(sample_weight=None, **params):
    spread = None if sample_weight is None else sharded(sample_weight, 64)
    return (
        KNeighborsClassifier(**params).fit(sharded(X), sharded(y, 55), spread),
        gpuknn.KNeighborsClassifier(**params).fit(X, y, sample_weight),
    )


@pytest.mark.slow
@pytest.mark.usefixtures("scheduler")
def test_neighbours_are_the_reference_ones():
    model = KNeighborsClassifier().fit(sharded(X), y)
    for queries, k in [(QUERIES, 12), (QUERIES, len(X)), (None, 12), (None, len(X) - 1)]:
        found = dask.compute(*model.kneighbors(queries, k))
        for actual, expected in zip(found, reference.knn(X, queries, k), strict=True):
            assert_array_equal(actual, expected, strict=True)


@pytest.mark.slow
@pytest.mark.usefixtures("scheduler")
def test_dask_queries_get_lazy_answers_in_their_own_chunks():
    model, single = both(n_neighbors=6, weights="distance")
    queries = da.from_array(QUERIES, chunks=((20, 0, 17), 2))
    assert model.predict(queries).chunks == ((20, 0, 17),)
    assert_same(model.predict(queries), single.predict(QUERIES))
    assert_same_shares(model.predict_proba(queries), single.predict_proba(QUERIES))
    assert_same(model.predict_multi_k(queries, [1, 9]), single.predict_multi_k(QUERIES, [1, 9]))
    assert_same(model.kneighbors(queries, 3, False), single.kneighbors(QUERIES, 3, False))
    truth = y[::5][: len(QUERIES)]
    assert model.score(queries, sharded(truth, 9)) == single.score(QUERIES, truth)
    assert model.score(None, sharded(y)) == single.score(None, y)


def test_nothing_is_searched_until_a_lazy_answer_is_computed():
    calls = []
    queries = sharded(QUERIES, 20).map_blocks(lambda rows: calls.append(1) or rows, meta=QUERIES)
    predicted = both()[0].predict(queries)
    assert not calls
    predicted.compute()
    assert len(calls) == 2


@pytest.mark.parametrize(
    "params",
    [
        {"n_neighbors": 4, "tie_break": "label"},
        {"weights": "dudani", "metric": "manhattan"},
        {"weights": "softmax", "temperature": 0.3, "metric": "cosine"},
        {"weights": lambda distances: 1 / (1 + distances), "algorithm": "kd_tree", "n_jobs": 2},
        {"class_weight": "balanced"},
        {"class_weight": {"ant": 0, "bee": 2.5}},
    ],
    ids=lambda params: "-".join(params),
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_every_rule_of_the_vote(params, is_weighted, rng):
    # Zero weights empty some shards, and leave gaps in the others' row numbers.
    weights = rng.random(len(X)) * (rng.random(len(X)) < 0.8) * (np.arange(len(X)) >= 74)
    model, single = both(weights if is_weighted else None, **params)
    assert model.n_samples_fit_ == single.n_samples_fit_
    assert_array_equal(model.classes_, single.classes_, strict=True)
    assert_same_shares(model.predict_proba(QUERIES), single.predict_proba(QUERIES))
    assert_array_equal(model.kneighbors(QUERIES), single.kneighbors(QUERIES))
    if model.n_samples_fit_ == len(X):
        assert_same(model.predict(None), single.predict(None))
    else:
        with pytest.raises(ValueError, match="rows of weight zero"):
            model.predict(None)


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("seuclidean", {"V": [1, 2, 0.3]}),
        ("mahalanobis", {"VI": np.eye(3) + 0.4}),
        ("minkowski", {"w": [0, 2, 5]}),
        ("hamming", None),
        ("correlation", None),
        (lambda a, b: abs(a[0] - b[1]), None),
    ],
)
def test_other_metrics(metric, params):
    options = {"metric": metric, "metric_params": params}
    model = KNeighborsClassifier(**options).fit(sharded(X[::5], 16), y[::5])
    single = gpuknn.KNeighborsClassifier(**options).fit(X[::5], y[::5])
    assert_array_equal(model.kneighbors(csr_array(QUERIES)), single.kneighbors(QUERIES))
    assert_array_equal(dask.compute(*model.kneighbors()), single.kneighbors())


@pytest.mark.slow
def test_weights_and_weighted_scores_on_the_cluster(client, rng):
    weights = rng.integers(0, 4, len(X)) / 4
    model, single = both(weights, class_weight="balanced")
    assert_same_shares(model.predict_proba(QUERIES), single.predict_proba(QUERIES))
    assert model.score(sharded(X), y, sharded(weights, 90)) == single.score(X, y, weights)
    assert model.score(X, y, 2.0) == single.score(X, y)


@pytest.mark.slow
@pytest.mark.usefixtures("scheduler")
def test_data_frames_of_unknown_lengths():
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(kind=pd.Categorical(y), n=range(len(X)))
    frame = dd.from_pandas(table, npartitions=5)
    table, frame = (rows[(rows.n < 40) | (rows.n > 90)] for rows in (table, frame))
    columns = ["a", "b", "c"]
    model = KNeighborsClassifier().fit(frame[columns], frame.kind)
    single = gpuknn.KNeighborsClassifier().fit(table[columns], table.kind)
    assert list(model.feature_names_in_) == columns
    labelled = frame.assign(guess=model.predict(frame[columns])).compute()
    assert list(labelled.guess) == list(single.predict(table[columns]))
    assert_same_shares(model.predict_proba(frame[columns]), single.predict_proba(table[columns]))
    assert model.score(frame[columns], frame.kind) == single.score(table[columns], table.kind)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["b", "a", "c"]])


def test_rows_and_labels_come_from_one_reading_of_their_source():
    reads = []

    def read(seed):
        reads.append(seed)
        values = np.random.default_rng().permutation(50) + 50 * seed
        return pd.DataFrame({"value": values * 1.0, "label": values})

    frame = dd.from_map(read, range(3), meta={"value": float, "label": int})
    model = KNeighborsClassifier(1).fit(frame[["value"]], frame.label)
    assert_array_equal(model.predict(pd.DataFrame({"value": range(150)})), range(150))
    assert sorted(reads) == [0, 1, 2]


def test_many_blocks_of_queries(rng, monkeypatch):
    monkeypatch.setattr("gpuknn.distributed.shards._BLOCK_BYTES", 3000)
    model, single = both()
    assert_array_equal(model.kneighbors(QUERIES), single.kneighbors(QUERIES))
    assert_array_equal(dask.compute(*model.kneighbors()), single.kneighbors())


def test_answers_come_back_in_the_library_of_the_queries(lib):
    codes = np.unique(y, return_inverse=True)[1]
    model = KNeighborsClassifier().fit(sharded(X, 100), lib(codes))
    expected = gpuknn.KNeighborsClassifier().fit(X, codes).predict(QUERIES)
    assert_array_equal(lib.back(model.predict(lib(QUERIES))), expected)


def test_each_shard_is_prepared_once_at_fit(rng, monkeypatch):
    prepared, prepare = [], PreparedIndex._prepare
    monkeypatch.setattr(
        PreparedIndex, "_prepare", lambda *call: prepared.append(1) or prepare(*call)
    )
    rows = rng.random((1500, 3))
    with gpuknn.config_context(engine="portable"):
        model = KNeighborsClassifier().fit(sharded(rows, 500), np.arange(1500) % 2)
    assert len(prepared) == 3
    dask.compute(model.predict(None), model.predict(sharded(rows, 600)), model.predict(QUERIES))
    assert len(prepared) == 3
    assert model.engine_ == "portable"


def test_no_queries():
    model = both()[0]
    assert model.predict(QUERIES[:0]).shape == (0,)
    assert model.predict_proba(sharded(QUERIES[:0], 1)).compute().shape == (0, 4)


def test_later_changes_to_the_rows_do_no_harm():
    rows = X.copy()
    model = KNeighborsClassifier().fit(da.from_delayed(dask.delayed(rows), X.shape, X.dtype), y)
    rows[:] = 0
    assert_array_equal(model.kneighbors(QUERIES), reference.knn(X, QUERIES, 5))


def test_parameters_follow_scikit_learn():
    model, single = both()
    assert clone(model).get_params() == single.get_params()
    changes = {"n_neighbors": 9, "weights": "dudani"}
    expected = single.set_params(**changes).predict_proba(QUERIES)
    assert_array_equal(model.set_params(**changes).predict_proba(QUERIES), expected)
    with pytest.raises(NotFittedError):
        clone(model).predict(QUERIES)


def spoilt(array, row, value):
    array = array.astype(float)
    array[row] = value
    return sharded(array)


ONES = np.ones(len(X))
BAD_FITS = [
    ({}, (X, y), TypeError, "must be a Dask array or data frame"),
    ({}, (sharded(X[:, 0]), y), ValueError, "2D array"),
    ({}, (sharded(X[:0], 1), y[:0]), ValueError, "0 sample"),
    ({}, (spoilt(X, 10, np.nan), y), ValueError, "partition 2.*X contains NaN at row 7"),
    ({}, (sharded(X), spoilt(ONES, 73, np.nan)), ValueError, "partition 3.*missing label.*row 0"),
    ({}, (sharded(X), sharded(y[1:], 50)), ValueError, "200 rows, but y has 199"),
    ({}, (sharded(X), None), ValueError, "requires y"),
    ({}, (sharded(X), y, spoilt(ONES, 1, -1)), ValueError, "partition 1.*negative.*row 1"),
    ({}, (sharded(X), y, 0 * ONES), ValueError, "Every sample_weight is zero"),
    ({"class_weight": dict.fromkeys(y, 0)}, (sharded(X), y), ValueError, "weight of zero"),
    ({}, (sharded(X).map_blocks(csr_array), y), TypeError, "sparse blocks"),
    *(
        ({"metric": metric}, (sharded(X), y), ValueError, "cannot run on shards")
        for metric in ("seuclidean", "mahalanobis", "gower", "precomputed")
    ),
    ({"n_neighbors": 0}, (sharded(X), y), ValueError, "n_neighbors"),
    ({"weights": "far"}, (sharded(X), y), ValueError, "weights must be"),
    ({"n_jobs": 0}, (sharded(X), y), ValueError, "n_jobs"),
    ({"device": "tpu"}, (sharded(X), y), ValueError, "device must be"),
]


@pytest.mark.parametrize(("params", "arguments", "error", "message"), BAD_FITS)
def test_a_bad_fit_says_why_and_changes_nothing(params, arguments, error, message):
    model = KNeighborsClassifier(**params)
    with pytest.raises(error, match=message):
        model.fit(*arguments)
    with pytest.raises(NotFittedError):
        model.predict(QUERIES)


@pytest.mark.slow
def test_bad_rows_are_reported_from_the_workers(client):
    with pytest.raises(ValueError, match=r"partition 5.*infinity at row 6, column 0"):
        KNeighborsClassifier().fit(spoilt(X, sum(CHUNKS[:5]) + 6, np.inf), y)
    model = both()[0]
    with pytest.raises(ValueError, match=r"partition 2.*NaN at row 0"):
        model.predict(spoilt(X, 3, np.nan)).compute()


def test_bad_questions_are_refused_before_any_search():
    model = both()[0]
    with pytest.raises(ValueError, match="2 features"):
        model.predict(sharded(X[:, :2]))
    with pytest.raises(ValueError, match="n_neighbors <= 199"):
        model.kneighbors(None, 200)
    with pytest.raises(ValueError, match="dtype"):
        model.score(X, ONES)
