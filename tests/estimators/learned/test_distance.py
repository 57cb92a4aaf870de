"""`LearnedDistance`: what it learns, from what input, and within what memory."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuknn
from gpuknn.learning import fitting, training


def small(**parameters):
    defaults = {"n_components": 4, "hidden_units": 16, "random_state": 0}
    return gpuknn.LearnedDistance(**defaults | parameters)


def rings(rng, n_rows=600, n_noise=6):
    """A class inside another in the first two columns. The others are noise."""
    X = rng.normal(size=(n_rows, 2 + n_noise))
    return X, (np.hypot(X[:, 0], X[:, 1]) > 1.18).astype(int)


def accuracy(model, X, y, n_train=400):
    pipeline = make_pipeline(model, gpuknn.KNeighborsClassifier())
    return pipeline.fit(X[:n_train], y[:n_train]).score(X[n_train:], y[n_train:])


@parametrize_with_checks([small(max_steps=5)])
def test_conformance(estimator, check):
    check(estimator)


def test_it_learns_to_ignore_noise_on_every_library(any_lib, rng):
    X, y = rings(rng)
    model = small().fit(any_lib(X[:400]), any_lib(y[:400]))
    points = any_lib.back(model.transform(any_lib(X)))
    assert accuracy("passthrough", X, y) < 0.8 < 0.9 < accuracy("passthrough", points, y)
    assert model.feature_importances_[:2].sum() > 0.7
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_no_hidden_units_still_learns(rng):
    assert accuracy(small(hidden_units=0), *rings(rng)) > 0.87


@pytest.mark.parametrize(("n_rows", "n_networks"), [(400, 3), (1200, 2), (2000, 1)])
def test_few_rows_get_several_networks_and_the_same_width(n_rows, n_networks, rng):
    X, y = rings(rng, n_rows)
    model = small(max_steps=10).fit(X, y)
    assert model.n_steps_ == n_networks * (10 + training.LEAST_COOLING)
    assert model._state.learned["mapping"].network.output.shape == (16 * n_networks, 4)


@pytest.mark.parametrize(
    ("n_rows", "n_features", "n_units"),
    [(100, 10, 128), (10_000, 10, 224), (10**6, 10, 512), (10**6, 1024, 256), (10**6, 10**5, 128)],
)
def test_the_default_width_follows_the_rows_and_features(n_rows, n_features, n_units):
    assert fitting._ensemble_shape(n_rows, n_features, None)[1] == n_units


def test_a_seed_repeats_it_whatever_the_names_of_the_classes(rng):
    X, y = rings(rng, 200)
    points = small().fit_transform(X, y)
    np.testing.assert_array_equal(small().fit_transform(X, np.array(["z", "a"])[y]), points)
    assert not np.allclose(small(random_state=1).fit_transform(X, y), points)


def test_a_row_has_one_point_in_any_batch(rng):
    X, y = rings(rng, 200)
    model = small().fit(X, y)
    alone = np.concatenate([model.transform(X[[row]]) for row in range(50)])
    np.testing.assert_array_equal(alone, model.transform(X)[:50])


@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (0, 1e-30), (0, 1e30)])
def test_units_and_origins_do_not_matter(offset, unit, rng):
    X, y = rings(rng)
    assert accuracy(small(), X * unit + offset, y) > 0.9


def test_a_huge_value_spoils_neither_its_column_nor_its_point(rng):
    X, y = rings(rng)
    X = X.astype(np.float32)
    X[[3, 500], 0] = 1e12, 3e38
    assert accuracy(small(), X, y) > 0.85


@pytest.mark.parametrize("y", [np.zeros(100), np.arange(100), np.arange(20) % 2], ids=len)
def test_with_nothing_to_learn_from_the_distance_is_the_plain_one(y, rng):
    X = rng.normal(size=(len(y), 3)) * [1, 10, 100]
    model = small().fit(X, y)
    assert (model.is_learned_, model.n_steps_) == (False, 0)
    np.testing.assert_allclose(pdist(model.transform(X)), pdist(X / X.std(axis=0)), rtol=1e-5)


def test_noise_labels_leave_the_plain_distance(rng):
    X = rng.normal(size=(1200, 30))
    models = [small().fit(X, rng.integers(0, 2, 1200)) for _ in range(5)]
    assert sum(model.is_learned_ for model in models) <= 1
    assert all(model.transform(X).shape == (1200, 4) for model in models)


@pytest.fixture
def table(rng):
    """Each of a date, a town among 300, and a missing value tells one bit of the class."""
    n_rows = 3000
    days, towns, is_missing = (rng.integers(0, count, n_rows) for count in (700, 300, 2))
    frame = pd.DataFrame(
        {
            "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "town": [f"town {town}" for town in towns],
            "size": np.where(is_missing, np.nan, rng.normal(size=n_rows)),
            "name": [f"name {row}" for row in range(n_rows)],
            "color": pd.Categorical(rng.choice(["red", "blue", None], n_rows)),
            "empty": np.nan,
        }
    )
    return frame, 4 * (days > 350) + 2 * rng.integers(0, 2, 300)[towns] + is_missing


def test_a_frame_with_dates_missing_values_and_many_categories(table):
    frame, y = table
    model = small(n_components=8, max_steps=60)
    assert accuracy(model, frame, y, 2500) > 0.95
    assert model.feature_importances_[:3].sum() > 0.9
    assert model._state.learned["categories"][3] == ()
    assert np.isfinite(model.transform(frame[:2].assign(town=["new", None], color="green"))).all()
    with pytest.raises(ValueError, match="'size' of X holds text"):
        model.transform(frame[:2].assign(size="big"))


def test_polars_gives_what_pandas_gives(table):
    polars, (frame, y) = pytest.importorskip("polars"), table
    frame, y = frame[:300], y[:300]
    found = small(max_steps=10).fit_transform(polars.from_pandas(frame), y)
    np.testing.assert_array_equal(found, small(max_steps=10).fit_transform(frame, y))


def test_rows_of_one_group_do_not_teach_each_other(rng):
    groups = np.arange(1200) // 4
    y = rng.integers(0, 30, 300)[groups]
    X = np.hstack([rng.normal(size=(300, 6))[groups], rng.normal(size=(1200, 9))])
    assert small(n_components=8).fit(X, y).feature_importances_[:6].sum() > 0.7
    assert not small(n_components=8).fit(X, y, groups).is_learned_


def test_a_memory_map_stays_on_disk(tmp_path, rng):
    X, y = rings(rng, 40_000, 48)
    np.save(tmp_path / "X.npy", X)
    mapped, budget = np.load(tmp_path / "X.npy", mmap_mode="r"), X.nbytes // 4
    small(max_steps=1).fit(X[:100], y[:100])  # Imports are not scratch space.
    with gpuknn.config_context(max_memory=budget):
        tracemalloc.start()
        try:
            points = (model := small(max_steps=150)).fit_transform(mapped, y)
            held, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert model.is_learned_
    assert peak - held < budget
    assert held < points.nbytes + 10**6


def test_it_goes_before_shrink(rng, hasty):
    X, y = rings(rng)
    pipeline = make_pipeline(small(), gpuknn.ShrunkClassifier(keep=20, random_state=0))
    assert pipeline.fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.88


def test_the_progress_bar_counts_the_steps(rng, capsys, monkeypatch):
    monkeypatch.setattr("gpuknn.backend.progress_bars.DELAY_SECONDS", 0)
    with gpuknn.config_context(progress=True):
        model = small(max_steps=10).fit(*rings(rng, 2000))
    assert model.n_steps_ == 10 + training.LEAST_COOLING
    assert f"Learning the distance: {model.n_steps_} steps" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["n_components", "hidden_units", "max_steps", "random_state"])
def test_bad_parameters_are_named(name, rng):
    with pytest.raises(ValueError, match=name):
        small(**{name: -1}).fit(*rings(rng))
