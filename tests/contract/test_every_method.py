"""The inputs that break kNN libraries, through every public estimator and function.

Right values are pinned where each method is tested. Here, what should not matter must not.
"""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import issparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError

import gpuknn
from gpuknn.backend.place import place_of, to_numpy
from tests.support import reducers
from tests.support.literal_reducers import make_data

pytestmark = pytest.mark.usefixtures("hasty")

MODELS = {
    type(model).__name__: model
    for model in [
        gpuknn.NearestNeighbors(3),
        gpuknn.KNeighborsTransformer(n_neighbors=3),
        gpuknn.KNeighborsRegressor(3),
        gpuknn.RadiusNeighborsRegressor(3.5),
        gpuknn.KNeighborsClassifier(4, class_weight="balanced"),
        gpuknn.RadiusNeighborsClassifier(3.5, outlier_label="most_frequent"),
        gpuknn.KNeighborsClassifierCV(5),
        gpuknn.AKNNClassifier(5),
        gpuknn.NeighborhoodClassifier(),
        gpuknn.FK3NClassifier(4),
        gpuknn.AdaptiveDistanceClassifier(3),
        gpuknn.TWKNNClassifier(alpha=1.3),
        gpuknn.SampledKNNClassifier(random_state=0),
        gpuknn.MinimumDistanceClassifier(),
        gpuknn.ShrunkClassifier(keep=1.0, real_rows=True, random_state=0),
        gpuknn.ReducedClassifier([gpuknn.TomekLinks()], gpuknn.KNeighborsClassifier(4)),
        gpuknn.LearnedDistance(2, hidden_units=4, max_steps=5, random_state=0),
        gpuknn.LearnedKNNClassifier(max_neighbors=5, hidden_units=4, max_steps=5, random_state=0),
        *reducers.REDUCERS,
    ]
}
FUNCTIONS = {
    "knn": lambda X, _y, queries: gpuknn.knn(X, queries, 3),
    "pairwise_distances": lambda X, _y, queries: [gpuknn.pairwise_distances(queries, X)],
    "nearest_neighbor_chains": lambda X, y, _queries: gpuknn.nearest_neighbor_chains(X, y),
    "audit_labels": lambda X, y, _queries: (
        (audit := gpuknn.audit_labels(X, y)).suggested,
        audit.score,
        audit.suspects,
    ),
}
EVERY = [*MODELS, *FUNCTIONS]
REDUCERS = [name for name, model in MODELS.items() if hasattr(model, "fit_resample")]
CLASSIFIERS = [name for name, model in MODELS.items() if is_classifier(model)]
REGRESSORS = [name for name, model in MODELS.items() if is_regressor(model)]
KEEP_ROWS = [name for name in MODELS if name not in REDUCERS]
TAKE_QUERIES = [*KEEP_ROWS, "knn", "pairwise_distances"]
GIVE_LABELS = [*CLASSIFIERS, "audit_labels"]
TAKE_CLASSES = [*GIVE_LABELS, *REDUCERS, "nearest_neighbor_chains", "LearnedDistance"]
LEARNED = [name for name in MODELS if name.startswith("Learned")]

X, y = make_data("ties", 3, n_rows=36)
QUERIES = X[:8] + 0.5


def ask(model, queries):
    """A fitted model's answers. A classifier's first one is its labels."""
    if hasattr(model, "fit_resample"):
        return [model.sample_indices_]
    if is_classifier(model):
        return [model.predict(queries), model.predict_proba(queries)]
    if hasattr(model, "transform"):
        return [found.toarray() if issparse(found := model.transform(queries)) else found]
    return [model.predict(queries)] if is_regressor(model) else list(model.kneighbors(queries))


def fitted(name, X=X, y=y):
    return clone(MODELS[name]).fit(X, y)


def run(name, X=X, y=y, queries=QUERIES):
    return (
        list(FUNCTIONS[name](X, y, queries))
        if name in FUNCTIONS
        else ask(fitted(name, X, y), queries)
    )


@cache
def expected(name):
    return run(name)


def assert_same(found, wanted):
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(to_numpy(ours), theirs)


def assert_alike(name, found, wanted):
    """`assert_same` across routes, which add up the loss of a calibration differently."""
    found, wanted = list(found), list(wanted)
    if name == "KNeighborsClassifierCV":
        np.testing.assert_allclose(to_numpy(found.pop()), wanted.pop(), rtol=1e-6)
    assert_same(found, wanted)


def over(names):
    return pytest.mark.parametrize("name", names)


def test_the_tables_list_every_public_method():
    others = {"Neighbors", "config_context", "get_config", "set_config", "load", "save", "shrink"}
    others |= {"Chains", "LabelAudit", "SizeCurve", "SlowEngineWarning", "TableClassifier"}
    assert {*EVERY, *others} == set(gpuknn.__all__)


