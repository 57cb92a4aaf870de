"""Checks that run on the mock of CuPy and on a GPU alike."""

import numpy as np

import gpuknn

METRICS = ["euclidean", "cosine", "correlation", "seuclidean", "manhattan", "jaccard", "gower"]


def check_subnormal_values(rng, metric):
    """CuPy's kernels read these as zero."""
    X = (rng.integers(-1, 2, (2500, 5)) * 10.0 ** rng.integers(-39, -36, 5)).astype(np.float32)
    X[:, 0] = rng.integers(-1, 2, 2500) * 1e-42
    y = rng.integers(0, 3, 2500)

    def answers(device):
        model = gpuknn.KNeighborsClassifier(metric=metric, device=device).fit(X, y)
        yield from model.kneighbors(X[:1100], 2)
        yield from model.partial_fit(X[:9].astype(np.float64), y[:9]).kneighbors(X[:20], 30)
        counter = gpuknn.NeighborhoodClassifier(0.4, metric=metric, device=device)
        yield counter.fit(X, y).predict_proba(X[:20])

    for found, expected in zip(answers("cuda"), answers("cpu"), strict=True):
        np.testing.assert_array_equal(found, expected)
