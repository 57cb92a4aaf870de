"""How the columns of data frames are read, checked and refused."""

import datetime

import numpy as np
import pandas as pd
import pytest

import gpuknn
from tests.support.frames import FORMS, mixed_columns


def test_times_are_numbers():
    days = [datetime.date(2020, 1, day) for day in (1, 11, 3)] + [None]
    for column in (days, pd.to_datetime(days).tz_localize("UTC")):
        frame = pd.DataFrame({"day": column})
        found = gpuknn.knn(frame, frame[:1], 4, metric="gower")
        assert found.distances.tolist() == [[0, 0.2, 1, 1]]


@pytest.mark.parametrize("form", FORMS)
def test_text_under_a_numeric_metric_is_named(rng, form):
    names = "1, 3" if form == "lists" else "'colour', 'size'"
    with pytest.raises(ValueError, match=f"column.s. {names}, .* metric='gower', 'heom' or 'hvdm'"):
        gpuknn.NearestNeighbors().fit(FORMS[form](mixed_columns(rng, 20)))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_numeric_frames_have_their_names_checked(library):
    frame = pytest.importorskip(library).DataFrame({"a": [0, 5, 9], "b": [True, False, True]})
    model = gpuknn.KNeighborsClassifier(1).fit(frame, frame["b"])
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert model.predict(frame).tolist() == [True, False, True]
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["b", "a"]])


def test_bad_tables_are_refused():
    X = pd.DataFrame({"n": [1.0, 2.0], "c": ["1", "2"]})
    model = gpuknn.NearestNeighbors(1, metric="heom").fit(X)
    for queries, message in [
        (X.assign(n=["?", "1"]), "Column 'n' of X holds text"),
        (X.assign(c=[1, 2]), "Column 'c' of X holds values such as 1, but .* '1'"),
        (X.assign(n=[1, np.inf]), "infinity at row 1, column 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.kneighbors(queries)
    with pytest.raises(ValueError, match="needs one class label"):
        gpuknn.KNeighborsRegressor(1, metric="hvdm").fit(X, [0.5, 1])
    with pytest.raises(ValueError, match="names 'm', but the columns are"):
        gpuknn.knn(X, k=1, metric="gower", metric_params={"categorical": ["m"]})
    with pytest.raises(ValueError, match="NaN at row 1, column 0"):
        gpuknn.knn(pd.DataFrame({"n": [1, pd.NA]}, dtype="Int64"), k=1)