LABELS = {
    "text": np.array(["b", "a"]),
    "objects": np.array(["b", "a"], object),
    "strings of any length": np.array(["b", "a"], np.dtypes.StringDType()),
    "bytes": np.array([b"b", b"a"]),
    "booleans": np.array([True, False]),
    "negative": np.int8([127, -128]),
    "huge": np.uint64([2**64 - 1, 2**64 - 2]),
    "floats": np.float32([5, -0.0]),
    "big-endian": np.array([70_000, 3], ">i4"),
    "dates": np.array(["2020-02-02", "1999-01-01"], "datetime64[D]"),
    "categorical": pd.Categorical(["b", "a"], ["c", "b", "a"]),
    "categorical numbers": pd.Categorical([9, 3], [9, 5, 3]),
    "nullable integers": pd.array([9, 3], "Int64"),
    "nullable booleans": pd.array([True, False], "boolean"),
    "nullable text": pd.array(["b", "a"], "string"),
}


@over(TAKE_CLASSES)
def test_labels_of_every_kind_come_back_as_given_and_change_nothing(name):
    codes = y % 2
    first = run(name, y=1 - codes)[0]  # Sorted as the names are, since that decides a dead heat.
    for kind, names in LABELS.items():
        labels = names[codes] if isinstance(names, np.ndarray) else pd.Series(names[codes])
        found = run(name, y=labels)[0]
        wanted = np.asarray(names)[1 - first] if name in GIVE_LABELS else first
        assert found.tolist() == wanted.tolist(), kind
        assert found.dtype.kind == wanted.dtype.kind, kind


@over(GIVE_LABELS)
def test_one_class(name):
    assert set(run(name, y=["only"] * len(X))[0]) == {"only"}


def read_only(rows):
    return np.broadcast_to(rows, rows.shape)


def unaligned(rows):
    return np.frombuffer(b"-" + rows.tobytes(), rows.dtype, offset=1).reshape(rows.shape)


@over(EVERY)
def test_layouts_give_what_a_plain_copy_gives(name, tmp_path):
    def mapped(values):
        np.save(path := tmp_path / f"{values.shape}.npy", np.asfortranarray(values))
        return np.load(path, mmap_mode="r")

    def reversed_and_strided(values):
        return np.flip(np.flip(values).repeat(2, axis=0)[::2])

    def big_endian(values):
        return values.astype(values.dtype.newbyteorder(">"))

    for layout in (read_only, unaligned, mapped, reversed_and_strided, big_endian, np.ma.array):
        assert_alike(name, run(name, *map(layout, (X, y, QUERIES))), expected(name))


@over(EVERY)
def test_inputs_are_neither_written_nor_kept(name):
    given = [X.copy(), y.copy(), QUERIES.copy()]
    model = fitted(name, *given[:2]) if name in MODELS else None
    answers = ask(model, given[2]) if model else run(name, *given)
    assert_same(given, [X, y, QUERIES])
    for array in given:
        array[:] = 0
    assert_same(answers, expected(name))
    if model:
        assert_same(ask(model, QUERIES), expected(name))


@over(KEEP_ROWS)
def test_writing_to_answers_does_no_harm(name):
    model = fitted(name)
    for answer in ask(model, QUERIES):
        answer[:] = 0
    assert_same(ask(model, QUERIES), expected(name))


def with_value(array, value):
    array = array.astype(float)
    array[3, ...] = value
    return array


@over(EVERY)
def test_bad_input_is_refused_by_name_and_row(name):
    faults = [
        ({"X": with_value(X, np.nan)}, "[XB] contains NaN at row 3, column 0"),
        ({"X": with_value(X, -np.inf)}, "[XB] contains infinity at row 3, column 0"),
        ({"X": X[:0], "y": y[:0]}, "no training rows"),
        ({"X": X[:, 0]}, "must be a 2D array"),
        ({"X": X + 0j}, "Complex data"),
    ]
    if name in (*TAKE_CLASSES, *REGRESSORS):
        faults += [({"y": with_value(y, np.nan)}, "y .* at row 3"), ({"y": y[1:]}, "y has 35")]
    if name in TAKE_CLASSES:
        faults += [({"y": [None, *y[1:].astype(str)]}, "missing label .* at row 0")]
        faults += [({"y": pd.Series([None, *y[1:]], dtype="Int64")}, "missing label .* at row 0")]
    if name in TAKE_QUERIES:
        frame = pd.DataFrame(X, columns=["a", "b"])
        faults += [
            ({"queries": with_value(QUERIES, np.nan)}, "contains NaN at row 3, column 0"),
            ({"queries": QUERIES[:, :1]}, "has 1 (features|columns)"),
            ({"X": frame, "queries": frame[["b", "a"]]}, "same order"),
            ({"X": frame, "queries": frame.rename(columns={"b": "c"})}, r"\bc\b"),
            ({"X": pd.DataFrame(X), "queries": pd.DataFrame(X)[[1, 0]]}, "same order"),
        ]
    for arguments, message in faults:
        if not ("contains NaN" in message and name in LEARNED):
            with pytest.raises(ValueError, match=message):
                run(name, **arguments)


