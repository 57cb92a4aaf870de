"""What is saved comes back, now and from the files of each version."""

import dataclasses
import inspect
import json
import os
import stat
import zipfile
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KNeighborsClassifier

import gpuknn
from gpuknn.inputs.mapped import is_read_only_map
from gpuknn.metrics import METRICS
from gpuknn.storage.models import MODELS
from tests.storage.catalog import CASES, QUERIES, WEIGHTS, X, Y, answers, saved_file

# What a search prepares for one machine, and where a screen is centred.
_MADE_AFRESH = ("_prepared", "_queries_seen", "centre", "extent")
#: The saved models in whose answers rows tie.
TIED = ("regressor", "bytes", "sparse", "precomputed", "gower", "hvdm", "hvdm_sampled")


@cache
def case(name):
    return CASES[name]()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gpuknn"


@pytest.fixture
def reloaded(path):
    def save_and_load(model, **options):
        gpuknn.save(model, path)
        return gpuknn.load(path, **options)

    return save_and_load


def state(value):
    """Everything in a model, private attributes included, in a form that compares."""
    if dataclasses.is_dataclass(value) and not hasattr(value, "xp"):
        names = [field.name for field in dataclasses.fields(value)]
        return type(value), {n: state(getattr(value, n)) for n in names if n not in _MADE_AFRESH}
    if isinstance(value, BaseEstimator):
        return type(value), state(vars(value))
    if isinstance(value, dict):
        return {key: state(each) for key, each in value.items() if key != "engine_"}
    if isinstance(value, list | tuple):
        return [*map(state, value)]
    if issparse(value):
        return state(value.toarray())
    return (value.dtype, repr(value.tolist())) if isinstance(value, np.ndarray) else value


def test_every_public_estimator_has_a_case_and_a_file():
    public = [getattr(gpuknn, name) for name in gpuknn.__all__]
    names = {each.__name__ for each in public if inspect.isclass(each) and hasattr(each, "fit")}
    names.remove("TableClassifier")  # It is saved by a route of its own, which its tests cover.
    assert names <= set(MODELS) <= {type(case(name).model).__name__ for name in CASES}
    assert all(saved_file(name).exists() for name in CASES)


@pytest.mark.parametrize("name", CASES)
def test_nothing_is_lost(name, reloaded):
    model, queries = case(name)
    loaded = reloaded(model)
    assert state(loaded) == state(model)
    assert answers(loaded, queries) == answers(model, queries)


@pytest.mark.parametrize("name", ["LearnedDistance", "LearnedKNNClassifier"])
@pytest.mark.parametrize("columns", ["words", "wide"])
def test_a_map_with_no_numbers_or_no_hidden_units_comes_back(name, columns, reloaded, rng):
    """Their bin edges or hidden weights are arrays with one length of zero."""
    y = np.arange(120) % 3
    wide = rng.normal(size=(120, 150)) + 9 * y[:, None] * (np.arange(150) == 0)
    rows = pd.DataFrame({"word": Y[y]}) if columns == "words" else wide
    model = getattr(gpuknn, name)(hidden_units=0, max_steps=30, random_state=0).fit(rows, y)
    assert model.is_learned_ or columns == "words"
    assert answers(reloaded(model), rows[:9]) == answers(model, rows[:9])


