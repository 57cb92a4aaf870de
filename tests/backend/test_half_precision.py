"""Outside NumPy, rows of 16-bit floats stay so, and answer as the same values in float32 do."""

import io

import numpy as np
import pytest
from sklearn.base import clone

import gpuknn
from gpuknn.backend import to_numpy

torch = pytest.importorskip("torch")

METRICS = [
    "euclidean", "manhattan", "chebyshev", "cosine", "correlation", "seuclidean", "mahalanobis",
    "hamming", "jaccard", "canberra", "braycurtis", "nan_euclidean", "gower", "heom", "hvdm",
]  # fmt: skip
CLASSIFIERS = [
    gpuknn.KNeighborsClassifierCV(9),
    gpuknn.RadiusNeighborsClassifier(9000),
    gpuknn.NeighborhoodClassifier(),
    gpuknn.AdaptiveDistanceClassifier(),
    gpuknn.ReducedClassifier(gpuknn.DROP(), gpuknn.KNeighborsClassifier()),
    gpuknn.ReducedClassifier(gpuknn.FastCondensedNearestNeighbor(), gpuknn.KNeighborsClassifier(1)),
]


@pytest.fixture(params=["float16", "bfloat16"])
def rows(request, rng):
    """Large enough that their squares, and their sums, overflow float16."""
    with gpuknn.config_context(engine="portable"):  # So that torch computes.
        values = rng.normal(3000, 1000, (300, 9)) * (rng.random((300, 9)) < 0.8)
        yield torch.asarray(values).to(getattr(torch, request.param))


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric(rows, metric):
    y = np.arange(300) % 3
    model = gpuknn.KNeighborsClassifier(metric=metric).fit(rows, y)
    expected = clone(model).fit(rows.float(), y).kneighbors(rows[:60].float())
    np.testing.assert_array_equal(model.kneighbors(rows[:60]), expected)
    np.testing.assert_array_equal(
        gpuknn.pairwise_distances(rows[:9], rows, metric="cosine"),
        gpuknn.pairwise_distances(rows[:9].float(), rows.float(), metric="cosine"),
    )


@pytest.mark.parametrize("template", CLASSIFIERS, ids=str)
def test_every_kind_of_method(rows, template):
    y = (rows[:, 0] > 3000).long()
    found, expected = (
        clone(template).fit(each[40:], y[40:]).predict_proba(each[:40])
        for each in (rows, rows.float())
    )
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("later", ["float16", "bfloat16", "uint8", "float64"])
def test_rows_of_another_dtype_join_without_loss(rows, later):
    more = torch.asarray([[255.0, 1 / 3, *[0] * 7]], dtype=torch.float64).to(getattr(torch, later))
    model = gpuknn.NearestNeighbors().fit(rows)
    assert model._state.index.rows.dtype == rows.dtype
    gpuknn.save(model.partial_fit(more), file := io.BytesIO())
    file.seek(0)
    held = gpuknn.load(file).get_rows(np.arange(301))[0]
    np.testing.assert_array_equal(held, np.vstack([to_numpy(rows), to_numpy(more)]))
