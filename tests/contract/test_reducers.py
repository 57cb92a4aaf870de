"""What every reducer promises, whatever its algorithm."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.pipeline import make_pipeline
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuknn
from gpuknn.backend import progress_bars
from tests.support.conformance import expected_failures
from tests.support.literal_reducers import central_row, make_data, make_table
from tests.support.reducers import REDUCERS

NO_SEARCH = (gpuknn.RandomSampling, gpuknn.VoronoiCondensing)
X, y = make_data("random", 3, n_rows=40)


@pytest.fixture(params=REDUCERS, ids=repr)
def reducer(request):
    return clone(request.param)


def kept(reducer, X, y):
    return clone(reducer).fit(X, y).sample_indices_


@parametrize_with_checks(REDUCERS, expected_failed_checks=expected_failures)
def test_conformance(estimator, check):
    check(estimator)


def test_rows_come_back_in_order_in_their_library_and_dtype(reducer, lib):
    narrow, labels = (10 * X).astype(np.int16), y.astype(np.int8)
    given = lib(narrow)
    X_kept, y_kept = map(lib.back, reducer.fit_resample(given, lib(labels)))
    rows = lib.back(reducer.sample_indices_)
    assert 0 < len(rows) < len(X)
    assert np.all(np.diff(rows) > 0)
    assert np.array_equal(rows, kept(reducer, narrow, labels))
    np.testing.assert_array_equal(X_kept, narrow[rows], strict=True)
    np.testing.assert_array_equal(y_kept, labels[rows], strict=True)
    assert np.array_equal(lib.back(given), narrow)


def test_pandas_keeps_its_index_columns_and_dtypes(reducer):
    frame = pd.DataFrame(X, columns=["a", "b", "c"], index=[f"u{row % 30}" for row in range(40)])
    frame = frame.round().astype({"a": "int8", "b": "float32", "c": "Int64"})
    labels = pd.Series(y.astype(str), frame.index, "category", "kind")
    X_kept, y_kept = reducer.fit_resample(frame, labels)
    rows = kept(reducer, X.round(), y)
    pd.testing.assert_frame_equal(X_kept, frame.iloc[rows])
    pd.testing.assert_series_equal(y_kept, labels.iloc[rows])
    assert reducer.feature_names_in_.tolist() == ["a", "b", "c"]


def test_polars_keeps_its_schema(reducer):
    frame = pl.DataFrame(X.round(), schema=["a", "b", "c"]).cast({"a": pl.Int8, "b": pl.Float32})
    X_kept, y_kept = reducer.fit_resample(frame, pl.Series("kind", y.astype(str)))
    rows = kept(reducer, X.round(), y)
    assert X_kept.schema == frame.schema
    assert np.array_equal(X_kept.to_numpy(), X.round()[rows])
    assert (y_kept.name, y_kept.to_list()) == ("kind", y.astype(str)[rows].tolist())


def test_lists_and_memory_maps(reducer, tmp_path):
    rows = kept(reducer, X, y)
    assert reducer.fit_resample(X.tolist(), y.tolist()) == (X[rows].tolist(), y[rows].tolist())
    np.save(tmp_path / "X.npy", X)
    X_kept, _ = reducer.fit_resample(np.load(tmp_path / "X.npy", mmap_mode="r"), y)
    assert np.array_equal(X_kept, X[rows])


def test_sparse_rows_are_reduced_as_dense_ones_and_keep_their_format(reducer):
    if not get_tags(reducer).input_tags.sparse:
        pytest.skip("takes dense rows only")
    dense, labels = make_data("ties", 12)
    X_kept, _ = reducer.fit_resample(sparse.csc_matrix(dense), labels)
    assert isinstance(X_kept, sparse.csc_matrix)
    assert np.array_equal(X_kept.toarray(), dense[kept(reducer, dense, labels)])


@pytest.mark.parametrize("metric", ["heom", "hvdm", "gower"])
def test_tables_with_text_and_missing_values(reducer, metric):
    table, labels = make_table()
    if isinstance(reducer, gpuknn.VoronoiCondensing):
        with pytest.raises(ValueError, match="needs the plain Euclidean metric"):
            reducer.set_params(metric=metric).fit(table, labels)
        return
    X_kept, y_kept = reducer.set_params(metric=metric).fit_resample(table, labels)
    pd.testing.assert_frame_equal(X_kept, table.iloc[reducer.sample_indices_])
    assert set(y_kept) == set(labels)
    assert len(y_kept) < len(labels)


def test_a_class_that_cannot_be_averaged_keeps_its_medoid():
    table = pd.DataFrame({"size": [0.0, 1, 2, 3, 40, 5], "kind": list("abbbca")})
    sampler = gpuknn.RandomSampling(0.01, metric="gower").fit(table, np.zeros(6))
    assert sampler.sample_indices_.tolist() == [2]


def test_no_class_is_lost(reducer):
    rows, labels = make_data("random", 25, n_rows=60)
    assert set(reducer.fit_resample(rows, labels)[1]) == set(labels)


def test_a_class_that_would_go_keeps_the_row_nearest_its_mean():
    line, labels = np.arange(40.0)[:, None], np.zeros(40, int)
    labels[[3, 12, 20, 38]] = 1
    rows = kept(gpuknn.EditedNearestNeighbors(), line, labels)
    assert rows[labels[rows] == 1].tolist() == [central_row(line, labels, 1)] == [20]


@pytest.mark.parametrize(("kind", "names"), [("random", "edcba"), ("ties", "abcde")])
def test_renaming_classes_changes_nothing(reducer, kind, names):
    """Names decide only a dead heat, so they keep their order where rows tie."""
    rows, labels = make_data(kind, 5)
    renamed = np.array(list(names))[np.unique(labels, return_inverse=True)[1]]
    assert np.array_equal(kept(reducer, rows, labels), kept(reducer, rows, renamed))


def test_far_from_the_origin_is_as_near_it(reducer):
    whole = (8 * X).round().astype(np.float32)
    assert np.array_equal(kept(reducer, whole + np.float32(2**20), y), kept(reducer, whole, y))


@pytest.mark.parametrize("n_rows", [1, 2, 4])
def test_each_row_its_own_class(reducer, n_rows):
    if 1 < n_rows <= getattr(reducer, "n_neighbors", 0):
        with pytest.raises(ValueError, match="n_neighbors"):
            reducer.fit(X[:n_rows], np.arange(n_rows))
    else:
        assert kept(reducer, X[:n_rows], np.arange(n_rows)).tolist() == list(range(n_rows))


def test_a_fitted_reducer_holds_no_rows(reducer):
    with pytest.raises(NotFittedError):
        _ = reducer.device_
    reducer.set_params(device="cpu").fit(np.tile(X, 100), y)
    assert reducer.device_ == "cpu"
    assert reducer.engine_ in ("portable", "tuned")
    assert len(pickle.dumps(reducer)) < 2000


def test_is_a_step_of_an_imbalanced_learn_pipeline(reducer):
    pipeline = make_pipeline(StandardScaler(), reducer, gpuknn.KNeighborsClassifier(1)).fit(X, y)
    scaled = StandardScaler().fit_transform(X)
    by_hand = gpuknn.KNeighborsClassifier(1).fit(*clone(reducer).fit_resample(scaled, y))
    assert pipeline[-1].n_samples_fit_ == by_hand.n_samples_fit_ < len(X)
    assert np.array_equal(pipeline.predict(X), by_hand.predict(scaled))


def test_progress_shows_only_when_asked_for(reducer, monkeypatch, capsys):
    monkeypatch.setattr(progress_bars, "DELAY_SECONDS", 0)
    reducer.fit(X, y)
    assert capsys.readouterr() == ("", "")
    with gpuknn.config_context(progress=True):
        reducer.fit(X, y)
    assert bool(capsys.readouterr().err) != isinstance(reducer, NO_SEARCH)


@pytest.mark.parametrize(
    ("reducer", "message"),
    [
        (gpuknn.RandomSampling(0), r"fraction .* \(0, 1\]"),
        (gpuknn.RandomSampling(1.5), r"fraction .* \(0, 1\]"),
        (gpuknn.RandomSampling(np.nan), r"fraction .* \(0, 1\]"),
        (gpuknn.RandomSampling(random_state="seed"), "random_state must be"),
        (gpuknn.SampledKNNClassifier(fraction=True), r"fraction .* \(0, 1\]"),
        (gpuknn.SampledKNNClassifier(0), "n_neighbors .* at least 1"),
        (gpuknn.HoldoutEditing(1), r"test_size .* \(0, 1\)"),
        (gpuknn.Multiedit(2), "n_splits .* at least 3"),
        (gpuknn.Multiedit(patience=0), "patience .* at least 1"),
        (gpuknn.EditedNearestNeighbors(0), "n_neighbors .* at least 1"),
        (gpuknn.DROP(6), r"variant must be one of \(1, 2, 3, 4, 5\)"),
        (gpuknn.DROP(3, 0), "n_neighbors .* at least 1"),
        (gpuknn.MinimumDistanceClassifier(0), "n_prototypes .* at least 1"),
    ],
)
def test_bad_parameters_are_told_the_allowed_range(reducer, message):
    with pytest.raises(ValueError, match=message):
        reducer.fit(X, y)
