"""A fitted model is one state: writers take turns, and readers see a change whole or not at all."""

import copy
import dataclasses
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import gpuknn

GROWING = [
    gpuknn.NearestNeighbors(1),
    gpuknn.KNeighborsTransformer(n_neighbors=1),
    gpuknn.KNeighborsClassifier(1),
    gpuknn.KNeighborsClassifier(1, class_weight="balanced"),
    gpuknn.KNeighborsRegressor(1),
    gpuknn.RadiusNeighborsClassifier(0.5),
    gpuknn.RadiusNeighborsRegressor(0.5),
]


@pytest.fixture(autouse=True)
def frequent_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


def while_reading(read, write):
    """What `read` gave, over and over on another thread, while `write` ran."""
    is_done = threading.Event()

    def keep_reading():
        answers = [read()]
        while not is_done.is_set():
            answers.append(read())
        return answers

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(keep_reading)
        try:
            write()
        finally:
            is_done.set()
        return reading.result()


@pytest.mark.parametrize("model", GROWING, ids=repr)
def test_concurrent_writers_lose_no_row(model):
    model, X = clone(model), np.arange(400.0)[:, None]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda row: model.partial_fit(X[row : row + 1], [row]), range(400)))
    assert model.n_samples_fit_ == 400
    if hasattr(model, "predict"):
        assert model.predict(X).tolist() == list(range(400))
    else:
        assert not model.kneighbors(X)[0].any()


@pytest.mark.parametrize("model", GROWING[2:4] + GROWING[5:6], ids=repr)
def test_a_reader_beside_a_writer_of_classes_that_sort_first(model):
    model = clone(model).fit([[0.0]], [1000])

    def add_classes():
        for label in range(999, 850, -1):
            model.partial_fit([[float(label)]], [label])

    assert set(while_reading(lambda: model.predict([[0.0]]).item(), add_classes)) == {1000}


@pytest.mark.parametrize(
    "model",
    [
        gpuknn.KNeighborsClassifierCV(3),
        gpuknn.FK3NClassifier(2),
        gpuknn.MinimumDistanceClassifier(),
        gpuknn.TWKNNClassifier(1, alpha=9),
        gpuknn.ReducedClassifier(gpuknn.TomekLinks(), gpuknn.KNeighborsClassifier(1)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_reader_beside_new_fits(model):
    X = pd.DataFrame({"size": [0.0, 1, 10, 11, 20, 21]})
    sets = [(X[:4], list("aabb")), (X[::-1] * 1000, list("xxyyzz"))]
    model = clone(model).fit(*sets[0])
    answers = while_reading(
        lambda: model.predict(X[:1]).item(), lambda: [model.fit(*each) for each in sets * 8]
    )
    assert set(answers) <= {"a", "z"}


def test_a_reader_does_not_wait_for_a_writer():
    model = gpuknn.KNeighborsClassifier(1).fit([[0.0]], [7]).set_params(n_jobs=1)
    with ThreadPoolExecutor(1) as pool, model._write_lock():
        assert pool.submit(model.predict, [[0.0]]).result(timeout=30).tolist() == [7]


def test_copies_grow_apart():
    model = gpuknn.KNeighborsClassifier(1).fit([[0.0]], [0]).partial_fit([[1.0]], [1])
    twin = copy.copy(model).partial_fit([[5.0]], [5])
    assert model.partial_fit([[6.0]], [6]).predict([[5.0]]).tolist() == [6]
    assert twin.predict([[6.0]]).tolist() == [5]


@pytest.mark.parametrize("model", GROWING, ids=repr)
def test_fit_sets_one_attribute_which_cannot_be_changed(model):
    model = clone(model).fit([[0.0], [1.0]], [0, 1])
    assert vars(model).keys() - model.get_params().keys() == {"_state"}
    with pytest.raises(dataclasses.FrozenInstanceError):
        model._state.index = None