@over(TAKE_QUERIES)
def test_no_queries_give_empty_answers(name):
    for found, wanted in zip(run(name, queries=QUERIES[:0]), expected(name), strict=True):
        np.testing.assert_array_equal(found, wanted[:0], strict=True)


@over(MODELS)
def test_a_refit_forgets_and_a_failed_one_changes_nothing(name):
    model = fitted(name, pd.DataFrame(X[:20, :1] * 9, columns=["a"]), y[:20] % 2)
    assert_same(ask(model.fit(X, y), QUERIES), expected(name))
    assert not hasattr(model, "feature_names_in_")
    spoilt = [(pd.DataFrame(X[:20, [0, 1, 1]], columns=["a", 1, 2]), y[:20])]
    spoilt += [(X[:20, :1], y)] * (name in (*TAKE_CLASSES, *REGRESSORS))
    for arguments in spoilt:
        with pytest.raises((ValueError, TypeError), match=r"names|inconsistent"):
            model.fit(*arguments)
        assert_same(ask(model, QUERIES), expected(name))


@over(MODELS)
def test_pickles_and_clones_answer_alike(name):
    ask(model := fitted(name), QUERIES)
    for twin in (pickle.loads(pickle.dumps(model)), clone(model).fit(X, y)):
        assert_same(ask(twin, QUERIES), expected(name))


@over(["KNeighborsClassifierCV", "LearnedKNNClassifier", "DROP"])
def test_a_model_of_any_library_pickles_and_still_answers_in_it(name, any_lib):
    model = fitted(name, any_lib(X), any_lib(y))
    found, wanted = (
        ask(each, None if name == "KNeighborsClassifierCV" else any_lib(QUERIES))
        for each in (pickle.loads(pickle.dumps(model)), model)
    )
    assert_same(map(any_lib.back, found), map(any_lib.back, wanted))


CHANGES = {
    "n_neighbors": 2, "max_neighbors": 2, "weights": "dudani", "tie_break": "label", "delta": 0.6,
    "rule": "winners", "metric": "chebyshev", "scale": False, "class_weight": {0: 9}, "alpha": 3.0,
    "p": 1, "metric_params": {"w": [1, 5]}, "device": "cpu", "n_jobs": 1, "algorithm": "brute",
    "leaf_size": 5, "temperature": 0.5, "radius": 3.0, "mode": "connectivity", "outlier_label": 1,
    "min_neighbors": 4, "multiclass": "rest", "random_state": 1, "fraction": 0.9, "keep": 0.5,
    "stratify": False, "n_prototypes": 2, "medoid": True, "max_loss": 0.1, "real_rows": False,
    "n_components": 3, "hidden_units": 0, "max_steps": 7, "scoring": "f1_macro",
    "outlier_rate": 0.5,
}  # fmt: skip
REDUCER_CHANGES = {"repeat": True, "shuffle": False, "sampling_strategy": "majority"}


@over(KEEP_ROWS)
def test_a_parameter_set_after_fit_acts_or_asks_for_a_new_fit(name):
    given = MODELS[name].get_params()
    for key in given.keys() - {"reducers", "classifier"}:
        own = key.rpartition("__")[2]
        if own.isdecimal() or key.endswith("__metric_params"):
            continue
        value = (CHANGES | REDUCER_CHANGES)[own]
        model = fitted(name).set_params(**{key: "absolute" if given[key] == "relative" else value})
        try:
            found = ask(model, QUERIES)
        except NotFittedError as error:
            assert own + "=" in str(error)  # noqa: PT017
            assert_same(ask(model.set_params(**{key: given[key]}), QUERIES), expected(name))
        else:
            assert_same(found, ask(clone(model).fit(X, y), QUERIES))


def test_threads_and_pruning_set_after_fit_act():
    model = gpuknn.NearestNeighbors().fit(X).set_params(n_jobs=1, algorithm="kd_tree")
    assert_same(model.kneighbors(QUERIES, 3), expected("knn"))
    assert (model._state.index.threads, model._state.index.options.prune) == (1, True)


@over(KEEP_ROWS)
def test_a_bad_parameter_set_after_fit_is_refused_or_unused(name):
    for key in CHANGES.keys() & MODELS[name].get_params().keys():
        try:
            found = ask(fitted(name).set_params(**{key: -1}), QUERIES)
        except ValueError as error:
            assert key in str(error)  # noqa: PT017
        else:
            assert_same(found, expected(name))


