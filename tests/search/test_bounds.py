"""No bound rules out a true neighbour, whatever the data and the plan."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import gpuknn
from gpuknn.metrics import make_metric
from gpuknn.search.engines.base import Plan
from gpuknn.search.engines.cpu.isa import ISA
from gpuknn.search.engines.cpu.packing.projection import Projector
from gpuknn.search.planning import segments
from gpuknn.search.planning.pca import contracting
from gpuknn.search.screening.bound import screen_radius
from gpuknn.search.screening.transform import LARGEST_COORDINATE, Transform, learn_transform
from tests.support import reference
from tests.support.search_cases import awkward_rows, check_case, random_plan


@pytest.mark.parametrize("first", range(0, 240, 60))
def test_any_plan_is_exact_on_numpy(engine, first):
    for seed in range(first, first + (60 if engine == "tuned" else 20)):
        check_case(seed)


def test_any_plan_is_exact_on_every_library(lib):
    for seed in range(1000, 1008):
        check_case(seed, lib, most_rows=500)


@pytest.mark.parametrize(
    ("metric", "p"),
    [("euclidean", 2), ("cosine", 2), ("manhattan", 1), ("chebyshev", 2)]
    + [("minkowski", p) for p in (0.5, 1.7, 3, 6)],
)
def test_every_pair_lies_within_the_radius_for_its_own_sum(metric, p):
    measure = make_metric(metric, p)
    for seed in range(25):
        rng = np.random.default_rng(seed)
        rows = awkward_rows(rng, 40, int(rng.integers(1, 30)))
        rows = rows.clip(-1e37, 1e37).astype(np.float32) if seed % 2 else rows
        transform = learn_transform(rows, measure)
        centred = transform.centred(rows)
        vectors = centred.astype(np.float64)
        apart = np.linalg.norm(vectors[:, None] - vectors, measure.screen_norm, axis=2)
        rdist = reference.rdist(rows, rows, metric, p)
        margins = transform.margins(centred, rows)[:, None]
        assert (apart <= screen_radius(rdist, margins, *transform.distortion)).all()


def _assert_within_radii(measure, rows, queries):
    transform = replace(learn_transform(rows, measure), precise=True).covering(rows)
    centred = transform.centred(queries)
    apart = np.linalg.norm(centred[:, None] - transform.centred(rows), axis=2)
    margins = transform.margins(centred, queries)[:, None]
    radii = screen_radius(measure.table(queries, rows), margins, *transform.distortion)
    assert (apart <= radii).all()
    return apart, radii


@pytest.mark.parametrize("name", ["cosine", "correlation"])
@pytest.mark.parametrize("size", [1e3, 1e5, 1e7, 1e9])
def test_nearly_parallel_rows_lie_within_their_radii_in_float64(rng, name, size):
    rows = rng.normal(size=(200, 24))
    rows[:, 0] = size * rng.uniform(1, 2, 200)
    apart, radii = _assert_within_radii(make_metric(name).in_float64(), rows, rows)
    assert size > 1e5 or np.median(radii) < 1.01 * np.median(apart)


@pytest.mark.parametrize(("far_rows", "far_queries"), [(0, 0), (0, 1e15), (1e15, 0)])
def test_a_singular_map_allows_for_rows_far_along_what_it_ignores(rng, far_rows, far_queries):
    rows = np.hstack([np.eye(3)[rng.integers(3, size=300)], rng.normal(size=(300, 4))])
    measure = make_metric("mahalanobis").learn(rows, None)
    ignored = np.linalg.svd(measure.factor)[0][:, -1]
    moved = rng.uniform(1, 2, (2, 100, 1)) * ignored
    apart, radii = _assert_within_radii(
        measure, rows[:100] + far_rows * moved[0], rows[:100] + far_queries * moved[1]
    )
    assert far_rows or far_queries or np.median(radii) < 1.01 * np.median(apart)


def assert_exact_under(plan_for, X, queries, metric):
    with (
        mock.patch.object(segments, "choose_plan", plan_for),
        gpuknn.config_context(engine="tuned", device="cpu"),
    ):
        found = gpuknn.knn(X, queries, 5, metric=metric)
    for ours, expected in zip(found, reference.knn(X, queries, 5, metric), strict=True):
        np.testing.assert_array_equal(ours, expected)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_long_rows_are_exact_in_many_stages(metric, dtype):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        rows = rng.random((160, int(rng.integers(200, 900)))) ** (seed + 1) * 255
        rows = rows.astype(dtype)
        assert_exact_under(random_plan(rng), rows[:150], rows[150:], metric)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("doublings", [(0, 0, 0), (0, 3, 1)])
def test_rounding_that_parts_every_column_loses_no_neighbour(metric, doublings):
    """The nearest rows round a whole step away from the query, and the others round onto it."""
    step = np.repeat(0.5 ** np.array(doublings), 16)
    X = np.vstack([np.tile(0.47 * step, (200, 1)), np.tile(0.51 * step, (5, 1))])
    X[:200] -= np.random.default_rng(0).random((200, 48)) * 0.01

    def plan_for(job, engine):
        measure = job.metric
        transform = Transform(measure, np.zeros(48, np.float32), 1.0)
        return Plan(transform, engine.encodings(measure)[0], 1.0, 0, 16, doublings)

    assert_exact_under(plan_for, np.float32(X), np.float32([0.495 * step]), metric)


def test_rows_and_queries_past_the_largest_coordinate_are_clipped_alike(rng):
    X = np.float32(rng.random((300, 20)) * 3 * LARGEST_COORDINATE)

    def plan_for(job, engine):
        measure = job.metric
        transform, encoding = (
            Transform(measure, np.zeros(20, np.float32), 1.0),
            engine.encodings(measure)[0],
        )
        return Plan(transform, encoding, 30 / LARGEST_COORDINATE)

    assert_exact_under(plan_for, X, X[:40].astype(np.float64), "euclidean")


@pytest.mark.skipif(not ISA.int16_pairs, reason="needs 16-bit products")
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_projecting_in_int16_stays_within_the_margins(metric, dtype):
    for seed in range(30):
        rng = np.random.default_rng(seed)
        rows = awkward_rows(rng, 67, int(rng.integers(1, 200))).clip(-1e37, 1e37).astype(dtype)
        transform = learn_transform(rows, make_metric(metric))
        # Square axes leave the bound no room but its margins.
        axes = contracting(np.linalg.qr(rng.normal(size=(rows.shape[1],) * 2))[0])
        projector = Projector(replace(transform, axes=axes))
        vectors, _, lengths = (np.float64(part) for part in projector(rows))
        margins = projector.transform.margins_at(lengths, rows)[:, None]
        rdist = reference.rdist(rows, rows, metric)
        radii = screen_radius(rdist, margins, *projector.transform.distortion)
        assert (np.linalg.norm(vectors[:, None] - vectors, axis=2) <= radii).all()
        np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), lengths, 0.01, 1e-15)


def test_axes_lengthen_no_vector(rng):
    rough = np.linalg.qr(rng.normal(size=(50, 20)))[0] * 1.001 + rng.normal(size=(50, 20)) * 1e-3
    assert 0.9 < np.linalg.norm(contracting(rough).astype(np.float64), 2) <= 1


@pytest.mark.parametrize("p", [0.5, 1.3, 3, 7])
@pytest.mark.parametrize("n_columns", [3, 20])
def test_minkowski_agrees_to_twelve_digits(engine, rng, p, n_columns):
    X, queries = rng.normal(size=(3000, n_columns)), rng.normal(size=(20, n_columns))
    found = gpuknn.knn(X, queries, metric="minkowski", p=p)
    distances, indices = reference.knn(X, queries, 5, "minkowski", p)
    np.testing.assert_array_equal(found.indices, indices)
    np.testing.assert_allclose(found.distances, distances, rtol=1e-12)
