"""scikit-learn's conformance checks, on the estimators that carry its names."""

from sklearn.utils.estimator_checks import parametrize_with_checks

import gpuknn
from tests.support.conformance import expected_failures

ESTIMATORS = [
    gpuknn.NearestNeighbors(),
    gpuknn.KNeighborsClassifier(),
    gpuknn.KNeighborsRegressor(),
    gpuknn.KNeighborsTransformer(),
    gpuknn.RadiusNeighborsClassifier(),
    gpuknn.RadiusNeighborsRegressor(),
]


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_conformance(estimator, check):
    check(estimator)