@over(EVERY)
def test_threads_get_the_serial_answers(name):
    model = fitted(name) if name in KEEP_ROWS else None
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(lambda _: ask(model, QUERIES) if model else run(name), range(8)):
            assert_same(found, expected(name))


@over([name for name in TAKE_QUERIES if name != "KNeighborsTransformer"])
def test_answers_go_to_the_library_of_the_queries(name):
    xp = pytest.importorskip("array_api_strict")
    rows, labels, queries = (
        xp.asarray(each, device=xp.Device("device1")) for each in (X, y, QUERIES)
    )
    for arguments in ((X, y, queries), (rows, y, QUERIES), (X, labels, QUERIES)):
        found = run(name, *arguments)
        assert {place_of(each) for each in found} == {place_of(arguments[2])}
        assert_alike(name, found, expected(name))


@over(EVERY)
def test_every_library_gets_the_answers_of_numpy(name, any_lib):
    found = run(name, *map(any_lib, (X, y, QUERIES)))
    if name == "KNeighborsTransformer":  # A graph is SciPy's.
        assert_same(found, expected(name))
    else:
        assert_alike(
            name, map(any_lib.back, found), map(any_lib.rounded, rounded_ties(name, found))
        )


def rounded_ties(name, found):
    """NumPy's answers, except that a tie's winner is ahead by the device's own last bit."""
    if name not in CLASSIFIERS or to_numpy(found[1]).dtype == np.float64:
        return expected(name)
    (labels, wanted), shares = expected(name), to_numpy(found[1])
    np.testing.assert_allclose(shares, wanted, rtol=2.0**-22)
    assert shares.argmax(axis=1).tolist() == wanted.argmax(axis=1).tolist()
    return [labels, shares]


@over([name for name in EVERY if name not in ("pairwise_distances", "KNeighborsTransformer")])
def test_many_classes_stay_under_max_memory_which_changes_no_answer(name, rng):
    n_classes = 10 if name == "ShrunkClassifier" else 400  # It clusters class by class.
    labels = np.arange(1200) % n_classes
    rows = (rng.normal(size=(n_classes, 5))[labels] * 4 + rng.normal(size=(1200, 5))).round(1)
    wanted, budget = run(name, rows, labels, rows[:50]), 2_000_000
    # One engine throughout: the prepared rows, which are part of the model, differ in size.
    with gpuknn.config_context(max_memory=budget, engine="tuned"):
        tracemalloc.start()
        try:
            model = fitted(name, rows, labels) if name in MODELS else None
            found = ask(model, rows[:50]) if model else run(name, rows, labels, rows[:50])
            held, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    if name not in LEARNED:  # Their batches shrink to fit, and so they train differently.
        assert_alike(name, found, wanted)
    assert peak - held < budget or name == "VoronoiCondensing"  # Its triangulation is SciPy's.


@over(["NeighborhoodClassifier", "FK3NClassifier"])
@pytest.mark.parametrize(
    ("metric", "params"),
    [("seuclidean", {"V": [1, 2.0**20]}), ("mahalanobis", {"VI": np.diag([1, 2.0**-20])})],
)
def test_given_variances_are_in_the_units_of_the_rows(name, metric, params):
    units, plain = [1, 2.0**10], clone(MODELS[name]).set_params(scale=False).fit(X, y)
    model = clone(MODELS[name]).set_params(metric=metric, metric_params=params).fit(X * units, y)
    assert_same(ask(model, QUERIES * units), ask(plain, QUERIES))


def test_class_means_add_row_after_row_on_any_library_and_budget(lib, rng):
    rows, labels = rng.normal(size=(900, 40)).round(1), np.arange(900) % 2
    with gpuknn.config_context(max_memory="1MB"):
        found = gpuknn.MinimumDistanceClassifier().fit(lib(rows), lib(labels)).prototypes_
    assert_same([found], [[sum(rows[labels == label]) / 450 for label in (0, 1)]])


def test_a_numpy_integer_k_is_capped_at_the_rows_left():
    model = gpuknn.ReducedClassifier(gpuknn.TomekLinks(), gpuknn.KNeighborsClassifier(np.int64(99)))
    assert model.fit(X, y).classifier_.n_neighbors == model.n_samples_fit_


def test_precomputed_distances_in_any_library(lib):
    found = gpuknn.knn(lib([[0, 1], [1, 0]]), lib([[5, 2]]), 2, metric="precomputed")
    assert [lib.back(part).tolist() for part in found] == [[[2, 5]], [[1, 0]]]


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_big_endian_categories(form):
    table = form(np.array([[1, 0], [2, 1], [1, 4]], ">i4"))
    found = gpuknn.knn(table, k=1, metric="gower", metric_params={"categorical": [0]})
    assert found.distances.tolist() == [[0.5], [0.625], [0.5]]