def assert_answers(found, expected, queries=slice(None)):
    for part, wanted in zip(map(np.array, found), map(np.array, expected), strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(part[queries], wanted[queries], rtol=1e-11)
        else:
            np.testing.assert_array_equal(part[queries], wanted[queries])


def is_untied(model, queries):
    """Whether a query's k + 1 nearest rows all lie at different distances."""
    k = model.kneighbors(queries).indices.shape[1]
    distances = model.kneighbors(queries, min(k + 1, model.n_samples_fit_)).distances
    return (np.diff(distances) > 0).all(axis=1)


@pytest.mark.parametrize("name", CASES)
def test_files_that_users_have_saved(name):
    """Up to 0.2.0 the order of the rows settled their ties, so only there may an answer differ."""
    expected = json.loads(saved_file(name).with_name("answers.json").read_text())[name]
    model, queries = gpuknn.load(saved_file(name)), case(name).queries
    found = answers(model, queries)
    assert found.keys() == expected.keys()
    for method, parts in expected.items():
        if method.startswith("predict") and name in TIED:
            assert_answers(found[method], parts, is_untied(model, queries))
        else:
            assert_answers(found[method], parts)
    if name in TIED and isinstance(model, gpuknn.KNeighborsClassifier | gpuknn.KNeighborsRegressor):
        method = "predict_proba" if "predict_proba" in expected else "predict"
        by_order = answers(model.set_params(tie_break="label"), queries)
        assert_answers(by_order[method], expected[method])


def test_a_file_from_before_calibration_gives_the_shares_of_its_vote(reloaded):
    old = gpuknn.load(saved_file("cv"))
    plain = gpuknn.KNeighborsClassifier(old.n_neighbors_).fit(X, Y)
    for model in (old, reloaded(old)):
        assert (model.weights_, len(model.cv_scores_)) == ("uniform", 8)
        assert answers(model, QUERIES) == answers(plain, QUERIES)
        for method in (model.predict_set, model.score_samples):
            with pytest.raises(ValueError, match="Call 'fit' again"):
                method(QUERIES)
    assert old.partial_fit(X[:3], Y[:3]).predict_set(QUERIES).shape == (6, 3)


@pytest.mark.parametrize("name", ["hvdm", "fk3n", "tomek"])
def test_a_file_of_version_1_becomes_the_model_of_today(name, reloaded):
    old = gpuknn.load(saved_file(name))
    if hasattr(old, "temperature"):  # The file has the default of its day.
        old.set_params(temperature=None)
    assert state(old) == state(reloaded(old)) == state(case(name).model)


def test_parameters_that_changed_after_fit(path, reloaded):
    model = gpuknn.FK3NClassifier(4).fit(X, Y).set_params(n_neighbors=3)
    assert state(reloaded(model)) == state(model)
    with pytest.raises(NotFittedError, match=r"delta=0\.1, which has changed to 0\.9"):
        gpuknn.save(model.set_params(delta=0.9), path)


def test_a_file_of_version_2_gets_the_parameters_that_it_answers_by():
    loaded = gpuknn.load(saved_file("changed"))
    assert (loaded.delta, loaded.p) == (0.1, 2)


@pytest.mark.parametrize(
    "names",
    [
        [7, 2.5, 0],
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
        pd.date_range("2020-01-01", periods=3),
    ],
    ids=["numbers", "tuples", "dates"],
)
def test_column_names_that_are_not_text(names, reloaded):
    frame = pd.DataFrame(X, columns=names)
    loaded = reloaded(gpuknn.KNeighborsClassifier(1).fit(frame, Y))
    assert loaded.predict(frame).tolist() == Y.tolist()
    with pytest.raises(ValueError, match="Pass the same columns, in the same order"):
        loaded.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize("metric", sorted(set(METRICS) - {"precomputed"}))
def test_every_metric(metric, reloaded):
    rows, queries = X[:, 1:] / 7, QUERIES[:, 1:] / 7
    model = gpuknn.SampledKNNClassifier(2, fraction=0.5, metric=metric).fit(rows, Y)
    assert answers(reloaded(model), queries) == answers(model, queries)


def test_every_library_saves_the_same_file(lib, path):
    codes, files = np.unique(Y, return_inverse=True)[1], []
    for make in (np.asarray, lib):
        model = gpuknn.FK3NClassifier(4).fit(make(X), make(codes))
        gpuknn.save(model, path)
        files.append(path.read_bytes())
    assert files[0] == files[1]
    predicted = lib.back(gpuknn.load(path).predict(lib(QUERIES)))
    np.testing.assert_array_equal(predicted, lib.back(model.predict(lib(QUERIES))))


@pytest.mark.parametrize(
    "labels",
    [
        [2**63, 1, 5],
        [-1.0, 0.0, 3.0],
        [b"x", b"y", b"\xff"],
        np.array(["2024-01-01", "1999-01-01", "2000-02-02"], "M8[D]"),
        np.array(["a\0", "\ud800", "=1+1\n"], object),
        np.array([3, 1, 2], ">i2"),
        np.array(["x", "y", "z"], np.dtypes.StringDType()),
    ],
    ids=repr,
)
def test_labels_come_back(labels, reloaded):
    model = gpuknn.KNeighborsClassifier(1).fit(X[:3], labels)
    assert reloaded(model).predict(X[:3]).tolist() == np.asarray(labels).tolist()


def test_a_loaded_model_goes_on_learning(reloaded):
    model = gpuknn.KNeighborsClassifier(class_weight="balanced", metric="seuclidean")
    loaded = reloaded(clone(model).fit(X[:20], Y[:20], WEIGHTS[:20]))
    loaded.partial_fit(X[20:], Y[20:], sample_weight=WEIGHTS[20:])
    fresh = clone(model).partial_fit(X[:20], Y[:20], sample_weight=WEIGHTS[:20])
    fresh.partial_fit(X[20:], Y[20:], sample_weight=WEIGHTS[20:])
    assert answers(loaded, QUERIES) == answers(fresh, QUERIES)


def test_the_machine_is_not_saved(path, reloaded):
    model = gpuknn.SampledKNNClassifier(
        random_state=np.random.default_rng(0), n_jobs=2, device="cpu"
    )
    model.fit(X, Y)
    loaded = reloaded(model)
    assert (loaded.device, loaded.n_jobs, loaded.random_state) == (None, None, None)
    assert answers(loaded, QUERIES) == answers(model, QUERIES)
    assert gpuknn.load(path, device="cpu").device == "cpu"
    with pytest.raises(ValueError, match="device must be"):
        gpuknn.load(path, device="tpu")


def test_any_zip_reader_opens_it(path):
    gpuknn.save(case("classifier").model, path)
    with np.load(path, allow_pickle=False) as file:
        fitted = json.loads(file["model.json"])["model"]["fitted"]
        np.testing.assert_array_equal(file[fitted["rows"]["values"]["dense"]["array"]], X)
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None


@pytest.mark.parametrize("dtype", ["<f4", ">i2"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_mapped_rows_stay_mapped(dtype, order, tmp_path, path, reloaded):
    np.save(tmp_path / "rows.npy", np.asarray(X, dtype, order))
    model = gpuknn.KNeighborsClassifier().fit(np.load(tmp_path / "rows.npy", mmap_mode="r"), Y)
    loaded = reloaded(model)
    assert is_read_only_map(loaded._state.index.rows)
    assert loaded._state.index.rows.in_file.ctypes.data % 64 == 0
    assert not is_read_only_map(gpuknn.load(path, mmap=False)._state.index.rows)
    assert answers(loaded, QUERIES) == answers(model, QUERIES)


def test_sparse_distances(reloaded):
    graph = csr_array(np.abs(X[:, :1] - X[:, 0]) + 1)
    model = gpuknn.KNeighborsClassifier(metric="precomputed").fit(graph, Y, WEIGHTS)
    assert answers(reloaded(model), graph) == answers(model, graph)


def test_what_cannot_be_saved_says_why(path):
    class Mine(gpuknn.KNeighborsClassifier):
        pass

    ours = gpuknn.KNeighborsClassifier
    for model, reason in [
        (ours(weights=lambda distances: distances + 1), "'weights'.*data only"),
        (ours(metric=lambda a, b: 1.0), "'metric'.*data only"),
        (Mine(), "Mine cannot be saved"),
        (KNeighborsClassifier(), "sklearn.*cannot be saved"),
        (gpuknn.ReducedClassifier([], KNeighborsClassifier()), "sklearn.*cannot be saved"),
    ]:
        with pytest.raises(TypeError, match=reason):
            gpuknn.save(model.fit(pd.DataFrame(X), Y), path)
    with pytest.raises(NotFittedError):
        gpuknn.save(ours(), path)
    with pytest.raises(TypeError, match="model comes first"):
        gpuknn.save(path, ours())
    with pytest.raises(FileNotFoundError, match="absent/model"):
        gpuknn.save(case("means").model, path.parent / "absent" / "model")
    assert os.listdir(path.parent) == []


def test_an_interrupted_save_leaves_the_old_file(path, monkeypatch):
    def interrupt(member, *_args, **_options):
        member.write(b"half")
        raise KeyboardInterrupt

    path.write_text("old")
    monkeypatch.setattr(np.lib.format, "write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        gpuknn.save(case("means").model, path)
    assert (path.read_text(), os.listdir(path.parent)) == ("old", [path.name])


@pytest.mark.skipif(os.name != "posix", reason="modes and links")
def test_a_file_keeps_its_mode_and_its_links(path, tmp_path):
    path.touch(0o600)
    (link := tmp_path / "latest").symlink_to(path)
    gpuknn.save(case("means").model, link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert gpuknn.load(path).n_samples_fit_ == 3
