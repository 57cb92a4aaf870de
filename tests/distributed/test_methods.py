"""Choosing k and Wilson editing across shards give the single-machine results."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuknn
from gpuknn.distributed import EditedNearestNeighbors, KNeighborsClassifierCV
from tests.distributed.sets import assert_same, hard_set, sharded

X, y, QUERIES = hard_set()
GROUPS = np.array([f"site {row % 7 if row < 150 else 9}" for row in range(len(X))])


def assert_same_choice(groups=None, sample_weight=None, **params):
    spread = (each if each is None else sharded(each, 80) for each in (groups, sample_weight))
    model = KNeighborsClassifierCV(**params).fit(sharded(X), sharded(y, 55), *spread)
    single = gpuknn.KNeighborsClassifierCV(**params).fit(X, y, groups, sample_weight)
    # Shards add up weights, and the terms of a calibration's loss, in another order.
    is_counted = sample_weight is None and not params.keys() & {"scoring", "class_weight"}
    assert_allclose(model.cv_scores_, single.cv_scores_, 0 if is_counted else 1e-6, strict=True)
    for name in ("n_neighbors_", "weights_", "temperature_", "balance_"):
        assert getattr(model, name) == getattr(single, name)
    assert_allclose(model.predict_proba(QUERIES), single.predict_proba(QUERIES), rtol=1e-6)
    for method in ("predict", "predict_set", "score_samples"):
        assert_array_equal(getattr(model, method)(QUERIES), getattr(single, method)(QUERIES))
    assert_same(model.predict(None), single.predict(None))


@pytest.mark.slow
def test_choosing_k_on_the_cluster(client):
    assert_same_choice(GROUPS, max_neighbors=500)


@pytest.mark.parametrize("params", [{}, {"weights": "dudani", "max_neighbors": 6}])
def test_choosing_k_without_groups(params):
    assert_same_choice(**params)


@pytest.mark.parametrize(
    "params",
    [
        {"scoring": "neg_log_loss", "outlier_label": "unknown", "outlier_rate": 0.3},
        {"scoring": "f1_macro", "sample_weight": 1 + np.arange(len(X)) % 3 / 2},
        {"class_weight": {"ant": 3}, "groups": GROUPS},
    ],
    ids=lambda params: "-".join(params),
)
def test_scores_weights_and_outliers_beyond_the_sample(params, monkeypatch):
    monkeypatch.setattr("gpuknn.voting.tuning._SAMPLE_ROWS", 70)
    assert_same_choice(max_neighbors=12, **params)


def test_choosing_k_needs_two_groups():
    with pytest.raises(ValueError, match="at least 2 groups"):
        KNeighborsClassifierCV().fit(sharded(X), y, np.zeros(len(X)))


def with_doomed_classes():
    """Two rare classes, whose rows lie in different shards and are all outvoted."""
    labels = y.copy()
    labels[[60, 120, 190]], labels[[100, 170]] = "elk", "asp"
    return labels


def assert_same_editing(rows, labels, chunks, **params):
    editor, single = EditedNearestNeighbors(**params), gpuknn.EditedNearestNeighbors(**params)
    kept = editor.fit_resample(sharded(rows, chunks), sharded(labels, 55))
    for actual, expected in zip(kept, single.fit_resample(rows, labels), strict=True):
        assert actual.shape == expected.shape
        assert_same(actual, expected)
    assert_same(editor.sample_indices_, single.sample_indices_)
    assert set(kept[1].compute()) == set(labels)


@pytest.mark.slow
def test_editing_on_the_cluster(client):
    assert_same_editing(X, with_doomed_classes(), (0, 3, 70, 1, 0, 126), repeat=True)


@pytest.mark.parametrize("repeat", [False, True])
def test_editing_keeps_a_row_of_every_class(repeat):
    assert_same_editing(X, with_doomed_classes(), (0, 3, 70, 1, 0, 96, 30, 0), repeat=repeat)
    every_row_outvoted = np.arange(8.0)[:, None] ** 2, np.arange(8) % 2
    assert_same_editing(*every_row_outvoted, 3, n_neighbors=1, repeat=repeat)
    assert_same_editing(X[:1], y[:1], 1, repeat=repeat)


@pytest.mark.parametrize(
    ("strategy", "repeat"), [("auto", False), ("majority", True), (["ant", "elk"], True)]
)
def test_editing_spares_the_classes_asked_for(strategy, repeat):
    labels = with_doomed_classes()
    labels[191] = "asp"  # Now as rare as "elk", which is met first but sorts later.
    assert_same_editing(X, labels, (0, 3, 70, 127), sampling_strategy=strategy, repeat=repeat)


def test_editing_warns_of_a_rare_class_that_it_loses():
    rows, labels = np.arange(120.0)[:, None], np.where(np.arange(120) % 10 == 5, "rare", "usual")
    with pytest.warns(UserWarning, match="kept only 1 of the 12 rows of the rare class 'rare'"):
        EditedNearestNeighbors().fit(sharded(rows, 50), labels)
    with pytest.raises(ValueError, match="sampling_strategy must be one of"):
        EditedNearestNeighbors(sampling_strategy="some").fit(sharded(rows, 50), labels)


def test_an_edited_frame_keeps_its_index_columns_and_dtypes():
    table = pd.DataFrame(X, columns=list("abc"), index=np.arange(len(X)) * 3).astype({"b": "f4"})
    labels = pd.Series(with_doomed_classes(), table.index, "category", "kind")
    expected = gpuknn.EditedNearestNeighbors().fit_resample(table, labels)
    for given in (labels, dd.from_pandas(labels, npartitions=2)):
        rows, kept = EditedNearestNeighbors().fit_resample(dd.from_pandas(table, 3), given)
        pd.testing.assert_frame_equal(rows.compute(), expected[0])
        pd.testing.assert_series_equal(kept if given is labels else kept.compute(), expected[1])
