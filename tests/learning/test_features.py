"""What the network sees of a row, and which rows it sees."""

import numpy as np
import pytest

from gpuknn.backend import HOST
from gpuknn.learning import LabeledRows
from gpuknn.learning.features import TARGET_FOLDS, learn_features


def labeled(rows, codes, groups=None):
    return LabeledRows(np.array(rows, float), HOST, np.array(codes), groups, np.arange(len(codes)))


def features_of(data, n_categories):
    return learn_features(data, data.ids, np.array(n_categories), np.random.default_rng(0))


def test_the_features_of_a_small_table():
    data = labeled([[0, 0], [1, 1], [5, 0], [np.nan, np.nan]], [0, 1, 0, 1])
    features = features_of(data, [-1, 2])
    z = 1 / np.std([0, 1, 5])
    plain = np.array([[z, 0, 0, 0, 1], [0, 1, 0, 1, 0], [98 * z, 0, 0, 0, 0]])
    bins = [[0.5, 0], [0, 0], [0.5, 0.5]]
    queries = np.array([[3, 1], [np.nan, np.nan], [100, -1]])
    np.testing.assert_allclose(features.plain(queries, np.float64), plain)
    wanted = np.hstack([plain / np.sqrt(1 + (plain / 3) ** 2), bins])
    np.testing.assert_allclose(features(queries, np.float64), wanted)
    assert features.sources.tolist() == [0, 0, 1, 1, 1, 0, 0]


def test_a_row_is_trained_on_a_target_encoding_without_its_own_label(rng):
    rows, codes = np.arange(400)[:, None] % 100, np.arange(400) % 100 % 2

    def encoding(codes, folds):
        return features_of(labeled(rows, codes), [100])(rows[:1] * 1.0, np.float64, folds)[0, -1]

    own_fold = labeled(rows, codes).folds(np.array([0]), TARGET_FOLDS)
    swapped = np.r_[codes[1::-1], codes[2:]]
    assert encoding(codes, own_fold) == encoding(swapped, own_fold) < 0
    assert encoding(codes, -1) < encoding(swapped, -1)


@pytest.mark.parametrize(("largest_unit", "is_shared"), [(2, True), (1e6, False)])
def test_only_many_columns_of_like_spread_share_a_unit(largest_unit, is_shared, rng):
    rows = rng.normal(size=(300, 200)) * np.geomspace(1, largest_unit, 200)
    spreads = features_of(labeled(rows, np.arange(300) % 2), [-1] * 200).encoder.spreads
    assert np.allclose(spreads, rows.std(axis=0)) != is_shared
    assert (len(set(spreads)) < 25) == is_shared


def test_held_out_rows_are_stratified_and_leave_every_class_a_row(rng):
    codes = np.repeat([0, 1, 2, 3], [601, 301, 1, 1])
    rest, held = labeled(codes[:, None], codes).split(90, rng)
    assert np.bincount(codes[held]).tolist() == [60, 30]
    assert sorted([*rest.ids, *held]) == list(range(904))
    assert len(labeled(np.eye(9), np.arange(9)).split(3, rng)[1]) == 0


def test_whole_groups_are_held_out(rng):
    groups = np.arange(300) // 5
    codes = np.where(groups == 7, 2, groups % 2)
    for _ in range(20):
        rest, held = labeled(codes[:, None], codes, groups).split(100, rng)
        assert len(held) == 100
        assert not set(groups[held]) & {7, *groups[rest.ids]}


def test_a_batch_gives_most_rows_a_classmate_among_thousands_of_classes(rng):
    codes = np.arange(50_000) % 10_000
    batch = labeled(codes[:, None], codes).batch(512, rng)
    assert len(set(batch)) == len(batch) <= 512
    assert np.mean(np.bincount(codes[batch])[codes[batch]] > 1) > 0.8
