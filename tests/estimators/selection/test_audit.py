import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale

import gpuknn
from tests.support import literal_methods as literal, reference


def literal_conflicts(X, y):
    groups = {}
    for row, values in enumerate(X):
        groups.setdefault(tuple(values), []).append(row)
    return [rows for rows in groups.values() if len(set(y[rows])) > 1]


def test_equals_the_definition(lib, rng):
    X, y = rng.integers(0, 6, (150, 3)), rng.integers(-1, 3, 150)
    audit = gpuknn.audit_labels(lib(X), lib(y), n_neighbors=7)
    score, suggested, confidence = map(np.array, zip(*literal.audit(X, y, 7), strict=True))
    distances, neighbors = reference.knn(X, None, 7)
    np.testing.assert_allclose(lib.back(audit.score), score, atol=1e-12)
    np.testing.assert_allclose(lib.back(audit.confidence), confidence, atol=1e-12)
    np.testing.assert_array_equal(lib.back(audit.suggested), suggested)
    np.testing.assert_array_equal(lib.back(audit.neighbors), neighbors)
    np.testing.assert_array_equal(lib.back(audit.distances), distances)
    suspects = lib.back(audit.suspects)
    assert sorted(suspects) == np.flatnonzero(suggested != y).tolist()
    assert np.all(np.diff(lib.back(audit.score)[suspects]) <= 0)
    assert [lib.back(rows).tolist() for rows in audit.conflicts] == literal_conflicts(X, y) != []


def test_clean_labels_raise_nothing(lib):
    audit = gpuknn.audit_labels(lib([[0], [1], [9], [10]]), lib([0, 0, 1, 1]), n_neighbors=1)
    assert lib.back(audit.score).tolist() == [0, 0, 0, 0]
    assert (lib.back(audit.suspects).tolist(), audit.conflicts) == ([], [])


def test_conflicts_larger_than_k():
    X, y = np.repeat([[1.0], [2.0], [3.0]], 50, axis=0), np.zeros(150, int)
    y[99] = 1
    audit = gpuknn.audit_labels(X, y, n_neighbors=2)
    assert [rows.tolist() for rows in audit.conflicts] == [list(range(50, 100))]
    assert audit.suspects.tolist() == [99]


def test_finds_flipped_digits(rng):
    X, truth = load_digits(return_X_y=True)
    flipped = rng.choice(len(X), 90, replace=False)
    y = truth.copy()
    y[flipped] = (y[flipped] + rng.integers(1, 10, 90)) % 10
    audit = gpuknn.audit_labels(X, y)
    assert roc_auc_score(y != truth, audit.score) > 0.998
    assert np.isin(audit.suspects[:90], flipped).mean() > 0.93
    assert (audit.suggested[flipped] == truth[flipped]).mean() > 0.95


def test_a_rare_class_is_judged_by_what_is_usual_for_it(rng):
    X, y = rng.normal(size=(420, 2)), np.repeat([0, 1], [390, 30])
    X[390:] += 1
    X[-1] = -2  # Among the other class, and far from its own.
    audit = gpuknn.audit_labels(X, y)
    score, suggested, confidence = map(np.array, zip(*literal.audit(X, y, 15), strict=True))
    np.testing.assert_array_equal(audit.suggested, suggested)
    np.testing.assert_allclose([audit.score, audit.confidence], [score, confidence], atol=1e-12)
    assert np.count_nonzero(score[390:] > 0.5) > 20
    assert np.count_nonzero(audit.suspects >= 390) < 12
    assert 419 in audit.suspects


@pytest.mark.slow
def test_rarity_alone_accuses_few_rows_of_a_public_set(shared_data):
    with np.load(shared_data / "magic.npz") as data:
        X, y = scale(data["X"].astype(float)), data["y"]
    rows = np.r_[np.flatnonzero(y == 0)[:9500], np.flatnonzero(y == 1)[:500]]
    assert np.count_nonzero(gpuknn.audit_labels(X[rows], y[rows]).suspects >= 9500) <= 150


def test_names_of_classes_and_memory_change_nothing(rng):
    X, y = rng.integers(0, 9, (3000, 2)), rng.permutation(np.repeat([0, 1, 2], [990, 1010, 1000]))
    names = np.array(["z", "007", "a"])
    with gpuknn.config_context(max_memory="1MB"):
        renamed = gpuknn.audit_labels(pd.DataFrame(X), pd.Series(names[y]))
    audit = gpuknn.audit_labels(X, y)
    np.testing.assert_array_equal(renamed.score, audit.score)
    np.testing.assert_array_equal(renamed.suggested, names[audit.suggested])


def test_few_rows():
    assert gpuknn.audit_labels([[0], [1], [2]], ["a", "b", "a"]).neighbors.shape == (3, 2)
    with pytest.raises(ValueError, match="one row"):
        gpuknn.audit_labels([[0]], ["a"])
    with pytest.raises(ValueError, match="n_neighbors"):
        gpuknn.audit_labels([[0], [1]], [0, 1], n_neighbors=0)
    with pytest.raises(ValueError, match="missing label"):
        gpuknn.audit_labels([[0], [1]], ["a", None])


@pytest.mark.parametrize("metric", ["gower", "heom", "hvdm"])
def test_text_columns(metric):
    X = pd.DataFrame({"town": ["a"] * 6 + ["b"] * 6, "size": [1, 1, 2, 3, 2, 3, 7, 8, 9, 7, 8, 9]})
    audit = gpuknn.audit_labels(X, ["big"] + ["small"] * 5 + ["big"] * 6, metric=metric)
    assert audit.suspects[0] == 0
    assert [rows.tolist() for rows in audit.conflicts] == [[0, 1]]


def test_sparse_rows(rng):
    X, y = rng.integers(0, 2, (60, 5)), rng.integers(0, 2, 60)
    audit = gpuknn.audit_labels(csr_array(X), y)
    np.testing.assert_array_equal(audit.score, gpuknn.audit_labels(X, y).score)
