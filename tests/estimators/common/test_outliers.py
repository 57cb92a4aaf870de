"""`outlier_label` never changes the classes that it stands beside."""

import numpy as np
import pytest

from gpuknn import KNeighborsClassifierCV, RadiusNeighborsClassifier

pytestmark = [
    pytest.mark.parametrize("kind", [KNeighborsClassifierCV, RadiusNeighborsClassifier]),
    pytest.mark.filterwarnings("ignore:Outlier label"),
]

X, CODES = np.arange(40.0)[:, None], np.arange(40) // 20
QUERIES = [[10], [30], [999]]


@pytest.mark.parametrize(
    ("classes", "label", "dtype"),
    [
        (np.int64([2**60 + 1, 2**60 + 2]), -1.0, np.int64),
        (np.uint64([2**63 + 1, 2**63 + 2]), 0, np.uint64),
        (np.uint8([1, 255]), -1, np.int64),
        (np.int64([1, 2]), np.nan, np.float64),
        (np.array(["a", "b"]), "unknown", "U7"),
    ],
)
def test_classes_come_back_exactly(kind, classes, label, dtype):
    found = kind(outlier_label=label).fit(X, classes[CODES]).predict(QUERIES)
    np.testing.assert_array_equal(found, np.array([*classes.tolist(), label], dtype), strict=True)


def test_a_label_that_would_round_the_classes_is_refused(kind):
    with pytest.raises(ValueError, match="No dtype holds both outlier_label=-1"):
        kind(outlier_label=-1).fit(X, np.uint64([2**63 + 1, 2**63 + 2])[CODES]).predict(QUERIES)
