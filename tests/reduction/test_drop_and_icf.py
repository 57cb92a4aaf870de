"""Every variant of DROP, ICF and All-kNN equal their definitions, however short their lists."""

import numpy as np
import pytest

import gpuknn
from gpuknn.reduction import associates, icf
from tests.support import literal_reducers as literal, literal_selection as selection


@pytest.mark.parametrize("variant", [1, 2, 3, 4, 5])
@pytest.mark.parametrize(("case", "k"), list(zip(literal.CASES, [3, 1, 4, 3, 2], strict=True)))
def test_drop_equals_the_definition(variant, case, k, monkeypatch):
    X, y = literal.make_data(*case)
    expected = selection.drop(X, y, variant, k)
    for n_spare in (200, 4, 0):
        monkeypatch.setattr(associates, "_SPARE_ENTRIES", n_spare)
        assert gpuknn.DROP(variant, k).fit(X, y).sample_indices_.tolist() == expected


def test_drop_keeps_what_the_boundary_needs():
    X, y = np.array([[0], [1], [2], [3], [10], [11], [12], [13]]), np.arange(8) // 4
    # From the far ends inwards, until the last two of a class are all that vote for each other.
    assert gpuknn.DROP(2, 1).fit(X, y).sample_indices_.tolist() == [2, 3, 4, 5]


@pytest.mark.parametrize("kind", ["random", "ties"])
@pytest.mark.parametrize("least_share", [0, 0.33, 1])
def test_icf_equals_the_definition_in_any_parts(kind, least_share, monkeypatch):
    monkeypatch.setattr(icf, "_FIRST_PLACES", 1)
    monkeypatch.setattr(icf, "_LEAST_SHARE", least_share)
    X, y = literal.make_data(kind, 3, n_rows=200)
    found = gpuknn.IterativeCaseFiltering().fit(X, y).sample_indices_
    assert found.tolist() == selection.icf(X, y, 3)


@pytest.mark.parametrize("kind", ["random", "ties"])
def test_all_knn_with_many_values_of_k_equals_the_definition(kind):
    X, y = literal.make_data(kind, 3, n_rows=150)
    assert gpuknn.AllKNN(8).fit(X, y).sample_indices_.tolist() == selection.all_knn(X, y, 8)


def test_a_row_at_no_defined_distance_has_no_vote_in_drop():
    X, y = literal.make_data("random", 2, n_rows=30)
    apart = np.full((60, 6), np.nan)
    apart[:30, :3] = apart[30:, 3:] = X
    found = gpuknn.DROP(1, metric="nan_euclidean").fit(apart, np.tile(y, 2)).sample_indices_
    alone = selection.drop(X, y, 1, 3)
    assert found.tolist() == [*alone, *(30 + np.array(alone))]
