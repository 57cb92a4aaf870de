"""What the multi-k, chain and neighbourhood estimators promise, whatever their method."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuknn
from gpuknn.backend import progress_bars
from tests.support import literal_methods as literal
from tests.support.conformance import expected_failures
from tests.support.literal_reducers import make_data

CLASSIFIERS = [
    gpuknn.AKNNClassifier(rule="winners"),
    gpuknn.KNeighborsClassifierCV(8),
    gpuknn.TWKNNClassifier(alpha=1.5),
    gpuknn.NeighborhoodClassifier(),
    gpuknn.FK3NClassifier(4),
    gpuknn.AdaptiveDistanceClassifier(),
]
X, y = make_data("ties", 4)
QUERIES = X[:30] + 0.5


@pytest.fixture(params=CLASSIFIERS, ids=lambda model: type(model).__name__)
def model(request):
    return clone(request.param)


@parametrize_with_checks(
    [
        gpuknn.AKNNClassifier(),
        gpuknn.KNeighborsClassifierCV(),
        gpuknn.TWKNNClassifier(),
        gpuknn.NeighborhoodClassifier(),
        gpuknn.FK3NClassifier(),
        gpuknn.AdaptiveDistanceClassifier(),
    ],
    expected_failed_checks=expected_failures,
)
def test_conformance(estimator, check):
    check(estimator)


def test_renaming_classes_changes_nothing(model):
    expected = clone(model).fit(X, y)
    model.fit(X, (100 - y).astype(str))
    assert np.array_equal(model.predict(QUERIES), (100 - expected.predict(QUERIES)).astype(str))
    assert np.array_equal(
        model.classes_[model.predict_proba(QUERIES).argmax(axis=1)], model.predict(QUERIES)
    )


def test_answers_go_to_the_library_of_the_queries(model, lib):
    expected = clone(model).fit(X, y).predict_proba(QUERIES)
    assert np.array_equal(lib.back(clone(model).fit(X, y).predict_proba(lib(QUERIES))), expected)
    # A calibration is fitted to sums that each library rounds in its own way.
    rtol = 1e-6 if isinstance(model, gpuknn.KNeighborsClassifierCV) else 0
    np.testing.assert_allclose(model.fit(lib(X), lib(y)).predict_proba(QUERIES), expected, rtol)


def test_one_query_alone_and_none_at_all(model):
    together = model.fit(X, y).predict_proba(QUERIES)
    assert np.array_equal(np.vstack([model.predict_proba([row]) for row in QUERIES]), together)
    assert model.predict(QUERIES[:0]).shape == (0,)
    assert model.predict_proba(QUERIES[:0]).shape == (0, 4)


def test_far_from_the_origin_is_as_near_it(model):
    expected, offset = clone(model).fit(X, y).predict(QUERIES), np.float32(2**20)
    model.fit(np.float32(X) + offset, y)
    assert np.array_equal(model.predict(np.float32(QUERIES) + offset), expected)


@pytest.mark.parametrize("scale", [True, False])
def test_the_callers_array_is_neither_written_nor_kept(model, scale):
    rows, queries = X.copy(), QUERIES.copy()
    model.set_params(**({"scale": scale} if hasattr(model, "scale") else {}))
    expected = model.fit(rows, y).predict_proba(queries)
    assert np.array_equal(rows, X)
    assert np.array_equal(queries, QUERIES)
    rows[:] = 0
    assert np.array_equal(model.predict_proba(queries), expected)


def test_layouts_and_sparse_queries(model, tmp_path):
    expected = clone(model).fit(X, y).predict_proba(QUERIES)
    np.save(tmp_path / "X.npy", X)
    # A calibration adds up tied rows' weights in the groups in which the search found them.
    assert_same = partial(np.testing.assert_allclose, rtol=1e-10 * hasattr(model, "predict_set"))
    for rows in (np.load(tmp_path / "X.npy", mmap_mode="r"), np.asfortranarray(X, ">f4")):
        assert_same(model.fit(rows, y).predict_proba(QUERIES.astype(">f8")), expected)
    assert_same(model.predict_proba(sparse.csr_array(QUERIES)), expected)


def test_a_metric_function_gives_what_its_name_gives(model):
    expected = clone(model).set_params(metric="manhattan").fit(X[:40], y[:40])
    model.set_params(metric=lambda a, b: abs(a - b).sum()).fit(X[:40], y[:40])
    assert np.array_equal(model.predict_proba(QUERIES), expected.predict_proba(QUERIES))


@pytest.mark.parametrize("metric", ["gower", "heom", "hvdm"])
def test_tables_with_text_and_missing_values(model, metric):
    table = pd.DataFrame({"size": X[:, 0], "colour": y.astype(str), "shade": (-y).astype(str)})
    table.loc[::7, "size"] = np.nan
    assert model.set_params(metric=metric).fit(table, y).score(table, y) == 1


def test_a_pickle_answers_alike(model):
    expected = model.fit(X, y).predict_proba(QUERIES)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict_proba(QUERIES), expected)


def test_threads_share_a_fitted_model(model):
    expected = clone(model).fit(X, y).predict_proba(QUERIES)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(model.fit(X, y).predict_proba, [QUERIES] * 8))
    assert all(np.array_equal(answer, expected) for answer in answers)


@pytest.mark.parametrize(("n_columns", "n_classes"), [(3, 300), (48, 3)])
def test_a_small_budget_is_kept_and_changes_no_answer(model, rng, n_columns, n_classes):
    labels = rng.integers(0, n_classes, 2000)
    rows = rng.normal(size=(2000, n_columns)) + rng.normal(size=(n_classes, n_columns))[labels]
    expected, budget = clone(model).fit(rows, labels).predict(rows[:600] + 0.5), 3_000_000
    # One engine throughout: the prepared rows, which are part of the model, differ in size.
    with gpuknn.config_context(max_memory=budget, engine="tuned"):
        tracemalloc.start()
        try:
            found = model.fit(rows, labels).predict(rows[:600] + 0.5)
            held, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert np.array_equal(found, expected)
    assert peak - held < budget


def test_very_many_equal_rows(model):
    rows, labels = np.zeros((30_000, 2)), np.arange(30_000) % 7 == 3
    assert not model.fit(rows, labels).predict(rows[:200] + 1).any()


def test_progress_shows_only_when_asked_for(model, monkeypatch, capsys):
    monkeypatch.setattr(progress_bars, "DELAY_SECONDS", 0)
    model.fit(X, y).predict(QUERIES)
    assert capsys.readouterr() == ("", "")
    with gpuknn.config_context(progress=True):
        model.fit(X, y).predict(QUERIES)
    assert "100%" in capsys.readouterr().err


def test_template_reduction_keeps_a_frame_whole():
    frame = pd.DataFrame(X, [f"u{row}" for row in range(len(X))], ["a", "b"]).astype({"a": "int8"})
    found, _ = gpuknn.TemplateReduction().fit_resample(frame, y)
    pd.testing.assert_frame_equal(found, frame.iloc[literal.template_reduction(X, y, 1.2)])


def test_chains_of_sparse_rows():
    expected = gpuknn.nearest_neighbor_chains(X, y)
    np.testing.assert_equal(gpuknn.nearest_neighbor_chains(sparse.csr_array(X), y), expected)
    reducer = gpuknn.TemplateReduction().fit(sparse.csr_array(X), y)
    assert reducer.sample_indices_.tolist() == literal.template_reduction(X, y, 1.2)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (gpuknn.AKNNClassifier(0), "max_neighbors .* at least 1"),
        (gpuknn.AKNNClassifier(rule="votes"), "'counts', 'winners'"),
        (gpuknn.AKNNClassifier(5, min_neighbors=6), "from 1 to max_neighbors = 5"),
        (gpuknn.KNeighborsClassifierCV(2.5), "max_neighbors .* at least 1"),
        (gpuknn.KNeighborsClassifierCV(weights="near"), "weights must be one of"),
        (gpuknn.TemplateReduction(1), "alpha must be a number above 1"),
        (gpuknn.TemplateReduction("auto"), "alpha must be a number above 1"),
        (gpuknn.TemplateReduction(multiclass="ovo"), "'pairwise', 'rest'"),
        (gpuknn.TWKNNClassifier(alpha=np.nan), "'auto' or a number above 1"),
        (gpuknn.NeighborhoodClassifier(1.5), r"delta .* \[0, 1\]"),
        (gpuknn.NeighborhoodClassifier(radius=0.5), "'relative', 'absolute'"),
        (gpuknn.FK3NClassifier(delta=-1, radius="absolute"), r"delta .* \[0, inf\]"),
        (gpuknn.FK3NClassifier(0), "n_neighbors .* at least 1"),
    ],
)
def test_bad_parameters_are_told_the_allowed_range(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, y)
